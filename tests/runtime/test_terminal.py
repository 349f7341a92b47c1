"""Job control, seen from an interactive shell."""

import termios

import pytest

from tests.runtime.shell import PROMPT, Shell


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


def test_the_terminal_is_restored_after_a_crash_in_raw_mode(way, shell):
    # The outer shell restores it only if its own child dies of a signal, which deltabox does not.
    shell.enter(f"{way.line} -- sh -c 'stty raw -echo; kill -KILL $$'")
    assert shell.status() == 137
    assert shell.modes()[3] & termios.ECHO
    assert shell.modes()[3] & termios.ICANON
