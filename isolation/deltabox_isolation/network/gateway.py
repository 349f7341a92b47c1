"""All the connections that cross a session's network boundary, served by its helper."""

import functools
import socket

import trio

from deltabox_isolation.confinement import Network
from deltabox_isolation.network import streams
from deltabox_isolation.network.proxy import Proxy, Resolver, system_resolver
from deltabox_isolation.network.request import RequestError
from deltabox_isolation.network.rules import Allowlist
from deltabox_isolation.network.traffic import Traffic


class Gateway:
    def __init__(self, network: Network, traffic: Traffic, resolve: Resolver | None) -> None:
        self._traffic = traffic
        allowlist = Allowlist(network.allow, network.deny)
        self._proxy = Proxy(allowlist, traffic, resolve or system_resolver)

    async def serve(
        self,
        listeners: list[socket.socket],
        published: list[tuple[socket.socket, int]],
        guest_socket: streams.SocketMaker,
    ) -> None:
        """The first of `listeners` is the proxy's. The rest stand for the host's own ports."""
        slots = trio.CapacityLimiter(streams.MAX_CONNECTIONS)
        busy = RequestError(503, f"a session may have {streams.MAX_CONNECTIONS} connections")
        accept = streams.accept_forever
        async with trio.open_nursery() as nursery:
            for listener in listeners[:1]:
                nursery.start_soon(accept, listener, self._proxy.handle, slots, busy.response())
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


async def _to_guest(port: int, new_socket: streams.SocketMaker, client: trio.SocketStream) -> None:
    # A server that listens on "localhost" may have taken either address.
    async with await streams.connect(["127.0.0.1", "::1"], port, new_socket) as server:
        await streams.relay(client, server)
