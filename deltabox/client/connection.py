"""Connect to a session's helper, and start it if there is none."""

import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress

from deltabox import errors
from deltabox.client import run_directory, sockets, wire
from deltabox.client.launcher import run_launcher
from deltabox.errors import DeltaboxError, UnavailableError
from deltabox.state.layout import SessionPaths

_ATTEMPTS = 3
_LOG_TAIL_BYTES = 2000
_MAX_LOG_BYTES = 1 << 20
_LOAD_SECONDS = 20.0

_helper_server: str | None = None


def use_helper_server(path: str) -> None:
    """Have helpers forked by the warm server at this socket, which a warm worker knows."""
    global _helper_server
    _helper_server = path


def ask_helper(session: SessionPaths, *request: wire.Field) -> tuple[socket.socket, wire.Message]:
    """Send a request, and return the connection with the first answer. A refusal is raised.

    A helper that is leaving hangs up without having acted, and the request goes to the next.
    """
    path = run_directory.socket_path(session)
    for _ in range(_ATTEMPTS):
        connection = sockets.connect(path)
        if connection is None:
            with sockets.starting_lock(run_directory.make_run_directory(session)):
                connection = sockets.connect(path) or _start_helper(session)
                answer = _exchange(connection, request)
        else:
            answer = _exchange(connection, request)
        if answer is not None:
            return connection, answer
    raise _lost(session)


def _exchange(connection: socket.socket, request: tuple[wire.Field, ...]) -> wire.Message | None:
    try:
        # A helper that could not start has answered and gone, perhaps before the request is sent.
        with suppress(ConnectionError):
            wire.send(connection, *request)
        answer = wire.receive(connection)
        if answer.kind == "refused":
            raise _refusal(answer)
    except BaseException as error:
        connection.close()
        if isinstance(error, ConnectionError):
            return None
        raise
    return answer


def _refusal(answer: wire.Message) -> DeltaboxError:
    name, message, hint = map(os.fsdecode, answer.fields)
    kind: type[DeltaboxError] = getattr(errors, name, DeltaboxError)
    return kind(message, hint or None)


def _start_helper(session: SessionPaths) -> socket.socket:
    """Start a helper, and return its first connection, which is its standard input."""
    log = os.open(run_directory.log_path(session), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    ours, theirs = socket.socketpair()
    ours.setblocking(True)
    project = session.project
    try:
        if os.fstat(log).st_size > _MAX_LOG_BYTES:
            os.ftruncate(log, 0)
        arguments = project.state, project.root, session.name
        if not _offer_to_server(arguments, theirs, log):
            launch = ("--internal-helper", sys.executable, *arguments)
            run_launcher(*launch, stdin=theirs, stderr=log, own_session=True).wait()
    except BaseException:
        ours.close()
        raise
    finally:
        theirs.close()
        os.close(log)
    return ours


def _offer_to_server(arguments: Sequence[str], first: socket.socket, log: int) -> bool:
    """Ask the warm server for a helper as native/launcher/worker.c does, sparing a launcher."""
    server = None if _helper_server is None else sockets.connect(_helper_server)
    if server is None:
        return False
    lifeline = os.pipe()
    nothing, top = os.open(os.devnull, os.O_WRONLY), os.open("/", os.O_RDONLY)
    try:
        server.settimeout(_LOAD_SECONDS)
        job = "job", wire.join(arguments), wire.join_environment(os.environ), 0o077
        wire.send(server, *job, fds=[first.fileno(), nothing, log, top, lifeline[0]])
        return [wire.receive(server).kind for _ in range(2)] == ["taken", "exit"]
    except (ConnectionError, TimeoutError):
        return False
    finally:
        server.close()
        wire.close_all([*lifeline, nothing, top])


def _lost(session: SessionPaths) -> DeltaboxError:
    path, last = run_directory.log_path(session), b""
    with suppress(OSError, IndexError), open(path, "rb") as log:
        log.seek(max(0, os.path.getsize(path) - _LOG_TAIL_BYTES))
        last = b": " + log.read().splitlines()[-1]
    return UnavailableError(
        f"the helper of session '{session.name}' does not answer{os.fsdecode(last)}",
        f"No work is lost. See {path}, and `deltabox doctor`.",
    )
