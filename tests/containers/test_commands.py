"""Commands in a container pass the tests that those of any session do, and some of their own."""

import os
import subprocess

import pytest

from tests.client import test_command, test_terminal
from tests.client.test_command import session, start
from tests.client.test_terminal import shell
from tests.support import containers
from tests.support.background import PATIENCE, wait_until
from tests.support.box import Box
from tests.support.shell import Shell
from tests.support.ways import Way

__all__ = ["session", "shell", "start"]

_SHARED = {
    test_command: """
        cancelling_ends_everything_and_says_so a_signal_is_told_apart_from_an_exit
        dropping_the_handle_ends_the_command running_lists_a_command_until_it_ends
        anyone_can_cancel_one_command_by_its_id stopping_the_helper_ends_commands_with_a_reason
        pause_stops_every_process_and_refuses_new_commands a_pause_stops_the_clock_of_a_timeout
        a_detached_daemon_lasts_until_the_session_stops
        a_detached_command_that_cannot_start_is_an_error
        a_directory_that_the_session_removed_is_explained
    """,
    test_terminal: """
        ctrl_c_ends_the_command_and_the_shells_loop ctrl_c_ends_the_script_that_ran_deltabox
        a_command_that_interrupts_itself_does_not_end_the_script
        ctrl_z_stops_the_job_and_fg_gives_it_back_its_modes ctrl_z_stops_a_whole_pipeline
        in_a_pipeline_a_command_that_asks_gets_the_terminal
        the_terminal_is_restored_after_a_crash_in_raw_mode
    """,
}
for module, names in _SHARED.items():
    globals().update({f"test_{name}": getattr(module, f"test_{name}") for name in names.split()})


@pytest.fixture(scope="module")
def live():
    with Box() as box:
        box.env |= containers.store()
        box.git_project({"sub/file": "text\n"})
        box.sh("true", "s", "--image", containers.IMAGE)
        yield box
        box.run("session", "stop", "s", "--force")


@pytest.fixture(params=["launcher", "worker"])
def way(request, live):
    return Way(live, request.param)


def test_the_streams_stay_apart_and_carry_any_bytes(way):
    data = os.urandom(3 << 20) + b"\x10\x11"  # ends with the keys that detach an engine
    done = way.run(
        "sh", "-c", "cat; echo err >/dev/stderr; exit 9", input=data, text=False, status=9
    )
    assert (done.stdout, done.stderr) == (data, b"err\n")


def test_one_file_for_both_streams_keeps_their_order(way):
    script = "for n in $(seq 200); do echo $n; echo $n >&2; done"
    lines = way.run("sh", "-c", script, stderr=subprocess.STDOUT).stdout.split()
    assert lines == [str(n) for n in range(1, 201) for _ in range(2)]


def test_a_reader_that_leaves_ends_the_writer(way):
    assert way.box.host(f"({way.line} -- yes || echo $? > ../status) | head -1") == "y\n"
    assert (way.box.root / "status").read_text() == "141\n"


def test_a_loop_over_a_file_gets_the_lines_that_a_command_did_not_read(way):
    (way.box.root / "list").write_text("a\nb\nc\nd\n" + "e" * 500_000)
    loop = f"while read x; do echo $x; {way.line} -- sh -c 'read y; :'; done < ../list"
    assert way.box.host(loop) == "a\nc\n"


def test_output_that_nobody_reads_holds_up_no_other_command_and_no_timeout(way):
    stuck = way.box.spawn("exec", "s", *way.flags, "--timeout", "1s", "--", "yes")
    assert stuck.stdout.read(2) == "y\n"
    assert way.run("echo", "free").stdout == "free\n"
    assert stuck.wait(PATIENCE) == 124


def test_a_timeout_ends_the_whole_tree(way):
    script = "setsid sleep 777 & (sleep 777 &); trap '' TERM; sleep 777"
    way.run("sh", "-c", script, flags=("--timeout", "200ms"), status=124)
    assert "sleep 777" not in way.run("ps").stdout


def test_a_command_that_kills_its_supervisor_leaves_nothing(way):
    way.run("sh", "-c", "setsid sleep 777 & kill -9 $PPID; wait", status=137)
    way.run("sh", "-c", "kill 1; kill -9 1")
    assert "sleep 777" not in way.run("ps").stdout


def test_a_command_that_signals_every_process_outlasts_nothing(way):
    """Its container has a process list of its own, so -1 reaches no further."""
    assert way.run("cat", "/proc/1/comm").stdout == "guest\n"
    way.run("sh", "-c", "kill -STOP -1; sleep 777", flags=("--timeout", "300ms"), status=124)
    way.run("sh", "-c", "kill -KILL -1; sleep 777; :", status=137)
    wait_until(lambda: "sleep 777" not in way.run("ps").stdout)


def test_a_resize_reaches_the_command(way, shell):
    shell.enter(
        f"""{way.line} -- sh -c 'trap "stty size; exit" WINCH; sleep 100 & stty size; wait'"""
    )
    shell.expect("24 80")
    shell.resize(31, 97)
    shell.expect("31 97")


def test_a_pager_that_follows_in_a_pipeline_keeps_the_keyboard(way, shell):
    pager = "(read up; stty -icanon <&2; echo $up; head -c4 <&2 | tr a-z A-Z; stty icanon <&2)"
    shell.enter(f"{way.line} -- sh -c 'echo up; yes' | {pager}")
    shell.expect("up")
    shell.type("word")
    shell.expect("WORD")
    assert shell.status() == 0


def test_with_no_command_it_runs_the_images_shell_with_job_control(live):
    with Shell(live, {"SHELL": "/only/on/the/host"}) as shell:
        shell.type("deltabox run -s s --env TERM=dumb\n")
        shell.enter("sh -c 'echo u\\p; exec sleep 100'", at="# ")
        shell.expect("up")
        shell.type("\x1a")
        shell.expect("Stopped")
        shell.enter("kill -9 %1; wait; tty; exit 4", at="# ")
        shell.expect("/dev/pts/")
        assert shell.status() == 4


def test_an_agents_hooks_reach_the_session(live):
    script = "cat $DELTABOX_INSIDE_DIR/*/hooks/hooks.json"
    live.sh(f"printf '#!/bin/sh\n%s' '{script}' > /bin/claude; chmod +x /bin/claude", "s")
    assert "--internal-hook" in live.run("exec", "s", "--", "claude").stdout


def test_the_verbs_inside_and_the_history_work(live):
    live.sh("echo new > inside; deltabox checkpoint --label mine; rm inside", "s")
    assert "mine" in live.run("checkpoint", "s", "--list").stdout
    assert "rm inside" in live.run("history", "s").stdout
