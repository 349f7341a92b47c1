"""A session's start against a commit, a sync, gc and recovery, in each order."""

import os

import pytest

from tests.support.faults import Pause, fault

OLD, NEW = "old\nold\n", "new\nnew\n"
START = ("session", "start", "--name", "late")
HALF_WAY = "apply.*@2"


@pytest.fixture
def box(box, view):
    """Session `a` is ready to replace both of the project's files."""
    box.view = view
    box.write({"x": "old\n", "y": "old\n"})
    box.sh("echo new | tee x y", "a")
    return box


def in_project(box):
    return box.read("x") + box.read("y")


def in_late_session(box):
    return box.sh("cat x y", "late")


def assert_waits(process):
    assert "waiting for the publish lock" in process.stderr.readline()


@pytest.mark.parametrize("killed", [False, True])
def test_a_start_during_a_commit_sees_all_of_it_or_none(box, killed):
    with Pause(HALF_WAY) as pause:
        commit = box.spawn("commit", "a", env=pause.env)
        pause.wait()
        assert in_project(box) not in (OLD, NEW)
        start = box.spawn(*START)
        assert_waits(start)
        if killed:
            commit.kill()
            start.wait()  # the commit must be dead before the pause lets it go on
    assert (commit.wait(), start.wait()) == (-9 if killed else 0, 0)
    assert in_late_session(box) == in_project(box) == (OLD if killed else NEW)
    assert box.changes("late") == {}


def test_a_commit_waits_for_a_start_to_take_its_baseline(box):
    with Pause("start.baseline") as pause:
        start = box.spawn(*START, env=pause.env)
        pause.wait()
        commit = box.spawn("commit", "a")
        assert_waits(commit)
        assert in_project(box) == OLD
    assert (start.wait(), commit.wait()) == (0, 0)
    assert (in_late_session(box), in_project(box)) == (OLD, NEW)
    assert box.json("sync", "late")["fast_forwarded"] == ["x", "y"]
    assert in_late_session(box) == NEW


def test_a_sync_does_not_wait_for_a_start(box):
    box.sh("echo z > z", "b", "--commit")
    with Pause("start.baseline") as pause:
        start = box.spawn(*START, env=pause.env)
        pause.wait()
        assert box.json("sync", "a")["fast_forwarded"] == ["z"]
    assert start.wait() == 0
    assert in_late_session(box) == OLD


def test_gc_keeps_what_a_session_that_is_still_starting_will_see(box):
    with Pause("start.record") as pause:
        start = box.spawn(*START, env=pause.env)
        pause.wait()
        box.run("commit", "a")
        [kept] = box.state.glob("projects/*/kept/*")
        os.utime(kept, (0, 0))
        box.run("gc")
        assert kept.exists()
    assert start.wait() == 0
    assert in_late_session(box) == OLD
    box.run("sync", "late")
    box.run("gc")
    assert not kept.exists()


@pytest.mark.parametrize(("point", "seen"), [(HALF_WAY, OLD), ("publish.done", NEW)])
def test_a_start_after_a_crashed_commit_sees_all_of_it_or_none(box, point, seen):
    box.run("commit", "a", env=fault(point), status=-9)
    assert in_project(box) != OLD
    box.run(*START)
    assert in_project(box) == in_late_session(box) == seen
    box.run("commit", "a")
    assert (in_project(box), in_late_session(box)) == (NEW, seen)
    assert len(box.json("log")["entries"]) == 1
