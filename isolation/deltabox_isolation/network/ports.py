"""The listening sockets of a session's network."""

import socket
from collections.abc import Callable

from deltabox_isolation.confinement import Network
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.network.rules import Allowlist

MAX_FORWARDED_PORTS = 200

_BACKLOG = 512

NewSocket = Callable[[int], socket.socket]  # takes the address family


def forwarded_ports(network: Network) -> list[tuple[str, int]]:
    """The services on the host's loopback that commands reach directly, whatever the protocol."""
    try:
        allowlist = Allowlist(network.allow, network.deny)
    except ValueError as error:
        raise IsolationError(str(error)) from None
    found = {
        (str(address), rule.port)
        for rule in allowlist.allow
        for address in rule.loopback_addresses()
        if rule.port and not allowlist.refuses(address, rule.port)
    }
    if len(found) > MAX_FORWARDED_PORTS:
        raise IsolationError(
            f"the allowlist names {len(found)} loopback ports; the limit is {MAX_FORWARDED_PORTS}",
            "List fewer, or use `--network open`.",
        )
    return sorted(found)


def open_proxy_listener(new: NewSocket = socket.socket) -> socket.socket:
    return listen("127.0.0.1", 0, new)


def open_published(port: int) -> socket.socket:
    try:
        return listen("127.0.0.1", port, socket.socket)
    except OSError as error:
        raise IsolationError(
            f"cannot publish on 127.0.0.1:{port}: {error.strerror}",
            "Choose another HOST port in `--publish HOST:GUEST`.",
        ) from None


def listen(address: str, port: int, new: NewSocket) -> socket.socket:
    listener = new(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener
