"""An update is killed at each of its steps in turn."""

import os
from itertools import count

import pytest

from deltabox_fs.view import Put, Revert, Settle
from tests.fs.rig import Rig

STEPS = ("rename", "unlink", "rmdir", "mkdir", "chmod", "link", "symlink")


def killed_at(nth, action):
    """Run `action` in a child that dies before its nth change to a directory. True if it did."""
    if (child := os.fork()) == 0:
        calls = count(1)

        def fatal(real):
            return lambda *a, **k: os._exit(9) if next(calls) == nth else real(*a, **k)

        try:
            for name in STEPS:
                setattr(os, name, fatal(getattr(os, name)))
            action()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


def prepared(root, kind):
    root.mkdir()
    rig = Rig(root, kind)
    rig.start({"a": "one", "b": "two", "d/c": "three", "e/f": "four"})
    rig.sh("printf ours >a; rm -r d; printf flat >d; mkdir n; : >n/x")
    edits = [Revert(b"d"), Revert(b"n"), Put(b"a", rig.file("merged"))]
    if kind == "clone":
        rig.publish({"a": "theirs", "b": "theirs", "e/f": None, "e": "flat"})
        edits.append(Settle(b"a", rig.in_project(b"a")))
    return rig, lambda: rig.view.update(edits, baseline=1)


def state(rig):
    return rig.tree(), rig.pending(), rig.view.baseline


@pytest.mark.parametrize("kind", ["clone", "direct"])
def test_a_killed_update_is_all_or_nothing(tmp_path, kind):
    rig, update = prepared(tmp_path / "whole", kind)
    old = state(rig)
    update()
    new = state(rig)
    outcomes = []
    for nth in count(1):
        rig, update = prepared(tmp_path / str(nth), kind)
        if not killed_at(nth, update):
            break
        outcomes.append([old, new].index(state(rig)))
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


def test_a_write_after_the_crash_wins_and_keeps_the_base_that_it_came_from(tmp_path):
    for nth in count(1):
        rig, update = prepared(tmp_path / str(nth), "clone")
        root = rig.trees()[0]
        assert killed_at(nth, update)
        if (rig.directory / "journal").exists():
            break
    (root / "b").write_text("two, and more")
    assert rig.pending()["b"] == ("two", "two, and more")
    assert rig.view.baseline == 1
