"""Many streams, called lanes, over a container's standard input and output.

That is the one channel that every engine has, whether or not a virtual machine lies between.
native/guest/lanes.c is the other end. Commands can take it over, so all that arrives is untrusted.

A frame is three little-endian 32-bit numbers (lane, kind, size) and that many bytes. Each side may
have WINDOW bytes of a lane on their way, so a stream that nobody reads holds up no other.
"""

import enum
import math
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from deltabox_isolation.errors import IsolationError

WINDOW = 1 << 18
MAX_LANES = 4096

_HEADER = struct.Struct("<III")
_NUMBER = struct.Struct("<I")
_CHUNK = 1 << 16
_FIRST_ACCEPTED = 1 << 30
_MAX_UNSENT = 64 << 20


class Kind(enum.IntEnum):
    DATA = 0
    END = 1  # no more data this way
    CREDIT = 2  # this many more bytes may be sent
    CLOSE = 3  # no more either way
    SETUP = 4
    READY = 5
    COMMAND = 6  # opens four lanes
    CONNECT = 7  # opens a lane to a port
    ACCEPTED = 8  # the guest has opened a lane, at the listener with this number


class GuestLostError(IsolationError):
    def __init__(self, how: str) -> None:
        super().__init__(
            f"the session's container {how}", "Pending work is kept. Run the command again."
        )


class Lane:
    def __init__(self, lanes: "Lanes", id: int) -> None:
        self._lanes, self.id = lanes, id
        self._received = bytearray()
        self._ended = self._closed = False
        self._credit, self._owed = WINDOW, 0
        self._arrival, self._room = trio.lowlevel.ParkingLot(), trio.lowlevel.ParkingLot()
        self._sending = trio.CancelScope()

    def take(self, kind: int, data: bytes) -> None:
        if kind == Kind.CREDIT and len(data) == _NUMBER.size:
            self._credit = min(self._credit + _NUMBER.unpack(data)[0], WINDOW)
            self._room.unpark()
            return
        self._received += data
        if len(self._received) + self._owed > WINDOW:
            raise GuestLostError("sent more than it may")
        self._ended |= kind != Kind.DATA
        if kind == Kind.CLOSE:
            self._closed = True
            self._sending.cancel()
        self._arrival.unpark()

    async def join(self, sock: socket.socket) -> None:
        """Copy between this lane and a socket until both ways have ended, and close both."""
        try:
            with sock:
                sock.setblocking(False)
                async with trio.open_nursery() as both:
                    both.start_soon(self._send_from, sock)
                    await self._receive_into(sock)
        finally:
            self.close()

    def close(self) -> None:
        self._lanes.forget(self.id, tell=not self._closed)

    async def _send_from(self, sock: socket.socket) -> None:
        with self._sending:
            while True:
                if not self._credit:
                    await self._room.park()
                    continue
                await trio.lowlevel.wait_readable(sock)
                try:
                    data = sock.recv(min(self._credit, _CHUNK))
                except BlockingIOError:
                    continue
                except OSError:
                    data = b""
                self._credit -= len(data)
                self._lanes.send(self.id, Kind.DATA if data else Kind.END, data)
                if not data:
                    return

    async def _receive_into(self, sock: socket.socket) -> None:
        with suppress(OSError):  # then nobody reads, which the closing tells the guest
            while self._received or not self._ended:
                if not self._received:
                    await self._arrival.park()
                    continue
                try:
                    sent = sock.send(self._received, getattr(socket, "MSG_NOSIGNAL", 0))
                except BlockingIOError:
                    await trio.lowlevel.wait_writable(sock)
                    continue
                del self._received[:sent]
                self._owed += sent
                if self._owed >= WINDOW // 2:
                    self._lanes.send(self.id, Kind.CREDIT, _NUMBER.pack(self._owed))
                    self._owed = 0
            sock.shutdown(socket.SHUT_WR)


