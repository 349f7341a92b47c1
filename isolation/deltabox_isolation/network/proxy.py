"""A session's HTTP and CONNECT proxy, and its port forwards. It never looks inside a tunnel."""

import functools
import socket
from collections.abc import Awaitable, Callable

import trio

from deltabox_isolation.confinement import Network
from deltabox_isolation.network import streams
from deltabox_isolation.network.request import (
    END_OF_HEAD,
    MAX_HEAD_BYTES,
    Request,
    RequestError,
    authority,
    parse_request,
)
from deltabox_isolation.network.rules import Address, Allowlist, parse_host
from deltabox_isolation.network.traffic import Traffic

HEAD_SECONDS = 30

Resolver = Callable[[str], Awaitable[list[str]]]

_REFUSALS = {
    "unlisted": "is not on this session's allowlist",
    "denied": "is denied by this session's policy",
    "private": "resolves to a private address that is not on this session's allowlist",
}


async def system_resolver(name: str) -> list[str]:
    found = await trio.socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class Gateway:
    """Serves all the connections that cross a session's network boundary."""

    def __init__(self, network: Network, traffic: Traffic, resolve: Resolver | None) -> None:
        self._traffic = traffic
        self._allowlist = Allowlist(network.allow, network.deny)
        self._resolve = resolve or system_resolver

    async def serve(
        self,
        listeners: list[socket.socket],
        published: list[tuple[socket.socket, int]],
        guest_socket: streams.SocketMaker,
    ) -> None:
        """Serve the proxy on the first of `listeners`, and the host's own ports on the rest."""
        slots = trio.CapacityLimiter(streams.MAX_CONNECTIONS)
        busy = RequestError(503, f"a session may have {streams.MAX_CONNECTIONS} connections")
        accept = streams.accept_forever
        async with trio.open_nursery() as nursery:
            for listener in listeners[:1]:
                nursery.start_soon(accept, listener, self._proxy, slots, busy.response())
            for listener in listeners[1:]:
                nursery.start_soon(accept, listener, self._to_host, slots)
            for listener, port in published:
                to_guest = functools.partial(_to_guest, port, guest_socket)
                nursery.start_soon(accept, listener, to_guest, slots)

    async def _to_host(self, client: trio.SocketStream) -> None:
        address, port = client.socket.getsockname()[:2]
        self._traffic.record(address, port, None)
        async with await streams.connect([address], port) as server:
            await streams.relay(client, server)

    async def _proxy(self, client: trio.SocketStream) -> None:
        try:
            head, early_data = await _read_head(client)
            request = parse_request(head)
            server = await self._connect(request)
        except RequestError as error:
            await streams.send_last(client, error.response())
            return
        async with server:
            if request.head is None:
                await client.send_all(b"HTTP/1.1 200 Connection established" + END_OF_HEAD)
            await server.send_all((request.head or b"") + early_data)
            await streams.relay(client, server)

    async def _connect(self, request: Request) -> trio.SocketStream:
        host, port = request.host, request.port
        if reason := self._allowlist.refuses(host, port):
            raise self._refuse(request, reason)
        try:
            # We connect to the very addresses that were checked: a second look-up could differ.
            found = await self._addresses(host)
            reasons = {each: self._allowlist.refuses_resolved(each, port) for each in found}
            usable = [str(address) for address, reason in reasons.items() if not reason]
            if not usable:
                raise self._refuse(request, str(reasons[found[0]]), str(found[0]))
            self._traffic.record(str(host), port, None)
            return await streams.connect(usable, port)
        except OSError as error:
            cause = ascii(error.strerror or "failed")[1:-1]
            raise RequestError(502, f"cannot reach {authority(host, port)}: {cause}") from None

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


async def _read_head(client: trio.SocketStream) -> tuple[bytes, bytes]:
    """The head, and what came after it. An overlong one is cut short, for the parser to refuse."""
    data = b""
    with trio.move_on_after(HEAD_SECONDS):
        while END_OF_HEAD not in data and len(data) < MAX_HEAD_BYTES + len(END_OF_HEAD):
            if not (more := await client.receive_some(MAX_HEAD_BYTES)):
                raise RequestError(400, "the request ended within its head")
            data += more
            if not data[:1].isalpha():  # SOCKS or TLS, which would wait for us as we for it
                break
        head, _, rest = data.partition(END_OF_HEAD)
        return head, rest
    raise RequestError(408, f"no request within {HEAD_SECONDS} seconds")


async def _to_guest(port: int, new_socket: streams.SocketMaker, client: trio.SocketStream) -> None:
    # A server that listens on "localhost" may have taken either address.
    async with await streams.connect(["127.0.0.1", "::1"], port, new_socket) as server:
        await streams.relay(client, server)
