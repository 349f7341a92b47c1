"""The client's side of a command: ask the session's helper for it, signal it and wait for it."""

import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from deltabox import errors
from deltabox.client import launcher, run_directory, sockets, wire
from deltabox.client.wire import FAILED, Ending
from deltabox.errors import DeltaboxError, UnavailableError, UsageError
from deltabox.state.layout import SessionPaths

MAX_COMMAND_BYTES = 4 << 20  # of arguments and environment; the kernel's own limit is near

_ORDER_CANCEL = 255
_MAX_TIMEOUT_MS = 1 << 52
_ATTEMPTS = 3
_LOG_TAIL_BYTES = 2000
_MAX_LOG_BYTES = 1 << 20
_LOAD_SECONDS = 20.0

_helper_server: str | None = None


class CommandSpec(NamedTuple):
    argv: Sequence[str]
    cwd: str  # absolute, as the host names it; outside the project, the project's top is used
    environ: Mapping[str, str] | None = None  # the caller's (None: os.environ); policy filters it
    env: Mapping[str, str] | None = None  # set as given, as by --env
    timeout: float | None = None
    stdin: int = 0  # descriptors, which stay the caller's to close
    stdout: int = 1
    stderr: int = 2
    # The command is this process's job: it gets the terminal, `wait` passes signals on to it, and
    # gaps and denials are printed. Main thread only.
    foreground: bool = False
    # It outlives the caller, with no input and its output in `Command.log`. Do not `wait`.
    detach: bool = False
    actor: str = ""
    auto_commit: str = ""  # the terms on which an agent's tasks land, as JSON


class Outcome(NamedTuple):
    status: int  # what `deltabox exec` exits with
    exit_code: int | None  # the command's own, if it exited; 126 or 127 if it could not start
    signal: int | None  # what ended it otherwise
    timed_out: bool
    cancelled: bool
    failure: str | None  # why deltabox failed (status 125)
    duration: float
    denials: tuple[str, ...]  # after a failure: what the policy refused, a line each


class Command:
    """A running command. Dropping it, or the death of this process, ends the command."""

    def __init__(self, run: wire.Message, grant: wire.Message, log: str | None) -> None:
        foreground = run.fields[0] == b"foreground"
        self.id = grant.fields[0].decode()
        self.log = log
        self._started = time.monotonic()
        self._outcome: Outcome | None = None
        self._waiting = threading.Lock()
        # macOS can shut a socket down that is closed while it travels to another process.
        self._travelling = open(os.dup(run.fds[-1]), "rb", buffering=0)  # noqa: SIM115
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(True)
        self._forwarding = ExitStack()
        with theirs:
            theirs.setblocking(True)
            self._runner = launcher.start_runner(theirs, foreground=foreground)
        # A signal that comes as the command starts is the command's, and waits its turn.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, launcher.FORWARDED_SIGNALS)
        try:
            with suppress(ConnectionError):  # the runner is dead, which the outcome will say
                for message in (run, grant):
                    wire.send(self._channel, message.kind, *message.fields, fds=message.fds)
            if foreground:
                self._forward_signals()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if log is not None:
            self._await_start(log)

    def __del__(self) -> None:
        self._channel.close()
        self._travelling.close()

    def fileno(self) -> int:
        """A descriptor that is readable once `wait` would not block."""
        return self._channel.fileno()

    def wait(self) -> Outcome:
        """Wait until the command and all that it started have ended."""
        with self._waiting, self._forwarding:
            if self._outcome is None:
                self._outcome = self._read_outcome(self._next_message())
            return self._outcome

    def signal(self, number: int) -> None:
        """Send it a signal. Safe from any thread, and after the end."""
        if number not in signal.valid_signals():
            raise UsageError(f"{number} is not a signal")
        self._order(number)

    def cancel(self) -> None:
        """End it as a timeout would. Safe from any thread, and after the end."""
        self._order(_ORDER_CANCEL)

    def _order(self, byte: int) -> None:
        with suppress(OSError):
            wire.send_some(self._channel, bytes([byte]))

    def _forward_signals(self) -> None:
        for number in launcher.FORWARDED_SIGNALS:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                before = signal.signal(number, lambda number, _: self._order(number))
                self._forwarding.callback(signal.signal, number, before)

    def _await_start(self, log: str) -> None:
        message = self._next_message()
        if message is None or message.kind != "started":
            outcome = self._read_outcome(message)
            with open(log, errors="replace") as file:
                said = file.readline().strip().removeprefix("deltabox: ")
            os.unlink(log)
            error = UnavailableError(outcome.failure or said)
            error.exit_status = outcome.status
            raise error

    def _next_message(self) -> wire.Message | None:
        try:
            message = wire.receive(self._channel)
        except ConnectionError:
            message = None
        self._travelling.close()
        if self._runner is not None:
            self._runner.wait()
        return message

    def _read_outcome(self, message: wire.Message | None) -> Outcome:
        duration = time.monotonic() - self._started
        if message is None:
            failure = "the process that ran the command was killed, which ended the command"
            return Outcome(FAILED, None, None, False, False, failure, duration, ())
        status, wait_status, ending, interrupted = map(int, message.fields[:4])
        if interrupted:
            launcher.pass_on_interrupt_at_exit()
        code = os.waitstatus_to_exitcode(wait_status)
        ran = ending != Ending.NEVER_STARTED
        return Outcome(
            status,
            exit_code=code if ran and code >= 0 else None,
            signal=-code if ran and code < 0 else None,
            timed_out=ending == Ending.TIMED_OUT,
            cancelled=ending == Ending.CANCELLED,
            failure=os.fsdecode(message.fields[4]) or None,
            duration=duration,
            denials=tuple(wire.split(message.fields[5])),
        )


