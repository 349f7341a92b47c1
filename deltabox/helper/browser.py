"""A session's browser: Chromium on a virtual display, and the page on which a person watches it.

Everything runs inside the session, but for the gate here, which listens on the host's loopback and
lets in only those who know the secret in its URL. No VNC server listens anywhere: each viewer gets
one of its own, on a pipe.
"""

import io
import mimetypes
import os
import re
import secrets
import socket
import tarfile
from contextlib import ExitStack, suppress
from hmac import compare_digest

import trio

from deltabox.client import run_directory
from deltabox.errors import UnavailableError
from deltabox.helper.live_session import LiveSession
from deltabox.helper.services import Service, Services
from deltabox.state.files import save
from deltabox_isolation.confinement import TMP
from deltabox_isolation.network import ports, streams

MAX_VIEWERS = 8
MAX_CONNECTIONS = 64
MAX_HEAD_BYTES = 16 << 10
MAX_PAGE_BYTES = 32 << 20  # all of noVNC's files
HEAD_SECONDS = 10

_USUAL_CDP_PORT = 9222
_NOVNC = "/usr/share/novnc"
_HINT = "Install chromium, novnc, x11vnc, xauth and xvfb, or use `--image default`."
# The page's files come from the session, so they may talk to nothing but this gate.
_HEADERS = (
    "Connection: close\r\nCache-Control: no-store\r\nReferrer-Policy: no-referrer\r\n"
    "Content-Security-Policy: default-src 'self' data: blob: 'unsafe-inline'; "
    "form-action 'none'\r\n"
)
_SCRIPT = rf"""
    for browser in chromium chromium-browser google-chrome ""; do
        command -v "$browser" >/dev/null && break
    done
    for program in "${{browser:-chromium}}" Xvfb x11vnc xauth; do
        command -v $program >/dev/null || missing="$missing $program"
    done
    [ -f {_NOVNC}/vnc.html ] || missing="$missing noVNC"
    [ -z "$missing" ] || {{ echo "the session lacks$missing"; exit 1; }}

    own=${{XAUTHORITY%/*}}
    mkdir -p "$own"; rm -f "$own/up" "$own"/profile/Singleton* "$XAUTHORITY"; mkfifo "$own/up"
    od -An -N16 -tx1 /dev/urandom | tr -d ' ' | sed "s/^/add $DISPLAY . /" | xauth -q 2>/dev/null
    Xvfb $DISPLAY -screen 0 1280x800x24 -auth "$XAUTHORITY" -nolisten tcp -nolisten local \
        -noreset -displayfd 3 3>"$own/up" &
    read -r up <"$own/up" || exit
    # A person may close the last window. The session is its sandbox, and it cannot nest its own.
    while "$browser" --no-sandbox --test-type --no-first-run --disable-gpu --password-store=basic \
        --disable-background-networking --disable-component-update --hide-crash-restore-bubble \
        --window-position=0,0 --window-size=1280,800 --user-data-dir="$own/profile" \
        --remote-debugging-port="${{DELTABOX_BROWSER_CDP##*:}}" about:blank
    do sleep 1; done
"""
_SERVICE = Service("--browser", ("/bin/sh", "-c", _SCRIPT), b"DevTools listening on", _HINT)
_VNC = ("x11vnc", "-inetd", "-quiet", "-nopw", "-shared", "-noshm", "-norc", "-nolookup")


