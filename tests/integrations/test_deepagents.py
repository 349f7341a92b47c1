import asyncio
from importlib.util import find_spec

import pytest

from tests.support.facilities import require


@pytest.fixture
def backend(session):
    require(find_spec("deepagents"), "the deepagents extra")
    from deltabox.integrations.deepagents import DeltaboxBackend

    return DeltaboxBackend(session)


def scripted(*calls):
    """A model that makes these tool calls, one a turn."""
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call{number}"}])
        for number, (name, args) in enumerate(calls)
    ]
    return Scripted(messages=iter([*turns, AIMessage("Done.")]))


@pytest.mark.parametrize("way", ["blocking", "async"])
def test_an_agent_edits_the_project_and_its_caller_sees_the_diff(box, session, backend, way):
    from deepagents import create_deep_agent

    before = box.tree()
    model = scripted(
        ("ls", {"path": "/"}),
        ("grep", {"pattern": "b = 1"}),
        ("read_file", {"file_path": "/src/b.py"}),
        ("edit_file", {"file_path": "/src/b.py", "old_string": "1", "new_string": "2"}),
        ("write_file", {"file_path": "/docs/new.md", "content": "hello\n"}),
        ("glob", {"pattern": "*.md"}),
        ("execute", {"command": "cat src/b.py docs/new.md; rm a.txt"}),
    )
    agent, task = create_deep_agent(model, backend=backend), {"messages": [("user", "Go.")]}
    state = agent.invoke(task) if way == "blocking" else asyncio.run(agent.ainvoke(task))
    ls, grep, read, _, _, glob, ran = [m.text for m in state["messages"] if m.type == "tool"]
    assert "/src/" in ls and "/src/b.py" in grep and "b = 1" in read and "/docs/new.md" in glob
    assert ran.startswith("b = 2\nhello\n")
    assert box.tree() == before
    assert "-b = 1\n+b = 2" in str(session.diff())
    assert {"a.txt", "docs/new.md", "src/b.py"} <= set(session.commit().published)


def test_the_frameworks_own_notes_stay_out_of_the_diff(session, backend):
    assert backend.write("/large_tool_results/call1", "long\n").error is None
    backend.upload_files([("/conversation_history/one.md", b"said")])
    assert backend.read("/large_tool_results/call1").file_data["content"] == "long\n"
    assert backend.grep("long", "/large_tool_results").matches[0]["line"] == 1
    assert not session.diff()


def test_failures_are_results_and_the_policy_holds(box, backend):
    box.write({".env": "TOKEN=made-up\n"})
    assert backend.read("/.env").error and backend.grep("made-up").matches == []
    assert backend.write("/../outside", "").error and not (box.root / "outside").exists()
    assert backend.ls("/absent").error and backend.glob("*", "/absent").error
    assert "2 times" in backend.edit("/a.txt", "\nt", "").error
    errors = [each.error for each in backend.download_files(["/src", "/absent", "/a.txt"])]
    assert errors == ["is_directory", "file_not_found", None]
    assert backend.execute("sleep 600", timeout=1).exit_code == 124


def test_searches_take_text_as_text(box, backend):
    backend.upload_files([("/-dir/a:b.txt", b"-e $(x) [a\r\nnext\r\n"), ("/blob", b"\xff")])
    [match] = backend.grep("-e $(x) [a", "/-dir", "*.txt").matches
    assert (match["path"], match["line"]) == ("/-dir/a:b.txt", 1)
    assert backend.grep("e", f"{box.project}/a.txt", max_count=1).truncated
    assert [each["path"] for each in backend.glob("/*.txt").matches] == ["/a.txt"]
    assert backend.edit("/-dir/a:b.txt", "[a\nnext", "[a\nlast").occurrences == 1
    assert backend.download_files(["/-dir/a:b.txt"])[0].content.endswith(b"[a\r\nlast\r\n")
    assert backend.read("/blob").file_data["encoding"] == "base64"
    assert backend.delete("/-dir").error is None and backend.ls("/-dir").error


def test_the_frameworks_blobs_stay_out_of_the_project_and_the_projects_own_stay_in(
    session, backend
):
    blob = "/blobs/" + "0f" * 32
    backend.upload_files([(blob, b"image"), ("/blobs/store.py", b"code")])
    assert backend.download_files([blob])[0].content == b"image"
    assert [path for path in session.status().changed if "blobs/" in path] == ["blobs/store.py"]
