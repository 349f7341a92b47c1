"""`--rebase` and `--squash`: a session's git commits land in one line with everyone else's."""

import pytest

from tests.support.faults import Pause, fault
from tests.support.repository import (
    assert_sound,
    edit_and_commit,
    one_view,
    repo,  # noqa: F401
    set_line,
    status,
    subjects,
)

pytestmark = pytest.mark.usefixtures("repo")


@pytest.fixture
def long(repo):  # noqa: F811
    repo.host("seq 20 > long; git add long; git commit -qam long")


def assert_landed(box, expected, dirt=""):
    assert (subjects(box)[: len(expected)], status(box)) == (expected, dirt)
    assert box.host("git for-each-ref refs/deltabox") == ""
    assert_sound(box)


def test_commits_are_replayed_and_all_uncommitted_work_stays_so(box, long):
    author = "export GIT_AUTHOR_NAME=Agent GIT_AUTHOR_DATE=2020-01-01T00:00:00+0530"
    box.sh(f"{author}; {set_line(1, 'x', 'one')}; {edit_and_commit('n', 'two')}", "S")
    box.sh("echo loose >> n; echo new > own; git add own", "S")
    box.host(f"{set_line(10, 'y', 'theirs')}; {set_line(15, 'staged')}; git add long")
    box.host(f"{set_line(20, 'dirty')}; echo dirty >> b")
    assert not box.json("commit", "S", "--rebase")["parked"]
    assert_landed(box, ["two", "one", "theirs"], " M b\nMM long\n M n\nA  own\n")
    assert box.host("git log -1 --format='%an %aI %cn'") == "Agent 2020-01-01T00:00:00+05:30 Test\n"
    for command, added in ("show HEAD^", "+x"), ("diff --cached", "+staged"), ("diff", "+dirty"):
        assert box.host(f"git {command} -- long | grep '^+[a-z]'").split() == [added]
    assert box.host("git log -1 --format=%s main@{1}") == "theirs\n"
    assert box.sh("git status --porcelain", "S") == status(box)
    assert box.run("diff", "S").stdout == ""


def test_staged_work_stays_staged_in_a_session_that_made_no_commit(box, long):
    box.sh(f"{set_line(1, 'x')}; echo new > own; git add long own; git rm -q b", "S")
    box.host(set_line(10, "y", "theirs"))
    assert not box.json("commit", "S", "--rebase")["notes"]
    assert_landed(box, ["theirs"], "D  b\nM  long\nA  own\n")
    assert box.host("git diff --cached -- long | grep '^[-+][0-9a-z]'").split() == ["-1", "+x"]


def test_staged_work_lands_once_its_conflict_is_settled(box, long):
    box.sh(f"{set_line(1, 'x')}; echo new > own; git add long own", "S")
    box.host(set_line(1, "y", "theirs"))
    box.run("commit", "S", "--rebase", status=3)
    box.run("resolve", "S", "--ours", "--", "long")
    box.run("commit", "S", "--rebase")
    assert_landed(box, ["theirs"], " M long\nA  own\n")
    assert box.read("long").startswith("x\n")


def test_eight_sessions_at_once_leave_24_commits_in_one_line(box):
    box.host("seq 200 > long; git add long; git commit -qm long")
    for n in range(8):
        steps = (set_line(20 * n + 5 * k + 1, "x", f"s{n}-{k}") for k in range(3))
        box.sh("; ".join(steps), f"s{n}")
    for landing in [box.spawn("commit", f"s{n}", "--rebase") for n in range(8)]:
        assert landing.wait(170) == 0, landing.stderr.read()
    landed = subjects(box)[:-2][::-1]
    assert landed == [f"{name[:2]}-{k}" for name in landed[::3] for k in range(3)]
    assert (len(set(landed)), box.read("long").count("x")) == (24, 24)
    assert box.host("git rev-list --merges HEAD") == ""
    assert_landed(box, [])


def test_sync_replays_in_the_session_alone(box):
    box.sh(f"{edit_and_commit('a')}; echo loose >> c", "S")
    box.host(edit_and_commit("b"))
    box.run("sync", "S", "--rebase")
    assert box.sh("git log --format=%s -2; git status -s", "S") == "edit-a\nedit-b\n M c\n"
    assert_landed(box, ["edit-b"])
    box.run("commit", "S")
    assert_landed(box, ["edit-a", "edit-b"], " M c\n")


@pytest.mark.parametrize(
    ("settle", "line"),
    [
        (f"{set_line(1, 'both')}; rm long.deltabox-theirs", "both"),
        (f"rm long.deltabox-theirs; {set_line(1, 'both', 'mend')}", "both"),
        ("--ours", "ours"),
        ("--theirs", "theirs"),
    ],
    ids=["edit", "commit", "ours", "theirs"],
)
def test_a_conflict_changes_nothing_and_is_settled_as_any_other(box, long, settle, line):
    box.sh(f"{set_line(1, 'ours', 'one')}; {edit_and_commit('a')}", "S")
    box.host(set_line(1, "theirs", "theirs"))
    before = box.host("git for-each-ref; git ls-files -s; cat long a")
    assert "deltabox commit S --rebase" in box.run("commit", "S", "--rebase", status=3).stderr
    assert box.host("git for-each-ref; git ls-files -s; cat long a") == before
    assert box.sh("head -1 long.deltabox-theirs", "S") == "theirs\n"
    box.run("commit", "S", "--rebase", status=3)
    if settle.startswith("--"):
        box.run("resolve", "S", settle, "--", "long")
    else:
        box.sh(settle, "S")
    box.run("commit", "S", "--rebase")
    own = ["mend"] * ("mend" in settle) + ["edit-a"] + ["one"] * (line != "theirs")
    assert_landed(box, [*own, "theirs"])
    assert box.host("git show HEAD:long | head -1") == line + "\n"


