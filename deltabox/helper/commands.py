"""The helper's table of running commands. Each has a connection, from its grant to its end."""

import os
import socket
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress

import trio

from deltabox.client import run_directory, sockets, wire
from deltabox.client.control import RunningCommand, is_paused
from deltabox.errors import BusyError, DeltaboxError, UnavailableError
from deltabox.failures import EXPLAINABLE, explained
from deltabox.helper.live_session import LiveSession
from deltabox.helper.recorder import CommandRecorder
from deltabox.helper.request import CommandBuilder, Request
from deltabox.policy import denials
from deltabox.policy.links import LinksOut
from deltabox.session.start import THROWAWAY, remember_default
from deltabox_isolation.process import Process, Signal

MAX_COMMANDS = 512  # at once, in one session

_CHUNK = 1 << 16
# A supervisor answers within this even when a process cannot be stopped or killed.
_SIGNAL_SECONDS = 6.0


class Peer:
    """A connection to a client. Each call tries it before waiting, to spare a turn of the loop."""

    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self.socket = sock
        self._buffer = bytearray()
        self._unsent = b""

    async def receive(self, limit: int = wire.MAX_MESSAGE_BYTES) -> wire.Message:
        """The next message. Raises ConnectionError once the peer has gone."""
        while (message := wire.take(self._buffer, limit)) is None:
            try:
                data = self.socket.recv(_CHUNK)
            except BlockingIOError:
                await trio.lowlevel.wait_readable(self.socket)
                continue
            if not data:
                raise ConnectionResetError
            self._buffer += data
        return message

    def send(self, *fields: wire.Field, fds: Sequence[int] = ()) -> None:
        """Send what the socket takes at once; `drain` sends the rest. `fds` must go first."""
        self._unsent += wire.pack(*fields)
        self._flush(fds)

    def tell(self, *fields: str) -> bool:
        """Send a short message. Returns False if the peer has gone."""
        try:
            self.send(*fields)
        except OSError:
            return False
        return True

    async def drain(self) -> None:
        while self._unsent:
            await trio.lowlevel.wait_writable(self.socket)
            self._flush()

    def _flush(self, fds: Sequence[int] = ()) -> None:
        with suppress(BlockingIOError):
            self._unsent = self._unsent[wire.send_some(self.socket, self._unsent, fds) :]


def as_error(failure: BaseException) -> DeltaboxError:
    """What a client is told of a failure. A bug's traceback goes to the log."""
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    if isinstance(failure, EXPLAINABLE):
        return explained(failure)
    traceback.print_exception(failure)
    return DeltaboxError(
        f"the session's helper failed: {failure!r}",
        "This is a bug in deltabox. No work is lost; run/helper.log in the session has more.",
    )


class CommandTable:
    """The commands that are running in a session."""

    def __init__(self, live: LiveSession, recorder: CommandRecorder) -> None:
        self._live = live
        self._recorder = recorder
        self._links = LinksOut(live.session.project)
        self._builder = CommandBuilder(live)
        self.agents = self._builder.agents
        self._processes: dict[RunningCommand, Process] = {}
        self.requests: dict[str, Request] = {}  # by the command's id, oldest first
        self.services: set[Process] = set()  # signalled along with all of the commands
        self.plain_environment = self._builder.plain_environment
        self._closed = False
        if live.server:
            live.server.open_watched = self._open_watched

    async def _open_watched(self) -> int | None:
        if not self._processes:
            return None
        live = self._live
        return await live.sandbox.open_view(os.fsdecode(live.trees[b""]), live.session.project.root)

    @property
    def running(self) -> list[RunningCommand]:
        return list(self._processes)

    def owner(self, id: str) -> Request:
        """The request that started this running command, or else the newest one."""
        if not self.requests:
            raise UnavailableError("no command is running in this session", "Start one first.")
        return self.requests.get(id) or next(reversed(self.requests.values()))

    async def catch_up(self) -> None:
        """Take in every end that has been sent by now: a success does not wait to be heard."""
        if self._processes:
            await trio.lowlevel.checkpoint()  # the loop polls, and wakes their tasks along with us
            await trio.lowlevel.checkpoint()  # they have run

    async def run(self, peer: Peer, request: Request) -> None:
        """Spawn the command, and return when it has ended."""
        await self._live.refresh(may_lock=request.actor != wire.LOCK_HOLDER.encode())
        await self._builder.prepare(request, alone=not self._processes)
        if self._closed:
            return
        self._require_room()
        id, started = os.urandom(6).hex(), time.time()
        granted = self._builder.build(id, request)
        argv, pid = tuple(wire.split(request.argv)), sockets.peer_pid(peer.socket)
        command = RunningCommand(id, argv, pid, started, request.mode == b"detached")
        status = ending = None
        try:
            self.requests[id] = request
            self._recorder.started(command, request)
            process = self._processes[command] = self._live.sandbox.spawn(granted, peer)
            self._recorder.granted(command)
            status, ending = await process.wait()
        finally:
            self._processes.pop(command, None)
            del self.requests[id]
            self._note_end(command, status, ending)
        if status:
            if self._live.relocator:
                self._live.relocator.look_again()
            peer.send("ended", wire.join(self._denials(command, request)))
            await peer.drain()

    def _require_room(self) -> None:
        name = self._live.session.name
        if is_paused(self._live.session):
            raise BusyError(f"session '{name}' is paused", "Resume it first.")
        if len(self._processes) >= MAX_COMMANDS:
            raise BusyError(
                f"session '{name}' is running {MAX_COMMANDS} commands, which is the limit",
                "Wait for some to end.",
            )

    def _note_end(self, command: RunningCommand, status: int | None, ending: int | None) -> None:
        if self._live.record.ttl is not None:
            with suppress(OSError):
                run_directory.touch(run_directory.active_marker(self._live.session))
        self.agents.settle_logins()
        self._recorder.ended(command, status, ending)

    def _denials(self, command: RunningCommand, request: Request) -> list[str]:
        live = self._live
        is_throwaway = os.path.exists(live.session.file(THROWAWAY))
        lines = denials.explain(
            live.session,
            live.policy,
            command.started,
            command=command.argv,
            environ=wire.split_environment(request.environ),
            owner=live.record.forked_from if is_throwaway else None,
            links=self._links.suspects(command.argv),
        )
        if lines:
            remember_default(live.session, live.record.view, live.policy)
        return lines

    async def signal(self, signal: Signal, id: str | None = None) -> bool:
        """Signal one command or all, and wait for the effect. Returns whether any was running."""
        chosen = [each for command, each in self._processes.items() if id in (None, command.id)]
        effects = [each.signal(signal) for each in (*chosen, *(() if id else self.services))]
        if effects:
            with trio.move_on_after(_SIGNAL_SECONDS):
                for effect in effects:
                    await effect.wait()
        return bool(chosen)

    async def close(self) -> None:
        """End every command, and grant no more."""
        self._closed = True
        await self.signal("stop")
