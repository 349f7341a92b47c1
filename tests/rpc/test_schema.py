"""The schema. Its client also holds every message of `test_server.py` against it."""

import json

from jsonschema import Draft202012Validator

from deltabox.rpc.protocol import CODES


def test_the_printed_schema_is_valid_and_needs_no_project(box, protocol):
    printed = json.loads(box.run("serve", "--schema", "--project", box.root / "absent").stdout)
    assert printed == protocol.schema
    assert printed["$schema"] == Draft202012Validator.META_SCHEMA["$id"]
    Draft202012Validator.check_schema(printed)


def test_it_names_exactly_the_methods_and_errors_that_the_server_has(rpc, protocol):
    named = {key: set(part["properties"]) for key, part in protocol.schema["properties"].items()}
    assert named["methods"] == {*rpc("info")["methods"], "cancel"}
    assert named["errors"] == set(CODES)
    for method in named["methods"]:
        assert rpc.ask(method, surplus=1)["error"]["data"]["kind"] == "usage"


def test_it_refuses_what_the_server_refuses(rpc, protocol):
    for method, params in (
        ("exec", {}),
        ("exec", {"command": None}),
        ("exec", {"command": [1]}),
        ("exec", {"command": "ls", "timeout": -1}),
        ("exec", {"command": "ls", "env": {"A": 1}}),
        ("exec", {"command": "ls", "on_output": None}),
        ("exec", {"command_b64": "bHM="}),
        ("files.write", {"path": "x"}),
        ("files.write", {"content_b64": ""}),
        ("files.read", {"path": "a.txt", "side": "mine"}),
        ("commit", {"paths": "a.txt"}),
        ("commit", {"sync": 1}),
        ("log", {"limit": 1.5}),
        ("session.create", {"policy": {"allow_read": "/"}}),
    ):
        assert not protocol.part("methods", method, "params").is_valid(params), params
        assert rpc.ask(method, **params)["error"]["data"]["kind"] == "usage", params


def test_it_describes_git_work_and_names_that_are_not_utf8(box, rpc):
    box.git_project({"a": "a\n", "moved": "moved\n", ".gitignore": "out/\n"})
    script = (
        "echo one > a; git commit -qam work; echo a > a; git mv moved here; "
        "mkdir -p out .git/hooks; echo > out/x; echo > .git/hooks/pre-push; "
        "ln -s $(printf '\\377') $(printf '\\376')"
    )
    assert rpc("exec", command=script, timeout=None)["status"] == 0
    diff = rpc("diff", patch=True)
    keys = {key for change in diff["changes"] for key in (*change, *(change["new"] or ()))}
    assert {"old_path", "similarity", "ignored_directory", "path_b64", "target_b64"} <= keys
    assert diff["committed"][0]["hunks"] and any(change["commits"] for change in diff["git"])
    assert any("target_b64" in entry for entry in rpc("files.list"))
    assert any("path_b64" in path for path in rpc("session.status")["changed"])
    box.host("git commit -qm outside --allow-empty")
    result = rpc("commit")
    assert result["parked"] and result["held_back"]


def test_it_describes_a_swarms_output(rpc):
    id = rpc.send("swarm", command="printf '\\377'", n=1, gate="true", stream=True)
    piece = {"id": id, "fork": 1, "stream": "stdout", "data": "\ufffd", "data_b64": "/w=="}
    assert rpc.read()["params"] == piece
    assert rpc.read()["result"]["attempts"][0]["gate"]["status"] == 0