@one_view
def test_a_resolved_file_keeps_everyones_uncommitted_lines_out_of_the_commit(box, long):
    box.sh(f"{set_line(1, 'ours', 'one')}; {set_line(10, 'loose')}", "S")
    box.host(f"{set_line(1, 'theirs', 'theirs')}; {set_line(20, 'dirty')}")
    box.run("commit", "S", "--rebase", status=3)
    box.sh(f"{set_line(1, 'both')}; {set_line(20, 'dirty')}; rm long.deltabox-theirs", "S")
    box.run("commit", "S", "--rebase")
    assert box.host("git show | grep '^+[a-z]'; git diff | grep '^+[a-z]'").split() == [
        "+both",
        "+loose",
        "+dirty",
    ]


@pytest.mark.parametrize("back", ["back", None])
def test_a_step_that_does_not_merge_is_named_and_squash_lands_the_whole(box, long, back):
    box.sh(f"{set_line(1, 'try', 'try')}; {set_line(1, '1', back)}; {edit_and_commit('a')}", "S")
    box.sh("echo new > new; rm c; echo out > .gitignore; echo built > out", "S")
    box.host(f"{set_line(1, 'theirs', 'theirs')}; echo dirty >> b")
    refusal = box.run("commit", "S", "--rebase", status=3).stderr
    assert "(try) cannot be replayed" in refusal
    assert "--squash" in refusal
    assert_landed(box, ["theirs"], " M b\n")
    box.run("commit", "S", "--squash", "-m", "all")
    assert_landed(box, ["all", "theirs"], " M b\n")
    assert box.host("git show --name-only --format=").split() == [".gitignore", "a", "c", "new"]
    assert box.read("out") == "built\n"


@one_view
def test_squash_stores_files_as_the_persons_git_would_and_leaves_out_their_edits(box, long):
    box.host("git config filter.up.clean 'tr a-z A-Z'")
    box.host(set_line(20, "dirty"))
    box.sh(
        "printf '*.up filter=up\\n*.txt text\\n' > .gitattributes; echo low > f.up; "
        f"printf 'x\\r\\n' > f.txt; ln -s a link; chmod +x b; {set_line(1, 'ours')}"
    )
    box.run("commit", "--squash", "-m", "all")
    assert_landed(box, ["all"], " M long\n")
    assert box.host("git show HEAD:f.up HEAD:f.txt | od -An -c").split() == [
        *"LOW",
        "\\n",
        "x",
        "\\n",
    ]
    assert box.host("git diff | grep '^+[a-z]'") == "+dirty\n"


def test_a_gate_tests_the_replayed_commits(box):
    box.sh(edit_and_commit("a"), "S")
    box.host(edit_and_commit("b"))
    box.run("commit", "S", "--rebase", "--gate", "false", status=3)
    assert_landed(box, ["edit-b"])
    gate = 'test "$(git log --format=%s -2 | xargs)$(git status -s)" = "all edit-b"'
    box.run("commit", "S", "--squash", "-m", "all", "--gate", gate)
    assert_landed(box, ["all", "edit-b"])


@one_view
def test_expect_covers_the_replay_of_what_was_reviewed(box):
    box.sh(edit_and_commit("a"), "S")
    digest = box.json("diff", "S")["digest"]
    box.host(edit_and_commit("b"))
    box.run("commit", "S", "--rebase", "--expect", digest)
    assert_landed(box, ["edit-a", "edit-b"])


@one_view
def test_a_commit_by_the_person_during_the_landing_is_replayed_on_too(box):
    box.sh(edit_and_commit("a"), "S")
    box.host(edit_and_commit("b"))
    with Pause("rebase.rewritten") as pause:
        landing = box.spawn("commit", "S", "--rebase", env=pause.env)
        pause.wait()
        box.host(edit_and_commit("c"))
    assert landing.wait(60) == 0, landing.stderr.read()
    assert_landed(box, ["edit-a", "edit-c", "edit-b"])


def test_undo_moves_the_branch_back_unless_it_has_moved(box):
    box.sh(f"{edit_and_commit('a')}; {edit_and_commit('n')}", "S")
    box.host(f"{edit_and_commit('b')}; echo staged >> c; git add c")
    box.run("commit", "S", "--rebase")
    box.run("undo")
    assert_landed(box, ["edit-b"], "M  c\n")
    box.run("undo", "2")
    assert_landed(box, ["edit-n", "edit-a", "edit-b"], "M  c\n")
    box.host("git commit -qm later")
    assert "has moved since" in box.run("undo").stdout
    assert_landed(box, ["later"], " M a\n D n\n")


