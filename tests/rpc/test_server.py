import base64
import inspect
import io
import json
import os
import signal
import tarfile
from pathlib import Path

import pytest

import deltabox
from deltabox.rpc import server
from deltabox.rpc.methods import METHODS
from deltabox.rpc.protocol import CODES


def b64(data):
    return base64.b64encode(data).decode()


def test_every_method_works(box, rpc):
    called = set()

    def call(method, **params):
        called.add(method)
        return rpc(method, **params)

    def mine(method, **params):
        return call(method, session="s", **params)

    assert call("info")["methods"] == list(METHODS)
    assert call("session.create", name="s", policy={"network": "none"})["name"] == "s"
    assert mine("exec", command=["cat"], stdin_b64=b64(b"\xff"))["stdout_b64"] == b64(b"\xff")
    mine("files.write", path_b64=b64(b"\xfe"), content_b64=b64(b"\0\xff\1"))
    read = mine("files.read", path_b64=b64(b"\xfe"), offset=1, length=1)
    assert (read["content_b64"], read["size"]) == (b64(b"\xff"), 3)
    assert mine("abort")["checkpoint"]
    digest = mine("files.stat", path="a.txt")["digest"]
    mine("files.edit", path="a.txt", old="one", new="ONE", expect=digest)
    saved = mine("checkpoint.create", label="saved")
    mine("files.mkdir", path="lib")
    mine("files.rename", path="src", to="lib", overwrite=True)
    mine("files.delete", path="lib", recursive=True)
    assert [entry["path"] for entry in mine("files.list")] == ["a.txt"]
    mine("checkpoint.restore", checkpoint="saved")
    assert saved in mine("checkpoint.list")
    mine("checkpoint.drop", checkpoint="saved")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("up"))
    mine("review.begin")
    assert mine("files.upload", archive_b64=b64(archive.getvalue()))["written"] == [{"path": "up"}]
    mine("review.discard")
    mine("review.begin")
    mine("review.keep")
    diff = mine("diff", patch=True)
    assert "+ONE" in diff["patch"] and len(diff["changes"]) == 1

    twin = mine("session.fork")["name"]
    call("files.edit", session=twin, path="a.txt", old="ONE", new="1")
    assert mine("commit", expect=diff["digest"], message="Shout")["seq"] == 1
    called.add("sync")
    refusal = rpc.ask("sync", session=twin)["error"]
    assert refusal["code"] == 3 and refusal["data"]["conflicts"][0]["path"] == "a.txt"
    call("resolve", session=twin, paths=["a.txt"], side="ours")
    assert rpc.ask("land", session=twin, gate="false")["error"]["code"] == CODES["gate"]
    assert call("land", session=twin, gate="grep 1 a.txt")["seq"] == 2
    assert [entry["seq"] for entry in call("log", after=1)] == [2]
    assert "-ONE" in call("log.diff", seq=2, patch=True)["patch"]
    call("undo")
    assert box.read("a.txt").startswith("ONE")

    assert mine("policy.denials") == []
    assert mine("policy.allow", hosts=["site.test"])["added"]
    assert os.path.isfile(mine("session.path")["path"] + "/a.txt")
    mine("session.close_path")
    winner = mine("swarm", command="touch x", n=1)["winner"]
    detached = mine("detach", command="sleep 600")
    mine("session.pause")
    assert mine("session.status")["state"] == "paused"
    mine("session.resume")
    assert mine("session.cancel", command_id=detached["id"]) is True
    mine("session.stop")
    call("session.close", session=winner)
    assert {each["name"] for each in call("session.list")} == {twin, winner}
    assert {event["actor"] for event in call("history", limit=1000)} == {"rpc"}
    assert call("gc")["skipped"] == []
    assert not any(call("repair").values())
    elsewhere = {"history.follow", "claim", "spawn", "process.write", "process.signal"}
    assert called == set(METHODS) - elsewhere


def test_requests_run_at_once_stream_and_can_be_cancelled(rpc):
    slow = rpc.send("exec", command="echo up; sleep 600", stream=True)
    assert rpc.read()["params"] == {"id": slow, "stream": "stdout", "data": "up\n"}
    assert rpc("exec", command="echo quick")["stdout"] == "quick\n"
    rpc.write(json.dumps({"jsonrpc": "2.0", "id": slow, "method": "info"}))
    assert rpc.read()["error"]["code"] == CODES["invalid_request"]
    rpc.write(json.dumps({"jsonrpc": "2.0", "method": "cancel", "params": {"id": slow}}))
    assert rpc.read()["result"]["cancelled"] is True
    assert rpc("cancel", id=slow) is False


