"""Put, Revert and Settle."""

import pytest

from deltabox_fs.version import Kind, Stale, Version
from deltabox_fs.view import Put, Revert, Settle
from tests.fs.rig import DIRECTORY
from tests.support.trees import tree


def test_put_acts_as_a_command_would(rig):
    view = rig.start({"a": "one", "d/e/b": "two", "keep/c": "three"})
    view.update(
        [
            Put(b"a", rig.file("new", 0o755)),
            Put(b"x/y/z", rig.file("deep")),
            Put(b"d", None),
            Put(b"link", Version(Kind.SYMLINK, 0o777, target=b"a")),
            Put(b"keep", Version(Kind.DIRECTORY, 0o700)),
        ]
    )
    assert rig.tree() == {
        "a": ("file", 0o755, b"new"),
        "keep": ("directory", 0o700, None),
        "keep/c": ("file", 0o644, b"three"),
        "link": ("symlink", None, "a"),
        "x": ("directory", 0o755, None),
        "x/y": ("directory", 0o755, None),
        "x/y/z": ("file", 0o644, b"deep"),
    }
    assert rig.pending()["a"] == ("one", "new")
    assert rig.pending()["d/e/b"] == ("two", None)


def test_put_swaps_a_file_and_a_directory(rig):
    view = rig.start({"file": "one", "dir/a": "two"})
    view.update([Put(b"file", DIRECTORY), Put(b"dir", rig.file("flat"))])
    assert rig.pending() == {
        "dir": ("directory", "flat"),
        "dir/a": ("two", None),
        "file": ("one", "directory"),
    }


def test_an_outdated_token_stops_the_whole_update(rig):
    view = rig.start({"a": "one"})
    rig.sh("printf two >a")
    token = view.changes(seal=True)[0].token
    rig.sh("printf six >a")
    for outdated in (token, 0):
        with pytest.raises(Stale):
            view.update([Put(b"b", rig.file("b")), Put(b"a", rig.file("ten"), outdated)])
    assert rig.pending() == {"a": ("one", "six")}
    view.update([Put(b"b", rig.file("b"), 0), Put(b"a", None, rig.change(b"a").token)])
    assert rig.pending() == {"a": ("one", None), "b": (None, "b")}


def test_revert_of_everything_leaves_the_project_as_it_was(rig):
    view = rig.start({"a": "one", "d/e/b": "two", "f/c": "three"}, "ln -s a link; mkfifo pipe")
    before = rig.tree()
    rig.sh("echo x >>a; mv d y; rm -r f link pipe; : >f; mkdir link; : >link/in; chmod 700 y")
    view.update([Revert(b"")])
    assert rig.tree() == tree(rig.project) == before
    assert view.changes() == []


def test_revert_of_a_path_leaves_the_other_changes(rig):
    view = rig.start({"d/a": "one", "d/b": "two", "dd": "three"})
    rig.sh("printf x >d/a; rm d/b; printf y >d/c; printf z >dd")
    view.update([Revert(b"d/a")])
    assert set(rig.pending()) == {"d/b", "d/c", "dd"}
    view.update([Revert(b"d")])
    assert rig.pending() == {"dd": ("three", "z")}


def test_one_file_can_come_back_into_a_removed_directory(rig):
    view = rig.start({"d/a": "one", "d/b": "two"})
    rig.sh("rm -r d")
    view.update([Put(b"d", DIRECTORY), Revert(b"d/a")])
    assert rig.pending() == {"d/b": ("two", None)}


def test_a_settled_change_is_dropped_and_becomes_the_next_base(rig):
    view = rig.start({"a": "one", "d/b": "two", "f": "file"})
    rig.sh("printf new >a; rm -r d f; mkdir f; printf in >f/g; ln -s a link")
    shown = rig.tree()
    rig.commit()
    assert view.changes() == []
    assert rig.tree() == tree(rig.project) == shown
    rig.sh("printf newer >a")
    assert rig.pending() == {"a": ("new", "newer")}


def test_a_write_during_a_commit_stays_pending(private):
    view = private.start({"a": "one"})
    private.sh("printf two >a; printf new >b")
    edits = private.land(view.changes(seal=True))
    private.sh("printf six >a; rm b")
    view.update(edits, baseline=private.log.head)
    assert private.pending() == {"a": ("two", "six"), "b": ("new", None)}


def test_settling_a_directory_leaves_what_is_pending_below_it(rig):
    view = rig.start()
    rig.sh("mkdir d; printf x >d/a")
    view.update(rig.land([rig.change(b"d")]), baseline=rig.log.head)
    assert rig.pending() == {"d/a": (None, "x")}


def test_a_merge_keeps_the_new_base_whatever_becomes_of_the_project(private):
    view = private.start({"a": "one"})
    private.sh("printf ours >a")
    private.host("printf theirs >a")
    merged = Put(b"a", private.file("merged"), private.change(b"a").token)
    view.update([merged, Settle(b"a", private.in_project(b"a"))], baseline=0)
    private.host("printf later >a")
    assert private.pending() == {"a": ("theirs", "merged")}


def test_a_dropped_change_gives_way_to_what_was_really_published(private):
    view = private.start()
    private.sh("printf /view/path >a")
    token = private.change(b"a").token
    seq = private.publish({"a": "/real/path"})
    view.update([Settle(b"a", private.in_project(b"a"), token)], baseline=seq)
    assert (private.sh("cat a"), view.changes()) == ("/real/path", [])


def test_settling_under_a_removed_directory_makes_a_deletion(private):
    view = private.start({"d/a": "one"})
    private.sh("rm -r d")
    private.host("printf new >d/b")
    view.update([Settle(b"d/b", private.in_project(b"d/b"))], baseline=0)
    assert private.pending()["d/b"] == ("new", None)
