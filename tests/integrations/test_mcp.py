import json
import signal
import subprocess
from contextlib import asynccontextmanager
from importlib.util import find_spec

import pytest

from deltabox import UsageError
from tests.support.facilities import require
from tests.support.hosts import lacking


@pytest.fixture
def run(project):
    require(find_spec("mcp"), "the mcp extra")
    import anyio

    return anyio.run


@asynccontextmanager
async def connected(box, *flags):
    """The official client, talking to the real command."""
    from mcp import ClientSession, StdioServerParameters, stdio_client

    command, *args = *box.prefix, *box.command("mcp", *flags)
    server = StdioServerParameters(command=command, args=args, env=box.env, cwd=box.project)
    with open(box.root / "server.log", "w") as log:
        async with stdio_client(server, log) as streams, ClientSession(*streams) as client:
            await client.initialize()

            async def call(tool, *, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == fails, result
                return result.content[0].text

            yield call, {tool.name for tool in (await client.list_tools()).tools}


def test_a_client_edits_the_project_and_sees_the_diff_but_cannot_publish(box, run):
    import anyio

    box.write({".env": "TOKEN=made-up\n"})
    (box.home / "private").write_text("made-up")
    before = box.tree()

    async def main():
        async with connected(box, "-s", "agent") as (call, tools):
            assert not tools & {"commit", "upload"}
            await call("commit", message="x", fails=True)
            assert await call("list_files") == "a.txt\nsrc/"
            await call("edit_file", path="a.txt", old="two", new="TWO")
            assert (await call("read_file", path="a.txt", offset=1, limit=1)).startswith("TWO\n")
            await call("write_file", path="new/c.json", content='{"a": 1}')
            await call("checkpoint", label="good")
            await call("delete_file", path="src", recursive=True)
            await call("restore", checkpoint="good")
            text = await call(
                "exec", command="seq 99999; cat new/c.json; touch $(printf '\\377'); exit 3"
            )
            assert text.startswith("1\n") and text.endswith('{"a": 1}\n[exit status 3]')
            assert "bytes left out" in text and len(text) < 61_000
            assert "-two\n+TWO" in await call("diff")
            assert "changed new/c.json" in await call("status")
            assert "absent from a session" in await call("read_file", path=".env", fails=True)
            await call("read_file", path=str(box.home / "private"), fails=True)
            await call("exec", command=f"ln -s {box.home}/private link")
            await call("read_file", path="link", fails=True)
            await call("abort", paths=["link"])
            with anyio.move_on_after(0.5):
                await call("exec", command="sleep 600")

    run(main)
    assert box.tree() == before
    assert box.changes("agent")["a.txt"] == "modified"
    events = box.json("history")["events"]
    assert {event["actor"] for event in events} == {"mcp"}
    assert events[-1]["status"] == "cancelled"


def test_bytes_that_are_not_utf8_are_pointed_out_and_survive_an_edit(box, run):
    box.write({"old.txt": b"caf\xe9\nprice\n", "long.txt": "x" + "\xe9" * 70_000 + "x"})

    async def main():
        async with connected(box, "-s", "agent") as (call, _):
            for text in (
                await call("read_file", path="old.txt"),
                await call("exec", command="cat old.txt"),
            ):
                assert text.startswith("caf\\xe9\nprice\n") and "not UTF-8" in text
            for text in (
                await call("read_file", path="long.txt"),
                await call("exec", command="cat long.txt"),
            ):
                assert "\\x" not in text  # a cut leaves no half of a character
            await call("edit_file", path="old.txt", old="price", new="cost")

    run(main)
    box.run("commit", "agent")
    assert (box.project / "old.txt").read_bytes() == b"caf\xe9\ncost\n"


def test_a_server_is_not_made_with_a_gate_that_could_never_judge(project, run):
    from deltabox.integrations.mcp import create_server

    session = project.create(view="direct")
    for gate, why in (("true", "needs a fork"), (" ", "empty")):
        with pytest.raises(UsageError, match=why):
            create_server(session, allow_commit=True, gate=gate)


def test_the_commit_tool_lands_only_through_the_gate(box, run):
    async def main():
        async with connected(box, "--allow-commit", "--gate", "grep good a.txt || ! echo why") as (
            call,
            _,
        ):
            await call("write_file", path="a.txt", content="bad\n")
            assert "why" in await call("commit", message="Bad", fails=True)
            await call("write_file", path="a.txt", content="good\n")
            box.sh("echo theirs > a.txt", "rival", "--commit")
            assert "a.txt" in await call("sync", fails=True)
            await call("resolve", paths=["a.txt"], side="ours")
            assert "published 1" in await call("commit", message="Good")

    run(main)
    assert box.read("a.txt") == "good\n"


def test_an_interrupt_ends_a_server_that_is_waiting_for_input(box, run):
    server = box.spawn("mcp", stdin=subprocess.PIPE)
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=server.stdin, flush=True)
    assert json.loads(server.stdout.readline())["id"] == 1
    server.send_signal(signal.SIGINT)
    assert server.wait(60) in (130, -signal.SIGINT) and server.stderr.read() == ""


@pytest.mark.parametrize("name", ["default", "agent"])
def test_the_file_tools_take_the_path_that_commands_see(run, view, name):
    async def main(box):
        async with connected(box, "-s", name, "--view", view) as (call, _):
            top = (await call("exec", command="pwd")).split("\n")[0]
            assert top != str(box.project)
            assert await call("read_file", path=f"{top}/a") == "old"
            await call("write_file", path=f"{top}/b", content="new")
            await call("read_file", path=f"{top}/../../policy.json", fails=True)

    with lacking(namespaces=True, ordinary_user=False) as box:
        box.write({"a": "old"})
        run(main, box)
        assert box.changes(name) == {"b": "added"}
