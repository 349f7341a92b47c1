"""State that a release stored opens whole. `specimen.py` says what it holds."""

import fcntl

import pytest

from tests.state.specimen import lay_out, stored
from tests.support.crew import lines
from tests.support.repository import git_changes, status, subjects

UNRESOLVED = [{"path": "contested"}]
PENDING = {
    "contested": "modified",
    "deleted": "deleted",
    "merged": "modified",
    "new/last": "added",
    "new/link": "added",
    "new/tool": "added",
    "renamed": "renamed",
}


@pytest.fixture(params=stored(), ids=lambda specimen: specimen.stem)
def old(box, request):
    lay_out(request.param, box.root)
    return box


def test_a_session_has_its_changes_policy_and_snapshot(old, view):
    """The specimen has one session for each view, named after it."""
    assert old.changes(view) == PENDING
    assert git_changes(old, view) == [("ref", "HEAD"), ("ref", "refs/heads/topic")]
    assert "-1\n+ours\n 2\n" in old.run("diff", view, "--patch").stdout
    found = old.json("status", view)
    assert (found["view"], found["behind"], found["unresolved"]) == (view, 1, UNRESOLVED)
    script = "echo $MODE; new/link; cat shared *theirs; git log --format=%s"
    assert old.sh(f"{script}; test ! -e .env", view) == "x\nran\n2\ntheirs\ninside\ninitial\n"


def test_a_session_merges_commits_and_is_undone(old, view):
    before = old.tree()
    refused = old.json("commit", view, "--sync", status=3)
    assert [(c["path"], c["unresolved"]) for c in refused["conflicts"]] == [("contested", True)]
    assert (refused["merged"], refused["fast_forwarded"]) == (["merged"], ["shared"])
    old.sh("echo both > contested; rm contested.deltabox-theirs", view)
    assert old.json("commit", view)["seq"] == 4
    landed = {path: it[2] for path, it in old.tree().items()}
    assert landed == {
        ".env": b"A=1\n",
        "contested": b"both\n",
        "first": b"1\n",
        "locked": b"locked\n",
        "merged": lines((1, "ours"), (9, "theirs")).encode(),
        "new": None,
        "new/last": b"1\n",
        "new/link": "tool",
        "new/tool": b"echo ran\n",
        "renamed": b"moved\n",
        "shared": b"3\n",
    }
    assert subjects(old, "topic") == subjects(old) == ["inside", "initial"]
    old.host("git fsck --strict --no-dangling")
    old.run("undo")
    assert old.tree() == before


def test_a_session_returns_to_its_checkpoint(old, view):
    way_back = old.json("restore", view, "saved")["checkpoint"]
    assert old.changes(view).keys() == PENDING.keys() - {"new/last"}
    found = old.json("status", view)
    assert (found["baseline"], found["unresolved"]) == (1, [])
    assert old.run("read", view, "contested", "--base").stdout == "contested\n"
    old.run("restore", view, way_back)
    assert old.changes(view) == PENDING
    assert old.json("status", view)["unresolved"] == UNRESOLVED


@pytest.mark.parametrize("view", ["fuse"], indirect=True)
def test_an_abort_is_taken_back(old, view):
    (checkpoint,) = old.json("checkpoint", "--list")["checkpoints"]
    old.run("restore", checkpoint["id"])
    assert old.sh("cat aborted shared") == "1\n2\n"


def test_the_log_is_read_and_undone_to_its_start(old):
    entries = old.json("log")["entries"]
    assert [(e["seq"], e["message"], [c["path"] for c in e["changes"]]) for e in entries] == [
        (1, "first", ["first", "shared"]),
        (2, "second", ["contested"]),
        (3, "third", ["merged", "shared"]),
    ]
    for _ in entries:
        old.run("undo")
    assert status(old) == "?? .env\n"


def test_a_commit_that_died_before_its_commit_point_is_undone(old):
    (last,) = old.state.glob("projects/*/log/3")
    last.rename(last.with_name("intent"))
    assert len(old.json("log")["entries"]) == 2
    assert (old.read("merged"), old.read("shared")) == (lines(), "2\n")


def test_a_session_commits_once_it_has_come_back_from_a_backup(old, view):
    """Every file then has another inode number and ctime than the state remembers."""
    old.host("for d in project state; do cp -a $d $d.new; done", cwd=old.root)
    old.host("for d in project state; do rm -rf $d; mv $d.new $d; done", cwd=old.root)
    old.run("resolve", view, "--ours", "--", "contested")
    old.run("commit", view, "--sync")
    assert (old.read("contested"), old.read("renamed")) == ("ours\n", "moved\n")
    assert old.read("merged") == lines((1, "ours"), (9, "theirs"))
    assert subjects(old) == ["inside", "initial"]


def test_the_history_has_what_was_in_the_database_and_in_the_spool(old):
    events = old.json("history", "-s", "clone")["events"]
    ended = [event for event in events if event["kind"] == "command.ended"]
    assert [{"path": "contested"} in event["paths"] for event in ended] == [True, False]
    assert ended[1]["paths"] == [{"path": "new/last"}]


def test_a_claim_binds_while_its_holder_lives(old):
    (claim,) = old.state.glob("projects/*/claims/*")
    command = "run", "--abort", "--lock-paths", "new/x", "--", "true"
    with claim.open() as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        assert "loop" in old.run(*command, status=125).stderr
    old.run(*command)


def test_gc_frees_nothing_that_a_session_needs(old, view):
    assert old.json("gc")["skipped"] == []
    old.run("restore", view, "saved")
    assert old.sh("cat shared merged", view) == "2\n" + lines((1, "ours"))
