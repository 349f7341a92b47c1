import errno
import mmap
import os
import socket

import pytest

from deltabox_fs.clone.store import SMALL_BYTES
from deltabox_fs.version import Stale
from deltabox_fs.view import Put, Revert
from deltabox_fs.walker import discard
from tests.fs.rig import Rig, content
from tests.support import mounts
from tests.support.facilities import linux_only
from tests.support.trees import tree


def test_nothing_is_written_through_a_link_that_the_session_made(rig):
    view = rig.start({"d/a": "one", "f": "two"})
    rig.host("mkdir ../other; printf mine >../other/a")
    other = tree(rig.root / "other")
    rig.sh(f"rm -r d f; ln -s '{rig.root}/other' d; ln -s '{rig.root}/other/a' f")
    rig.publish({"d/a": "theirs", "d/b": "theirs", "f": "theirs"})
    rig.sync()
    with pytest.raises(NotADirectoryError):
        view.update([Put(b"d/a", rig.file("put"))])
    view.update([Put(b"d/a", None), Revert(b"d/a"), Put(b"f", rig.file("put"))])
    view.checkpoint("linked")
    fork = rig.fork()
    view.update([Revert(b"")])
    discard(bytes(fork.directory))
    assert tree(rig.root / "other") == other
    assert rig.tree() == tree(rig.project)
    assert not fork.directory.exists()


def test_a_listed_file_cannot_be_swapped_for_another_through_its_parent(rig):
    rig.start({"d/a": "one"})
    rig.sh("printf two >d/a")
    listed = rig.change(b"d/a").now
    rig.sh(f"rm -r d; ln -s '{rig.project}/d' d")
    with pytest.raises(Stale):
        content(listed)


def test_a_path_that_leaves_the_tree_is_refused(rig):
    view = rig.start()
    for path in (b"../escaped", b"/elsewhere/escaped"):
        assert view.look(path) is None
        with pytest.raises(FileNotFoundError):
            view.update([Put(path, rig.file("x"))])
    assert not list(rig.root.rglob("escaped"))


def test_the_copy_shares_no_file_with_the_project_but_keeps_its_own_links(rig):
    rig.start({"a": "one"}, "ln a b; ln a ../store")
    assert rig.sh("printf + >>a; cat b") == "one+"
    assert rig.host("cat a b ../store") == "oneoneone"


@linux_only
def test_holes_xattrs_and_directory_times_are_copied(rig):
    rig.host("mkdir d; truncate -s 1G d/sparse; printf x >d/small; touch -t 200102030405 d")
    for path in ("d", "d/small", "d/sparse"):
        os.setxattr(rig.project / path, "user.note", b"kept")
    rig.start()
    copy = rig.trees()[0] / "d"
    assert copy.stat().st_mtime_ns == (rig.project / "d").stat().st_mtime_ns
    assert ((copy / "sparse").stat().st_size, (copy / "sparse").stat().st_blocks < 99) == (2**30, 1)
    for path in (copy, copy / "small", copy / "sparse"):
        assert os.getxattr(path, "user.note") == b"kept"


def test_a_socket_in_the_project_is_left_out_and_is_no_change(rig, monkeypatch):
    monkeypatch.chdir(rig.project)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
    view = rig.start()
    assert (rig.sync(), rig.tree(), view.changes()) == ([], {}, [])


def test_a_large_base_is_kept_from_the_first_diff_and_is_lost_without_one(rig):
    large = "x" * (SMALL_BYTES + 1)
    view = rig.start({"seen": large, "unseen": large})
    rig.sh("printf ours >seen")
    view.changes()
    rig.sh("printf ours >unseen")
    rig.host("printf theirs | tee seen >unseen")
    assert content(rig.change(b"seen").base) == large
    lost = rig.change(b"unseen").base
    assert (lost.source, lost.size) == (None, len(large))


