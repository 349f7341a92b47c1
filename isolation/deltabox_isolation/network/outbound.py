"""The proxy's way out: check a host against the rules, and connect, perhaps by another proxy."""

import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import trio

from deltabox_isolation.confinement import Network
from deltabox_isolation.network import streams
from deltabox_isolation.network.request import (
    END_OF_HEAD,
    MAX_HEAD_BYTES,
    Request,
    RequestError,
    authority,
)
from deltabox_isolation.network.rules import Address, Allowlist, parse_host
from deltabox_isolation.network.streams import Stream
from deltabox_isolation.network.traffic import Traffic
from deltabox_isolation.network.upstream import Upstream, proxy_for

if TYPE_CHECKING:
    from ssl import SSLContext

_LOOKUP_SECONDS = 2  # behind a company's proxy, where a lookup may never be answered

Resolver = Callable[[str], Awaitable[list[str]]]

_REFUSALS = {
    "unlisted": "is not on this session's allowlist",
    "denied": "is denied by this session's policy",
    "private": "resolves to a private address that is not on this session's allowlist",
}


async def system_resolver(name: str) -> list[str]:
    found = await trio.socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class Outbound:
    """Connects by a network's rules, and by the proxy and authorities that `caller` names."""

    def __init__(
        self, network: Network, caller: Mapping[str, str], traffic: Traffic, resolve: Resolver
    ) -> None:
        self._allowlist = Allowlist(network.allow, network.deny) if network.mode != "open" else None
        self._caller, self._traffic, self._resolve = caller, traffic, resolve
        self._context: SSLContext | None = None

    async def connect(self, request: Request) -> tuple[Stream, bytes]:
        """A stream that leads to the request's host, and the head to send on it."""
        host, port, head = request
        if self._allowlist and (reason := self._allowlist.refuses(host, port)):
            raise self._refuse(request, reason)
        upstream = proxy_for(self._caller, "http" if head else "https", host, port)
        try:
            if upstream:
                if self._allowlist:  # that proxy looks the name up, and may know more than we do
                    with suppress(OSError), trio.move_on_after(_LOOKUP_SECONDS):
                        await self._checked_addresses(request)
                self._traffic.record(str(host), port, None)
                return await self._through(upstream, request)
            # We connect to the very addresses that were checked: a second look-up could differ.
            usable = await self._checked_addresses(request)
            self._traffic.record(str(host), port, None)
            return await streams.connect(usable, port), head or b""
        except OSError as error:
            cause = ascii(error.strerror or "failed")[1:-1]
            goal = f"the proxy {authority(*upstream[:2])}" if upstream else authority(host, port)
            raise RequestError(502, f"cannot reach {goal}: {cause}") from None

    async def secure(self, stream: Stream, host: str | Address) -> Stream:
        """Start TLS on a stream, and check that `host` is at its other end."""
        from deltabox_isolation.network.certificates import client_context

        context = self._context or await trio.to_thread.run_sync(client_context, self._caller)
        self._context = context
        secure = trio.SSLStream(stream, context, server_hostname=str(host), https_compatible=True)
        try:
            with trio.fail_after(streams.CONNECT_SECONDS):
                await secure.do_handshake()
        except (trio.BrokenResourceError, trio.TooSlowError) as error:
            cause = ascii(str(error.__cause__ or "no answer"))[1:-1]
            raise RequestError(502, f"no TLS connection to {host}: {cause}") from None
        return secure

    async def _through(self, upstream: Upstream, request: Request) -> tuple[Stream, bytes]:
        addresses = map(str, await self._addresses(upstream.host))
        stream: Stream = await streams.connect(addresses, upstream.port)
        target = authority(request.host, request.port).encode()
        try:
            if upstream.tls:
                stream = await self.secure(stream, upstream.host)
            if request.head:
                method, _, rest = request.head.partition(b" ")
                if method.upper() == b"TRACE":  # which could send the password back
                    raise RequestError(405, "TRACE is not passed to another proxy")
                rest = rest.replace(b"\r\n", b"\r\n" + upstream.authorization, 1)
                return stream, b"%s http://%s%s" % (method, target.removesuffix(b":80"), rest)
            start = b"CONNECT %s HTTP/1.1\r\nHost: %s\r\n" % (target, target)
            await stream.send_all(start + upstream.authorization + b"\r\n")
            if (answer := await _read_answer(stream)).split()[1:2] != [b"200"]:
                said = ascii(answer.partition(b"\r")[0][:200])[2:-1] or "nothing"
                raise RequestError(502, f"the proxy {authority(*upstream[:2])} answered {said}")
            return stream, b""
        except BaseException:
            await trio.aclose_forcefully(stream)
            raise

    async def _checked_addresses(self, request: Request) -> list[str]:
        found, rules = await self._addresses(request.host), self._allowlist
        reasons = {each: rules and rules.refuses_resolved(each, request.port) for each in found}
        if usable := [str(address) for address, reason in reasons.items() if not reason]:
            return usable
        raise self._refuse(request, str(reasons[found[0]]), str(found[0]))

    async def _addresses(self, host: str | Address) -> list[Address]:
        if not isinstance(host, str):
            return [host]
        parsed = (parse_host(text.partition("%")[0]) for text in await self._resolve(host))
        if addresses := [each for each in parsed if not isinstance(each, str)]:
            return addresses
        raise socket.gaierror(socket.EAI_NONAME, "it has no address")

    def _refuse(self, request: Request, reason: str, address: str | None = None) -> RequestError:
        self._traffic.record(str(request.host), request.port, reason, address)
        return RequestError(403, f"{authority(request.host, request.port)} {_REFUSALS[reason]}")


async def _read_answer(proxy: Stream) -> bytes:
    """The head of the answer to a CONNECT. It reads by the byte, as the host may speak first."""
    answer = b""
    with trio.move_on_after(streams.CONNECT_SECONDS):
        while not answer.endswith(END_OF_HEAD) and len(answer) < MAX_HEAD_BYTES:
            if not (more := await proxy.receive_some(1)):
                break
            answer += more
    return answer
