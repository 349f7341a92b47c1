"""Seeded sequences of work, publications, moves, reverts and restores."""

import os
import random

import pytest

from deltabox_fs.view import Revert
from tests.fs.rig import DIRECTORY
from tests.support.trees import tree

PATHS = ["a", "b", "a/a", "a/b", "b/a", "a/a/a", "a/a/b"]
EVENTS = ["work", "work", "publish", "publish", "sync", "revert", "save", "restore", "fork"]
# In these, a publication replaces a directory that holds the session's work.
SEEDS = sorted({1, 74, 134, *range(int(os.environ.get("DELTABOX_TEST_EXAMPLES", "0")))})


def above(path):
    return [path[:at] for at in range(1, len(path), 2)]


def work(rig, chance, text):
    path = chance.choice(PATHS)
    parents = [f"[ -d {up} ] || {{ rm -f {up}; mkdir {up}; }}" for up in above(path)]
    action = chance.choice([":", f"mkdir {path}", f"printf {text} >{path}"])
    rig.sh("\n".join([*parents, f"rm -rf {path}", action]))


def publish(rig, chance, text):
    path, there = chance.choice(PATHS), tree(rig.project)
    afters = {old: None for old in there if old.startswith(f"{path}/")}
    afters |= {up: DIRECTORY for up in above(path) if there.get(up, "?")[0] != "directory"}
    rig.publish(afters | {path: chance.choice([text, text, None]) if path in there else text})


def files(described):
    return {path: what[2].decode() for path, what in described.items() if what[0] == "file"}


def check_sync(rig):
    """The session's own files keep their content and base, and the rest are the project's."""
    own = {path: pair for path, pair in rig.pending().items() if {*pair} - {None, "directory"}}
    touched = {os.fsdecode(change.path) for change in rig.view.changes()}
    rig.sync()
    shown, pending = rig.tree(), rig.pending()
    assert {path: pending[path] for path in own} == own
    ours, theirs = files(shown), files(tree(rig.project))
    assert all(theirs.get(path) == text for path, text in ours.items() if path not in own)
    quiet = (path for path in theirs if not any(other[0] == path[0] for other in touched))
    assert all(ours.get(path) == theirs[path] for path in quiet)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_order_of_events_loses_work_or_breaks_the_snapshot(private, seed):
    chance, rig = random.Random(seed), private
    view = rig.start({"a/a/a": "first", "a/b": "second", "b": "third"})
    snapshots, checkpoints = [tree(rig.project)], []

    def state(rig):
        return rig.tree(), rig.pending(), rig.view.baseline

    for step in range(30):
        match chance.choice(EVENTS):
            case "work":
                work(rig, chance, f"work{step}")
            case "publish":
                before = state(rig)
                publish(rig, chance, f"published{step}")
                snapshots.append(tree(rig.project))
                assert state(rig)[0] == before[0]
            case "sync":
                check_sync(rig)
            case "revert":
                view.update([Revert(b"")])
                assert (rig.tree(), rig.pending()) == (snapshots[view.baseline], {})
            case "save":
                view.checkpoint(str(step))
                checkpoints.append((str(step), state(rig)))
            case "restore" if checkpoints:
                name, saved = chance.choice(checkpoints)
                view.restore(name)
                assert state(rig) == saved
            case "fork" if rig.kind == "clone" or step < 5:
                assert state(rig.fork()) == state(rig)
