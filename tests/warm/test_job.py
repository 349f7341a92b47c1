"""A command behaves as it does outside, whichever way it was started.

A survivor would hold the output pipe, so reading that to its end shows that there is none.
"""

import os
import signal
import subprocess

import pytest

from tests.support.background import PATIENCE
from tests.support.facilities import linux_only


def test_streams_and_status_are_the_commands_own(way):
    done = way.run("sh", "-c", "cat; echo oops >&2; exit 7", input=b"\0\xff", text=False, status=7)
    assert (done.stdout, done.stderr) == (b"\0\xff", b"oops\n")


def test_output_arrives_before_the_end(way):
    process = way.spawn("echo first; read line; echo $line", stdin=subprocess.PIPE)
    assert process.communicate("second\n", PATIENCE)[0] == "second\n"


def test_arguments_arrive_byte_for_byte(way):
    words = ["", "a b", "--", "-h", "line\nbreak", os.fsdecode(b"\xff"), "x" * 100_000]
    assert way.run("printf", "%s|", *words).stdout == "|".join(words) + "|"


def test_the_callers_directory_umask_and_limits_carry_over(way):
    script = f"cd sub; umask 027; ulimit -l 3; {way.line} -- sh -c 'cat file; umask; ulimit -l'"
    assert way.box.host(script, env=way.env).split() == ["text", "0027", "3"]


def test_the_environment_is_filtered_and_env_adds_to_it(way):
    done = way.run("env", flags=("--env", "A_TOKEN=a=b"), env={"B_TOKEN": "made-up", "TZ": "UTC"})
    assert {"A_TOKEN=a=b", "TZ=UTC", "DELTABOX_SESSION=s"} <= set(done.stdout.splitlines())
    assert "made-up" not in done.stdout


@linux_only
def test_the_supervisor_does_not_show_the_callers_environment(way):
    done = way.run("sh", "-c", "cat /proc/*/environ; true", env={"B_TOKEN": "made-up"})
    assert "DELTABOX_SESSION=s" in done.stdout
    assert "made-up" not in done.stdout


@linux_only
def test_only_the_three_streams_are_inherited(way):
    script = f"{way.line} -- sh -c 'ls /proc/$$/fd; true' 7</dev/null"
    assert way.box.host(script, env=way.env).split() == ["0", "1", "2"]


def test_closed_streams_read_as_empty(way):
    assert way.box.host(f"{way.line} -- sh -c 'cat; echo ok' <&- 2>&-", env=way.env) == "ok\n"


def test_a_process_substitution_gets_the_output_and_is_not_waited_for(way):
    script = f"bash -c '{way.line} -- echo hello > >(tr a-z A-Z); true'"
    assert way.box.host(script, env=way.env, timeout=PATIENCE) == "HELLO\n"


def test_dev_stdout_opens_when_output_goes_to_a_file_outside(way):
    with open(way.box.root / "out", "w") as out:
        way.run("sh", "-c", "echo hello > /dev/stdout", stdout=out)
    assert (way.box.root / "out").read_text() == "hello\n"


@pytest.mark.parametrize(
    ("program", "status", "message"),
    [
        ("no\x1bsuch", 127, "no?such"),
        ("./absent", 127, "./absent"),
        ("sub/file", 126, "sub/file"),
    ],
)
def test_a_program_that_cannot_start_gives_a_shells_status(way, program, status, message):
    assert message in way.run(program, status=status).stderr


def test_death_by_signal_is_128_and_its_number(way):
    way.run("sh", "-c", "kill -KILL $$", status=128 + signal.SIGKILL)


def test_a_reader_that_leaves_ends_the_writer_by_sigpipe(way):
    script = f"({way.line} -- yes || echo $? >../status) | head -1; cat ../status"
    assert way.box.host(script, env=way.env).split() == ["y", "141"]


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_a_signal_to_deltabox_reaches_the_command(way, name):
    process = way.spawn(f"trap 'echo caught; exit 9' {name}; sleep 100 & echo up; wait")
    process.send_signal(getattr(signal, f"SIG{name}"))
    assert process.communicate(timeout=PATIENCE)[0] == "caught\n"
    assert process.returncode == 9


def test_what_a_command_leaves_running_is_ended(way):
    leave = "import os, time; os.fork() and os._exit(0); os.setsid(); print('up', flush=True)"
    script = f'python3 -c "{leave}; time.sleep(100)" 3>&1 | head -1; sleep 100 &'
    assert way.run("sh", "-c", f"exec 4>&1; {script}", timeout=PATIENCE).stdout == "up\n"


def test_a_timeout_ends_a_command_that_ignores_sigterm(live):
    script = "trap '' TERM; sleep 100 & sleep 100"
    live.run("exec", "s", "--timeout", "200ms", "--", "sh", "-c", script, status=124, timeout=30)


def test_a_timeout_is_reported_in_the_same_words(way):
    done = way.run("sleep", "100", flags=("--timeout", "50ms"), status=124)
    assert done.stderr == "deltabox: the command timed out after 0.05s\n"


def test_killing_deltabox_ends_the_command(way):
    process = way.spawn("sleep 100 & echo up; sleep 100")
    process.kill()
    assert process.communicate(timeout=PATIENCE)[0] == ""
    assert way.run("echo", "next").stdout == "next\n"


def test_one_commands_end_spares_anothers_processes(way):
    process = way.spawn("echo up; cat; echo lived", stdin=subprocess.PIPE)
    way.run("sh", "-c", "sleep 100 &")
    assert process.communicate("", PATIENCE)[0] == "lived\n"


def test_deltabox_inside_a_session_explains_itself(way):
    done = way.run("deltabox", "commit", status=1)
    assert "the session 's' cannot commit itself" in done.stderr


ESCAPED = "exec 3>&1; (setsid sh -c 'echo; exec sleep 100 >&3' &) | read _"


@linux_only
def test_a_command_that_kills_its_supervisor_leaves_no_orphan(way):
    spared = way.spawn("echo up; cat; echo lived", stdin=subprocess.PIPE)
    way.run("sh", "-c", f"{ESCAPED}; kill -KILL $PPID; sleep 100", status=137, timeout=PATIENCE)
    assert spared.communicate("", PATIENCE)[0] == "lived\n"


@linux_only
@pytest.mark.parametrize("stop", ["kill -STOP $PPID", "while kill -STOP $PPID; do :; done"])
def test_a_command_that_stops_its_supervisor_does_not_outlast_its_timeout(live, stop):
    command = ("--timeout", "200ms", "--", "sh", "-c", f"{ESCAPED}; {stop}; sleep 100")
    assert live.run("exec", "s", *command, status=None, timeout=PATIENCE).returncode in (124, 137)
