"""Checkpoints and forks."""

import pytest

from deltabox_fs.view import Revert, Thaw
from tests.fs.rig import GIT, summary
from tests.support.trees import tree

FILES = {"a": "one", "b": "two", "d/c": "three", "e/f": "four"}


def test_restore_goes_back_and_forth(rig):
    view = rig.start(FILES)
    states = {}
    for name, script in {
        "clean": ":",
        "first": "printf 1 >a; rm -r d; mkdir -m 700 n; printf 1 >n/x; ln -s a link; chmod 700 e",
        "second": "printf 2 >a; printf 2 >b; rm -r n e link; printf 2 >n; mkdir d; : >d/other",
    }.items():
        rig.sh(script)
        view.checkpoint(name)
        states[name] = rig.tree(), rig.pending()
    for name in ("first", "clean", "second", "first", "second", "clean"):
        view.restore(name)
        assert (rig.tree(), rig.pending()) == states[name]
        assert summary(view.changes_at("first")) == states["first"][1]


def test_a_checkpoint_is_safe_from_later_writes_and_from_dropping_another(rig):
    view = rig.start(FILES)
    rig.sh("printf 1 >a")
    view.checkpoint("kept")
    view.checkpoint("dropped")
    rig.sh("printf + >>a")
    view.update([Revert(b"")])
    view.drop_checkpoints(["dropped"])
    for _ in range(2):
        view.restore("kept")
        assert rig.pending() == {"a": ("one", "1")}
        rig.sh("printf + >>a")


def test_hard_links_survive_a_restore(rig):
    view = rig.start()
    rig.sh("printf 1 >a; ln a b")
    view.checkpoint("linked")
    rig.sh("rm a b")
    view.restore("linked")
    assert rig.sh("printf 2 >>a; cat b") == "12"


def test_restore_brings_back_the_baseline(private):
    view = private.start(FILES)
    private.sh("printf ours >a")
    view.checkpoint("early")
    early = private.tree()
    private.commit()
    private.publish({"b": "theirs", "d/c": None, "d": None, "new": "new"})
    private.sync()
    view.checkpoint("late")
    view.restore("early")
    assert (view.baseline, private.tree()) == (0, early)
    assert private.pending() == {"a": ("one", "ours")}
    view.restore("late")
    assert (view.baseline, private.tree(), private.pending()) == (2, tree(private.project), {})


def test_restore_brings_back_the_frozen_git_state(private):
    view = private.start(GIT)
    private.sh("printf t >.git/refs/heads/t")
    view.checkpoint("before")
    private.host("printf 2 >.git/refs/heads/main; printf u >.git/refs/heads/u")
    view.update([Thaw(b".git")])
    assert private.sh("cat .git/refs/heads/*") == "2u"
    view.restore("before")
    assert private.sh("cat .git/refs/heads/*") == "1t"
    assert private.pending() == {".git/refs/heads/t": (None, "t")}


def test_a_fork_has_the_changes_and_then_goes_its_own_way(private):
    private.start(FILES)
    private.sh("printf ours >a; rm -r d; printf new >n; chmod 700 e")
    private.publish({"b": "theirs"})
    fork = private.fork()
    shown, pending = private.tree(), private.pending()
    assert (fork.tree(), fork.pending(), fork.view.baseline) == (shown, pending, 0)
    fork.sh("printf + >>a; printf + >>n; printf + >>e/f")
    assert (private.tree(), private.pending()) == (shown, pending)
    private.view.update([Revert(b"")])
    fork.sync()
    assert fork.sh("cat a n b") == "ours+new+theirs"
    assert fork.pending()["a"] == ("one", "ours+")


def test_a_dropped_checkpoint_is_unknown(rig):
    view = rig.start(FILES)
    view.checkpoint("dropped")
    view.drop_checkpoints(["dropped"])
    for call in view.restore, view.changes_at:
        with pytest.raises(KeyError):
            call("dropped")
