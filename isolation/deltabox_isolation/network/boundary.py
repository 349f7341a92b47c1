"""The sockets at which connections cross a session's network boundary."""

import errno
import functools
import math
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

import trio

from deltabox_isolation.confinement import Network, Publish
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.network import ports, streams
from deltabox_isolation.network.traffic import Traffic

if TYPE_CHECKING:
    from ssl import SSLContext

    from deltabox_isolation.network.outbound import Resolver
    from deltabox_isolation.network.proxy import Gateway


class Boundary:
    """The proxy's listener and the forwarded and published ports. More can open at any time."""

    def __init__(self, network: Network, traffic: Traffic, cleanup: ExitStack) -> None:
        self.proxy_port: int | None = None
        self.as_server: SSLContext | None = None  # set before the first connection, for keys
        self.caller: Mapping[str, str] = {}
        self._network, self._traffic, self._cleanup = network, traffic, cleanup
        self._ports: set[tuple[str, int] | Publish] = set()
        self._gateway: Gateway | None = None
        self._to_serve, self._unserved = trio.open_memory_channel[
            Callable[["Gateway"], Awaitable[None]]
        ](math.inf)

    def follow(self, network: Network, caller: Mapping[str, str]) -> None:
        """Use these rules from now on, and the caller's proxy, authorities and keys."""
        self._network, self.caller = network, caller
        if self._gateway:
            self._gateway.follow(network, caller)

    def open_proxy(self, new: ports.NewSocket) -> None:
        if self.proxy_port is None:
            listener = self._cleanup.enter_context(ports.open_proxy_listener(new))
            self.proxy_port = listener.getsockname()[1]
            self._to_serve.send_nowait(lambda gateway: gateway.serve_proxy(listener))

    def forward(self, network: Network, new: ports.NewSocket) -> None:
        """Listen, in the session's own network, on each listed port of the host's loopback."""
        for address, port in set(ports.forwarded_ports(network)) - self._ports:
            try:
                listener = self._cleanup.enter_context(ports.listen(address, port, new))
            except OSError as error:
                if error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):  # no IPv6 here
                    continue
                raise IsolationError(
                    f"cannot lead the session's port {port} to the host's: {error.strerror}",
                    "End the command that listens on it in the session.",
                ) from None
            self._ports.add((address, port))
            self._to_serve.send_nowait(functools.partial(_forwarded, listener))

    def publish(self, pair: Publish, guest_socket: streams.SocketMaker) -> None:
        if pair not in self._ports:
            listener = self._cleanup.enter_context(ports.open_published(pair.host))
            self._ports.add(pair)
            self._to_serve.send_nowait(
                lambda gateway: gateway.serve_published(listener, pair.guest, guest_socket)
            )

    def take(self, client: trio.SocketStream, address: tuple[str, int]) -> None:
        """Serve a connection that a container's guest took at the proxy's or a forwarded port."""
        is_proxy = address[1] == self.proxy_port
        self._to_serve.send_nowait(lambda gateway: gateway.serve_one(client, address, is_proxy))

    async def serve(self, resolve: "Resolver | None") -> None:
        """Serve each socket, once it is open, until cancelled."""
        async with trio.open_nursery() as nursery:
            async for service in self._unserved:
                if self._gateway is None:
                    from deltabox_isolation.network.proxy import Gateway

                    self._gateway = Gateway(self._network, self._traffic, resolve, self.as_server)
                    self._gateway.follow(self._network, self.caller)
                nursery.start_soon(service, self._gateway)


async def _forwarded(listener: socket.socket, gateway: "Gateway") -> None:
    await gateway.serve_forwarded(listener)
