import json
import os
import signal
import threading

import pytest

from deltabox.client import run_directory, sockets
from deltabox.history.output import HEAD_BYTES, TAIL_BYTES


def ended(session):
    return [event for event in session.history() if event.kind == "command.ended"]


def output(events, stream="stdout"):
    return "".join(e.summary for e in events if e.details.get("stream") == stream)


def test_a_command_goes_from_started_through_output_to_ended(project, view):
    session = project.create("work", view=view)
    session.exec("echo out; echo err >&2; echo x > new; rm a.txt; exit 7", cwd=".")
    first, *middle, last = events = session.history()
    assert (first.kind, first.status, first.actor) == ("command.started", "running", "sdk")
    assert first.summary == last.summary and first.summary.startswith("/bin/sh -c 'echo out")
    assert (output(middle), output(middle, "stderr")) == ("out\n", "err\n")
    assert (last.kind, last.status, last.details["exit_status"]) == ("command.ended", "failed", 7)
    assert last.paths == ("a.txt", "new")
    assert last.time - first.time == pytest.approx(last.duration)
    assert project.history(command_id=first.command) == events


@pytest.mark.parametrize("view", ["fuse", "clone", "direct"])
def test_a_command_is_credited_with_its_own_changes_alone(project, view):
    from tests.support.facilities import require_view

    require_view(view)
    session = project.create("work", view=view)
    session.exec("touch one")
    session.history()
    session.files.write("by-sdk", "x")
    session.exec("cat a.txt")
    session.history()
    session.exec("git init -q; echo more >> src/b.py")
    assert [event.paths for event in ended(session)] == [("one",), (), (".git", "src/b.py")]


def test_how_a_command_ended_is_told_apart(session):
    session.exec("exit 124")
    session.exec("sleep 60", timeout=0.05)
    with session.spawn("sleep 60"):
        pass
    session.exec("true")
    assert [event.status for event in ended(session)] == ["failed", "timed_out", "cancelled", "ok"]


def test_a_command_can_be_cancelled_by_its_id(project, session):
    process = session.spawn("sleep 60")
    assert project.connect("work").cancel(session.history()[-1].command)
    assert not process.wait(60).ok
    assert not session.cancel(process.id)


def test_output_keeps_its_start_and_its_end(session):
    total = len(session.exec("seq 100000").stdout)
    events = session.history()
    text = output(events)
    assert text.startswith("1\n2\n") and text.endswith("99999\n100000\n")
    assert len(text) <= HEAD_BYTES + TAIL_BYTES
    assert len(text) + sum(event.details.get("dropped", 0) for event in events) == total
    assert events[-1].kind == "command.ended"


def test_output_can_be_followed_while_the_command_runs(project, session):
    feed = project.follow()
    with session.spawn("echo early; sleep 60"):
        assert [next(feed).kind, next(feed).summary] == ["command.started", "early\n"]
    assert next(feed).status == "cancelled"


def test_a_detached_commands_log_is_recorded_when_it_ends(project, session):
    feed = project.follow()
    session.detach("echo $KEY served", env={"KEY": "made-up-value"})
    assert [next(feed).summary for _ in range(2)][1] == "${KEY} served\n"


def test_values_from_env_are_never_stored(box, session):
    secret = "made-up-" + "s3cret"
    in_two_pieces = 'printf %s "${KEY%????}"; read _; echo cret'
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "wb") as go:
        session.exec(
            in_two_pieces, env={"KEY": secret}, stdin=stdin, on_output=lambda *_: go.close()
        )
    box.run("exec", "work", "--env", f"KEY={secret}", "--", "echo", secret)
    box.run("run", "-s", "work", "--checkpoint", "--env", f"KEY={secret}", "--", "echo", secret)
    spooled = b"".join(path.read_bytes() for path in box.state.glob("projects/*/history.*"))
    events = session.history()
    assert output(events) == "${KEY}\n"
    assert events[0].details["env"] == ["KEY"]
    assert events[-1].summary == "echo '${KEY}'"
    folded = b"".join(path.read_bytes() for path in box.state.glob("projects/*/history.*"))
    assert b"KEY" in spooled and secret.encode() not in spooled + folded


def test_the_launchers_own_commands_are_recorded_and_keep_their_streams(box, session):
    session.exec("true")
    with open(box.root / "out", "w") as file:
        script = "test -f /dev/fd/1 && touch made"
        box.run(
            "exec", "work", "--", "sh", "-c", script, stdout=file, env={"DELTABOX_ACTOR": "bot"}
        )
    started, last = session.history()[-2:]
    assert started.details["output"] == "caller"
    assert (last.actor, last.status, last.paths) == ("bot", "ok", ("made",))


def test_a_command_that_a_crash_cut_off_reads_as_such(project, session):
    running, feed = threading.Event(), project.follow()
    process = session.spawn("echo up; sleep 60", on_output=lambda *_: running.set())
    assert running.wait(60)
    with sockets.connect(run_directory.socket_path(session._handle.paths)) as connection:
        os.kill(sockets.peer_pid(connection), signal.SIGKILL)
    assert process.wait(60).status == 125
    last = next(event for event in feed if event.kind == "command.ended")
    assert (last.status, last.command, last.duration) == ("cut_off", process.id, None)
    session.exec("true")
    assert [event.status for event in ended(session)] == ["cut_off", "ok"]


def test_follow_prints_events_until_it_is_interrupted(box, session):
    session.files.write("early", "")
    follower = box.spawn("history", "--follow", "--json")
    assert json.loads(follower.stdout.readline())["summary"] == "early"
    session.checkpoint("late")
    assert json.loads(follower.stdout.readline())["summary"] == "late"
    follower.send_signal(signal.SIGINT)
    assert follower.communicate(timeout=60) == ("", "")
    assert follower.returncode in (130, -signal.SIGINT)


def test_nothing_in_the_history_acts_on_a_terminal(box, session):
    session.exec("printf '\\033[2Jhi\\377\\n'; touch \"$(printf 'a\\033b\\377')\" # \x1b")
    text = box.run("history", "work", "--output").stdout
    assert "\x1b" not in text and "| \\x1b[2Jhi" in text and "a\\x1bb\\xff" in text
    assert "path_b64" in box.json("history")["events"][-1]["paths"][0]
    assert "wrok" in box.run("history", "wrok", status=2).stderr
