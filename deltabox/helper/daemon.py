"""A session's helper: the process that holds its sandbox and serves its view.

All that lasts is in files. It starts when a command needs it, leaves when idle, and may be killed
at any time. Its standard input is its first connection, where it also reports a failure to start.
"""

import fcntl
import gc
import json
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

import trio

from deltabox.client import run_directory, sockets, wire
from deltabox.client.control import is_paused
from deltabox.client.run_directory import CHECK_SECONDS, identity, idle_seconds
from deltabox.errors import UnavailableError
from deltabox.failures import EXPLAINABLE
from deltabox.faults import is_armed, point
from deltabox.helper.commands import CommandTable, Peer, as_error
from deltabox.helper.live_session import LiveSession
from deltabox.helper.recorder import CommandRecorder
from deltabox.helper.request import Request
from deltabox.helper.services import Services
from deltabox.inside.server import InsideServer
from deltabox.policy.model import session_policy
from deltabox.policy.profiles import agent_named
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.state.record import load_record

if TYPE_CHECKING:
    from deltabox.helper.browser import Browser
    from deltabox.helper.host_path import HostPath

_LONGEST_HOLD_SECONDS = 60
_USUAL_DESCRIPTORS = 1024


class Helper:
    """Answers one session's clients. `resources` closes all it opens, for the process's reuse."""

    def __init__(self, session: SessionPaths, resources: ExitStack) -> None:
        self._session = session
        self._path = run_directory.socket_path(session)
        self._listener = resources.enter_context(sockets.listen(self._path))
        self._listener.setblocking(False)
        self._identities = identity(self._path), identity(session.project.root)
        self._checked_files = _checked_files(session)
        self._awaiting_stop: list[Peer] = []
        self._live = LiveSession(session, load_record(session), session_policy(session))
        resources.callback(self._live.sandbox.close)
        resources.callback(self._confirm_stop)
        self._recorder = CommandRecorder(self._live)
        resources.callback(self._recorder.close)
        self._last_use = time.monotonic()
        self._leaving = trio.Event()
        self._unwanted = False
        self._holds = 0
        self._resources = resources
        self._browser: Browser | None = None
        self._host_path: HostPath | None = None

    def run(self, first: socket.socket) -> bool:
        """Serve until it leaves. Returns whether it was asked to stop, as when its session ends."""
        trio.run(self._serve, first)
        return bool(self._awaiting_stop) and not self._unwanted

    def _confirm_stop(self) -> None:
        if self._host_path:
            self._host_path.release()
        # Closing can take the kernel milliseconds, which the caller need not wait for otherwise.
        if self._live.sandbox.visible_to_host:
            self._live.sandbox.close()
        for peer in self._awaiting_stop:
            peer.tell("stopped")
            peer.socket.close()

    async def _serve(self, first: socket.socket) -> None:
        async with trio.open_nursery() as nursery:
            await self._live.open(nursery, self._leave)
            self._commands = CommandTable(self._live, self._recorder)
            await nursery.start(InsideServer(self._live, self._commands).serve)
            self._services = Services(self._live, self._commands, nursery)
            if self._live.policy.browser:
                from deltabox.helper.browser import Browser

                self._browser = Browser(self._live, self._services, self._resources)
                nursery.start_soon(self._browser.serve)
            self._nursery = nursery
            if self._is_shown():
                with suppress(*EXPLAINABLE):  # `deltabox path` will say why
                    await self._shown().open()
            point("helper.ready")
            nursery.start_soon(self._serve_client, first)
            nursery.start_soon(self._accept, nursery)
            nursery.start_soon(self._leave_when_unwanted)
            nursery.start_soon(self._commands.agents.watch_logins)
            await self._leaving.wait()
            await self._commands.close()
            nursery.cancel_scope.cancel()

    def _is_shown(self) -> bool:
        return os.path.exists(run_directory.shown_marker(self._session))

    def _shown(self) -> "HostPath":
        if self._host_path is None:
            from deltabox.helper.host_path import HostPath

            self._host_path = HostPath(self._live)
            self._nursery.start_soon(self._host_path.watch)
        return self._host_path

    def _leave(self) -> None:
        if not self._leaving.is_set() and identity(self._path) == self._identities[0]:
            with suppress(OSError):
                os.unlink(self._path)
        self._leaving.set()

    async def _leave_when_unwanted(self) -> None:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP) as signals:
            while True:
                with trio.move_on_after(min(CHECK_SECONDS, idle_seconds())):
                    await anext(signals)
                    break
                if (self._browser and self._browser.viewers) or self._is_shown():
                    self._last_use = time.monotonic()
                idle = time.monotonic() - self._last_use >= idle_seconds()
                if identity(self._path) != self._identities[0] or (
                    idle and not self._commands.running
                ):
                    break
            self._unwanted = True
            self._leave()

    async def _accept(self, nursery: trio.Nursery) -> None:
        """Accept one client and serve it in this task, which spares it a turn of the loop."""
        while True:
            await trio.lowlevel.wait_readable(self._listener)
            try:
                connection = self._listener.accept()[0]
            except OSError:  # out of descriptors, or the caller gave up
                await trio.sleep(0.01)
                continue
            if sockets.is_trusted(connection):
                break
            connection.close()
        nursery.start_soon(self._accept, nursery)
        await self._serve_client(connection)

    async def _serve_client(self, connection: socket.socket) -> None:
        peer = Peer(connection)
        try:
            await self._answer(peer, await peer.receive())
        except ConnectionError:
            pass
        except Exception as failure:  # one request's trouble must not end the others' commands
            peer.tell(*_refusal(failure))
        finally:
            if peer not in self._awaiting_stop:
                connection.close()

    async def _answer(self, peer: Peer, message: wire.Message) -> None:
        await self._commands.catch_up()
        if message.kind == "begin":
            await self._begin(peer, message.fields)
        elif message.kind == "ready":
            await self._services.start(must=True)
            peer.tell("ready", *self._live.take_notices())
        elif message.kind == "running":
            peer.send("running", json.dumps(self._commands.running))
            await peer.drain()
        elif message.kind in ("pause", "resume"):
            await self._commands.signal("pause" if message.kind == "pause" else "resume")
            peer.tell("done")
        elif message.kind == "policy":
            await self._live.reload_policy()
            peer.tell("done")
        elif message.kind == "path":
            peer.tell("path", *await self._shown().open())
        elif message.kind == "close path":
            await self._shown().close()
            peer.tell("done")
        elif message.kind == "hold":
            await self._hold(peer)
        elif message.kind == "cancel":
            found = await self._commands.signal("cancel", message.fields[0].decode())
            peer.tell("done" if found else "absent")
        elif message.kind != "stop":
            raise wire.GarbledError
        elif message.fields == [b"idle"] and self._commands.running:
            peer.tell("busy")
        else:
            self._awaiting_stop.append(peer)
            self._leave()

    async def _hold(self, peer: Peer) -> None:
        """Pause the commands until the peer speaks again, leaves or takes too long."""
        self._holds += 1
        try:
            await self._commands.signal("pause")
            peer.tell("done")
            with trio.move_on_after(_LONGEST_HOLD_SECONDS):
                await peer.receive()
        finally:
            self._holds -= 1
            if not self._holds and not is_paused(self._session):
                await self._commands.signal("resume")

    async def _begin(self, peer: Peer, fields: list[bytes]) -> None:
        """Run a command. Hanging up sends the launcher to Python, and Python to a new helper."""
        session = self._session
        if fields[:1] != [wire.PROTOCOL] or identity(session.project.root) != self._identities[1]:
            if self._commands.running:
                raise UnavailableError(
                    "deltabox or the project's directory was replaced while commands were running",
                    f"End the commands of session '{session.name}', then try again.",
                )
            self._leave()
        if self._leaving.is_set():
            return
        request = Request(*fields)
        if request.mode == b"shortcut" and self._needs_python(request):
            return
        try:
            if self._live.policy.browser or self._live.policy.docker:
                await self._services.start(must=False)
            await self._commands.run(peer, request)
            if self._host_path:
                await self._host_path.after_command()
        finally:
            self._last_use = time.monotonic()

    def _needs_python(self, request: Request) -> bool:
        """Whether the command line would have done more for this command than the launcher has."""
        from deltabox.changes.baseline import was_interrupted
        from deltabox.store.recovery import needs_recovery

        session = self._session
        return (
            os.fsdecode(request.project) != session.project.root
            or agent_named([request.program]) is not None
            or self._commands.agents.has_login
            or _checked_files(session) != self._checked_files
            or needs_recovery(session.project)
            or was_interrupted(session)
        )