def start_command(session: SessionPaths, spec: CommandSpec) -> Command:
    """Start the helper if need be, then the command. Raises DeltaboxError if neither can run.

    The caller shares the session lock during this call, and need not hold it afterwards.
    """
    mode = "detached" if spec.detach else "foreground" if spec.foreground else "background"
    timeout_ms = _milliseconds(spec.timeout)
    begin = ("begin", wire.PROTOCOL, session.project.root, mode, spec.actor, spec.cwd)
    landing = [spec.auto_commit] if spec.auto_commit else []
    helper, grant = _ask_helper(session, *begin, *_checked_lists(spec), *landing)
    with helper, ExitStack() as stack:
        stack.callback(wire.close_all, grant.fds)
        streams, log = [spec.stdin, spec.stdout, spec.stderr], None
        if spec.detach:
            log = session.file("run", f"detached-{grant.fields[0].decode()}.log")
            nothing = stack.enter_context(open(os.devnull, "rb")).fileno()
            output = stack.enter_context(open(log, "ab")).fileno()
            streams = [nothing, output, output]
        terms = [mode.encode(), b"%d" % timeout_ms]
        return Command(wire.Message("run", terms, [*streams, helper.fileno()]), grant, log)


def require_timeout(timeout: float | None) -> None:
    if timeout is not None and not timeout > 0:
        raise UsageError(
            f"a timeout must be above zero, not {timeout:g}", "Leave it out for no limit."
        )


def _milliseconds(timeout: float | None) -> int:
    require_timeout(timeout)
    return 0 if timeout is None else math.ceil(min(timeout * 1000, _MAX_TIMEOUT_MS))


def _checked_lists(spec: CommandSpec) -> tuple[bytes, bytes, bytes]:
    explicit = spec.env or {}
    if not spec.argv:
        raise UsageError("the command is empty")
    if any(not name or "=" in name for name in explicit):
        raise UsageError("the name of an environment variable cannot be empty or hold '='")
    environ = os.environ if spec.environ is None else spec.environ
    lists = wire.join(spec.argv), wire.join_environment(environ), wire.join_environment(explicit)
    counts = len(spec.argv), len(environ), len(explicit)
    if tuple(items.count(0) for items in lists) != counts or "\0" in spec.cwd:
        raise UsageError("a command, its directory and its environment cannot hold a NUL character")
    if sum(map(len, lists)) > MAX_COMMAND_BYTES:
        raise UsageError(
            f"the command and its environment are over {MAX_COMMAND_BYTES >> 20} MiB",
            "Pass the data in a file or on standard input.",
        )
    return lists


def use_helper_server(path: str) -> None:
    """Have helpers forked by the warm server at this socket, which a warm worker knows."""
    global _helper_server
    _helper_server = path


def ask_helper(session: SessionPaths, *request: wire.Field) -> wire.Message:
    """Start the helper if need be, and return its answer. The caller shares the session lock."""
    connection, answer = _ask_helper(session, *request)
    connection.close()
    return answer


def _ask_helper(session: SessionPaths, *request: wire.Field) -> tuple[socket.socket, wire.Message]:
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
            launcher.run_launcher(*launch, stdin=theirs, stderr=log, own_session=True).wait()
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
