import errno
import os
import sys

import pytest

from deltabox_fs import content
from deltabox_fs.clone import files
from deltabox_fs.darwin import libsystem
from deltabox_fs.darwin.libsystem import RENAME_EXCL, RENAME_SWAP, clone_fd, renameatx_np
from deltabox_fs.view import Revert
from tests.fs.rig import Rig
from tests.support.trees import tree


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text("one")
    (tmp_path / "b").write_text("two")
    with open("a") as file:
        yield file.fileno()


def texts(directory):
    return {file.name: file.read_text() for file in directory.iterdir()}


def test_a_clone_is_a_new_file_and_never_overwrites(calls, source, tmp_path):
    assert clone_fd(source, None, b"c")
    with pytest.raises(FileExistsError):
        clone_fd(source, None, b"b")
    assert texts(tmp_path) == {"a": "one", "b": "two", "c": "one"}


@pytest.mark.parametrize("number", [13, 18, 45, 102])
def test_a_file_that_cannot_be_cloned_is_left_to_be_copied(darwin, source, number):
    darwin.errno = number
    assert not clone_fd(source, None, b"c")


def test_any_other_failure_to_clone_is_an_error(darwin, source):
    darwin.errno = errno.ENOSPC
    with pytest.raises(OSError) as failure:
        clone_fd(source, None, b"c")
    assert (failure.value.errno, failure.value.filename) == (errno.ENOSPC, b"c")


def test_swap_exchanges_and_an_exclusive_rename_replaces_nothing(calls, source, tmp_path):
    directory = os.open(tmp_path, os.O_RDONLY)
    renameatx_np(directory, b"a", None, b"b", RENAME_SWAP)
    with pytest.raises(FileExistsError):
        renameatx_np(None, b"a", None, b"b", RENAME_EXCL)
    renameatx_np(None, b"a", directory, b"c", RENAME_EXCL)
    os.close(directory)
    assert texts(tmp_path) == {"b": "one", "c": "two"}


def test_a_full_sync_falls_back_only_where_the_volume_has_none(darwin, source):
    libsystem.full_fsync(source)
    assert darwin.full_syncs == 1
    darwin.errno = 45
    libsystem.full_fsync(source)
    darwin.errno = errno.EIO
    with pytest.raises(OSError):
        libsystem.full_fsync(source)


@pytest.mark.parametrize(("number", "clones"), [(0, True), (45, False)])
def test_the_clone_view_works_by_clonefile_or_without(
    darwin, tmp_path, monkeypatch, number, clones
):
    monkeypatch.setattr(files, "CLONEFILE", True)
    monkeypatch.setenv("DELTABOX_NATIVE_TREE", "0")
    darwin.errno = number
    rig = Rig(tmp_path, "clone")
    view = rig.start({"a": "one", "d/b": "two"}, "chmod 4755 a; chmod 444 d/b")
    assert (darwin.clones, rig.tree()) == (2 * clones, tree(rig.project))
    rig.sh("rm -f a d/b")
    view.update([Revert(b"")])
    assert rig.tree() == tree(rig.project)


def test_a_name_is_confirmed_without_listing_its_directory(calls, tmp_path, monkeypatch):
    (tmp_path / "New.txt").symlink_to("nothing")
    directory = os.open(tmp_path, os.O_RDONLY)
    assert not libsystem.is_listed(directory, b"new.txt")
    monkeypatch.setattr(os, "listdir", None)
    assert libsystem.is_listed(directory, b"New.txt")
    os.close(directory)


def test_a_copy_keeps_data_that_the_disk_calls_a_hole(tmp_path, monkeypatch):
    with open(tmp_path / "a", "w+b") as source, open(tmp_path / "b", "wb") as target:
        os.pwrite(source.fileno(), b"data", 3 * content.CHUNK - 2)
        source.truncate(8 * content.CHUNK)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            patch.setattr(os, "lseek", None)
            content.copy_fd(source.fileno(), target.fileno())
    assert (tmp_path / "b").read_bytes() == (tmp_path / "a").read_bytes()
