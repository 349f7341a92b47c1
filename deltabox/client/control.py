"""List, pause and stop a session's commands. Nothing here starts a helper."""

import json
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from deltabox.client import run_directory, sockets, wire
from deltabox.errors import BusyError
from deltabox.history import liveness
from deltabox.state.files import names_in
from deltabox.state.layout import ProjectPaths, SessionPaths

# Longer than a supervisor takes to give up on a process that cannot be killed.
ANSWER_SECONDS = 15.0
_RETRY_SECONDS = 0.002


class RunningCommand(NamedTuple):
    id: str
    argv: tuple[str, ...]
    pid: int  # of the process that asked for it
    started: float
    detached: bool


def running(session: SessionPaths) -> list[RunningCommand]:
    answer = _ask(session, "running")
    rows = json.loads(answer.fields[0]) if answer else []
    return [RunningCommand(id, tuple(argv), *rest) for id, argv, *rest in rows]


def cancel(session: SessionPaths, command_id: str) -> bool:
    """End a command, whoever started it, and wait for that. False if it was not running."""
    answer = _ask(session, "cancel", command_id) if command_id.isascii() else None
    return answer is not None and answer.kind == "done"


def gaps(session: SessionPaths) -> list[str]:
    """The protections that the session's latest sandbox lacked, a line each."""
    return run_directory.load_sandbox_record(session).gaps


def browser_url(session: SessionPaths) -> str | None:
    """Where a person can watch the session's browser, for as long as its helper is up."""
    with suppress(FileNotFoundError), open(run_directory.browser_url_path(session)) as file:
        # A helper that is leaving removes its socket first, and lets go of its lock last.
        if has_helper(session) and os.path.exists(run_directory.socket_path(session)):
            return file.read()
    return None


def last_active(session: SessionPaths) -> float | None:
    """When a command last ended, in a session that has a time-to-live."""
    try:
        return os.stat(run_directory.active_marker(session)).st_mtime
    except FileNotFoundError:
        return None


def is_paused(session: SessionPaths) -> bool:
    return os.access(run_directory.paused_marker(session), os.F_OK)


def pause(session: SessionPaths) -> None:
    """Stop the session's processes and their time limits, and refuse new commands."""
    run_directory.make_run_directory(session)
    run_directory.touch(run_directory.paused_marker(session))
    _ask(session, "pause")


def resume(session: SessionPaths) -> None:
    with suppress(FileNotFoundError):
        os.unlink(run_directory.paused_marker(session))
    _ask(session, "resume")


@contextmanager
def pausing(session: SessionPaths) -> Iterator[None]:
    """Pause the running commands for as long as a connection lasts, so a kill resumes them too."""
    if (connection := sockets.connect(run_directory.socket_path(session))) is None:
        yield
        return
    with connection:
        with suppress(TimeoutError):
            _exchange(connection, "hold")
        yield
        with suppress(TimeoutError):
            _exchange(connection, "release")


def stop_helper(session: SessionPaths, only_if_idle: bool = False) -> bool:
    """End the helper and its commands. Returns False if `only_if_idle` kept it from that.

    Once it returns True, nothing can start for as long as the caller has the session's lock to
    itself, and the view's files are closed.
    """
    deadline = time.monotonic() + ANSWER_SECONDS
    while has_helper(session):
        if connection := sockets.connect(run_directory.socket_path(session), any_owner=True):
            when = "idle" if only_if_idle else "now"
            if answer := _stop(connection, when, may_kill=not only_if_idle):
                return answer == "stopped"
            deadline = time.monotonic() + ANSWER_SECONDS
        elif time.monotonic() > deadline:
            raise BusyError(
                f"the helper of session '{session.name}' neither answers nor leaves",
                f"It holds {run_directory.lock_path(session)}, "
                "and can be killed with no loss of work.",
            )
        time.sleep(_RETRY_SECONDS)
    _clear_mount(session)
    return True


def stop_all(state: str) -> None:
    """End every helper and warm server of a state directory. No pending work is lost."""
    from glob import glob

    for path in glob("projects/*/sessions/*/run", root_dir=state):
        _, key, _, name, _ = path.split("/")
        # The project's own path is not needed, and its record may be damaged.
        stop_helper(ProjectPaths("", state, os.path.join(state, "projects", key)).session(name))
    for connection in warm_servers(state):
        _stop(connection, "now", may_kill=False)  # the socket's peer is the server's starter


def warm_servers(state: str) -> Iterator[socket.socket]:
    """A connection to each running warm server, for the caller to close."""
    for name in names_in(directory := os.path.join(state, "servers")):
        path = os.path.join(directory, name)
        if name.endswith(".sock") and (connection := sockets.connect(path, any_owner=True)):
            yield connection


def _stop(connection: socket.socket, when: str, *, may_kill: bool) -> str | None:
    """Ask a helper or server to stop. Returns "stopped", "busy", or None if it left silently."""
    with connection:
        try:
            answer = _exchange(connection, "stop", when)
        except TimeoutError:
            if not may_kill or not (pid := sockets.peer_pid(connection)):
                return "busy"
            os.kill(pid, signal.SIGKILL)
            return None
    return answer.kind if answer else None


def has_helper(session: SessionPaths) -> bool:
    """Whether the session has a helper, even one that is starting or leaving."""
    return liveness.is_locked(run_directory.lock_path(session))


def _clear_mount(session: SessionPaths) -> None:
    """Unmount what a killed helper left on the host, which might outlast its directory."""
    if sys.platform == "linux" and os.path.exists(session.file("sandbox", "mount.lock")):
        from deltabox_isolation.linux.fuse import clear_mountpoint

        if os.path.basename(run_directory.mountpoint(session)) in os.listdir(session.directory):
            clear_mountpoint(run_directory.mountpoint(session))


def _ask(session: SessionPaths, *request: str) -> wire.Message | None:
    connection = sockets.connect(run_directory.socket_path(session))
    if connection is None:
        return None
    with connection:
        try:
            return _exchange(connection, *request)
        except TimeoutError:
            raise BusyError(
                f"the helper of session '{session.name}' "
                f"(process {sockets.peer_pid(connection)}) does not answer",
                "It can be killed: that ends the session's commands, and loses no work.",
            ) from None


def _exchange(connection: socket.socket, *request: str) -> wire.Message | None:
    """Send a request and return the answer, or None if the other side has left."""
    connection.settimeout(ANSWER_SECONDS)
    try:
        wire.send(connection, *request)
        return wire.receive(connection)
    except ConnectionError:
        return None
