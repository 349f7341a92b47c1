"""A person's git moves the work tree beside a session, which keeps the tree that it had."""

import os
from contextlib import contextmanager

import pytest

from tests.support.facilities import require_view
from tests.support.repository import assert_sound, subjects

HISTORY = """
seq 9 > a; echo b > b; mkdir -p old/deep swap; echo o > old/deep/o; echo s > swap/s; echo f > flip
ln -s a link; git add -A; git commit -qm main; git switch -qc feat
sed -i 1s/1/feat/ a; chmod +x b; echo feat > feat.txt; mkdir -p new/deep; echo n > new/deep/n
rm -r old swap flip link; echo s > swap; mkdir flip; echo f > flip/f; ln -s b link
git add -A; git commit -qm feat; git switch -q main
echo stashed >> b; echo u > untracked; rm old/deep/o; git stash -qu
"""
LOOK = """
find . -name .git -prune -o -type f -printf '%p %m ' -exec cat {} ';' -o -printf '%p %y %l\\n' |
sort
git status --porcelain --branch; git rev-parse HEAD; git ls-files --stage
"""
MOVES = {
    "switch": "git switch -q feat",
    "detach": "git checkout -q --detach feat",
    "paths": "git checkout -q feat -- a feat.txt new",
    "restore": "git restore --source feat a",
    "pull": "git pull -q . feat",
    "squash": "git merge -q --squash feat",
    "merge": "git commit -q --allow-empty -m aside; git merge -q --no-commit feat",
    "rebase": "git rebase -q feat",
    "reset": "git reset -q --hard feat; git gc -q",
    "pick": "git cherry-pick feat",
    "am": "git format-patch --stdout -1 feat -- a feat.txt | git am -q",
    "pop": "git stash pop -q",
    "mv": "git mv a c; git mv old older; git rm -q b",
    "work": "git switch -q feat; echo more >> a; echo more >> feat.txt; git commit -qam more",
}


@pytest.fixture
def repo(box):
    require_view("fuse")
    box.view = "fuse"
    box.git_project({"first": "first\n"})
    box.host(HISTORY)
    return box


@pytest.fixture(params=["native", "python", "clone"])
def any_repo(repo, request):
    repo.view = "clone" if request.param == "clone" else "fuse"
    repo.env["DELTABOX_FAST_PATH"] = str(int(request.param == "native"))
    return repo


def reasons(box, *flags):
    return {c["path"]: c["reason"] for c in box.json("commit", *flags, status=3)["conflicts"]}


@contextmanager
def half_switched(box):
    """git waits in a filter, with some files removed and others written."""
    gate = box.project.parent / "gate"
    os.mkfifo(gate)
    box.host("echo 'swap filter=wait' > .git/info/attributes")
    box.host(f"git -c filter.wait.smudge='cat {gate} -' switch -q feat > /dev/null 2>&1 &")
    with open(gate, "w"):
        assert (box.project / "feat.txt").exists()
        yield
    box.host("until git symbolic-ref HEAD | grep -q feat; do :; done")


@pytest.mark.parametrize("move", MOVES)
def test_a_move_shows_only_after_a_sync(repo, move):
    before = repo.host(LOOK)
    repo.sh("true", "cold")
    assert repo.sh(LOOK, "warm") == before
    repo.host(MOVES[move])
    after = repo.host(LOOK)
    assert after != before
    for session in "cold", "warm":
        assert repo.sh(LOOK, session) == before
    repo.run("sync", "warm")
    assert repo.sh(LOOK, "warm") == after


def test_a_look_between_the_two_halves_of_a_pop_loses_no_file(repo):
    before = repo.sh(LOOK, "s")
    repo.host("git stash apply -q")
    repo.sh("ls -R", "s")
    repo.host("git stash drop -q")
    repo.stop_helpers()
    assert repo.sh(LOOK, "s") == before


