"""git inside a session, and what a commit makes of it."""

import pytest

from tests.support.repository import (
    assert_sound,
    edit_and_commit,
    git_changes,
    held_back,
    repo,  # noqa: F401
    status,
    subjects,
)
from tests.support.trees import tree

pytestmark = pytest.mark.usefixtures("repo")


def test_status_in_a_clean_project_is_clean_and_no_change(box):
    assert box.sh("touch a; git status --porcelain") == ""
    assert box.run("diff").stdout == ""
    assert not box.json("commit")["committed"]


def test_branching_committing_stashing_and_rebasing_land_as_without_deltabox(box):
    script = f"""
        export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z
        git switch -qc t; {edit_and_commit("a")}; echo stashed >> b; git stash -q
        git switch -q main; {edit_and_commit("c")}; git switch -q t; git rebase -q main
        git tag -am release v1; echo staged > d; git add d; echo unstaged >> d
    """
    report = "git for-each-ref; git stash list -p; git reflog; git status -sb; git diff --cached"
    box.host("cp -a . ../plain")
    expected = box.host(script + report, cwd=box.root / "plain")
    box.sh(script)
    assert box.json("commit")["committed"]
    assert box.host(report) == expected
    assert box.tree() == tree(box.root / "plain")
    assert_sound(box)
    assert box.sh(report) == expected
    assert box.run("diff").stdout == ""


def test_diff_shows_commits_and_refs_and_no_file_under_dot_git(box):
    box.sh(f"git switch -qc t; {edit_and_commit('a', 'first')}; {edit_and_commit('a', 'second')}")
    diff = box.json("diff")
    assert [change["path"] for change in diff["changes"]] == ["a"]
    head, branch = diff["git"]
    assert (head["name"], head["after"]) == ("HEAD", "ref: refs/heads/t")
    assert [commit["subject"] for commit in branch["commits"]] == ["second", "first"]
    text = box.run("diff").stdout
    assert "refs/heads/t created at" in text
    assert "2 new commits" in text
    assert ".git/" not in text
    assert "git refs/heads/t created at" in box.run("commit").stdout


@pytest.mark.parametrize("verb", ["abort", "commit"])
def test_a_linked_worktree_changes_its_main_repository_only_at_commit(box, verb):
    box.host("git worktree add -q ../linked")
    linked, before = box.root / "linked", tree(box.project, skip=())
    box.sh(edit_and_commit("a"), cwd=linked)
    assert tree(box.project, skip=()) == before
    box.run(verb, cwd=linked)
    if verb == "abort":
        assert tree(box.project, skip=()) == before
    else:
        assert subjects(box, "linked") == ["edit-a", "initial"]
    assert (status(box), status(box, cwd=linked), subjects(box)) == ("", "", ["initial"])
    assert_sound(box)


def test_two_sessions_committing_on_one_branch_both_stay_reachable(box):
    box.sh(edit_and_commit("a"), "A")
    box.sh(edit_and_commit("b"), "B")
    box.run("commit", "A")
    result = box.json("commit", "B")
    assert "refs/deltabox/B/main" in " ".join(result["notes"])
    assert [change["name"] for change in result["git"]] == ["refs/deltabox/B/main"]
    assert subjects(box) == ["edit-a", "initial"]
    assert subjects(box, "refs/deltabox/B/main") == ["edit-b", "initial"]
    assert (box.read("a"), box.read("b")) == ("a\nedit-a\n", "b\nedit-b\n")
    assert status(box) == " M b\n"
    assert box.sh("git log -1 --format=%s; git status --porcelain", "B") == "edit-a\n M b\n"
    assert_sound(box)


def test_a_commit_that_the_host_made_meanwhile_is_not_reverted(box):
    box.sh("git status", "S")
    box.host(edit_and_commit("a", "host"))
    box.sh("echo session >> b; git add b; git commit -qm session", "S")
    box.run("commit", "S")
    assert subjects(box) == ["host", "initial"]
    assert box.host("git show HEAD:a") == box.read("a") == "a\nhost\n"
    assert status(box) == " M b\n"
    assert_sound(box)


def test_gc_in_a_session_keeps_the_40_commits_that_the_host_made(box):
    commits = "for n in $(seq 20); do git commit -q --allow-empty -m host; done"
    box.sh("git status", "S")
    box.host(commits)
    box.sh("git reflog expire --expire=now --all; git gc -q --prune=now; echo edit > a", "S")
    box.host(commits)
    assert git_changes(box, "S") == []
    box.run("commit", "S")
    assert subjects(box) == ["host"] * 40 + ["initial"]
    assert not any((box.project / ".git/objects/pack").iterdir())
    assert_sound(box)
    assert box.sh("git fsck --no-progress; git rev-list --count HEAD", "S") == "41\n"


def test_hooks_and_config_that_runs_programs_are_held_back_until_allowed(box):
    hook = box.project / ".git/hooks/pre-commit"
    box.sh(
        "echo exit > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit;"
        "git config core.hooksPath elsewhere; git config user.name Agent; echo edit > a",
        "S",
    )
    assert box.run("diff", "S").stdout.count("held back") == 2
    result = box.json("commit", "S")
    assert sorted(held_back(result)) == [
        (".git/config", "git_config"),
        (".git/hooks/pre-commit", "git_hook"),
    ]
    assert not hook.exists()
    assert "elsewhere" not in box.read(".git/config")
    assert (box.host("git config user.name"), box.read("a")) == ("Agent\n", "edit\n")
    assert box.json("commit", "S", "--allow-git-hooks")["held_back"] == []
    assert hook.stat().st_mode & 0o100
    assert box.host("git config core.hooksPath") == "elsewhere\n"


def test_a_held_back_hook_keeps_no_session_alive(box):
    box.sh("echo exit > .git/hooks/pre-commit", "S")
    box.run("session", "stop", "S")
    assert not (box.project / ".git/hooks/pre-commit").exists()


def test_add_with_a_hidden_secret_succeeds_and_adds_nothing(box):
    box.write({".env": "TOKEN=made-up\n"})
    assert box.sh("git add .; git status --porcelain") == ""
    assert box.run("diff").stdout == ""
