"""A colocated jj repository: `.jj` lands whole with git's state, or both wait."""

import os

import pytest

from tests.support.facilities import require_newest_git
from tests.support.hosts import lacking
from tests.support.repository import held_back, one_view
from tests.support.trees import tree

WORK = "echo session >> a; jj commit -m two; jj bookmark set topic -r @-"
LINE = 'description.first_line() ++ ":" ++ author.email() ++ " "'
LOG = f"jj log --no-graph -r '::@ ~ root()' -T '{LINE}'"
BOTH = [(".jj", "jj"), (".git", "jj")]


@pytest.fixture
def repo(box, view):
    box.view = view
    return colocated(box)


def colocated(box):
    box.env["PATH"] += os.pathsep + require_newest_git()
    box.write({"a": "a\n", "b": "b\n"})
    box.host(
        "jj config set --user user.name Pat; jj config set --user user.email pat@home.invalid;"
        "jj git init --colocate; jj commit -m one; jj config set --repo user.email pat@job.invalid"
    )
    return box


def test_it_lands_whole_with_the_persons_identity_beside_their_edit(repo):
    worked = repo.run("run", "-s", "s", "--", "sh", "-ec", f"jj new; {WORK}")
    said = worked.stderr
    if "view is not at" in said:
        said = said.replace("Warning: Your repo appears to have been copied", "")
    assert "Warning" not in said
    repo.host("echo mine >> b")
    assert held_back(repo.json("commit", "s")) == []
    assert repo.host(LOG).split()[:2] == [":pat@job.invalid", "two:pat@job.invalid"]
    assert repo.host("jj diff --summary; git log -1 --format=%s topic") == "M b\ntwo\n"
    repo.host("jj describe -m three")
    repo.run("sync", "s")
    assert repo.sh(LOG, "s") == repo.host(LOG)
    repo.run("session", "stop", "s")


@pytest.mark.parametrize("meanwhile", ["jj status", "git commit -qam mine"])
def test_it_waits_whole_with_git_once_the_project_has_moved(repo, meanwhile):
    repo.sh(WORK)
    repo.host(f"echo mine >> b; {meanwhile}")
    assert "two:" in repo.sh(LOG)
    before = tree(repo.project / ".jj"), repo.host("git show-ref --head")
    assert held_back(repo.json("commit", "--sync")) == BOTH
    assert (tree(repo.project / ".jj"), repo.host("git show-ref --head")) == before
    repo.host("jj status")
    assert repo.host("cat a b") == "a\nsession\nb\nmine\n"
    assert held_back(repo.json("commit")) == BOTH
    assert "two" in repo.sh("jj log -r topic")
    repo.run("abort", "--", ".jj")
    assert held_back(repo.json("commit")) == []
    assert "two" in repo.host("jj log -r topic")
    assert repo.host("cat a b") == "a\nsession\nb\nmine\n"


def test_it_lands_from_a_view_at_another_path_and_the_persons_config_stays_theirs():
    with lacking(namespaces=True) as box:
        colocated(box).sh("jj status", "looking")
        box.sh(f"jj new; {WORK}")
        assert held_back(box.json("commit")) == []
        assert box.host(LOG).split()[1] == "two:pat@job.invalid"
        assert box.host("jj config get user.email") == "pat@job.invalid\n"
        assert box.changes("looking") == {}


@one_view
def test_a_commit_by_path_splits_nothing(repo):
    repo.sh(WORK)
    assert held_back(repo.json("commit", "--", "a")) == []
    assert held_back(repo.json("commit", "--", ".jj/repo")) == BOTH
    assert "two" not in repo.host("jj --ignore-working-copy log")
    assert held_back(repo.json("commit")) == []
    assert "two:" in repo.host(LOG)


def test_looking_with_jj_is_no_work(repo):
    repo.sh("touch a; jj status; jj log", "s")
    repo.host("jj new")
    assert repo.changes("s") == {}
    repo.run("sync", "s")
    assert repo.sh(LOG, "s") == repo.host(LOG)


@one_view
def test_its_config_is_held_back(repo):
    repo.sh("echo 'ui.pager = \"own\"' > .jj/repo/config.toml")
    assert held_back(repo.json("commit")) == [(".jj/repo/config.toml", "git_config")]