def test_a_move_with_no_helper_stays_out_of_forks_and_checkpoints_until_an_abort(any_repo):
    before = any_repo.host(LOOK)
    any_repo.sh("touch mine")
    any_repo.stop_helpers()
    any_repo.host("git switch -q feat; git pack-refs --all")
    any_repo.run("fork", "--name", "twin")
    assert any_repo.sh(f"rm mine; {LOOK}", "twin") == before
    early = any_repo.run("checkpoint", "twin").stdout.strip()
    any_repo.run("sync", "twin")
    assert any_repo.sh(LOOK, "twin") == any_repo.host(LOOK)
    any_repo.run("restore", "twin", early)
    assert any_repo.sh(LOOK, "twin") == before
    assert any_repo.changes("twin") == {}
    any_repo.sh("echo x >> a; git commit -qam x", "twin")
    any_repo.run("abort", "twin")
    assert any_repo.sh(LOOK, "twin") == any_repo.host(LOOK)


def test_a_commit_made_after_a_switch_holds_only_the_sessions_change(any_repo):
    any_repo.sh("git status", "kept")
    any_repo.host("git switch -q feat")
    any_repo.sh("echo x >> a; git add -A; git commit -qm mine", "kept")
    any_repo.host("git switch -q main")
    any_repo.run("commit", "kept")
    assert subjects(any_repo)[:2] == ["mine", "main"]
    assert any_repo.host("git show --format= --name-only; git status --short") == "a\n"
    assert_sound(any_repo)


def test_an_edit_to_a_moved_file_merges_and_one_to_a_removed_file_conflicts(any_repo):
    any_repo.sh("touch mine")
    any_repo.host("git merge -q feat")
    any_repo.sh("echo x >> a; echo x >> old/deep/o")
    assert reasons(any_repo) == {"a": "both_modified", "old/deep/o": "deleted_in_project"}
    any_repo.run("abort", "--", "old")
    any_repo.run("commit", "--sync")
    assert any_repo.read("a").split() == ["feat", *"23456789x"]


@pytest.mark.parametrize("then", ["true", "git add -A", "git add -A; git commit -qm saved"])
def test_plain_saves_show_through(repo, then):
    repo.sh("touch mine")
    repo.host(f"echo one >> b; echo two > t; mv t a; mkdir d; echo three > d/new; {then}")
    assert repo.sh("cat a b d/new; git log -1 --format=%s").split() == [
        "two",
        "b",
        "one",
        "three",
        "main",
    ]


def test_a_save_shows_beside_a_move_and_after_its_return(repo):
    repo.sh("cat a; touch mine")
    repo.host("git switch -q feat; echo note > new/note")
    assert repo.sh("ls new; head -1 a") == "note\n1\n"
    repo.host("git switch -q main; echo saved > a")
    assert repo.sh("cat a") == "saved\n"


def test_a_move_away_and_back_leaves_a_file_as_it_was(repo):
    identify = "stat -c '%i %.9Y' a old/deep/o"
    before = repo.sh(f"touch mine; {identify}")
    repo.host("git switch -q feat; git switch -q main")
    assert repo.sh(identify) == before
    assert repo.json("sync")["fast_forwarded"] == []
    repo.host("git switch -q feat")
    repo.sh("cat a")
    assert "a" in repo.json("sync")["fast_forwarded"]


def test_a_move_that_is_half_done_does_not_show(repo):
    before = repo.host(LOOK)
    repo.sh("true", "early")
    with half_switched(repo):
        assert repo.sh(LOOK, "early") == before
        assert repo.sh(LOOK, "late") == before
    assert repo.sh(LOOK, "early") == repo.sh(LOOK, "late") == before


def test_a_move_does_not_reach_a_running_command(repo):
    command = repo.spawn("run", "--", "sh", "-c", "exec 3< a; echo; read _; cat <&3; ls", stdin=-1)
    expected = repo.host("cat a; ls")
    command.stdout.readline()
    repo.host("git switch -q feat")
    assert command.communicate("\n")[0] == expected


def test_a_moved_file_that_is_open_during_the_sync_keeps_its_bytes(repo):
    repo.sh("touch mine")
    repo.host("git switch -q feat")
    command = repo.spawn("run", "--", "sh", "-c", "exec 3< a; echo; read _; head -1 <&3", stdin=-1)
    command.stdout.readline()
    repo.run("sync")
    assert command.communicate("\n")[0] == "1\n"


