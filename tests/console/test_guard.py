import os
import pty
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from deltabox.console.server import CALLS, MAX_ARGUMENT_BYTES
from tests.support.background import wait_until
from tests.support.console import Console
from tests.support.facilities import linux_only

FROM_INSIDE = """
exec 3<>/dev/tcp/127.0.0.1/$0
printf 'POST /api/overview HTTP/1.0\\r\\nHost: 127.0.0.1:%s\\r\\n\\r\\n' $0 >&3
head -n 1 <&3
cat "$1"
env
"""


def test_only_the_token_at_the_right_host_and_origin_is_served(console):
    token, prefix = console.token, re.search(r"\d(/\w+/)", console.address)[1]
    wrong = [None, "", "Bearer ", f"Bearer {token[:-1]}", f"Bearer {prefix[1:-1]}", "Bearer \xe9"]
    for name in CALLS:
        assert {console.request(f"/api/{name}", authorization=w).status for w in wrong} == {401}
    for path in "/", "/main.js", f"/api/overview?token={token}":
        assert console.request(path, None, "GET", authorization=None).status == 401
    assert console.request("/api/overview", authorization=None, cookie=f"t={token}").status == 401

    for host in "example.invalid", f"example.invalid:{console.port}", "127.0.0.1":
        assert console.request("/api/overview", host=host).status == 403
        assert console.request(prefix, None, "GET", host=host).status == 403
    for origin in "null", "http://example.invalid", f"http://127.0.0.1:{console.port + 1}":
        assert console.request("/api/overview", origin=origin).status == 403
    assert console.request("/api/overview", origin=f"http://127.0.0.1:{console.port}").status == 200

    page = console.request(prefix, None, "GET", authorization=None)
    policy = page.headers["content-security-policy"]
    assert page.status == 200 and "default-src 'none'" in policy and "unsafe" not in policy
    assert "set-cookie" not in page.headers and token.encode() not in page.body
    assert console.request(f"{prefix}../guard.py", None, "GET", authorization=None).status == 404


def test_a_session_reaches_the_port_but_is_refused_and_cannot_read_the_token(box, console):
    script = ["bash", "-c", FROM_INSIDE, str(console.port), console.launch_file]
    result = box.run("run", "--", *script)
    assert "401 Unauthorized" in result.stdout
    assert f"cat: {console.launch_file}" in result.stderr
    assert console.token not in result.stdout + result.stderr


@linux_only
def test_the_token_is_in_no_argument_log_or_file_but_the_private_one(box):
    told = box.root / "told"
    os.mkfifo(told)
    browser = box.root / "browser"
    browser.write_text(f'#!/bin/sh\necho "$@" > {told}\n')
    browser.chmod(0o755)
    with Console(box, env={"BROWSER": str(browser)}) as console:
        assert told.read_text().strip() == console.launch_file.as_uri()
        console.call("start", name="a")
        token = console.token.encode()
        files = [path for path in box.root.rglob("*") if path.is_file()]
        assert [path for path in files if token in path.read_bytes()] == [console.launch_file]
        assert console.launch_file.stat().st_mode & 0o077 == 0
        for name in "cmdline", "environ":
            assert token not in Path(f"/proc/{console.process.pid}/{name}").read_bytes()
        assert console.token not in console.end()
        assert console.process.returncode == 0 and not console.launch_file.exists()


def test_ending_it_during_a_gate_prints_no_error_and_keeps_the_work(box, console):
    box.sh("echo work > file", "s")
    terms = {"session": "s", "expect": box.json("diff", "s")["digest"], "id": "c"}
    with ThreadPoolExecutor() as pool:
        pool.submit(console.call, "commit", gate="echo u\\p; sleep 999", **terms)
        wait_until(lambda: "up" in str(console.call("commit_output", id="c", cursor=0)))
        assert "ERROR" not in console.end() and console.process.returncode == 0
    assert box.changes("s") == {"file": "added"} and not (box.project / "file").exists()
    sessions_and_forks = box.state.glob("projects/*/sessions/*")
    assert [each.name for each in sessions_and_forks] == ["s"]


def test_ending_it_during_a_call_that_outlasts_the_grace_prints_no_error(console):
    with socket.create_connection(("127.0.0.1", console.port)) as stalled:
        lines = "POST /api/overview HTTP/1.1", f"Host: 127.0.0.1:{console.port}"
        lines += (
            f"Authorization: Bearer {console.token}",
            "Content-Length: 2",
            "Expect: 100-continue",
        )
        stalled.sendall("\r\n".join((*lines, "", "")).encode())
        assert b"100 Continue" in stalled.recv(100)  # the call has begun, and gets no body
        assert "ERROR" not in console.end() and console.process.returncode == 0


def test_a_terminal_is_shown_a_link_with_a_token_of_its_own(box, console):
    ours, theirs = pty.openpty()
    process = box.spawn("console", "--no-open", stdout=theirs)
    os.close(theirs)
    with open(ours) as terminal:
        link = terminal.readline()
        process.terminate()
        assert process.wait() == 0
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\w+/#token=[\w-]{43}\n", link)
    assert console.token not in link


def test_a_port_in_use_or_out_of_range_is_explained(box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert "cannot listen on port" in box.run("console", "--port", port, status=1).stderr
    assert "no port 70000" in box.run("console", "--port", "70000", status=2).stderr


def test_a_missing_extra_says_how_to_install_it(monkeypatch, capsys):
    from deltabox.cli.main import main

    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main(["console"]) == 1
    assert "pip install uvicorn" in capsys.readouterr().err


def test_bad_requests_are_explained_and_change_nothing(console, project):
    session = project.create("a")
    session.files.write("kept", "work")
    for body in b"", b"[]", b"{", b"\xff", b"[" * 100_000, b'{"project": 7}':
        assert console.request("/api/pending", body).status == 400
    too_long = str(MAX_ARGUMENT_BYTES + 1)
    assert console.request("/api/save", None, content_length=too_long).status == 400
    for status, name, arguments in [
        (404, "no_such_call", {}),
        (400, "discard", {"paths": []}),
        (400, "discard", {"paths": "kept"}),
        (400, "commit", {}),
        (400, "view", {"path": "../home/.gitconfig"}),
        (400, "view", {"path": "\ud800"}),
        (400, "view", {"path": "kept", "start": -1}),
        (400, "run", {"script": "a\0b"}),
        (404, "compare", {"diff": "gone", "index": 0}),
        (409, "save", {"path": "kept", "text": "", "expect": None}),
        (409, "stop", {}),
    ]:
        assert console.call(name, status, session="a", **arguments)["error"]["message"]
    assert session.files.read("kept") == b"work"


@pytest.mark.parametrize("sink", ["innerHTML", "outerHTML", "insertAdjacentHTML", "cookie ="])
def test_no_script_turns_text_into_markup_or_sets_a_cookie(sink):
    scripts = list(Path(sys.modules["deltabox.console"].__file__).parent.rglob("*.js"))
    assert scripts and [path.name for path in scripts if sink in path.read_text()] == []
