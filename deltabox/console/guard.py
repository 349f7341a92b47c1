"""The console's access control: who may talk to it, and what its page may do in the browser.

A session with an open network reaches loopback, and so does any web page. Neither has the link.
"""

import secrets
from typing import NamedTuple

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

ADDRESS = "127.0.0.1"

# With Trusted Types required and no policy allowed, the browser refuses to parse a string as HTML.
_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _CONTENT_POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Access(NamedTuple):
    """One launch's secrets.

    The token travels in a header. It is never a cookie, which the browser would also send to a
    session's server on another port. A browser fetches the page's own files without headers, so
    those lie under `prefix`, which shows in the address bar and opens nothing else.
    """

    port: int
    prefix: str
    token: str

    @classmethod
    def fresh(cls, port: int) -> "Access":
        return cls(port, f"/{secrets.token_hex(8)}", secrets.token_urlsafe(32))

    @property
    def link(self) -> str:
        """The link, with the token in its fragment, which a browser sends to no server."""
        return f"http://{ADDRESS}:{self.port}{self.prefix}/#token={self.token}"

    @property
    def hosts(self) -> list[str]:
        port = "" if self.port == 80 else f":{self.port}"
        return [ADDRESS + port, "localhost" + port]

    def __repr__(self) -> str:
        return f"<Access to port {self.port}>"


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_policy)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        access, headers = self._access, Headers(scope=scope)
        host = headers.get("host")
        if host not in access.hosts:
            return _refused(403, f"the console answers only as {access.hosts[0]}")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refused(403, "the console answers only its own page")
        if _equal(scope["path"][: len(access.prefix) + 1], f"{access.prefix}/"):
            return None
        if not _equal(headers.get("authorization", ""), f"Bearer {access.token}"):
            return _refused(401, "this request lacks the console's token")
        return None


def _equal(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)


def _refused(status: int, message: str) -> JSONResponse:
    hint = "Open the link that 'deltabox console' printed."
    return JSONResponse({"error": {"kind": "refused", "message": message, "hint": hint}}, status)