@pytest.mark.parametrize(
    "point", ["rebase.replayed", "rebase.rewritten", "publish.commit", "commit.published"]
)
def test_a_kill_leaves_all_or_none_and_nothing_lands_twice(box, long, point):
    box.sh(f"{set_line(1, 'x', 'one')}; {set_line(1, 'y', 'two')}", "S")
    box.host(set_line(10, "z", "theirs"))
    assert box.run("commit", "S", "--rebase", env=fault(point), status=None).returncode
    box.run("status", "S")
    assert_landed(box, ["two", "one"] * (point == "commit.published") + ["theirs"])
    box.run("commit", "S", "--rebase")
    assert_landed(box, ["two", "one", "theirs", "long"])


@one_view
def test_commits_are_signed_outside_the_sandbox_even_if_they_need_not_move(box):
    box.host(
        "mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key; "
        'echo "test@example.invalid $(cat ~/.ssh/key.pub)" > ~/signers; c="git config --global"; '
        "$c gpg.format ssh; $c user.signingKey ~/.ssh/key; $c commit.gpgSign true; "
        "$c gpg.ssh.allowedSignersFile ~/signers"
    )
    for name in "ab":
        box.sh(edit_and_commit(name), name)
    box.sh("echo more >> c", "c")
    box.run("commit", "a", "--rebase")
    box.run("commit", "b", "--rebase")
    box.run("commit", "c", "--squash", "-m", "all")
    assert box.host("git log --format='%s:%G?'").split() == [
        "all:G",
        "edit-b:G",
        "edit-a:G",
        "initial:N",
    ]
    box.sh(edit_and_commit("a", "again"), "a")
    box.host("rm ~/.ssh/key*")
    assert "could not be signed" in box.run("commit", "a", "--rebase", status=1).stderr
    assert_landed(box, ["all"])


@one_view
@pytest.mark.parametrize("place", ["git worktree add -q ../other", "git worktree add -qd ../other"])
def test_it_works_in_a_linked_work_tree_and_on_a_detached_head(box, place):
    box.host(place)
    there = {"cwd": box.root / "other"}
    box.sh(edit_and_commit("a"), "S", **there)
    box.host(edit_and_commit("b"), **there)
    box.run("commit", "S", "--rebase", **there)
    assert (subjects(box, **there), status(box, **there)) == (["edit-a", "edit-b", "initial"], "")
    box.run("undo", **there)
    assert (subjects(box, **there), status(box, **there)) == (["edit-b", "initial"], "")


@one_view
def test_parked_commits_name_the_flag(box):
    box.sh(edit_and_commit("a"))
    box.host(edit_and_commit("b"))
    assert "--rebase" in box.run("commit").stdout


@one_view
def test_what_cannot_be_replayed_gets_a_clear_error_and_loses_nothing(box):
    box.sh(edit_and_commit("a"), "S")
    box.host(edit_and_commit("b"))
    assert "-m" in box.run("commit", "S", "--squash", status=2).stderr
    assert "paths" in box.run("commit", "S", "--rebase", "--", "a", status=2).stderr
    real = box.host("command -v git").strip()
    (old := box.root / "old" / "git").parent.mkdir()
    old.write_text(
        '#!/bin/sh\ncase "$*" in version) echo git version 2.34.1;; *merge-tree*) exit 129;; '
        f'*) exec {real} "$@";; esac'
    )
    old.chmod(0o755)
    path = {"PATH": f"{old.parent}:{box.env['PATH']}"}
    assert "needs git 2.39" in box.run("commit", "S", "--rebase", env=path, status=1).stderr
    box.host("git bisect start")
    assert "unfinished" in box.run("commit", "S", "--rebase", status=1).stderr
    box.host("git bisect reset")
    box.run("commit", "S", "--rebase")
    assert_landed(box, ["edit-a", "edit-b"])
    box.run("session", "stop", "S")
    box.sh("echo x > x", "D", "--view", "direct")
    assert "direct" in box.run("commit", "D", "--rebase", status=2).stderr
    box.run("session", "stop", "D", "--force")
    box.host("rm -rf .git")
    box.sh("echo y > y", "S")
    assert "git init" in box.run("commit", "S", "--rebase", status=2).stderr
    assert box.changes("S") == {"y": "added"}


@one_view
def test_the_projects_default_replays_and_a_regenerated_file_goes_into_the_commit(box):
    rule = '[commit]\nrebase = true\n[regenerate.list]\npaths = ["list"]\nscript = "ls src > list"'
    box.write({"deltabox.toml": rule, "src/0": "", "list": "0\n"})
    box.host("git add -A; git commit -qm rule")
    for name in "abc":
        box.sh(f"touch src/{name}; ls src > list; git add -A; git commit -qm {name}", name)
    for name in "ab":
        box.run("commit", name)
    assert_landed(box, ["b", "a"])
    assert box.read("list") == "0\na\nb\n"
    assert box.json("commit", "c", "--no-rebase")["parked"]
