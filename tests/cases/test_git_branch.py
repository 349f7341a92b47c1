"""`--base` and `--branch`: sessions that begin and end beside the person's checkout."""

import pytest

from deltabox import Project
from tests.support.faults import Pause, fault
from tests.support.repository import (
    assert_sound,
    edit_and_commit,
    held_back,
    one_view,
    repo,  # noqa: F401
    set_line,
    status,
    subjects,
)

pytestmark = pytest.mark.usefixtures("repo", "busy")

FILES = "find . -name .git -prune -o -print -type f -exec cksum {} + | sort"
CHECKOUT = f"{FILES}; git ls-files -s; git symbolic-ref HEAD; git rev-parse HEAD"


@pytest.fixture
def busy(repo):  # noqa: F811
    """`old` and `main` differ in every way, and the person has work of every kind."""
    repo.host(
        "seq 20 > long; mkdir -p was/deep swap deps; echo x > was/deep/x; echo y > swap/y; "
        "echo z > turn; ln -s a link; echo deps/ > .gitignore; git add -A; git commit -qm old; "
        "git branch old; git rm -qr was swap turn link; mkdir new turn; echo n > new/n; "
        f"echo s > swap; echo t > turn/t; chmod +x c; git add -A; {set_line(10, 'main', 'main')}; "
        "echo staged >> a; git add a; echo dirty >> b; mkdir notes; echo mine > notes/todo; "
        "echo kept > deps/lib"
    )


def on_branch(box, name, script):
    """Commit to a branch from a work tree of the person's."""
    box.host(
        f"git worktree add -q ../tree {name}; (cd ../tree; {script}); git worktree remove ../tree"
    )


def test_a_session_sees_its_base_clean_whatever_the_person_does(box):
    box.host("git worktree add -qd ../plain old; cp -r deps ../plain")
    expected = box.host(FILES, cwd=box.root / "plain")
    box.run("session", "start", "--name", "S", "--base", "old")
    assert box.sh(f"{FILES}; git status -s; git diff old", "S") == expected
    box.host("echo saved >> .gitignore; echo new > fresh; mkdir more; echo m > more/m")
    assert box.sh(f"{FILES}; git status -s", "S") == expected
    assert (box.changes("S"), box.json("status", "S")["base"]) == ({}, "refs/heads/old")
    box.sh("rm -r was a; mkdir new; touch new/n; rm new/n; git commit -qam x; git tag t", "S")
    assert box.changes("S").keys() == {"a", "was/deep/x", "new"}
    box.run("abort", "S", "--", "was/deep/x")
    assert box.sh("cat was/deep/x", "S") == "x\n"
    box.run("abort", "S")
    box.run("fork", "S", "--name", "F")
    for name in "SF":
        assert box.sh(f"{FILES}; git status -s; git diff old; git tag", name) == expected
        box.run("session", "stop", name)


@one_view
def test_a_later_save_or_removal_does_not_show_but_an_ignored_file_does(box):
    box.host("git commit -qam all")
    look = "cat c long new/n deps/lib; git status -s"
    before = box.sh(look, "S", "--base", "main")
    box.host(f"echo saved >> c; {set_line(1, 'x')}; rm -r new; echo newer > deps/lib")
    ignored = "newer" if box.view == "fuse" else "kept"  # a clone holds still
    assert box.sh(look, "S", "--base", "main") == before.replace("kept", ignored)


def test_a_plain_commit_applies_only_the_sessions_own_changes(box):
    box.sh(f"{set_line(1, 'own')}; echo own > was/own", "S", "--base", "old")
    assert box.json("commit", "S")["published"] == ["long", "was", "was/own"]
    assert box.host("grep '[a-z]' long").split() == ["own", "main"]
    assert status(box) == "M  a\n M b\n M long\n?? notes/\n?? was/\n"
    assert box.sh(CHECKOUT, "S") == box.host(CHECKOUT)


@one_view
@pytest.mark.parametrize(("base", "flags"), [("old", ["--rebase"]), ("HEAD", [])])
def test_its_commits_land_on_the_checked_out_branch(box, base, flags):
    box.sh(f"git switch -qc own; {set_line(1, 'own', 'own')}", "S", "--base", base)
    box.run("commit", "S", *flags, "--gate", "grep main long")
    assert subjects(box, "main") == ["own", "main", "old", "initial"]
    assert box.host("git status -sb") == "## main\nM  a\n M b\n?? notes/\n"