def test_a_touch_outside_moves_the_time_and_is_not_reported(rig):
    view = rig.start({"a": "one"})
    before = view.look(b"a").mtime_ns
    rig.host("touch -t 200102030405 a")
    assert rig.sync() == []
    assert view.look(b"a").mtime_ns > before


def test_a_publication_during_the_copy_is_not_in_it(rig):
    rig.host("mkdir a b; printf old | tee a/f >b/f; printf old >b/gone")
    before = tree(rig.project)

    def publish_once(_):
        if not rig.log.head:
            rig.publish({"a/f": "new", "b/f": "new", "b/gone": None, "b/added": "new"})

    rig.backend.create(rig.config, 0, publish_once)
    assert (rig.log.head, rig.tree(), rig.reopen().changes()) == (1, before, [])


def test_a_damaged_index_is_named_and_never_read_as_no_changes(rig):
    view = rig.start({"a": "one"})
    index = rig.directory / "index"
    index.write_bytes(index.read_bytes()[:-3])
    with pytest.raises(OSError, match="fails its checksum"):
        view.changes()


def test_a_full_disk_leaves_no_half_made_view(rig):
    with mounts.tmpfs("256k") as small:
        rig.directory = small / "view"
        with pytest.raises(OSError) as failure:
            rig.start({f"f{n}": "x" * 100_000 for n in range(9)})
        assert (failure.value.errno, os.listdir(small)) == (errno.ENOSPC, [])


def test_a_tree_too_deep_to_walk_is_named_and_can_still_be_discarded(rig):
    view = rig.start()
    rig.sh("mkdir -p " + "d/" * 300)
    with pytest.raises(OSError, match="nest more than"):
        view.changes()
    discard(bytes(rig.directory))
    assert not rig.directory.exists()


def test_modes_that_shut_the_owner_out_stop_nothing(as_ordinary_user):
    def scenario(root):
        rig = Rig(root, "clone")
        view = rig.start({"fixed/a": "one", "closed": "x"}, "chmod 555 fixed; chmod 0 closed")
        before = rig.tree()
        assert set(before) == {"fixed", "fixed/a"}
        rig.sh("printf two >fixed/a; mkdir d; printf in >d/f; chmod 0 d/f d")
        expected = {"d": (None, "directory"), "d/f": (None, "in"), "fixed/a": ("one", "two")}
        assert rig.pending() == expected
        view.checkpoint("shut")
        assert rig.fork().pending() == expected
        view.update([Revert(b"")])
        assert rig.tree() == before
        view.restore("shut")
        assert (rig.pending(), view.look(b"d").mode, view.look(b"d/f").mode) == (expected, 0, 0)
        discard(bytes(rig.directory))
        assert not rig.directory.exists()

    as_ordinary_user(scenario)


def test_the_bases_of_a_large_commit_are_kept_until_nothing_needs_them(rig):
    rig.start()
    for round in range(3):
        rig.sh(f"for n in $(seq 150); do printf {round}-$n >$n; done")
        rig.commit()
    assert len(os.listdir(rig.directory / "store")) <= 100
    assert len(os.listdir(rig.directory / "packs")) == 2
    rig.sh("for n in *; do printf ours >$n; done")
    rig.host("rm *")
    rig.reopen()
    assert rig.pending() == {str(n): (f"2-{n}", "ours") for n in range(1, 151)}


@linux_only
def test_a_file_that_a_command_is_writing_is_not_replaced_under_it(rig):
    view = rig.start({"log": "one"})
    with open(rig.trees()[0] / "log", "ab", buffering=0) as log:
        rig.publish({"log": "theirs"})
        rig.sync()
        with pytest.raises(Stale):
            view.update([Put(b"log", rig.file("merged"), 0)])
        log.write(b", late")
    assert rig.pending() == {"log": ("one", "one, late")}


@linux_only
def test_a_mapped_write_after_a_commit_is_a_change(rig):
    rig.start({"db": "000"})
    with open(rig.trees()[0] / "db", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"1"
        rig.commit()
        mapped[1:2] = b"2"
        assert rig.pending() == {"db": ("100", "120")}
