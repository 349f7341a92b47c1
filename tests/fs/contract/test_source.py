"""A view reads its source, which need not be the project that it publishes to."""

import os

import pytest

from deltabox_fs.view import Revert
from tests.fs.rig import GIT
from tests.support.trees import tree, write_files

SOURCE = {"both": "source", "dir/ours": "source", **GIT}
TARGET = {"both": "target", "dir/theirs": "target", ".git/HEAD": "target"}


def aim_elsewhere(rig):
    rig.target = rig.root / "target"
    write_files(rig.target, TARGET)
    return tree(rig.target, skip=())


def test_a_view_shows_its_source_and_nothing_of_its_target(private):
    untouched = aim_elsewhere(private)
    view = private.start(SOURCE)
    assert private.tree() == tree(private.project, skip=())

    private.sh("echo edit > both; echo new > dir/theirs; echo moved > .git/HEAD")
    assert private.pending() == {
        ".git/HEAD": (GIT[".git/HEAD"], "moved\n"),
        "both": ("source", "edit\n"),
        "dir/theirs": (None, "new\n"),
    }
    view.update([Revert(b"")])
    assert private.tree() == tree(private.project, skip=())
    assert tree(private.target, skip=()) == untouched


def test_a_sync_follows_the_source_and_not_the_target(private):
    aim_elsewhere(private)
    private.start(SOURCE)
    write_files(private.target, {"both": "later", "late": "later"})
    private.publish({"dir/ours": "published"})
    private.sync()
    assert private.sh("ls; cat both dir/ours") == "both\ndir\nsourcepublished"
    assert private.pending() == {}


@pytest.mark.parametrize("rig", ["direct"], indirect=True)
def test_a_view_that_is_not_private_refuses_another_source(rig):
    aim_elsewhere(rig)
    with pytest.raises(OSError, match="only the project itself"):
        rig.start(SOURCE)
    assert not os.path.exists(rig.directory)
