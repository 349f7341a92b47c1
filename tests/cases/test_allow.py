"""`policy allow`, through the real command, with and without namespaces."""

import shlex
import socket
import sys

import pytest

import deltabox
from tests.support.box import Box
from tests.support.facilities import linux_only
from tests.support.hosts import lacking
from tests.support.servers import echo_server, free_port, unix_echo_server, web_server
from tests.support.trees import write_files

pytestmark = linux_only

CURL = "curl -fsS --noproxy '' http://127.0.0.1:{}/page"


@pytest.fixture(params=["namespaces", "in place"])
def host(request):
    with (
        Box(ordinary_user=True) if request.param == "namespaces" else lacking(namespaces=True) as b
    ):
        yield b


@pytest.fixture
def site(tmp_path):
    (tmp_path / "page").write_text("served\n")
    with web_server(tmp_path) as port:
        yield port


def shell(box, *flags):
    """A command that stays, and a function that gives it a line and returns a line of output."""
    process = box.spawn("run", "-s", "s", *flags, "--", "sh", stdin=-1, stderr=-3)

    def ask(line):
        print(f"{line} || echo failed", file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    assert ask("echo up") == "up"
    return ask


def printed_line(done):
    return shlex.split(done.stderr.partition("to allow it: deltabox ")[2].splitlines()[0])


def test_a_host_is_allowed_at_once_to_a_running_command(host, site):
    ask = shell(host, "--network", "allowlist")
    assert ask(f"echo work > made; {CURL.format(site)}") == "failed"
    denied = host.run("exec", "s", "--shell", "--", CURL.format(site), status=22)
    host.run(*printed_line(denied))
    assert ask(CURL.format(site)) == "served"
    assert host.sh(f"curl -fsS http://127.0.0.1:{site}/page", "s") == "served\n"
    assert host.changes("s") == {"made": "added"}
    (event,) = [e for e in host.json("history")["events"] if e["kind"] == "allow"]
    assert event["summary"] == f"network.allow 127.0.0.1:{site}"
    assert "policy allow" in host.run("policy", "show", "s").stdout


def test_paths_are_allowed_from_the_next_command_beside_one_that_runs(host):
    write_files(host.home, {"data/in": "read\n", "out/.keep": "", "other": "private"})
    host.write({"a": ""})
    ask = shell(host)
    assert ask("echo work > made; echo scratch > $TMPDIR/t; cat made") == "work"
    host.sh(f"cat {host.home}/data/in", "s", status=1)
    flags = ("--allow-read", host.home / "data", "--allow-write", host.home / "out")
    assert "cannot be undone" in host.run("policy", "allow", "s", *flags).stderr
    script = f"cat {host.home}/data/in made $TMPDIR/t > {host.home}/out/all; echo more > made"
    host.sh(script, "s")
    assert (host.home / "out/all").read_text() == "read\nwork\nscratch\n"
    assert ask("cat made") == "more"
    for refused in (
        f"cat {host.home}/other",
        f"touch {host.home}/data/x",
        f"ls {host.state}/format/",
    ):
        assert host.run("exec", "s", "--shell", "--", refused, status=None).returncode
    assert host.tree() == {"a": host.tree()["a"]}


def test_a_hidden_secret_shows_once_it_is_allowed(box, view):
    box.view = view
    box.git_project({"a": ""})
    box.write({".env": "made-up\n", ".netrc": "other\n"})
    ask = shell(box)
    assert ask("ls -A | grep -c '^.env' | cat") == "0"
    denied = box.run("exec", "s", "--", "cat", ".env", status=1)
    box.run(
        *printed_line(denied)
        if view == "fuse"
        else ("policy", "allow", "s", "--allow-read", ".env")
    )
    assert ask("cat .env") == "made-up"
    assert box.sh("ls -A", "s").split() == [".env", ".git", "a"]
    assert box.changes("s") == {}


def test_default_keeps_its_policy_from_a_denial_to_its_next_commit(box, site):
    with web_server(box.home) as other:
        write_files(box.home, {"page": "other\n"})
        script = f"{CURL.format(site)} && {CURL.format(other)}"
        line = ("run", "--allow-host", "listed.test", "--shell", "--", script)
        for _ in range(2):
            box.run(*printed_line(box.run(*line, status=22)))
        assert box.run(*line).stdout == "served\nother\n"
    box.run("commit")
    assert box.json("session list")["sessions"] == []


def test_a_session_with_no_network_gets_only_the_allowed_host(host, site):
    with web_server(host.home) as ignored:
        host.sh("true", "s", "--network", "none", "--allow-host", f"127.0.0.1:{ignored}")
        host.run("policy", "allow", "s", "--allow-host", f"127.0.0.1:{site}")
        assert host.sh(CURL.format(site), "s") == "served\n"
        host.sh(CURL.format(ignored), "s", status=22)


def test_a_port_is_published_at_once_and_a_taken_one_changes_nothing(user_box):
    serve = (
        "import socket; s = socket.create_server(('', 8000)); print(); s.accept()[0].send(b'in')"
    )
    flags = ("-s", "s", "--network", "none")
    user_box.spawn("run", *flags, "--", sys.executable, "-uISc", serve).stdout.readline()
    with echo_server() as taken:
        said = user_box.run("policy", "allow", "s", "--publish", f"{taken}:8000", status=1).stderr
        assert "in use" in said and str(taken) not in user_box.run("policy", "show", "s").stdout
    user_box.run("policy", "allow", "s", "--publish", f"{(port := free_port())}:8000")
    with socket.create_connection(("127.0.0.1", port), 60) as client:
        assert client.recv(9) == b"in"


def test_a_command_cannot_widen_its_own_session(host):
    host.sh("true", "s", "--network", "allowlist")
    real = f"env -u DELTABOX_INSIDE -u DELTABOX_INSIDE_DIR DELTABOX_STATE_DIR={host.state} "
    for program in ("deltabox", real + host.command()[0]):
        line = f"{program} policy allow s --allow-host wider.test"
        assert host.run("exec", "s", "--shell", "--", line, status=None).returncode
    assert "wider.test" not in host.run("policy", "show", "s").stdout


def test_what_would_not_help_is_refused_or_said(box):
    box.write({"deltabox.toml": 'network.mode = "allowlist"\nnetwork.deny = ["*.bad.test"]\n'})
    box.sh("true", "s")
    allow = ("policy", "allow", "s")
    assert "nothing to allow" in box.run(*allow, status=2).stderr
    assert "network.deny" in box.run(*allow, "--allow-host", "a.bad.test", status=None).stderr
    assert "state" in box.run(*allow, "--allow-read", box.state, status=2).stderr
    box.write({"deltabox.toml": ""})
    box.sh("true", "open")
    assert "no effect" in box.run("policy", "allow", "open", "--allow-host", "a.test").stderr
    assert "allowlist" not in box.run("policy", "show", "open").stdout


def test_the_sdk_allows_a_denial_that_it_lists(box, site):
    box.sh(CURL.format(site), "s", "--network", "allowlist", status=22)
    session = deltabox.Project(box.project, state_dir=box.state).connect("s")
    (denial,) = session.denials()
    result = session.allow(**{denial.option: [denial.value]})
    assert [origin.value for origin in result.added] == [f"127.0.0.1:{site}"]
    assert session.denials() == [] and box.sh(CURL.format(site), "s") == "served\n"


CLIENT = (
    "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
    " s.send(b'x'); print(s.recv(9).decode() or 'closed')"
)


def test_an_allowed_socket_is_reached_again_after_its_server_restarts(host):
    path = host.home / "db.sock"
    line = shlex.join([sys.executable, "-ISc", CLIENT, str(path)])
    with unix_echo_server(path), unix_echo_server(other := host.home / "other.sock"):
        ask = shell(host, "--allow-socket", path)
        assert ask(line) == "x"
        has_namespaces = ask("pwd") == str(host.project)
        assert ask(line.replace(str(path), str(other))) == "failed"
    assert ask(line) != "x"
    with unix_echo_server(path):
        assert host.sh(line, "s") == "x\n"
        assert not has_namespaces or ask(line) == "x"
