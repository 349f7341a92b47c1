"""The network modes through the real command, against the test's own loopback servers.

Named hosts need a stand-in resolver, so those cases are in tests/isolation/network.
"""

import socket
import sys

import pytest

from tests.support.facilities import linux_only, require_program
from tests.support.servers import company_proxy, echo_server, free_port, web_server

pytestmark = linux_only

REACH = "import socket, sys; socket.create_connection(('127.0.0.1', int(sys.argv[1])))"
LOCAL_WORK = """
import asyncio, multiprocessing

async def main():
    server = await asyncio.start_server(lambda _, out: out.write(b"served\\n"), "localhost", 8000)
    reader, _ = await asyncio.open_connection("localhost", 8000)
    print((await reader.readline()).decode().strip())

if __name__ == "__main__":
    asyncio.run(main())
    for method in ("fork", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(abs, [-1]))
"""


def reaches(box, port, *flags):
    command = (sys.executable, "-ISc", REACH, str(port))
    done = box.run("run", "--abort", *flags, "--", *command, status=None)
    assert done.returncode == 0 or "ConnectionRefusedError" in done.stderr, done.stderr
    return done.returncode == 0


def test_with_no_network_a_server_and_client_still_meet_on_the_sessions_loopback(user_box):
    user_box.write({"work.py": LOCAL_WORK})
    done = user_box.run("run", "--network", "none", "--", sys.executable, "work.py")
    assert done.stdout.split() == ["served", "1", "1"]


def test_the_hosts_port_is_reached_only_when_open_or_listed(user_box):
    with echo_server() as port, echo_server() as other:
        listed = ("--network", "allowlist", "--allow-host", f"127.0.0.1:{port}")
        assert reaches(user_box, port)
        assert reaches(user_box, port, *listed)
        assert not reaches(user_box, other, *listed)
        assert not reaches(user_box, port, "--network", "none")


def test_the_proxy_serves_what_is_listed_and_a_refusal_names_the_flag(box, tmp_path):
    require_program("curl")
    (tmp_path / "page").write_text("served")
    with web_server(tmp_path) as port, web_server(tmp_path) as other:
        flags = ("--network", "allowlist", "--allow-host", f"127.0.0.1:{port}")
        curl = "curl -fsS --noproxy '' http://127.0.0.1:{}/page"
        assert box.sh(curl.format(port), "web", *flags) == "served"
        done = box.run("exec", "web", "--", "sh", "-c", curl.format(other), status=22)
    assert f"--allow-host 127.0.0.1:{other}" in done.stderr


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0"])
def test_a_published_port_reaches_a_server_in_the_session(user_box, address):
    port = free_port()
    serve = (
        f"import socket; s = socket.create_server(('{address}', 8000)); print(flush=True)\n"
        "s.accept()[0].send(b'inside')"
    )
    flags = ("--network", "none", "--publish", f"{port}:8000")
    server = user_box.spawn("run", *flags, "--", sys.executable, "-ISc", serve)
    assert server.stdout.readline() == "\n", server.stderr.read()
    with socket.create_connection(("127.0.0.1", port), 60) as client:
        assert client.recv(9) == b"inside"
    assert server.wait(60) == 0


@pytest.mark.parametrize("flags", [(), ("--allow-host", "site.test")], ids=["open", "allowlist"])
def test_a_companys_proxy_is_used_and_its_password_stays_outside(box, tmp_path, flags):
    (tmp_path / "page").write_text("served\n")
    with web_server(tmp_path) as port, company_proxy("ann:made@up") as (proxy, heads):
        url = f"http://ann:made%40up@127.0.0.1:{proxy}"
        box.env |= {"http_proxy": url, "https_proxy": url}
        box.host(f"git config --global http.proxy {url}")
        page = f"http://site.test:{port}/page"
        script = f"curl -fsS {page}; curl -fsS --proxytunnel {page}"
        assert box.sh(script, "s", *flags) == "served\n" * 2
        seen = box.sh("env; git config -l; cat /proc/*/environ || true", "s")
        assert "made%40up" not in seen and "http.proxy=" not in seen and len(heads) == 2
        if flags:
            box.sh(f"curl -fsS http://other.test:{port}/page", "s", status=22)
            assert len(heads) == 2
        wrong = {"http_proxy": url.replace("up@", "down@")}
        said = box.run(
            "exec",
            "s",
            "--",
            "curl",
            "-fsSvp",
            page,
            env=wrong | {"https_proxy": wrong["http_proxy"]},
            status=None,
        )
        assert "407 Who are you" in said.stderr


def test_nodes_http_get_uses_the_proxy_and_says_nothing_of_it(box, tmp_path):
    require_program("node")
    (tmp_path / "page").write_text("served")
    with web_server(tmp_path) as port, company_proxy("a:b") as (proxy, _):
        box.env["http_proxy"] = f"http://a:b@127.0.0.1:{proxy}"
        get = f"http.get('http://site.test:{port}/page', (reply) => reply.pipe(process.stdout))"
        done = box.run("run", "--allow-host", "site.test", "--", "node", "-e", get)
    assert (done.stdout, done.stderr) == ("served", "")
