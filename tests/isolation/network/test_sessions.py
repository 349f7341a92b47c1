"""Real clients in a real sandbox, against loopback servers and a stand-in resolver."""

import io
import json
import os
import socket
import ssl
import subprocess
import sys
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from deltabox_isolation.confinement import Network, Publish
from deltabox_isolation.errors import IsolationError
from tests.isolation.world import Route, World
from tests.support.facilities import require_program
from tests.support.servers import echo_server, free_port, web_server
from tests.support.trees import write_files

ECHO = "s = socket.create_connection(('127.0.0.1', int(sys.argv[1]))); s.send(b'x'); s.recv(1)"
FETCH = (
    "fetch(process.argv[1]).then(r => r.text()).then(console.log,"
    " e => { console.log(e.cause.message); process.exit(1) })"
)


def stock_registry(site, url):
    """One Python package, one npm package and one git repository."""
    manifest = {"name": "sample", "version": "1.0.0"}
    versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{url}/sample.tgz"}}}
    packument = {"name": "sample", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    wheel = "sample-1.0-py3-none-any.whl"
    write_files(
        site,
        {
            "hello": "hello",
            "npm/sample": json.dumps(packument),
            "simple/sample/index.html": f'<!DOCTYPE html><a href="/{wheel}">{wheel}</a>',
        },
    )
    with tarfile.open(site / "sample.tgz", "w:gz") as archive:
        member, data = tarfile.TarInfo("package/package.json"), json.dumps(manifest).encode()
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    with zipfile.ZipFile(site / wheel, "w") as archive:
        metadata = "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n"
        archive.writestr("sample-1.0.dist-info/METADATA", metadata)
        archive.writestr("sample-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    subprocess.run(
        "git init -q repo && cd repo && echo cloned > file && git add file &&"
        " git -c user.name=Test -c user.email=test@example.invalid commit -qm one &&"
        " git update-server-info",
        shell=True,
        cwd=site,
        env={"PATH": os.environ["PATH"]},
        check=True,
    )


@pytest.fixture(scope="module", params=["namespaces", "in place"])
def net(request):
    world = World(Route(namespaces=request.param == "namespaces", abi=None))
    (site := world.root / "site").mkdir()
    certificate, key = world.state / "view/ca.pem", world.root / "key.pem"
    making = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=listed.test"
    outputs = ["-addext", "subjectAltName=DNS:listed.test", "-keyout", key, "-out", certificate]
    subprocess.run([require_program("openssl"), *making.split(), *outputs], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with web_server(site) as plain, web_server(site, tls) as secure, web_server(site, tls) as other:
        stock_registry(site, f"https://listed.test:{secure}")
        allow = ("listed.test", f"127.0.0.1:{plain}", f"127.0.0.1:{secure}")
        names = {"listed.test": ["127.0.0.1"], "other.test": ["127.0.0.1"]}
        programs = [os.path.realpath(require_program(name)) for name in ("node", "npm")]
        toolchains = [os.path.dirname(os.path.dirname(program)) for program in programs]
        read = [*toolchains, require_program("node"), require_program("npm")]
        with world.sandbox(network=Network("allowlist", allow), names=names, read=read) as box:
            for name in ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"):
                box.env[name] = f"{box.project}/ca.pem"
            box.env |= {"PIP_CONFIG_FILE": os.devnull, "PYTHON": sys.executable, "FETCH": FETCH}
            yield SimpleNamespace(box=box, plain=plain, secure=secure, other=other)
    world.close()


MPTCP = 262
CLIENTS = {
    "curl": ('curl -fsSv "$1/hello"', "hello"),
    "git": ('git clone -q "$1/repo/.git" clone && cat clone/file', "cloned"),
    "node": ('node -e "$FETCH" "$1/hello"', "hello"),
    "npm": (
        "npm install --prefix js --no-audit --no-update-notifier --fetch-retries 0"
        ' --registry "$1/npm" sample && ls js/node_modules',
        "sample",
    ),
    "pip": (
        '"$PYTHON" -m pip download -v --no-cache-dir --disable-pip-version-check --retries 0'
        ' -i "$1/simple" sample && ls *.whl',
        "sample-1.0-py3-none-any.whl",
    ),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_fetches_from_a_listed_host_and_is_refused_another_by_name(net, client):
    script, expected = CLIENTS[client]
    before = sum(visit.requests for visit in net.box.traffic.refused_since(0))
    assert not net.box.can(script, f"https://other.test:{net.other}")
    refused = net.box.traffic.refused_since(0)
    assert sum(visit.requests for visit in refused) > before
    assert {visit[:3] for visit in refused} == {("other.test", net.other, "unlisted")}

    assert expected in net.box.sh(script, f"https://listed.test:{net.secure}").split()[-1]
    assert ("listed.test", net.secure) in {v[:2] for v in net.box.traffic.visits() if not v.reason}


@pytest.mark.parametrize("client", ["curl", "node"])
def test_plain_http_works_and_the_client_shows_why_a_host_was_refused(net, client):
    script = CLIENTS[client][0]
    assert "hello" in net.box.sh(script, f"http://listed.test:{net.plain}")
    assert "hello" in net.box.sh(script, f"http://127.0.0.1:{net.plain}")
    refused = net.box.run("sh", "-c", script, "sh", f"https://other.test:{net.other}")
    assert f"other.test:{net.other} is not on this session's allowlist" in refused.stdout


def test_only_a_listed_loopback_port_is_reached_directly(world):
    with echo_server() as listed, echo_server() as denied, echo_server() as other:
        allow = (f"localhost:{listed}", f"127.0.0.1:{denied}")
        with world.sandbox(network=Network("allowlist", allow, (f"127.0.0.1:{denied}",))) as box:
            assert box.error_of(ECHO, listed) == ""
            assert box.error_of(ECHO, denied) and box.error_of(ECHO, other)


def test_none_reaches_nothing_of_the_host(world):
    with echo_server() as port:
        with world.sandbox(network=Network("none", (f"127.0.0.1:{port}",))) as box:
            assert box.error_of(ECHO, port) in ("ECONNREFUSED", "EACCES")
            assert ("loopback" in box.gaps) == (not world.route.namespaces)
        with world.sandbox() as box:
            assert box.error_of(ECHO, port) == ""


def test_in_place_an_allowlist_leaves_no_other_protocol(make_world):
    with (
        echo_server() as port,
        make_world(namespaces=False).sandbox(network=Network("allowlist")) as box,
    ):
        assert box.gaps >= {"loopback", "network-addresses"}
        for arguments in ("socket.AF_INET, socket.SOCK_DGRAM", f"proto={MPTCP}"):
            assert box.error_of(f"socket.socket({arguments})") == "EACCES"
        fast_open = f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {port}))"
        assert box.error_of(fast_open) in ("EOPNOTSUPP", "ENOTSUP")


@pytest.mark.parametrize("mode", ["none", "allowlist"])
def test_two_sessions_use_one_port_and_each_is_published(make_world, mode):
    serve = (
        "import socket, sys; s = socket.create_server(('127.0.0.1', 8000)); print()\n"
        "s.accept()[0].send(sys.argv[1].encode())"
    )
    ports = {"one": free_port(), "two": free_port()}
    one, two = (
        make_world().sandbox(network=Network(mode, publish=(Publish(port, 8000),)))
        for port in ports.values()
    )
    with one as first, two as second:
        with socket.create_connection(("127.0.0.1", ports["one"]), 60) as early:
            assert early.recv(9) == b""
        for name, box in zip(ports, (first, second), strict=True):
            assert box.start(sys.executable, "-uISc", serve, name).stdout.readline() == "\n"
        for name, port in ports.items():
            with socket.create_connection(("127.0.0.1", port), 60) as client:
                assert client.recv(9) == name.encode()


def test_a_published_port_that_is_taken_is_a_clear_error(make_world):
    with echo_server() as port:
        network = Network("none", publish=(Publish(port, 8000),))
        with pytest.raises(IsolationError, match=f"{port}.*in use"):  # noqa: SIM117
            with make_world().sandbox(network=network):
                pass
