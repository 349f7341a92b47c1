import io
import os
import signal
import threading

import pytest

import deltabox


def test_a_result_has_both_streams_and_the_status(session):
    result = session.exec("echo out; echo err >&2; exit 7")
    assert (result.stdout, result.stderr, result.exit_code) == (b"out\n", b"err\n", 7)
    assert not result.ok


def test_a_list_is_not_read_by_a_shell(session):
    assert session.exec(["echo", "$HOME; *"]).text == "$HOME; *\n"


def test_cwd_and_env_reach_the_command(session):
    assert session.exec('ls; echo "$K"', cwd="src", env={"K": "v"}).text == "b.py\nv\n"


def test_input_larger_than_a_pipe_goes_through(session):
    data = os.urandom(700_000)
    assert session.exec(["cat"], stdin=data).stdout == data


def test_input_that_the_command_never_reads_is_no_error(session):
    assert session.exec(["true"], stdin=b"x" * 1_000_000).ok


def test_input_can_be_a_file(session, tmp_path):
    (tmp_path / "in").write_text("from a file")
    with open(tmp_path / "in", "rb") as file:
        assert session.exec(["cat"], stdin=file).text == "from a file"


def test_text_input_can_stand_for_bytes_that_are_not_utf8(session):
    assert session.exec(["cat"], stdin="caf\udce9").stdout == b"caf\xe9"


def test_input_with_no_descriptor_is_explained(session):
    with pytest.raises(deltabox.UsageError, match="no descriptor"):
        session.exec(["cat"], stdin=io.BytesIO(b"x"))


def test_the_cap_keeps_the_end_and_counts_the_rest_while_all_is_streamed(session):
    seen = bytearray()
    result = session.exec("seq 100000", max_output=13, on_output=lambda _, data: seen.extend(data))
    assert result.stdout == b"99999\n100000\n"
    assert result.stdout_dropped == len(seen) - 13
    assert seen.split() == [b"%d" % n for n in range(1, 100_001)]


def test_a_timeout_differs_from_exit_124(session):
    late, own = session.exec("sleep 100", timeout=0.1), session.exec("exit 124")
    assert (late.status, late.timed_out, late.exit_code) == (124, True, None)
    assert (own.status, own.timed_out, own.exit_code) == (124, False, 124)


def spawn_waiting(session, script="sleep 100"):
    started = threading.Event()
    process = session.spawn(f"echo go; {script}", on_output=lambda *_: started.set())
    assert started.wait(60)
    return process


def test_a_spawned_command_can_be_watched_and_cancelled(session):
    process = spawn_waiting(session)
    assert process.poll() is None
    assert [command.id for command in session.status().running] == [process.id]
    with pytest.raises(TimeoutError):
        process.wait(0)
    process.cancel()
    assert process.wait().cancelled
    assert session.status().state == "idle"


def test_a_signal_reaches_the_command(session):
    process = spawn_waiting(session, "exec sleep 100")
    process.signal(signal.SIGUSR1)
    assert process.wait().signal == signal.SIGUSR1


def test_an_exception_in_the_callback_ends_the_command_and_leaks_no_descriptor(session):
    def fail(*_):
        raise LookupError

    session.exec("true")
    before = os.listdir("/dev/fd")
    with pytest.raises(LookupError):
        session.exec("echo go; sleep 100", on_output=fail)
    assert session.status().running == ()
    assert len(os.listdir("/dev/fd")) <= len(before)


@pytest.mark.parametrize(
    "options",
    [
        {"command": []},
        {"command": ["a\0b"]},
        {"command": "true", "env": {"A=B": "c"}},
        {"command": "true", "timeout": 0},
        {"command": "true", "cwd": ".."},
        {"command": "true", "max_output": -1},
    ],
)
def test_a_bad_request_is_a_usage_error(session, options):
    with pytest.raises(deltabox.UsageError):
        session.exec(**options)


def test_a_paused_session_refuses_commands_until_resumed(session):
    session.pause()
    assert session.status().state == "paused"
    with pytest.raises(deltabox.DeltaboxError, match="paused"):
        session.exec("true")
    session.resume()
    assert session.exec("true").ok


def test_a_diff_shows_what_its_digest_names_while_a_command_writes(project, view):
    session = project.create(view=view)
    source, feed = os.pipe()
    steps = threading.Semaphore(0)
    script = "echo first > log; echo; read _; echo other > log; echo; sleep 100"
    with (
        open(source, "rb") as stdin,
        open(feed, "wb", buffering=0) as go,
        session.spawn(script, stdin=stdin, on_output=lambda *_: steps.release()),
    ):
        assert steps.acquire(timeout=60)
        diff = session.diff()
        go.write(b"\n")
        assert steps.acquire(timeout=60)
        assert b"+first" in diff.patch()
        with pytest.raises(deltabox.ConflictError):
            session.commit(expect=diff.digest)
