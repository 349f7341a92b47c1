"""The helper's end of a connection."""

import socket
from collections.abc import Sequence

import trio

from deltabox.runtime import wire

_CHUNK = 1 << 16


class Peer:
    """Each call tries its socket before it waits, since a turn of the event loop costs more."""

    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self.socket = sock
        self._buffer = bytearray()
        self._unsent = b""

    async def receive(self) -> wire.Message:
        """Raises ConnectionError once the peer has gone."""
        while (message := wire.take(self._buffer)) is None:
            try:
                data = self.socket.recv(_CHUNK)
            except BlockingIOError:
                await trio.lowlevel.wait_readable(self.socket)
                continue
            if not data:
                raise ConnectionResetError
            self._buffer += data
        return message

    async def send(self, packed: bytes, fds: Sequence[int] = ()) -> None:
        self._unsent += packed
        while self._unsent:
            try:
                self._unsent = self._unsent[wire.send_some(self.socket, self._unsent, fds) :]
                fds = ()
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self.socket)

    def tell(self, *fields: wire.Field) -> bool:
        """Send a message that is small enough never to wait. Returns whether it went."""
        if self._unsent:  # it must not land in the middle of what `send` is at
            self._unsent += wire.pack(*fields)
            return True
        try:
            wire.send_some(self.socket, wire.pack(*fields))
        except OSError:
            return False
        return True
