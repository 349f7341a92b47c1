"""A session's HTTP and CONNECT proxy, and its port forwards.

It looks inside a tunnel only if that leads to the host of a key.
"""

import functools
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import trio

from deltabox_isolation.confinement import Key, Network
from deltabox_isolation.network import streams
from deltabox_isolation.network.keys import Exchange
from deltabox_isolation.network.outbound import Outbound, Resolver, system_resolver
from deltabox_isolation.network.request import (
    END_OF_HEAD,
    MAX_HEAD_BYTES,
    Request,
    RequestError,
    parse_direct,
    parse_request,
)
from deltabox_isolation.network.rules import Address, parse_host
from deltabox_isolation.network.streams import Stream
from deltabox_isolation.network.traffic import Traffic

if TYPE_CHECKING:
    from ssl import SSLContext

HEAD_SECONDS = 30
_BUSY = RequestError(503, f"a session may have {streams.MAX_CONNECTIONS} connections")
_TLS_HANDSHAKE = b"\x16"
_ESTABLISHED = b"HTTP/1.1 200 Connection established" + END_OF_HEAD


class Gateway:
    """Serves all the connections that cross a session's network boundary."""

    def __init__(
        self,
        network: Network,
        traffic: Traffic,
        resolve: Resolver | None = None,
        as_server: "SSLContext | None" = None,  # with which it answers for the hosts of keys
    ) -> None:
        self._as_server = as_server
        self._traffic, self._resolve = traffic, resolve or system_resolver
        self._slots = trio.CapacityLimiter(streams.MAX_CONNECTIONS)
        self.follow(network, {})

    def follow(self, network: Network, caller: Mapping[str, str]) -> None:
        """Use these rules from now on, and the caller's proxy, authorities and keys."""
        self._keys, self._caller = network.keys, caller
        self._out = Outbound(network, caller, self._traffic, self._resolve)

    async def serve_proxy(self, listener: socket.socket) -> None:
        await streams.accept_forever(listener, self._proxy, self._slots, _BUSY.response())

    async def serve_forwarded(self, listener: socket.socket) -> None:
        await streams.accept_forever(listener, self._to_host, self._slots)

    async def serve_published(
        self, listener: socket.socket, port: int, guest_socket: streams.SocketMaker
    ) -> None:
        to_guest = functools.partial(_to_guest, port, guest_socket)
        await streams.accept_forever(listener, to_guest, self._slots)

    async def serve_one(self, client: trio.SocketStream, at: tuple[str, int], proxy: bool) -> None:
        handle = functools.partial(self._proxy if proxy else self._to_host, at=at)
        async with client:
            await streams.serve_within(self._slots, handle, _BUSY.response() * proxy, client)

    async def _to_host(self, client: trio.SocketStream, at: tuple[str, int] | None = None) -> None:
        address, port = at or client.socket.getsockname()[:2]
        if keys := self._keys_for(address, port) or self._keys_for("localhost", port):
            return await self._intercept(client, keys, port)
        self._traffic.record(address, port, None)
        async with await streams.connect([address], port) as server:
            await streams.relay(client, server)

    async def _proxy(self, client: trio.SocketStream, at: tuple[str, int] | None = None) -> None:
        try:
            head, early_data = await _read_head(client)
            if found := self._at_base_url(head, (at or client.socket.getsockname())[1]):
                return await self._exchange(client, *found, early_data)
            request = parse_request(head)
            keys = self._keys_for(request.host, request.port)
            if request.head and any(key.plain for key in keys):
                return await self._exchange(client, request, False, early_data)
            if request.head is None and keys and not early_data:
                await client.send_all(_ESTABLISHED)
                return await self._intercept(client, keys, request.port)
            server, head = await self._out.connect(request)
        except RequestError as error:
            await streams.send_last(client, error.response())
            return
        async with server:
            if request.head is None:
                await client.send_all(_ESTABLISHED)
            await server.send_all(head + early_data)
            await streams.relay(client, server)

    def _keys_for(self, host: str | Address, port: int) -> list[Key]:
        return [key for key in self._keys if key.host == str(host) and key.port in (None, port)]

    def _at_base_url(self, head: bytes, own_port: int) -> tuple[Request, bool] | None:
        """What a request to a key's base URL, `/VARIABLE` here, asks of its host; and if by TLS."""
        method, _, rest = head.partition(b" ")
        rest = rest.removeprefix(b"http://127.0.0.1:%d" % own_port)
        for key in self._keys:
            if rest.startswith(prefix := b"/%s/" % key.variable.encode()):
                direct = b"%s /%s" % (method, rest.removeprefix(prefix))
                port = key.port or (443 if key.tls else 80)
                return parse_direct(direct, parse_host(key.host), port), key.tls
        return None

    async def _intercept(self, raw: trio.SocketStream, keys: list[Key], port: int) -> None:
        """Answer a connection to the host of `keys` in that host's place."""
        host, first = parse_host(keys[0].host), b""
        with trio.move_on_after(HEAD_SECONDS):
            first = await raw.socket.recv(1, socket.MSG_PEEK)
        client: Stream = raw
        tls = first == _TLS_HANDSHAKE
        if tls and self._as_server and any(key.intercept for key in keys):
            client = trio.SSLStream(raw, self._as_server, server_side=True)
        try:
            if client is raw and (tls or not any(key.plain for key in keys)):  # it gets no key
                async with (await self._out.connect(Request(host, port, None)))[0] as server:
                    return await streams.relay(raw, server)
            head, early_data = await _read_head(client)
            await self._exchange(client, parse_direct(head, host, port), tls, early_data)
        except RequestError as error:
            await streams.send_last(client, error.response())

    async def _exchange(self, client: Stream, request: Request, tls: bool, body: bytes) -> None:
        """Pass one request on with its host's keys in it, and stream the reply back."""
        keys = [key for key in self._keys_for(request.host, request.port) if tls or key.plain]
        values = {key.placeholder: self._caller.get(key.variable, "") for key in keys}
        exchange = Exchange({mark: value for mark, value in values.items() if value})
        server, head = await self._out.connect(request._replace(head=None) if tls else request)
        async with server:
            if tls:
                server, head = await self._out.secure(server, request.host), request.head or b""
            await server.send_all(exchange.request(head) + body)
            async with trio.open_nursery() as both:
                both.start_soon(streams.copy, client, server, both.cancel_scope)
                with suppress(*streams.BROKEN):
                    async for data in server:
                        await client.send_all(exchange.reply(bytes(data)))
                both.cancel_scope.cancel()
        await streams.send_last(client, exchange.held)


async def _read_head(client: Stream) -> tuple[bytes, bytes]:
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
