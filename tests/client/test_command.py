"""The Python side of running commands, and controlling them."""

import gc
import os
import select
import signal

import pytest

from deltabox.client import control, wire
from deltabox.client.command import CommandSpec, start_command
from deltabox.errors import BusyError, UsageError
from deltabox.state.layout import ProjectPaths
from tests.support.background import PATIENCE, process_states
from tests.support.facilities import linux_only


@pytest.fixture
def session(live):
    return ProjectPaths.of(str(live.project), str(live.state)).session("s")


@pytest.fixture
def start(live, session):
    """Start a script. Returns its handle and its output, once it has printed a line."""

    def start(script, **options):
        reading, writing = os.pipe()
        spec = CommandSpec(["sh", "-c", script], str(live.project), live.env, stdout=writing)
        command = start_command(session, spec._replace(**options))
        os.close(writing)
        output = open(reading)  # noqa: SIM115
        assert output.readline()
        return command, output

    return start


def test_cancelling_ends_everything_and_says_so(start):
    command, output = start("trap 'exit 0' TERM; sleep 100 & echo up; wait")
    command.cancel()
    outcome = command.wait()
    assert (outcome.cancelled, outcome.timed_out, outcome.status) == (True, False, 143)
    assert output.read() == ""
    command.cancel()
    assert command.wait() == outcome


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_is_told_apart_from_an_exit(start, number):
    command, output = start("sleep 100 & echo up; exec sleep 100")
    command.signal(number)
    assert select.select([command], [], [], PATIENCE)[0]
    outcome = command.wait()
    assert (outcome.exit_code, outcome.signal, outcome.failure) == (None, number, None)
    assert output.read() == ""


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_dropping_the_handle_ends_the_command(start):
    command, output = start("echo up; sleep 100")
    del command
    gc.collect()
    assert output.read() == ""


def test_running_lists_a_command_until_it_ends(start, session):
    command, _ = start("echo up; sleep 100")
    (listed,) = control.running(session)
    assert (listed.id, listed.argv[0], listed.detached) == (command.id, "sh", False)
    assert not control.stop_helper(session, only_if_idle=True)
    command.cancel()
    command.wait()
    assert control.running(session) == []


def test_anyone_can_cancel_one_command_by_its_id(start, session):
    (first, output), (second, _) = start("echo up; sleep 100"), start("echo up; sleep 100")
    assert control.cancel(session, first.id)
    assert (first.wait().cancelled, output.read()) == (True, "")
    assert not control.cancel(session, first.id)
    assert [command.id for command in control.running(session)] == [second.id]
    second.cancel()
    second.wait()


def test_stopping_the_helper_ends_commands_with_a_reason(start, session):
    command, output = start("sleep 100 & echo up; wait")
    assert control.stop_helper(session)
    outcome = command.wait()
    assert outcome.status == 125
    assert "stopped" in outcome.failure
    assert output.read() == ""


def test_pause_stops_every_process_and_refuses_new_commands(start, session):
    marker = f"{os.getpid()}.25"
    command, output = start(f"sleep {marker} & sleep {marker} & echo up; wait", timeout=3600)
    control.pause(session)
    try:
        assert process_states(marker) == {"T"}
        with pytest.raises(BusyError, match="paused"):
            start("echo up")
    finally:
        control.resume(session)
    assert "T" not in process_states(marker)
    command.cancel()
    assert command.wait().cancelled
    assert output.read() == ""


def test_a_pause_stops_the_clock_of_a_timeout(start, session):
    reading, writing = os.pipe()
    command, _ = start("echo up; read _", stdin=reading, timeout=2)
    control.pause(session)
    try:
        assert not select.select([command], [], [], 2.1)[0]
        os.write(writing, b"\n")
    finally:
        control.resume(session)
        wire.close_all([reading, writing])
    assert command.wait().status == 0


def test_a_detached_daemon_lasts_until_the_session_stops(box):
    box.sh('mkfifo "$TMPDIR/in" "$TMPDIR/out"', "s")
    daemon = 'cd "$TMPDIR"; echo logged; (while read x < in; do echo "got $x" > out; done) &'
    log = box.json("exec", "s", "--detach", "--", "sh", "-c", daemon)["log"]
    assert box.sh('cd "$TMPDIR"; echo ping > in; cat out', "s") == "got ping\n"
    assert [command["detached"] for command in box.json("status", "s")["running"]] == [True]
    with open(log) as file:
        assert file.read() == "logged\n"
    box.run("session", "stop", "s")
    assert not process_states(daemon)


def test_a_detached_command_that_cannot_start_is_an_error(live):
    done = live.run("exec", "s", "--detach", "--", "no-such-program", status=127)
    assert "not found" in done.stderr


@linux_only
def test_a_directory_that_the_session_removed_is_explained(box):
    box.git_project({"sub/file": ""})
    box.sh("rm -r sub", "s")
    done = box.run("exec", "s", "--", "true", cwd=box.project / "sub", status=125)
    assert "working directory" in done.stderr


@pytest.mark.parametrize(
    "change",
    [
        {"argv": []},
        {"argv": ["a\0b"]},
        {"argv": ["x" * (5 << 20)]},
        {"env": {"A=B": "c"}},
        {"env": {"A": "b\0C=d"}},
        {"timeout": 0},
        {"timeout": float("nan")},
    ],
)
def test_a_bad_request_is_refused_before_anything_starts(live, session, change):
    with pytest.raises(UsageError):
        start_command(session, CommandSpec(["true"], str(live.project))._replace(**change))