def test_the_history_is_followed_until_the_input_ends(rpc, session):
    follow = rpc.send("history.follow", after=0)
    rpc.protocol.check({"after": 0}, "methods", "history.follow", "params")
    session.checkpoint("seen")
    assert rpc.read()["params"]["event"]["summary"] == "seen"
    waiting = "until [ -e go ]; do :; done; echo answered"
    last = rpc.send("exec", session=session.name, command=waiting)
    rpc.process.stdin.close()
    ended = next(reply for reply in iter(rpc.read, None) if "id" in reply)
    assert (ended["id"], ended["error"]["code"]) == (follow, CODES["cancelled"])
    session.files.write("go", "")
    reply = rpc.read()
    assert (reply["id"], reply["result"]["stdout"]) == (last, "answered\n")
    assert rpc.process.wait(60) == 0


def test_a_bad_request_gets_an_error_and_the_server_goes_on(rpc):
    for line, kind in {
        "{": "parse",
        "\udcff": "parse",
        "[" * 100_000: "parse",
        '{"jsonrpc": "2.0", "id": NaN, "method": "info"}': "parse",
        "[]": "invalid_request",
        "7": "invalid_request",
        '{"id": 1, "method": "info"}': "invalid_request",
        '{"jsonrpc": "2.0", "id": {}, "method": "info"}': "invalid_request",
        '{"jsonrpc": "2.0", "id": 1, "method": "exec", "params": ["ls"]}': "usage",
        "x" * (server.MAX_LINE_BYTES + 2_000_000): "too_large",
    }.items():
        rpc.write(line)
        assert rpc.read()["error"]["code"] == CODES[kind], line[:50]
    for method, params, kind in (
        ("nothing", {}, "no_method"),
        ("exec", {}, "usage"),
        ("exec", {"command": "ls", "shell": True}, "usage"),
        ("exec", {"command": [1]}, "usage"),
        ("exec", {"command": "\ud800"}, "usage"),
        ("exec", {"command": "ls", "timeout": True}, "usage"),
        ("exec", {"command": "ls", "session": "absent"}, "not_found"),
        ("files.write", {"path": "x", "content_b64": "?"}, "usage"),
        ("files.read", {"path": "../outside"}, "usage"),
        ("session.create", {"policy": {"allow_read": "/"}}, "usage"),
        ("cancel", {"id": []}, "usage"),
    ):
        assert rpc.ask(method, **params)["error"]["code"] == CODES[kind], (method, params)
    assert rpc("exec", command="true")["status"] == 0


def test_a_batch_gets_one_reply_and_a_notification_none(rpc):
    info = {"jsonrpc": "2.0", "method": "info"}
    rpc.write(json.dumps([info, {**info, "method": "nothing"}]))
    rpc.write(json.dumps([{**info, "id": "a"}, info, 7]))
    assert {reply["id"] for reply in rpc.read()} == {"a", None}
    assert rpc.process.communicate(timeout=60)[0] == ""


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP", "the client leaves"])
def test_the_server_takes_its_commands_with_it(rpc, session, how):
    rpc.send("exec", session="work", command="touch kept; echo up; sleep 600", stream=True)
    rpc.read()
    if how.startswith("SIG"):
        rpc.process.send_signal(getattr(signal, how))
    else:
        rpc.process.stdout.close()
        rpc.process.stdin.close()
    status = rpc.process.wait(60)
    if how == "SIGTERM":
        assert status == 130
    assert "Traceback" not in rpc.process.stderr.read()
    assert (session.status().running, session.status().changed) == ((), ("kept",))


def test_every_kind_of_error_has_its_own_code():
    kinds = [getattr(deltabox, name) for name in deltabox.__all__]
    assert {k.kind for k in kinds if inspect.isclass(k) and issubclass(k, Exception)} < set(CODES)
    assert len(set(CODES.values())) == len(CODES)


def test_the_manual_lists_every_method_with_its_parameters():
    page = (Path(__file__).parents[2] / "docs/integrations.md").read_text().partition("## MCP")[0]
    for name, method in METHODS.items():
        [row] = [
            line
            for line in page.splitlines()
            if line.startswith("| `") and f"`{name}`" in line.split("|")[1]
        ]
        for parameter in method.fields.keys() - {"project", "session"}:
            assert parameter in row, (name, parameter)
