"""`--secret`: made-up keys, and the test's own servers on the loopback."""

import http.server
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager

import pytest

from tests.support.box import Box
from tests.support.facilities import linux_only, require_program
from tests.support.hosts import lacking
from tests.support.servers import company_proxy, serving
from tests.support.trees import write_files

pytestmark = linux_only

KEY = "made-up-key-that-is-long-0123456789"
ASK = 'curl -fsSN -H "Authorization: Bearer $TOKEN" -H "User-Agent: $TOKEN" '


class _Api(http.server.BaseHTTPRequestHandler):
    """Echoes the key, and at /stream waits before its last line."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append(self.headers)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers['Authorization']} {len(body)}\n".encode())
        if self.path == "/stream":
            self.server.go_on.wait(60)
            self.wfile.write(b"last\n")

    do_POST = do_GET


@contextmanager
def api(tls=None):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Api)
    server.seen, server.go_on = [], threading.Event()
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    with serving(server) as server.port:
        yield server


@pytest.fixture
def tls(box):
    """A certificate for api.test, which the person trusts."""
    making = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=api.test"
    names = "-addext subjectAltName=DNS:api.test,DNS:other.test -keyout key -out cert"
    subprocess.run(
        [require_program("openssl"), *f"{making} {names}".split()], cwd=box.root, check=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(box.root / "cert", box.root / "key")
    box.env |= {"SSL_CERT_FILE": str(box.root / "cert"), "TOKEN": KEY}
    return context


@pytest.mark.parametrize("network", ["open", "allowlist"])
@pytest.mark.parametrize("namespaces", [True, False])
def test_a_key_reaches_its_host_alone_and_no_command_can_read_it(namespaces, network):
    host = Box(ordinary_user=True) if namespaces else lacking(namespaces=True)
    with host as box, api() as own, api() as other:
        box.env |= {"TOKEN": KEY, "PIP_NOTE": f"a copy: {KEY}"}
        flags = ["--secret", f"TOKEN=127.0.0.1:{own.port}", "--network", network]
        flags += ["--allow-host", f"127.0.0.1:{other.port}"]
        script = "; ".join(f"{ASK} http://127.0.0.1:{each.port}/" for each in (own, other))
        said = box.sh(f"{script}; env; cat /proc/*/environ /proc/*/cmdline || true", "s", *flags)
        assert (
            own.seen[0]["Authorization"] == f"Bearer {KEY}" and KEY not in own.seen[0]["User-Agent"]
        )
        assert "deltabox-placeholder-" in other.seen[0]["Authorization"]
        assert f"Bearer {'*' * len(KEY)}" in said and KEY not in said
        files = [path for path in box.state.rglob("*") if path.is_file()]
        assert not [path for path in files if KEY.encode() in path.read_bytes()]


def test_a_key_is_added_inside_tls_and_the_reply_streams(box, tls):
    with api(tls) as server, company_proxy("a:b") as (proxy, _):
        box.env["https_proxy"] = f"http://a:b@127.0.0.1:{proxy}"
        url, flags = f"https://api.test:{server.port}", ("-s", "s", "--secret", "TOKEN=api.test")
        client = box.spawn("run", *flags, "--shell", "--", f"{ASK} {url}/stream")
        assert client.stdout.readline().startswith("/stream Bearer ***")
        server.go_on.set()
        assert client.communicate(timeout=60)[0] == "last\n" and client.returncode == 0
        upload = f"head -c 3000000 /dev/zero | {ASK} -H Expect: --data-binary @- {url}/up"
        assert box.sh(upload, "s").endswith(" 3000000\n")
        fetch = (
            f"fetch('{url}', {{headers: {{'x-api-key': process.env.TOKEN}}}}).then(r => r.text())"
        )
        box.run("exec", "s", "--", require_program("node"), "-e", fetch)
        box.sh(f"{ASK} https://other.test:{server.port}/", "s")
        box.sh(f"{ASK} -H 'Host: other.test' {url}/", "s")
        _, _, node, other, forged = server.seen
        assert node["x-api-key"] == KEY and KEY not in str(other)
        assert forged["Host"] == f"api.test:{server.port}"


def test_a_key_goes_neither_in_plain_text_nor_to_a_host_that_fails_its_check(box, tls):
    del box.env["SSL_CERT_FILE"]
    with api() as plain, api(tls) as untrusted, company_proxy("a:b") as (proxy, heads):
        box.env["https_proxy"] = box.env["http_proxy"] = f"http://a:b@127.0.0.1:{proxy}"
        box.sh(f"{ASK} http://api.test:{plain.port}/", "s", "--secret", "TOKEN=api.test")
        box.sh(f"{ASK} https://api.test:{untrusted.port}/", "s", status=22)
        assert plain.seen and not untrusted.seen and KEY.encode() not in b"".join(heads)


def test_an_agents_key_goes_by_its_base_url_and_its_files_hold_no_secret(box, tls):
    state = {"primaryApiKey": KEY, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
    login = {"claudeAiOauth": {"accessToken": "made-up-login", "refreshToken": "made-up-login"}}
    write_files(
        box.home,
        {".claude.json": json.dumps(state), ".claude/.credentials.json": json.dumps(login)},
    )
    box.sh("true", "usual", "--profile", "claude")
    with api(tls) as server, company_proxy("a:b") as (proxy, _):
        box.env["https_proxy"] = f"http://a:b@127.0.0.1:{proxy}"
        box.env["ANTHROPIC_BASE_URL"] = f"https://api.test:{server.port}/gateway"
        script = (
            "TOKEN=$(grep -o 'deltabox-placeholder-[0-9a-f]*' ~/.claude.json);"
            f' {ASK} "$ANTHROPIC_BASE_URL/v1"; echo "$SSL_CERT_FILE"; grep -r "" ~'
        )
        said = box.sh(script, "s", "--profile", "claude", "--secret", "profile")
    assert said.startswith("/gateway/v1 ") and said.split("\n")[1] == box.env["SSL_CERT_FILE"]
    assert server.seen[0]["Authorization"] == f"Bearer {KEY}"
    assert KEY[-20:] not in said and "made-up-login" not in said


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["TOKEN"], "VAR=HOST"),
        (["TOKEN=*.a.test"], "one host"),
        ([f"TOKEN={KEY}"], "not the key"),
        (["UNSET=a.test"], "not set"),
        (["profile"], "needs an agent"),
        (["profile", "--profile", "codex"], "OPENAI_API_KEY"),
    ],
)
def test_a_mistake_is_named_and_the_key_is_not_shown(box, flags, cause):
    said = box.run("run", "--secret", *flags, "--", "true", env={"TOKEN": KEY}, status=2).stderr
    assert cause in said and KEY not in said
