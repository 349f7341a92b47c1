"""Asking after a session's commands, and stopping or pausing them. None of it starts a helper."""

import json
import os
import signal
import socket
from contextlib import suppress
from typing import NamedTuple

from deltabox.errors import BusyError, UnavailableError
from deltabox.runtime import facts, sockets, wire
from deltabox.state.layout import SessionPaths

# Longer than a supervisor takes to give up on a process that cannot be killed.
ANSWER_SECONDS = 15.0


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


def gaps(session: SessionPaths) -> list[str]:
    """The protections that the session's latest sandbox lacked, a line each."""
    return facts.load_facts(session).gaps


def last_active(session: SessionPaths) -> float | None:
    """When a command last ended, in a session that has a time-to-live."""
    try:
        return os.stat(facts.active_marker(session)).st_mtime
    except FileNotFoundError:
        return None


def is_paused(session: SessionPaths) -> bool:
    return os.access(facts.paused_marker(session), os.F_OK)


def pause(session: SessionPaths) -> None:
    """Stop the session's processes and their time limits, and refuse new commands."""
    facts.make_run_directory(session)
    facts.touch(facts.paused_marker(session))
    _ask(session, "pause")


def resume(session: SessionPaths) -> None:
    with suppress(FileNotFoundError):
        os.unlink(facts.paused_marker(session))
    _ask(session, "resume")


def stop_helper(session: SessionPaths, only_if_idle: bool = False) -> bool:
    """End the helper and its commands. Returns False if `only_if_idle` kept it from that.

    Once it returns True, nothing can start for as long as the caller has the session's lock to
    itself, and the view's files are closed.
    """
    return _stop(facts.socket_path(session), "idle" if only_if_idle else "now")


def stop_all(state: str) -> None:
    """End every helper and warm server of a state directory. No pending work is lost."""
    from glob import glob

    for path in glob("projects/*/sessions/*/run/helper.sock", root_dir=state):
        _stop(os.path.join(state, path), "now")
    for path in glob("servers/*.sock", root_dir=state):
        _stop(os.path.join(state, path), "now")


def refuse_inside_session() -> None:
    if name := os.environ.get("DELTABOX_INSIDE"):
        raise UnavailableError(
            f"this command is running inside the session '{name}', where deltabox is not available",
            "A session cannot review or publish itself: run deltabox from outside it.",
        )


def _stop(path: str, when: str) -> bool:
    connection = sockets.connect(path)
    if connection is None:
        return True
    with connection:
        try:
            answer = _exchange(connection, "stop", when)
        except TimeoutError:
            if when == "idle" or not (pid := sockets.peer_pid(connection)):
                return False
            if os.path.basename(path) == "helper.sock":  # a server's socket names its starter
                os.kill(pid, signal.SIGKILL)
            return True
    return answer is None or answer.kind != "busy"


def _ask(session: SessionPaths, request: str) -> wire.Message | None:
    connection = sockets.connect(facts.socket_path(session))
    if connection is None:
        return None
    with connection:
        try:
            return _exchange(connection, request)
        except TimeoutError:
            raise BusyError(
                f"the helper of session '{session.name}' "
                f"(process {sockets.peer_pid(connection)}) does not answer",
                "It can be killed: that ends the session's commands, and loses no work.",
            ) from None


def _exchange(connection: socket.socket, *request: str) -> wire.Message | None:
    """None if the other side has left."""
    connection.settimeout(ANSWER_SECONDS)
    try:
        wire.send(connection, *request)
        return wire.receive(connection)
    except ConnectionError:
        return None
