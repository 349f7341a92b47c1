"""Hosts with no /dev/fuse, or no user namespaces: deltabox works, and names what it lacks."""

import fcntl
import os
import signal
import socket
import struct
import sys

import pytest

from tests.support.facilities import linux_only, require_view
from tests.support.hosts import lacking

pytestmark = linux_only


def facilities(box):
    return {each["id"]: each for each in box.json("doctor", status=None)["facilities"]}


@pytest.mark.parametrize("ordinary_user", [True, False], ids=["user", "root"])
@pytest.mark.parametrize("missing", [["fuse"], ["namespaces"], ["fuse", "namespaces"]], ids=str)
def test_run_and_commit_work_on_a_fallback_that_is_named_once(missing, ordinary_user):
    require_view("fuse")
    with lacking(**dict.fromkeys(missing, True), ordinary_user=ordinary_user) as box:
        box.write({"file": "old\n"})
        first = box.run("run", "--", "sh", "-c", "echo new > file; pwd")
        assert ("/dev/fuse" in first.stderr) == ("fuse" in missing)
        assert ("namespaces" in first.stderr) == ("namespaces" in missing)
        assert (first.stdout == f"{box.project}\n") == ("namespaces" not in missing)
        assert box.run("run", "--", "true").stderr == ""
        assert box.json("status", "default")["view"] == ("clone" if "fuse" in missing else "fuse")

        assert box.read("file") == "old\n"
        box.run("commit")
        assert box.read("file") == "new\n"

        lacks = {name for name, each in facilities(box).items() if not each["available"]}
        assert lacks == set(missing)


def test_a_required_protection_that_is_missing_stops_the_command():
    with lacking(namespaces=True) as box:
        box.write({"deltabox.toml": 'require = ["metadata"]\n'})
        done = box.run("run", "--", "echo", "ran", status=125)
        assert done.stdout == ""
        assert "metadata" in done.stderr and "Traceback" not in done.stderr


def test_asking_for_fuse_where_there_is_none_says_how_to_get_it():
    with lacking(fuse=True) as box:
        done = box.run("run", "--view", "fuse", "--", "true", status=125)
        assert "/dev/fuse" in done.stderr and "clone" in done.stderr
        assert "--device /dev/fuse" in facilities(box)["fuse"]["remedy"]


def test_a_fusermount_mount_goes_with_its_helper_and_comes_back_with_the_work():
    require_view("fuse")
    with lacking(namespaces=True) as box:
        view = box.sh("echo kept > file; pwd").strip()
        assert str(box.state) in box.host("cat /proc/self/mountinfo")
        box.stop_helpers()
        assert str(box.state) not in box.host("cat /proc/self/mountinfo")
        assert box.sh("cat file; pwd").split() == ["kept", view]


def test_a_killed_helper_leaves_no_fusermount_mount_and_loses_nothing():
    require_view("fuse")
    with lacking(namespaces=True) as box:
        box.sh("echo kept > file")
        (path,) = box.state.glob("projects/*/sessions/default/run/helper.sock")
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(path))
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        os.kill(struct.unpack("3i", peer)[0], signal.SIGKILL)
        with open(path.parents[1] / "sandbox/mount.lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # held until the mount is gone
        assert str(box.state) not in box.host("cat /proc/self/mountinfo")
        assert box.sh("cat file") == "kept\n"


def test_multiprocessing_finds_room_for_its_socket_without_namespaces():
    with lacking(namespaces=True) as box:
        code = "import multiprocessing; print(multiprocessing.Manager().list([1]))"
        assert box.run("run", "--", sys.executable, "-c", code).stdout == "[1]\n"
