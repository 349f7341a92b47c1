"""A server can be killed at any time."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from deltabox_fs.delta.fastlog import discard_log, log_path
from deltabox_fs.delta.salvage import salvage
from deltabox_fs.view import Put
from tests.support import mounts
from tests.support.trees import tree

WRITER = """
import itertools, os
for i in itertools.count():
    fd = os.open(f"d/t{i}", os.O_WRONLY | os.O_CREAT)
    os.write(fd, b"%d" % i)
    os.close(fd)
    os.rename(f"d/t{i}", f"d/f{i}")
    os.write(1, b"%d\\n" % i)
"""


def test_every_completed_operation_survives(rig):
    rig.start({"a": "one", "b": "two", "d/c": "three"})
    rig.sh(
        "printf + >>a; mv b moved; ln -s moved b; rm -r d; mkdir d; printf new >d/n; ln d/n hard"
    )
    before = tree(rig.top)
    rig.kill()
    assert rig.pending()["a"] == ("one", "one+")
    assert tree(rig.top) == before
    assert rig.sh("printf ! >>hard; cat d/n") == "new!"


def test_a_kill_in_the_middle_of_work_loses_no_acknowledged_write(rig):
    rig.start({"d/old": ""})
    writer = subprocess.Popen([sys.executable, "-c", WRITER], cwd=rig.top, stdout=-1, stderr=-3)
    done = [writer.stdout.readline() for _ in range(300)]
    rig.kill()
    done += writer.communicate()[0].splitlines()
    for i in map(int, done):
        assert rig.text(b"d/f%d" % i) == str(i)


def test_a_damaged_end_of_the_fast_log_is_named_and_the_rest_is_saved(fast):
    fast.start()
    fast.sh("mkdir first")
    top = fast.top
    os.mkdir(top / "second")
    os.mkdir(top / "third")
    fast.kill()
    with open(log_path(bytes(fast.directory)), "r+b") as log:
        data = log.read()
        log.seek(0)
        log.write(data.replace(b"third", b"thXrd"))
    if b"third" in data:  # else the helper had a quiet moment, and the journal has it
        with pytest.raises(OSError, match=r"fast\.log"):
            fast.pending()
        assert len(list(salvage(fast.config, 0, bytes(fast.directory / "rescued")))) == 1
    assert {"first", "second"} <= set(fast.pending()) <= {"first", "second", "third"}


def test_a_client_carries_on_as_servers_come_and_go(rig):
    view = rig.start()
    view.update([Put(b"a", rig.file("1"))])
    rig.sh("printf 2 >>a")
    view.update([Put(b"b", rig.file("3"))])
    rig.kill()
    view.update([Put(b"c", rig.file("4"))])
    assert rig.sh("cat a b c") == "1234"


def test_the_data_of_a_removed_open_file_is_gone_after_a_restart(rig):
    rig.start()
    fd = os.open(rig.top / "f", os.O_RDWR | os.O_CREAT)
    os.write(fd, b"data")
    os.unlink(rig.top / "f")
    assert rig.view.changes() == []
    os.pwrite(fd, b"more", 4)
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    assert os.pread(fd, 8, 0) == b"datamore"
    rig.kill()
    with suppress(OSError):
        os.close(fd)
    rig.ask("refresh")
    assert os.listdir(rig.directory / "data") == []


def test_a_full_disk_still_allows_a_diff_and_a_removal_that_frees_it(fast):
    with mounts.tmpfs("1m") as small:
        fast.directory = small / "view"
        fast.start()
        fill = "for i in $(seq 200); do : >empty-$i; done; cat /dev/zero 2>&1 >big || true"
        assert "No space left" in fast.sh(fill)
        assert len(fast.view.changes()) == 201
        fast.sh("rm big; printf fits >after")
        fast.kill()
        assert fast.pending()["after"] == (None, "fits")
        assert len(fast.pending()) == 201
        fast.close()


def test_a_synced_write_is_in_the_journal_and_needs_no_fast_log(rig):
    rig.start()
    with open(rig.top / "f", "wb", buffering=0) as file:
        file.write(b"synced")
        os.fsync(file.fileno())
    rig.kill()
    discard_log(bytes(rig.directory))
    assert rig.pending() == {"f": (None, "synced")}
