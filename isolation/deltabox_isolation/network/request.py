"""Parse the head of a request to the proxy. Pure, and strict: what is in doubt is refused."""

import re
from typing import NamedTuple

from deltabox_isolation.network.rules import Address, parse_host, split_port

MAX_HEAD_BYTES = 32 * 1024
MAX_HEADERS = 100
END_OF_HEAD = b"\r\n\r\n"

_TOKEN = rb"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_REQUEST_LINE = re.compile(rb"(%s) ([\x21-\x7e\x80-\xff]+) (HTTP/1\.[01])" % _TOKEN)
_HEADER = re.compile(rb"(%s):[\t\x20-\x7e\x80-\xff]*" % _TOKEN)
_URL = re.compile(rb"http://([^/?#]*)([^#]*)", re.IGNORECASE)
_OURS = {b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization"}


class RequestError(Exception):
    """A refusal, with the HTTP status to answer. `reason` is one line of printable ASCII."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason

    def response(self) -> bytes:
        # The reason is in the status line too, since that is all most clients show of a CONNECT.
        reason = f"deltabox: {self.reason}"
        return (
            f"HTTP/1.1 {self.status} {reason}\r\nContent-Type: text/plain\r\n"
            f"Content-Length: {len(reason) + 1}\r\nConnection: close\r\n\r\n{reason}\n"
        ).encode()


class Request(NamedTuple):
    host: str | Address
    port: int
    head: bytes | None  # to send to that host; None for CONNECT


def authority(host: str | Address, port: int) -> str:
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"


def parse_request(head: bytes) -> Request:
    """Parse a request's head, given without its END_OF_HEAD."""
    if len(head) > MAX_HEAD_BYTES:
        raise RequestError(431, f"a request's head may have {MAX_HEAD_BYTES} bytes at most")
    first, *lines = head.split(b"\r\n")
    if len(lines) > MAX_HEADERS:
        raise RequestError(431, f"a request may have {MAX_HEADERS} headers at most")
    if not (request_line := _REQUEST_LINE.fullmatch(first)):
        raise RequestError(400, "this is an HTTP/1 proxy, and that is not a request line")
    headers = []
    for line in lines:
        if not (header := _HEADER.fullmatch(line)):
            raise RequestError(400, "a header is malformed")
        headers.append((header[1].lower(), line))

    method, target, version = request_line.groups()
    if method == b"CONNECT":
        return Request(*_destination(target, None), None)
    if not (url := _URL.fullmatch(target)):
        raise RequestError(400, "the proxy takes CONNECT, or a whole http:// URL")
    host, port = _destination(url[1], 80)
    path = url[2] if url[2].startswith(b"/") else b"/" + url[2]
    # Host is the one that was checked. The connection is for this request alone, because a client
    # that kept it would send its next request, for whatever host, to this one.
    upgrades = any(name == b"upgrade" for name, _ in headers)
    forwarded = [
        b" ".join((method, path, version)),
        b"Host: " + url[1],
        *(line for name, line in headers if name not in _OURS),
        b"Connection: upgrade, close" if upgrades else b"Connection: close",
    ]
    return Request(host, port, b"\r\n".join(forwarded) + END_OF_HEAD)


def parse_direct(head: bytes, host: str | Address, port: int) -> Request:
    """Parse the head of a request that its client made to this host itself, and not to a proxy."""
    method, _, rest = head.partition(b" ")
    if not rest.startswith(b"/"):
        raise RequestError(400, "a request that carries a key must be HTTP/1, for a path")
    named = authority(host, port).removesuffix(":443").removesuffix(":80").encode()
    return parse_request(b"%s http://%s%s" % (method, named, rest))._replace(port=port)


def _destination(text: bytes, default_port: int | None) -> tuple[str | Address, int]:
    try:
        host, port = split_port(text.decode("latin-1"))
        if not (port := port or default_port):
            raise ValueError("it has no port")
        return parse_host(host), port
    except ValueError as error:
        raise RequestError(400, f"bad destination: {error}") from None