@pytest.mark.parametrize("start", [("--base", "old"), ()], ids=["base", "checkout"])
def test_work_goes_to_a_branch_again_and_again_and_the_checkout_stays(box, start):
    before, under = box.host(CHECKOUT), subjects(box, "old" if start else "main")
    box.sh(f"git switch -qc agent; {edit_and_commit('c')}; echo n > n; rm long", "default", *start)
    assert box.json("commit", "--branch", "fix/x", "-m", "rest")["committed"]
    assert box.host("git show --format= --name-status fix/x") == "D\tlong\nA\tn\n"
    assert not box.json("status")["pending"]
    assert not box.json("commit", "--branch", "fix/x")["committed"]
    box.sh("test ! -e long; echo more >> n; echo built > deps/out; sed -i.o '1i top' b; rm b.o")
    result = box.json("commit", "--branch", "fix/x", "-m", "more")
    assert held_back(result) == [("deps", "git_untracked")]
    assert subjects(box, "fix/x") == ["more", "rest", "edit-c", *under]
    assert box.host("git show fix/x:n fix/x:b fix/x:a") == "n\nmore\ntop\nb\na\n"
    assert box.host(CHECKOUT) == before
    assert box.host("git branch --format='%(refname:short)'").split() == ["fix/x", "main", "old"]
    assert "git refs/heads/fix/x none -> " in box.run("log").stdout
    box.run("undo")
    assert subjects(box, "fix/x")[0] == "rest"
    box.run("undo")
    assert box.host("git branch -l 'fix/*'") == ""
    box.run("commit", "--branch", "fix/x")
    assert subjects(box, "fix/x")[0] == "more"
    assert box.host(CHECKOUT) == before
    assert_sound(box)


@pytest.mark.parametrize("settle", ["edit", "--theirs"])
def test_a_branch_that_moved_needs_a_rebase_whose_conflicts_are_settled_as_any(box, settle):
    box.sh(
        f"{set_line(1, 'ours', 'ours')}; {edit_and_commit('c')}; echo l > loose",
        "S",
        "--base",
        "old",
    )
    on_branch(
        box, "old", f"git rm -qr was; {edit_and_commit('n')}; {set_line(1, 'theirs', 'theirs')}"
    )
    landing = ("commit", "S", "--branch", "old", "-m", "rest")
    assert "--rebase" in box.run(*landing, status=3).stderr
    assert "--branch old --rebase" in box.run(*landing, "--rebase", status=3).stderr
    box.run(*landing, "--rebase", status=3)
    assert subjects(box, "old")[0] == "theirs"
    assert box.sh("head -1 long.deltabox-theirs", "S") == "theirs\n"
    assert "ours\n|||||||" in box.run("read", "S", "long", "--merged").stdout
    if settle == "edit":
        box.sh(f"{set_line(1, 'both')}; rm long.deltabox-theirs", "S")
    else:
        box.run("resolve", "S", settle, "--", "long")
    box.run(*landing, "--rebase", "--gate", "test -e n && test ! -e was && git log | grep theirs")
    own = ["rest", "edit-c", *["ours"] * (settle == "edit")]
    assert subjects(box, "old") == [*own, "theirs", "edit-n", "old", "initial"]
    assert box.host("git show old:long | head -1") == ("both\n" if settle == "edit" else "theirs\n")
    assert box.sh("git status -s; git diff old; git fsck --no-dangling", "S") == ""
    box.run("session", "stop", "S")
    assert_sound(box)


@one_view
def test_a_gate_runs_again_if_the_branch_moves_and_not_for_the_persons_edits(box):
    box.sh(edit_and_commit("c"), "S", "--base", "old")
    box.run("commit", "S", "--branch", "old", "--gate", "false", status=3)
    with Pause("land.passed") as pause:
        flags = ("--branch", "old", "--squash", "-m", "all", "--gate", "echo round $DELTABOX_ROUND")
        landing = box.spawn("commit", "S", *flags, env=pause.env)
        pause.wait()
        on_branch(box, "old", edit_and_commit("n"))
        box.host("echo more >> b")
    errors = landing.communicate(timeout=60)[1]
    assert (landing.returncode, "round 2\n" in errors, "round 3\n" in errors) == (0, True, False)
    assert subjects(box, "old")[:3] == ["all", "edit-n", "old"]


@one_view
def test_a_branch_that_moves_during_the_transaction_is_not_overwritten(box):
    box.sh("echo own > own", "S", "--base", "old")
    with Pause("publish.lock_file") as pause:
        landing = box.spawn("commit", "S", "--branch", "old", env=pause.env)
        pause.wait()
        box.host("git branch -f old main")
    assert (landing.wait(60), subjects(box, "old")[0]) == (3, "main")


@one_view
def test_sync_follows_the_base_and_the_session_may_amend_what_it_published(box):
    session = Project(box.project, state_dir=box.state).create("S", base="old", view=box.view)
    on_branch(box, "old", edit_and_commit("n"))
    assert session.sync().fast_forwarded == ("n",)
    box.sh(edit_and_commit("c"), "S")
    on_branch(box, "old", edit_and_commit("b"))
    assert "--rebase" in session.sync().notes[0]
    box.run("sync", "S", "--rebase")
    box.run("commit", "S", "--branch", "fix")
    box.sh("git commit -q --amend -m better", "S")
    box.run("commit", "S", "--branch", "fix")
    assert subjects(box, "fix")[:4] == ["better", "edit-b", "edit-n", "old"]


