"""The kernel caches for ever, so the server must tell it of every change that it did not make."""

import errno
import os
import signal
from pathlib import Path

import pytest

from deltabox_fs.fuse import fast_path, server, watches
from deltabox_fs.view import Put, Thaw
from tests.fs.rig import GIT

LOOK = "cat d/e/a; cat d/e/b 2>/dev/null || echo -; ls d/e"


def edit_and_compare(rig):
    rig.start({"d/e/a": "one\n", "d/e/c": ""})
    for script in (
        "true",
        "echo two >d/e/a; echo new >d/e/b; rm d/e/c",
        "echo six >t; mv t d/e/a; rm d/e/b",
        "mv d old; mkdir -p d/e; echo ten >d/e/a; echo back >d/e/b",
        "echo end >d/e/a",
    ):
        rig.host(script)
        assert rig.sh(LOOK) == rig.host(LOOK), script


def test_outside_edits_show_through_warm_caches(rig):
    edit_and_compare(rig)


def test_outside_edits_show_through_with_no_inotify(rig, monkeypatch):
    monkeypatch.setattr(watches, "_is_silent", lambda directory: True)
    edit_and_compare(rig)


def test_outside_edits_show_through_when_no_watch_can_be_added(rig, monkeypatch):
    monkeypatch.setattr(fast_path.watches, "MASK", 0)
    edit_and_compare(rig)


def test_an_edit_whose_event_was_lost_in_an_overflow_shows_through(rig):
    rig.start({"d/e/a": "one\n", "x": "", "y": ""})
    rig.sh(LOOK)
    os.kill(rig.server, signal.SIGSTOP)
    for i in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 10):
        os.utime(rig.project / "xy"[i % 2])
    rig.host("echo two >d/e/a; echo new >d/e/b")
    os.kill(rig.server, signal.SIGCONT)
    assert rig.sh(LOOK) == "two\nnew\na\nb\n"


def test_a_directory_swapped_for_a_link_leads_nowhere(rig):
    rig.start({"d/a": "mine"})
    (rig.root / "elsewhere").mkdir()
    (rig.root / "elsewhere/secret").write_text("made-up secret")
    fd = os.open(rig.top / "d", os.O_RDONLY)
    rig.host("rm -r d; ln -s ../elsewhere d")
    try:
        for _ in ("before the server hears of it", "and after"):
            with pytest.raises(OSError) as caught:
                os.stat("secret", dir_fd=fd)
            assert caught.value.errno in (errno.ENOENT, errno.ESTALE)
            rig.ask("refresh")
    finally:
        os.close(fd)


def test_an_open_file_keeps_its_bytes_through_a_publication_and_a_sync(rig):
    rig.start({"d/a": "old a", "d/b": "old b", "d/c": "old c"})
    with open(rig.top / "d/a") as first, open(rig.top / "d/b") as second:
        rig.publish({"d/a": "new a!", "d/b": "new b!", "d/c": None, "d/n": "new"})
        assert first.read() == "old a"
        assert rig.sh("ls d; cat d/c") == "a\nb\nc\nold c"
        rig.sync()
        assert second.read() == "old b"
    assert rig.sh("ls d; cat d/b") == "a\nb\nn\nnew b!"


def test_a_file_held_open_through_its_commit_stays_the_same_file(rig):
    rig.start()
    with open(rig.top / "log", "ab", buffering=0) as log:
        log.write(b"one ")
        ino = os.fstat(log.fileno()).st_ino
        rig.commit()
        log.write(b"two")
        assert os.stat(rig.top / "log").st_ino == ino
    assert (rig.project / "log").read_text() == "one "
    assert rig.pending() == {"log": ("one ", "one two")}


def test_an_update_shows_at_once(rig):
    rig.start({"d/a": "one"})
    top = rig.top
    assert ((top / "d/a").read_text(), (top / "d/b").exists()) == ("one", False)
    rig.view.update([Put(b"d/a", rig.file("two")), Put(b"d/b", rig.file("new"))])
    assert [path.read_text() for path in sorted((top / "d").iterdir())] == ["two", "new"]


def test_a_thaw_drops_all_that_the_kernel_knew_of_the_git_directory(rig):
    rig.start(GIT)
    look = "cat .git/refs/heads/* .git/MERGE_HEAD .git/refs/tags/v 2>/dev/null || true"
    assert rig.sh(look) == "1"
    rig.host("cd .git; printf 2 >refs/heads/main; printf 3 >MERGE_HEAD")
    rig.host("cd .git; mkdir refs/tags; printf 4 >refs/tags/v")
    assert rig.sh(look) == "1"
    rig.view.update([Thaw(b".git")])
    assert rig.view.frozen() == []
    assert rig.sh(look) == "234"


def test_a_directorys_mtime_moves_with_its_names(rig):
    rig.start({"d/a": ""}, "touch -d @5 d")
    times = [os.stat(rig.top / "d").st_mtime_ns]
    for script in ("touch d/b", "mv d/a d/c", "rm d/b"):
        rig.sh(script)
        times.append(os.stat(rig.top / "d").st_mtime_ns)
    assert times == sorted(set(times))


def test_a_removal_that_the_server_hears_of_only_after_a_sync_takes_no_base_away(rig, monkeypatch):
    monkeypatch.setattr(server, "_EVENT_BATCH_SECONDS", 3600)
    rig.start({"a": "one"})
    rig.sh("cat a")
    rig.host("rm a")
    rig.sync()
    rig.sh("printf two >a")
    assert not rig.change(b"a").base_gone
