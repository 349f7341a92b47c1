"""A unix socket that stands in for one of the host's, and so outlasts that server's restarts.

A mount of the host's socket would keep to the file that a restart replaces.
"""

import os
import socket
import stat
import sys
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from math import inf

import trio

from deltabox_isolation.confinement import Bind
from deltabox_isolation.layout import Grant, Layout
from deltabox_isolation.network import streams

assert sys.platform == "linux"

_CHUNK_BYTES = 256 * 1024
_CONTROL_BYTES = socket.CMSG_SPACE(253 * array("i").itemsize)  # the most that Linux passes


@contextmanager
def _opened(path: str) -> Iterator[str]:
    """A short name for a path that has no link in it, also if a command has put one there since."""
    fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if os.readlink(name := f"/proc/self/fd/{fd}") != path:
            raise FileNotFoundError(path)
        yield name
    finally:
        os.close(fd)


class Relays:
    """A sandbox's stand-ins, which lie in `directory`. `cleanup` closes them."""

    def __init__(self, directory: str, cleanup: ExitStack) -> None:
        self._directory, self._cleanup = directory, cleanup
        self._stand_ins: dict[str, str] = {}
        self._to_serve, self._unserved = trio.open_memory_channel[tuple[socket.socket, str]](inf)

    def stand_in(self, layout: Layout) -> Layout:
        """The layout with a stand-in bound in place of each allowed stream socket."""
        grants = {grant.path: grant for grant in layout.grants}
        for path in (grant.path for grant in layout.grants if grant.access == "socket"):
            if path not in self._stand_ins and _is_stream_socket(path):
                own = self._stand_ins[path] = f"{self._directory}/{len(self._stand_ins)}.sock"
                self._to_serve.send_nowait((self._cleanup.enter_context(_listen(own)), path))
            if path in self._stand_ins:
                grants[path] = Grant(path, "bind", False, Bind(self._stand_ins[path], path))
        return layout._replace(grants=tuple(grants.values()))

    async def serve(self) -> None:
        """Lead each connection to whichever socket is at its path by then, until cancelled."""
        slots = trio.CapacityLimiter(streams.MAX_CONNECTIONS)
        async with trio.open_nursery() as nursery:
            async for listener, path in self._unserved:
                nursery.start_soon(streams.accept_forever, listener, partial(_lead, path), slots)


def _is_stream_socket(path: str) -> bool:
    with suppress(OSError), _opened(path) as name:
        for kind in (socket.SOCK_DGRAM, socket.SOCK_SEQPACKET):
            with socket.socket(socket.AF_UNIX, kind | socket.SOCK_NONBLOCK) as probe:
                if probe.connect_ex(name) == 0:  # a server of another kind notices nothing
                    return False
        return stat.S_ISSOCK(os.stat(name).st_mode)
    return False


def _listen(path: str) -> socket.socket:
    with suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    with _opened(os.path.realpath(os.path.dirname(path))) as directory:
        listener.bind(f"{directory}/{os.path.basename(path)}")
    listener.listen(socket.SOMAXCONN)
    return listener


async def _lead(path: str, client: trio.SocketStream) -> None:
    with socket.socket(socket.AF_UNIX) as plain, _opened(path) as name:
        # In a thread, because only a blocking call waits for room in the server's queue.
        plain.settimeout(None)
        await trio.to_thread.run_sync(plain.connect, name, abandon_on_cancel=True)
        with trio.socket.from_stdlib_socket(plain) as server:
            async with trio.open_nursery() as both:
                both.start_soon(_copy, client.socket, server)
                both.start_soon(_copy, server, client.socket)


async def _copy(source: trio.socket.SocketType, sink: trio.socket.SocketType) -> None:
    """Copy bytes, and the descriptors that come with them."""
    with suppress(OSError):
        while True:
            flags = socket.MSG_CMSG_CLOEXEC
            data, control, _, _ = await source.recvmsg(_CHUNK_BYTES, _CONTROL_BYTES, flags)
            if not data:
                break
            try:
                rest = memoryview(data)[await sink.sendmsg([data], control) :]
            finally:
                for _, _, packed in control:
                    for fd in array("i", packed):
                        os.close(fd)
            while rest:
                rest = rest[await sink.send(rest) :]
    for end, how in ((sink, socket.SHUT_WR), (source, socket.SHUT_RD)):
        with suppress(OSError):
            end.shutdown(how)