@one_view
def test_rebase_replays_on_the_sessions_branch_when_the_person_has_left_it(box):
    box.host("git commit -qam all")
    box.sh(edit_and_commit("c"), "S")
    box.host(f"{edit_and_commit('b')}; git switch -q old")
    before = box.host(CHECKOUT)
    assert not box.json("commit", "S", "--rebase")["parked"]
    assert (subjects(box, "main")[:2], box.host(CHECKOUT)) == (["edit-c", "edit-b"], before)


@one_view
@pytest.mark.parametrize(
    "point",
    [
        *("branch.merged", "rebase.replayed", "rebase.rewritten", "publish.commit"),
        *("branch.published", "branch.noted"),
    ],
)
def test_a_kill_leaves_all_or_none_and_nothing_lands_twice(box, point):
    box.sh(f"{set_line(1, 'x', 'one')}; {set_line(1, 'loose')}", "S", "--base", "old")
    on_branch(box, "old", set_line(10, "z", "theirs"))
    landing = ("commit", "S", "--branch", "old", "--rebase", "-m", "rest")
    box.run(*landing, env=fault(point), status=-9)
    box.run("status", "S")
    assert subjects(box, "old")[0] == (
        "rest" if point[:8] in ("branch.p", "branch.n") else "theirs"
    )
    box.run(*landing)
    assert subjects(box, "old") == ["rest", "one", "theirs", "old", "initial"]
    assert box.host("git show old:long | grep '[a-z]'").split() == ["loose", "z"]
    box.run("session", "stop", "S")
    assert_sound(box)


@one_view
def test_a_kill_at_the_start_or_the_join_loses_nothing(box):
    start = ("session", "start", "--name", "S", "--base", "old")
    box.run(*start, env=fault("base.checked_out"), status=-9)
    box.run(*start)
    box.sh(set_line(1, "own", "own"), "S")
    box.run("commit", "S", "--rebase", env=fault("base.joined"), status=-9)
    assert subjects(box)[0] == "main"
    box.run("commit", "S", "--rebase")
    assert (subjects(box)[:2], status(box)) == (["own", "main"], "M  a\n M b\n?? notes/\n")


@one_view
def test_bad_requests_get_a_clear_error_and_lose_nothing(box):
    for ref in "nope", "", "-x", "old..main", "main:a", "^old", "x" * 5000:
        assert "no commit" in box.run("run", f"--base={ref}", "--", "true", status=None).stderr
    assert (
        "direct" in box.run("session", "start", "--base=old", "--view", "direct", status=2).stderr
    )
    assert box.json("session list")["sessions"] == []
    box.sh("echo own > own", "S")
    assert "-s NAME" in box.run("run", "-s", "S", "--base=old", "--", "true", status=None).stderr
    box.host("git worktree add -q ../tree old")
    refusals = {"main": "Leave out --branch", "old": str(box.root / "tree"), "old/x": "beside old"}
    refusals |= dict.fromkeys(("a b", "", "-x", "HEAD", "a..b", "x.lock", "x" * 300), "not a name")
    for name, why in (refusals | {"MAIN": "beside main"}).items():
        assert why in box.run("commit", "S", f"--branch={name}", status=2).stderr
    assert box.changes("S") == {"own": "added"}
    box.run("commit", "S", "--branch", "fix")
    box.host("git -C ../tree switch -q fix")
    assert "checked out" in box.run("undo", status=3).stderr
    box.host("rm -rf .git")
    assert "git init" in box.run("session", "start", "--base=old", status=2).stderr


def test_a_linked_work_tree_in_the_middle_of_a_merge_can_be_the_project(box):
    box.host("git worktree add -qb side ../side old")
    there = {"cwd": box.root / "side"}
    box.host(f"{set_line(10, 'side', 'side')}; ! git merge -q main", **there)
    said = box.sh("git status; echo own > own", "S", "--base", "old", **there)
    assert said.startswith("HEAD detached at") and said.endswith("working tree clean\n")
    box.run("commit", "S", "--branch", "fix", "-m", "own", **there)
    box.sh("git rm -q own; git commit -qm gone", "S", **there)
    box.run("abort", "S", **there)
    assert box.sh("git status -s; git log -1 --format=%s", "S", **there) == "own\n"
    assert subjects(box, "fix")[:2] == ["own", "old"]


def test_a_restore_goes_back_to_the_commit_and_a_partial_commit_leaves_nothing_of_it(box):
    box.sh("echo x > x; echo y > y", "S", "--base", "old")
    before = box.sh(FILES, "S")
    box.run("checkpoint", "S", "--label", "then")
    box.sh("mkdir new; echo own | tee -a new/n .gitignore", "S")
    box.host("echo saved >> .gitignore")
    box.run("restore", "S", "then")
    assert box.sh(FILES, "S") == before
    box.run("commit", "S", "--", "x")
    assert box.sh("git status -s", "S") == status(box) + "?? y\n"