def test_a_clone_is_not_made_of_a_move_that_is_half_done(repo):
    repo.view = "clone"
    with half_switched(repo):
        command = repo.spawn("run", "--", "sh", "-c", LOOK)
        while not any(repo.state.glob("projects/*/sessions/*/view")):
            assert command.poll() is None
    assert command.communicate()[0] == repo.host(LOOK)


def test_files_come_back_through_the_filters_that_wrote_them(repo):
    repo.host(
        "git config filter.up.smudge 'tr a-z A-Z'; git config filter.up.clean 'tr A-Z a-z';"
        "printf 'a text eol=crlf\\nb filter=up\\n' > .gitattributes; git add .gitattributes;"
        "git commit -qm filters; rm a b; git checkout -q a b"
    )
    repo.sh("touch mine")
    repo.host("git switch -q feat")
    assert repo.sh("head -1 a | od -An -c; cat b").split() == ["1", "\\r", "\\n", "B"]


@pytest.mark.parametrize(
    "add",
    [
        "git worktree add -q -b side in; echo in > .git/info/exclude",
        "git -c protocol.file.allow=always submodule -q add $PWD in; git commit -qm sub",
    ],
    ids=["worktree", "submodule"],
)
def test_a_work_tree_inside_the_project_keeps_its_own_checkout(repo, add):
    repo.host(add)
    before = repo.host(f"cd in; {LOOK}")
    repo.sh("touch mine")
    repo.host("git -C in reset -q --hard $(git rev-parse feat)")
    assert repo.sh(f"cd in; {LOOK}") == before


def test_a_project_that_is_a_linked_work_tree_keeps_its_checkout(repo):
    linked = repo.project.parent / "linked"
    repo.host(f"git worktree add -q -b side {linked}")
    before = repo.host(LOOK, cwd=linked)
    repo.sh("true", "kept", cwd=linked)
    repo.host("git merge -q feat", cwd=linked)
    assert repo.sh(LOOK, "kept", cwd=linked) == before


def test_a_siblings_commit_on_top_of_a_move_does_not_reveal_it(repo):
    before = repo.host(LOOK)
    repo.sh("true", "kept")
    repo.host("git switch -q feat")
    repo.sh("echo x >> a; echo x >> feat.txt; git commit -qam sibling")
    repo.run("commit")
    assert repo.sh(LOOK, "kept") == before


def test_writing_a_tracked_file_whose_removal_nobody_saw_is_a_conflict(any_repo):
    any_repo.sh("touch mine")
    any_repo.stop_helpers()
    any_repo.host("rm -r a old")
    any_repo.sh("echo x > a; mkdir -p old/deep; echo x > old/deep/o")
    assert reasons(any_repo) == dict.fromkeys(["a", "old/deep/o"], "deleted_in_project")


def test_a_tracked_file_that_the_session_removed_and_published_can_be_made_again(repo):
    repo.sh("rm a", "kept")
    repo.run("commit", "kept")
    repo.host("git commit -qam gone; touch other")
    repo.sh("test ! -e a && echo x > a", "kept")
    repo.run("commit", "kept")
    assert repo.read("a") == "x\n"


@pytest.mark.parametrize("fast", "10")
def test_the_only_version_that_the_session_read_is_its_base(repo, fast):
    repo.env["DELTABOX_FAST_PATH"] = fast
    repo.sh("touch mine")
    repo.host("for name in plan asked twice blind; do echo one > $name; done; touch empty")
    repo.sh("cat plan twice empty")
    repo.run("read", "default", "asked")
    repo.stop_helpers()
    repo.host("echo two > twice")
    repo.sh("cat twice; for f in plan asked twice empty; do echo x >> $f; done; echo x > blind")
    assert set(reasons(repo)) == {"twice", "blind"}
    repo.run("commit", "--", "plan", "asked", "empty")
    assert repo.read("plan") == "one\nx\n"