class Browser:
    def __init__(self, live: LiveSession, services: Services, resources: ExitStack) -> None:
        if not (live.sandbox.own_root or TMP in live.policy.write):
            raise UnavailableError(
                "--browser needs /tmp for its display, and without namespaces a session has none",
                "Use `--image default`, get namespaces with `deltabox doctor --fix`, "
                "or give `--allow-write /tmp`.",
            )
        self._services = services
        wanted = 0 if live.policy.browser is True else live.policy.browser
        self._listener = resources.enter_context(_listen(wanted))
        self._secret = secrets.token_urlsafe(24)
        self._files: dict[str, bytes] = {}
        self._loading = trio.Lock()
        self.viewers = 0

        cdp_port = _USUAL_CDP_PORT
        if not live.sandbox.own_loopback:
            with _listen(0) as probe:
                cdp_port = probe.getsockname()[1]
        live.service_variables = {
            "DISPLAY": f":{1000 + secrets.randbelow(50000)}",  # not the host's own display
            "XAUTHORITY": f"{live.tmp}/.deltabox-browser/Xauthority",
            "DELTABOX_BROWSER_CDP": f"http://127.0.0.1:{cdp_port}",
        }
        services.stopped.append(_SERVICE)
        url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/{self._secret}/"
        save(run_directory.browser_url_path(live.session), url.encode())
        live.notices.append(f"the session's browser is at {url}")

    async def serve(self) -> None:
        slots = trio.CapacityLimiter(MAX_CONNECTIONS)
        await streams.accept_forever(self._listener, self._answer, slots)

    async def _answer(self, client: trio.SocketStream) -> None:
        head = b""
        with trio.move_on_after(HEAD_SECONDS):
            while b"\r\n\r\n" not in head and len(head) < MAX_HEAD_BYTES:
                if not (more := await client.receive_some(MAX_HEAD_BYTES)):
                    return
                head += more
        asked = re.match(rb"GET /([^/ ]*)/([^? ]*)\S* HTTP/1\.[01]\r\n", head)
        if not asked or not compare_digest(asked[1], self._secret.encode()):
            reply = _reply("403 Forbidden", b"Open the URL that `deltabox status` gives.\n")
        elif not re.search(rb"(?im)^upgrade: *websocket", head):
            reply = await self._page(os.fsdecode(asked[2]))
        elif self.viewers >= MAX_VIEWERS:
            reply = _reply("503 Service Unavailable", b"%d viewers is the limit.\n" % MAX_VIEWERS)
        else:
            return await self._show(client, head)
        await streams.send_last(client, reply)

    async def _page(self, name: str) -> bytes:
        if not name:
            options = f"autoconnect=1&resize=scale&path={self._secret}/screen"
            return _reply("302 Found", b"", f"Location: vnc.html?{options}\r\n")
        async with self._loading:
            self._files = self._files or await _read_novnc(self._services)
        if name not in self._files:
            return _reply("404 Not Found", b"noVNC has no such file.\n")
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        return _reply("200 OK", self._files[name], f"Content-Type: {kind}\r\n")

    async def _show(self, client: trio.SocketStream, head: bytes) -> None:
        """x11vnc speaks WebSocket itself. It gets no cookie, since every port shares those."""
        self.viewers += 1
        try:
            async with self._services.spawned(_VNC, errors=False) as server:
                with suppress(*streams.BROKEN):
                    await server.send_all(re.sub(rb"(?im)^cookie:.*\n", b"", head))
                    await streams.relay(client, server)
        finally:
            self.viewers -= 1


async def _read_novnc(services: Services) -> dict[str, bytes]:
    packed, files = bytearray(), {}
    async with services.spawned(("tar", "-chf", "-", "-C", _NOVNC, "."), errors=False) as output:
        with trio.move_on_after(HEAD_SECONDS), suppress(*streams.BROKEN):
            while len(packed) < MAX_PAGE_BYTES and (more := await output.receive_some()):
                packed += more
    with suppress(tarfile.TarError, KeyError), tarfile.open(None, "r:", io.BytesIO(packed)) as tar:
        for member in tar:
            if member.isreg() and not member.sparse and (file := tar.extractfile(member)):
                files[member.name.removeprefix("./")] = file.read()
            elif member.islnk():
                files[member.name.removeprefix("./")] = files[member.linkname.removeprefix("./")]
    return files


def _reply(status: str, body: bytes, headers: str = "") -> bytes:
    head = f"HTTP/1.1 {status}\r\n{_HEADERS}{headers}Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def _listen(port: int) -> socket.socket:
    try:
        return ports.listen("127.0.0.1", port, socket.socket)
    except OSError as error:
        raise UnavailableError(
            f"cannot show the browser on 127.0.0.1:{port}: {error.strerror}",
            "Free that port, or give --browser another one, or none.",
        ) from None
