import errno
import os

import pytest

from deltabox_fs.delta import store
from deltabox_fs.version import Stale
from deltabox_fs.view import Put
from tests.fs.rig import Rig, summary
from tests.support import mounts


def put(rig, **texts):
    rig.view.update([Put(name.encode(), rig.file(text)) for name, text in texts.items()])


def test_an_update_that_a_crash_cut_off_at_any_byte_is_dropped_whole(rig):
    rig.start()
    journal = rig.directory / "journal"
    put(rig, a="1")
    before = journal.read_bytes()
    start = len(before)
    put(rig, b="2", c="3")
    whole = before + journal.read_bytes()[start:]  # the end mark has not moved yet
    for end in range(start, len(whole), 7):
        for padding in (b"", bytes(len(whole))):
            journal.write_bytes(whole[:end] + padding)
            if whole.rstrip(b"\0") != whole[:end].rstrip(b"\0"):
                assert summary(rig.reopen().changes()) == {"a": (None, "1")}
    put(rig, d="4")
    assert sorted(summary(rig.reopen().changes())) == ["a", "d"]


@pytest.mark.parametrize("offset", [1, 30])
def test_damage_before_the_end_is_reported_and_nothing_is_cut(rig, offset):
    rig.start()
    journal = rig.directory / "journal"
    start = journal.stat().st_size
    put(rig, a="1")
    put(rig, b="2")
    rig.reopen()
    damaged = bytearray(journal.read_bytes())
    damaged[start + offset] ^= 0x40
    journal.write_bytes(damaged)
    with pytest.raises(OSError, match="fails its checksum"):
        rig.reopen().changes()
    assert journal.read_bytes() == damaged


def test_no_cut_and_no_flipped_byte_passes_for_a_crash(rig):
    rig.start()
    journal = rig.directory / "journal"
    put(rig, a="1")
    put(rig, b="2")
    whole = journal.read_bytes()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            journal.write_bytes(damaged)
            with pytest.raises(OSError) as raised:
                store.Store(bytes(rig.directory), ())
            assert (raised.value.errno, journal.read_bytes()) == (errno.EBADMSG, damaged)


def test_compaction_bounds_the_journal_and_keeps_every_checkpoint(rig, monkeypatch):
    monkeypatch.setattr(store, "COMPACT_AFTER_ROWS", 20)
    view = rig.start({"a": "base"})
    for i in range(200):
        put(rig, a=str(i))
        if i in (3, 50):
            view.checkpoint(str(i))
    assert (rig.directory / "journal").stat().st_size < 8000
    view = rig.reopen()
    assert rig.pending() == {"a": ("base", "199")}
    for name in ("3", "50"):
        view.restore(name)
        assert rig.pending() == {"a": ("base", name)}


def test_a_checkpoint_and_a_restore_write_only_what_changed(rig):
    view = rig.start()
    source = rig.file("text")
    view.update([Put(b"f%d" % i, source) for i in range(300)])
    before = (rig.directory / "journal").stat().st_size
    view.checkpoint("one")
    put(rig, f7="other")
    view.restore("one")
    assert (rig.directory / "journal").stat().st_size - before < 1000
    assert len(os.listdir(rig.directory / "data")) == 300


def test_data_goes_when_the_last_checkpoint_that_needs_it_does(rig):
    view = rig.start()
    for name in "123":
        put(rig, a=name)
        view.checkpoint(name)
    view.drop_checkpoints(["2"])
    assert len(os.listdir(rig.directory / "data")) == 2
    assert summary(rig.reopen().changes_at("1")) == {"a": (None, "1")}
    rig.view.drop_checkpoints(["1"])
    assert len(os.listdir(rig.directory / "data")) == 1


def test_a_refused_update_leaves_nothing_behind(rig):
    view = rig.start({"b": "old"})
    with pytest.raises(Stale):
        view.update([Put(b"d/a", rig.file("1")), Put(b"b", rig.file("2"), token=99)], baseline=0)
    assert view.changes() == []
    rig.close()
    assert os.listdir(rig.directory / "data") == []


def test_a_full_disk_refuses_an_update_and_keeps_the_earlier_ones(tmp_path):
    with mounts.tmpfs("64k") as small:
        rig = Rig(tmp_path, "fuse", small / "view")
        rig.start()
        put(rig, a="kept")
        with pytest.raises(OSError) as caught:
            put(rig, b="x" * 100_000)
        assert caught.value.errno == errno.ENOSPC
        put(rig, c="fits")
        assert sorted(summary(rig.reopen().changes())) == ["a", "c"]
        rig.close()


@pytest.mark.parametrize("path", [b"../x", b"a/../../x", b"/etc/x", b"a//b", b"a/", b"a\0"])
def test_a_path_that_could_leave_the_view_is_refused(rig, path):
    view = rig.start()
    with pytest.raises(ValueError):
        view.look(path)
    with pytest.raises(ValueError):
        view.update([Put(path, None)])
