"""Input that is sent while a command runs, and the other open-ended requests."""

import threading

import pytest

import deltabox


def test_the_sdk_streams_more_input_than_a_pipe_holds(session):
    answered = threading.Event()
    script = "read line; echo $line; wc -c"
    with session.spawn(script, stream_stdin=True, on_output=lambda *_: answered.set()) as process:
        assert process.write("first\n") and answered.wait(60)
        assert process.write(b"\xff" * 300_000)
        process.close_stdin()
        assert process.wait().text.split() == ["first", "300000"]
        assert not process.write("late")


def test_a_write_ends_with_the_command_and_needs_an_open_input(session):
    assert not session.spawn("head -c 1", stream_stdin=True).write(bytes(1 << 20))
    with pytest.raises(deltabox.UsageError, match="not open"):
        session.spawn("true").write("x")
    with pytest.raises(deltabox.UsageError, match="cannot go with"):
        session.spawn("cat", stdin="x", stream_stdin=True)


def replies(rpc, count):
    return {reply["id"]: reply["result"] for reply in (rpc.read() for _ in range(count))}


def test_the_rpc_writes_to_and_signals_a_spawned_command(rpc):
    spawn = rpc.send("spawn", command=["cat"], stream_stdin=True)
    id = rpc.read()["params"]["command_id"]
    assert rpc("process.write", command_id=id, data_b64="/w==")
    rpc.send("process.write", command_id=id, data="!", end=True)
    assert replies(rpc, 2)[spawn]["stdout_b64"] == "/yE="
    assert not rpc("process.write", command_id=id, data="late")

    spawn = rpc.send("spawn", command=["cat"], stream_stdin=True)
    rpc.send("process.signal", command_id=rpc.read()["params"]["command_id"], number=15)
    assert replies(rpc, 2)[spawn]["signal"] == 15


def test_the_end_of_the_input_ends_spawned_commands_and_claims(rpc):
    rpc.send("claim", patterns=["src/**"])
    assert rpc.read()["method"] == "started"
    assert rpc.ask("claim", patterns="src/b.py")["error"]["data"]["kind"] == "busy"
    rpc.send("spawn", command=["cat"], stream_stdin=True)
    assert rpc.read()["method"] == "started"
    rpc.process.stdin.close()
    claim, spawn = sorted((rpc.read(), rpc.read()), key=lambda reply: reply["id"])
    assert claim["error"]["data"]["kind"] == "cancelled" and spawn["result"]["cancelled"]
    assert rpc.process.wait() == 0
