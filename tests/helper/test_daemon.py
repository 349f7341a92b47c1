"""A helper starts on demand, leaves when it is not needed, and owns no truth."""

import os
import resource
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from deltabox.client import sockets, wire
from deltabox.helper.commands import MAX_COMMANDS
from tests.support.background import (
    PATIENCE,
    helper_pid,
    kill_helper,
    session_directory,
    wait_for_exit,
)
from tests.support.facilities import linux_only, require, require_linux, require_view
from tests.support.faults import fault


def test_a_killed_helper_is_replaced_with_the_work_intact(box, view):
    box.view = view
    box.write({"a": "text\n"})
    process = box.spawn("run", "-s", "s", "--", "sh", "-c", "mv a b; ln -s b a; echo; sleep 100")
    process.stdout.readline()
    kill_helper(box, "s")
    assert "helper" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 125
    assert box.run("exec", "s", "--", "sh", "-c", "readlink a; cat b").stdout == "b\ntext\n"


@linux_only
def test_a_killed_helper_leaves_no_mount(box):
    box.sh("true", "s")
    kill_helper(box, "s")
    assert str(box.root) not in Path("/proc/self/mountinfo").read_text()


def test_an_idle_helper_leaves_but_not_under_a_command(box):
    box.env["DELTABOX_IDLE_SECONDS"] = "0.05"

    def start(name):
        script = "echo kept > file; echo; cat"
        process = box.spawn("run", "-s", name, "--", "sh", "-c", script, stdin=subprocess.PIPE)
        process.stdout.readline()
        return process, helper_pid(box, name)

    (process, pid), (later, later_pid) = start("s"), start("later")
    later.communicate("", PATIENCE)
    wait_for_exit(later_pid)  # so the first helper's idle time has passed too
    assert helper_pid(box, "s") == pid
    assert process.communicate("lived", PATIENCE)[0] == "lived"
    wait_for_exit(pid)
    assert box.sh("cat file", "s") == "kept\n"


def test_a_helper_leaves_when_its_state_is_removed(box):
    box.env["DELTABOX_IDLE_SECONDS"] = "0.2"
    process = box.spawn("run", "-s", "s", "--", "sh", "-c", "echo; sleep 100")
    process.stdout.readline()
    shutil.rmtree(session_directory(box, "s") / "run")
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 125


def test_commands_that_start_at_once_share_one_helper(box):
    box.run("session", "start", "--name", "s")
    append = ("exec", "s", "--", "sh", "-c", "echo line >> file")
    assert [process.wait() for process in [box.spawn(*append) for _ in range(6)]] == [0] * 6
    assert box.sh("cat file", "s") == "line\n" * 6


def test_a_helper_that_cannot_start_says_why(box):
    box.run("session", "start", "--name", "s")
    done = box.run("exec", "s", "--", "true", env=fault("helper.ready", "ENOSPC"), status=125)
    assert "No space left" in done.stderr
    assert "Traceback" not in done.stderr
    box.run("exec", "s", "--", "true")


def test_a_helper_that_keeps_dying_is_given_up_on(box):
    box.run("session", "start", "--name", "s")
    done = box.run("exec", "s", "--", "true", env=fault("helper.ready"), status=125)
    assert "does not answer" in done.stderr


def test_a_replaced_project_directory_gets_a_new_helper(box):
    box.view = "fuse"
    require_view("fuse")
    box.write({"old": ""})
    box.sh("true", "s")
    box.project.rename(box.root / "aside")
    box.project.mkdir()
    box.write({"new": ""})
    assert box.run("exec", "s", "--", "ls").stdout == "new\n"


def test_the_launcher_alone_still_has_an_interrupted_commit_recovered(box):
    box.write({"a": "old\n", "b": "old\n"})
    box.sh("true", "other")
    box.sh("echo new > a; echo new > b", "s")
    box.run("commit", "s", env=fault("apply.place@2"), status=-9)
    assert {box.read("a"), box.read("b")} == {"old\n", "new\n"}
    box.run("exec", "other", "--", "true")
    assert box.read("a") == box.read("b")


def test_the_launcher_alone_does_not_run_on_state_of_a_newer_format(box):
    box.sh("true", "s")
    (box.state / "format").write_text("999\n")
    assert "format 999" in box.run("exec", "s", "--", "true", status=125).stderr


@pytest.mark.parametrize(
    "data", [b"\xff" * 64, wire.pack("unknown"), wire.pack("begin", wire.PROTOCOL), b"\x09\0\0\0"]
)
def test_a_garbled_request_disturbs_nobody(live, data):
    live.sh("true", "s")
    pid = helper_pid(live, "s")
    with sockets.connect(os.path.join(session_directory(live, "s"), "run/helper.sock")) as peer:
        peer.sendall(data)
        live.run("exec", "s", "--", "true")
    assert helper_pid(live, "s") == pid


def test_commands_past_the_limit_are_refused_until_one_ends(box):
    require_linux()  # a Mac's usual limit on descriptors is below the one on commands
    require(resource.getrlimit(resource.RLIMIT_NOFILE)[0] > MAX_COMMANDS + 100, "ulimit -n 1024")
    box.sh("true", "s")
    path, root = str(session_directory(box, "s") / "run/helper.sock"), str(box.project)
    with ExitStack() as stack:
        for _ in range(MAX_COMMANDS):
            peer = stack.enter_context(sockets.connect(path))
            wire.send(peer, "begin", wire.PROTOCOL, root, "background", "", root, "x\0", "", "")
            wire.close_all(wire.receive(peer).fds)
        assert "limit" in box.run("exec", "s", "--", "true", status=125).stderr
        peer.close()
        box.run("exec", "s", "--", "true")


def test_a_request_is_answered_after_the_ends_that_were_sent_before_it(live):
    """A launcher does not wait for the helper to hear of a success."""
    path, root = str(session_directory(live, "s") / "run/helper.sock"), str(live.project)
    live.sh("true", "s")
    pid = helper_pid(live, "s")
    for _ in range(20):  # trio shuffles the tasks that wake together
        with sockets.connect(path) as command:
            wire.send(command, "begin", wire.PROTOCOL, root, "background", "", root, "x\0", "", "")
            wire.close_all(wire.receive(command).fds)
            os.kill(pid, signal.SIGSTOP)
            try:
                wire.send(command, "end", 0, 0)
                asker = sockets.connect(path)
                wire.send(asker, "running")
            finally:
                os.kill(pid, signal.SIGCONT)
            with asker:
                assert wire.receive(asker).fields == [b"[]"]


def test_a_failed_command_is_told_what_was_hidden_from_it(box):
    require_view("fuse")
    box.git_project({"file": ""})
    box.write({".env": "KEY=made-up\n"})
    assert "--allow-read" in box.run("run", "-s", "s", "--", "cat", ".env", status=1).stderr
    assert "--allow-read" in box.run("exec", "s", "--", "cat", ".env", status=1).stderr
    assert box.run("exec", "s", "--", "sh", "-c", "test -e .env || true").stderr == ""
