"""What programs keep under .git lands, or the session lives on."""

import hashlib

import pytest

from tests.support.facilities import require_program
from tests.support.repository import held_back, one_view, status

WRITE = "mkdir .git/tool; echo only-copy > .git/tool/data"


def sessions(repo):
    return [session["name"] for session in repo.json("session list")["sessions"]]


def test_an_annexed_file_lands_with_its_content(repo):
    require_program("git-annex")
    repo.host("git annex init -q")
    repo.run("run", "--commit", "--", "sh", "-ec", "echo big > n.dat; git annex add -q n.dat")
    assert (repo.project / "n.dat").is_symlink()
    assert repo.read("n.dat") == "big\n"
    assert status(repo) == "A  n.dat\n"
    assert repo.host("git annex fsck -q; git annex find --in here") == "n.dat\n"
    assert sessions(repo) == []


@one_view
def test_an_annexed_file_that_belies_its_name_stays_in_the_session(repo):
    key = f"SHA256E-s4--{hashlib.sha256(b'big').hexdigest()}"
    folder = f".git/annex/objects/aa/bb/{key}"
    repo.sh(f"mkdir -p {folder}; echo bad > {folder}/{key}")
    assert held_back(repo.json("commit")) == [(f"{folder}/{key}", "git_file")]
    assert sessions(repo) == ["default"]


def test_an_unknown_tools_data_outlives_every_ending_but_force(repo):
    repo.sh(f"{WRITE}; echo edit > a")
    assert held_back(repo.json("commit")) == [(".git/tool/data", "git_file")]
    repo.run("sync")
    repo.run("gc")
    repo.run("session", "stop", "default", status=1)
    repo.host("python -c 'import deltabox\nwith deltabox.Project().sessions()[0]: pass'")
    assert repo.sh("cat .git/tool/data") == "only-copy\n"
    assert not (repo.project / ".git/tool").exists()
    repo.run("session", "stop", "default", "--force")
    assert sessions(repo) == []


@one_view
def test_a_tools_data_is_published_when_allowed_unless_the_project_has_its_own(repo):
    told = repo.run("run", "--commit", "--", "sh", "-ec", f"{WRITE}; echo ours > .git/tool/both")
    [name] = sessions(repo)
    assert f"Session '{name}' is kept" in told.stderr
    repo.write({".git/tool/both": "theirs\n"})
    repo.run("commit", name, "--allow-git-hooks")
    assert repo.host("cat .git/tool/data .git/tool/both") == "only-copy\ntheirs\n"
    assert repo.sh("cat .git/tool/both", name) == "ours\n"


@one_view
@pytest.mark.parametrize(
    "script",
    ["git worktree add -q --detach $TMPDIR/w", "mkdir -p d/.git; echo x > d/.git/notes"],
    ids=["work tree outside", "no repository"],
)
def test_what_can_never_be_published_keeps_the_session(repo, script):
    repo.sh(script)
    repo.run("commit", "--allow-git-hooks")
    assert sessions(repo) == ["default"]
    repo.run("abort")
    assert sessions(repo) == []


@one_view
def test_large_files_and_recorded_resolutions_land_without_a_commit(repo):
    name = hashlib.sha256(b"big\n").hexdigest()
    large = f".git/lfs/objects/{name[:2]}/{name[2:4]}"
    resolved = ".git/rr-cache/" + "a" * 40
    repo.sh(f"mkdir -p {large}; echo big > {large}/{name}")
    repo.run("commit")
    repo.sh(f"mkdir -p {resolved}; echo both > {resolved}/postimage; git config alias.x '!x'")
    repo.run("commit")
    assert (repo.read(f"{large}/{name}"), repo.read(f"{resolved}/postimage")) == ("big\n", "both\n")
    assert sessions(repo) == []