def _checked_files(session: SessionPaths) -> list[bytes]:
    """The files that the command line checks before it runs a command."""
    contents = []
    for path in (session.project.state + "/format", session.directory + "/session.json"):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            contents.append(file.readall())
    return contents


def _refusal(failure: BaseException) -> tuple[str, ...]:
    error = as_error(failure)
    return "refused", type(error).__name__, error.message, error.hint or ""


def serve(arguments: Sequence[str]) -> bool:
    """Be a session's helper. Returns whether this process is fit to be another's afterwards."""
    state, root, name = arguments
    session = ProjectPaths.of(root, state).session(name)
    first = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)  # /dev/null
    os.umask(0o077)
    gc.set_threshold(20_000)  # a large change is mostly rows, in which a search finds no garbage
    with suppress(ValueError, OSError):  # macOS refuses its own hard limit
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with suppress(OSError):  # Linux takes over 10 ms to grow this table once there are threads
        os.close(fcntl.fcntl(0, fcntl.F_DUPFD, _USUAL_DESCRIPTORS - 1))
    try:
        with ExitStack() as resources:
            lock = os.open(run_directory.lock_path(session), os.O_RDWR | os.O_CREAT, 0o600)
            resources.callback(os.close, lock)
            fcntl.lockf(lock, fcntl.LOCK_EX)
            return Helper(session, resources).run(first) and not is_armed()
    except BaseException as failure:
        refusal = _refusal(failure)
        if first.fileno() < 0:  # it had started, so only the log is left to tell
            print(refusal[2], file=sys.stderr)
        else:
            Peer(first).tell(*refusal)
        return False
    finally:
        sys.stderr.flush()


if __name__ == "__main__":
    gc.freeze()
    serve(sys.argv[1:])
    os._exit(0)
