"""Job control, seen from an interactive shell."""

import ctypes
import os
import signal
import termios
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.background import PATIENCE, wait_for_exit
from tests.support.facilities import linux_only
from tests.support.shell import PROMPT, Shell


@pytest.fixture
def shell(way):
    with Shell(way.box, way.env) as shell:
        yield shell


def test_ctrl_c_ends_the_command_and_the_shells_loop(way, shell):
    shell.enter(f"for n in 1 2; do {way.line} -- sh -c 'echo round; exec sleep 100'; done")
    shell.expect("round")
    shell.type("\x03")
    assert shell.status() == 130


def test_ctrl_c_ends_the_script_that_ran_deltabox(way, shell):
    shell.enter(f"""bash -c "{way.line} -- sh -c 'echo up; exec sleep 100'; exit 5" """)
    shell.expect("up")
    shell.type("\x03")
    assert shell.status() == 130


def test_a_command_that_interrupts_itself_does_not_end_the_script(way, shell):
    shell.enter(f"""bash -c "{way.line} -- sh -c 'kill -INT 0'; exit 5" """)
    assert shell.status() == 5


def test_ctrl_z_stops_the_job_and_fg_gives_it_back_its_modes(way, shell):
    before = shell.modes()
    shell.enter(f"{way.line} -- sh -c 'stty -echo; echo up; read x; stty -a; echo got $x'")
    shell.expect("up")
    shell.type("\x1a")
    assert shell.status() > 128
    assert shell.modes() == before
    shell.enter("fg")
    shell.type("word\n")
    assert "-echo " in shell.expect("got word")
    assert shell.status() == 0


def test_a_background_job_stops_for_input_until_fg(way, shell):
    shell.enter(f"set -b; {way.line} -- sh -c 'read x; echo got $x' &")
    shell.expect("Stopped")
    shell.enter("fg")
    shell.type("word\n")
    shell.expect("got word")
    assert shell.status() == 0


@pytest.mark.parametrize("pipe", ["", "| cat"])
def test_a_resize_reaches_the_command(way, shell, pipe):
    script = 'trap "stty size; exit" WINCH; sleep 100 & echo up; wait'
    shell.enter(f"{way.line} -- sh -c '{script}' {pipe}")
    shell.expect("up")
    shell.resize(31, 97)
    shell.expect("31 97")


def test_in_a_pipeline_the_terminal_stays_with_the_reader(way, shell):
    reader = "(read up; echo $up; read x </dev/tty; echo got $x)"
    shell.enter(f"{way.line} -- sh -c 'echo up; yes' | {reader}")
    shell.expect("up")
    shell.type("word\n")
    shell.expect("got word")
    assert shell.status() == 0


def test_in_a_pipeline_a_command_that_asks_gets_the_terminal(way, shell):
    shell.enter(f"{way.line} -- sh -c 'echo up; read x; echo got $x' | cat")
    shell.expect("up")
    shell.type("word\n")
    shell.expect("got word")
    assert shell.status() == 0


def test_ctrl_z_stops_a_whole_pipeline(way, shell):
    shell.enter(f"{way.line} -- sh -c 'echo up; exec sleep 100' | cat")
    shell.expect("up")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.expect(PROMPT)
    shell.enter("set -b; kill %1")
    shell.expect("Terminated")


def _await_state(pid, letter):
    deadline = time.monotonic() + PATIENCE
    while Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != letter:
        assert time.monotonic() < deadline, f"process {pid} never reached state {letter}"


def _child_of(pid):
    (child,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(child)


@linux_only
@pytest.mark.parametrize("way", ["worker", "python"], indirect=True)
def test_a_runner_leaves_stopping_to_the_process_that_the_shell_watches(way, shell):
    """The shell may continue the job as soon as that one stops, and a later stop would last."""
    shell.enter(f"{way.line} -- sh -c 'echo up; exec sleep 100' | cat")
    shell.expect("up")
    runner = _child_of(os.tcgetpgrp(shell.fd))
    supervisor = _child_of(runner)
    command = _child_of(supervisor)
    shell.type("\x1a")
    shell.expect("Stopped")
    _await_state(command, "T")
    _await_state(supervisor, "S")  # so the runner hears of the stop before the end
    os.kill(command, signal.SIGKILL)
    try:
        wait_for_exit(runner)
    finally:
        shell.enter("fg")
        shell.status()


@contextmanager
def _held_at_its_handler(pid, cause):
    """Call `cause`, and hold the process at the first instruction of that signal's handler."""
    seize, step, detach = 0x4206, 9, 17

    def trace(request, number=0):
        assert ctypes.CDLL(None).ptrace(request, pid, None, ctypes.c_void_p(number)) == 0

    trace(seize)
    cause()
    trace(step, os.WSTOPSIG(os.waitpid(pid, 0)[1]))
    assert os.WSTOPSIG(os.waitpid(pid, 0)[1]) == signal.SIGTRAP
    try:
        yield
    finally:
        trace(detach)


@linux_only
@pytest.mark.parametrize("way", ["worker", "python"], indirect=True)
def test_a_continue_does_not_overtake_the_stop_before_it(way, shell):
    shell.enter(f"{way.line} -- sh -c 'trap exit TERM; sleep 100 & echo up; wait' | cat")
    shell.expect("up")
    runner = _child_of(os.tcgetpgrp(shell.fd))
    with _held_at_its_handler(runner, lambda: shell.type("\x1a")):
        shell.expect("Stopped")
        shell.expect(PROMPT)
        shell.enter("kill %1")
        shell.expect(PROMPT)
    wait_for_exit(runner)


def test_the_terminal_is_restored_after_a_crash_in_raw_mode(way, shell):
    # The outer shell restores it only if its own child dies of a signal, which deltabox does not.
    shell.enter(f"{way.line} -- sh -c 'stty raw -echo; kill -KILL $$'")
    assert shell.status() == 137
    assert shell.modes()[3] & termios.ECHO
    assert shell.modes()[3] & termios.ICANON