class Lanes:
    def __init__(self, channel: socket.socket) -> None:
        channel.setblocking(False)
        self._channel = channel
        self._open: dict[int, Lane] = {}
        self._next = 1
        self._incoming, self._unsent = bytearray(), bytearray()
        self._backlog = trio.lowlevel.ParkingLot()
        self._answered, self.answers = trio.open_memory_channel[bytes](1)
        self._to_start, self._unstarted = trio.open_memory_channel[Callable[[], Awaitable[None]]](
            math.inf
        )

    def open(self, kind: Kind, request: bytes, count: int = 1) -> list[Lane]:
        first = self._next if self._next + count < _FIRST_ACCEPTED else 1
        self._next = first + count
        lanes = [Lane(self, id) for id in range(first, first + count)]
        self._open.update((lane.id, lane) for lane in lanes)
        self.send(first, kind, request)
        return lanes

    def start_soon(self, task: Callable[[], Awaitable[None]]) -> None:
        """Run a task for as long as the lanes are served."""
        self._to_start.send_nowait(task)

    def forget(self, id: int, *, tell: bool) -> None:
        self._open.pop(id, None)
        if tell:
            self.send(id, Kind.CLOSE)

    def send(self, lane: int, kind: Kind, data: bytes = b"") -> None:
        self._unsent += _HEADER.pack(lane, kind, len(data)) + data
        self._flush()
        if self._unsent:
            self._backlog.unpark()

    async def first_answer(self) -> bytes:
        """The answer to the first SETUP, before which the guest opens no lane that matters."""
        while not self.answers.statistics().current_buffer_used:
            await self._receive(None)
        return self.answers.receive_nowait()

    async def serve(self, accept: Callable[[int, Lane], Awaitable[None]]) -> None:
        """Move bytes until the container ends, which is raised."""

        async def receive() -> None:
            while True:
                await self._receive(accept)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(receive)
            nursery.start_soon(self._send_backlog)
            async for task in self._unstarted:
                nursery.start_soon(task)

    def _flush(self) -> None:
        try:
            del self._unsent[: self._channel.send(self._unsent, getattr(socket, "MSG_NOSIGNAL", 0))]
        except BlockingIOError:
            pass
        except OSError:  # the reader will hear of it
            self._unsent.clear()

    async def _send_backlog(self) -> None:
        while True:
            if not self._unsent:
                await self._backlog.park()
            await trio.lowlevel.wait_writable(self._channel)
            self._flush()

    async def _receive(self, accept: Callable[[int, Lane], Awaitable[None]] | None) -> None:
        await trio.lowlevel.wait_readable(self._channel)
        try:
            data = self._channel.recv(WINDOW)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data or len(self._unsent) > _MAX_UNSENT:
            raise GuestLostError("has stopped reading" if data else "has ended")
        self._incoming += data
        self._take_frames(accept)

    def _take_frames(self, accept: Callable[[int, Lane], Awaitable[None]] | None) -> None:
        while len(self._incoming) >= _HEADER.size:
            id, kind, size = _HEADER.unpack_from(self._incoming)
            if size > WINDOW or kind > max(Kind):
                raise GuestLostError(f"sent what is not a frame: {bytes(self._incoming[:80])!r}")
            if len(self._incoming) < (end := _HEADER.size + size):
                return
            data = bytes(self._incoming[_HEADER.size : end])
            del self._incoming[:end]
            if kind == Kind.READY:
                with suppress(trio.WouldBlock):
                    self._answered.send_nowait(data)
            elif kind == Kind.ACCEPTED:
                self._accepted(id, int.from_bytes(data[: _NUMBER.size], "little"), accept)
            elif lane := self._open.get(id):
                lane.take(kind, data)

    def _accepted(
        self, id: int, listener: int, accept: Callable[[int, Lane], Awaitable[None]] | None
    ) -> None:
        if not accept or id < _FIRST_ACCEPTED or id in self._open or len(self._open) >= MAX_LANES:
            self.send(id, Kind.CLOSE)
        else:
            lane = self._open[id] = Lane(self, id)
            self.start_soon(lambda: accept(listener, lane))
