"""The helper's side of running commands: each is a connection, from its grant to its end."""

import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import trio

from deltabox.client import run_directory, sockets, wire
from deltabox.client.control import RunningCommand, is_paused
from deltabox.client.wire import Ending
from deltabox.errors import BusyError
from deltabox.helper.enclosure import Enclosure
from deltabox.helper.grants import Grants, Request
from deltabox.policy import denials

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


class Ended(NamedTuple):
    time: float
    # Both None if the launcher died before it could tell.
    status: int | None
    ending: Ending | None


class Observer(Protocol):
    """Called in the helper's event loop, which also serves the view, so it must not block.

    `Enclosure.touched` has the paths that commands changed, and
    `Enclosure.sandbox.traffic` the hosts that they were refused.
    """

    def started(self, command: RunningCommand, request: Request) -> None:
        """The command waits for this call, so nothing that it does can come before."""

    def granted(self, command: RunningCommand) -> None:
        """The command is on its way, and no longer waits."""

    def ended(self, command: RunningCommand, ended: Ended) -> None: ...

    def close(self) -> None:
        """The helper is leaving, and the session's directory may be about to go."""


MAX_COMMANDS = 512  # at once, in one session

# A supervisor answers within this even when a process cannot be stopped or killed.
_ORDER_SECONDS = 6.0


@dataclass(eq=False)
class _Row:
    peer: Peer
    command: RunningCommand
    unanswered: int = 0  # orders


class Roster:
    def __init__(self, enclosure: Enclosure, observers: Sequence[Observer]) -> None:
        self._enclosure = enclosure
        self._observers = observers
        self._grants = Grants(enclosure)
        self._rows: list[_Row] = []
        self._changed = trio.Event()
        self._closed = False

    @property
    def running(self) -> list[RunningCommand]:
        return [row.command for row in self._rows]

    async def catch_up(self) -> None:
        """Take in every end that has been sent by now: a success does not wait to be heard."""
        if self._rows:
            await trio.lowlevel.checkpoint()  # the loop polls, and wakes their tasks along with us
            await trio.lowlevel.checkpoint()  # they have run

    async def attend(self, peer: Peer, request: Request) -> None:
        """Grant the command, and return when it has ended."""
        await self._enclosure.refresh()
        if self._closed:
            return
        self._require_room()
        id, started = os.urandom(6).hex(), time.time()
        grant = self._grants.pack(id, request)
        argv, pid = tuple(wire.split(request.argv)), sockets.peer_pid(peer.socket)
        row = _Row(peer, RunningCommand(id, argv, pid, started, request.mode == b"detached"))
        self._rows.append(row)
        status = ending = None
        try:
            for observer in self._observers:
                observer.started(row.command, request)
            await peer.send(grant, self._grants.fds)
            for observer in self._observers:
                observer.granted(row.command)
            while (message := await peer.receive()).kind == "done":
                row.unanswered -= 1
                self._announce()
            status, ending = int(message.fields[0]), Ending(int(message.fields[1]))
        finally:
            self._rows.remove(row)
            self._announce()
            self._note_end(row.command, Ended(time.time(), status, ending))
        if status:
            await peer.send(wire.pack("ended", wire.join(self._denials(row.command, request))))

    def _require_room(self) -> None:
        name = self._enclosure.session.name
        if is_paused(self._enclosure.session):
            raise BusyError(f"session '{name}' is paused", "Resume it first.")
        if len(self._rows) >= MAX_COMMANDS:
            raise BusyError(
                f"session '{name}' is running {MAX_COMMANDS} commands, which is the limit",
                "Wait for some to end.",
            )

    def _note_end(self, command: RunningCommand, ended: Ended) -> None:
        if self._enclosure.record.ttl is not None:
            with suppress(OSError):
                run_directory.touch(run_directory.active_marker(self._enclosure.session))
        for observer in self._observers:
            observer.ended(command, ended)

    def _denials(self, command: RunningCommand, request: Request) -> list[str]:
        return denials.explain(
            self._enclosure.session,
            self._enclosure.policy,
            command.started,
            command=command.argv,
            environ=wire.split_environment(request.environ),
        )

    async def order(self, word: str) -> None:
        """Have every supervisor pause or resume its command, and wait until they have."""
        for row in self._rows:
            row.unanswered += row.peer.tell(word)
        await self._until(lambda: not any(row.unanswered for row in self._rows))

    async def cancel(self, id: str) -> bool:
        """End one command as a timeout would. Returns whether it was running."""
        rows = [row for row in self._rows if row.command.id == id]
        for row in rows:
            row.peer.tell("cancel")
        await self._until(lambda: not any(row in self._rows for row in rows))
        return bool(rows)

    async def close(self) -> None:
        """End every command, and grant no more."""
        self._closed = True
        for row in self._rows:
            row.peer.tell("stop")
        await self._until(lambda: not self._rows)

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def _until(self, condition: Callable[[], bool]) -> None:
        if not condition():
            with trio.move_on_after(_ORDER_SECONDS):
                while not condition():
                    await self._changed.wait()
