"""Commands in a session, with their input and output in this process."""

import math
import os
import select
import selectors
import threading
from contextlib import ExitStack, suppress
from typing import IO, Any

from deltabox.client.command import Command, CommandSpec, start_command
from deltabox.client.command import require_timeout as require_timeout
from deltabox.client.control import running
from deltabox.client.run_directory import login_marker
from deltabox.errors import UsageError
from deltabox.history.output import OutputRecorder, Redactor
from deltabox.sdk import cancellation, operations
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import Handle
from deltabox.sdk.operations import Stream
from deltabox.sdk.results import CommandResult
from deltabox.session.access import make_ready
from deltabox.session.start import require_settings
from deltabox.session.stop import note_use
from deltabox.text import encoded

_CHUNK = 1 << 16
_CANCEL_POLL_MS = 100


def launch(handle: Handle, given: operations.Command, **how: Any) -> Command:
    """Start a command. `how` has more fields of its `CommandSpec`, such as its streams."""
    command, env = given.command, dict(given.env or {})
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    argv = [os.fsdecode(word) for word in argv]
    cwd = os.path.join(handle.paths.project.root, os.fsdecode(handle.inner(given.cwd or ".")))
    spec = CommandSpec(
        argv, os.path.normpath(cwd), env=env, timeout=given.timeout, actor=handle.actor, **how
    )
    try:
        with handle.held(start_default=True) as held:
            if handle.agreed_with != held.record.id:  # someone else may have started it anew
                require_settings(held, handle.settings)
            make_ready(held)
            note_use(held)
            return start_command(handle.paths, spec)
    except BaseException:
        handle.tidy()
        raise


def attach(handle: Handle, given: operations.Command, **how: Any) -> CommandResult:
    """Run a command on this program's terminal, and wait for it."""
    return _finish(handle, launch(handle, given, foreground=True, **how))


def _finish(handle: Handle, command: Command) -> CommandResult:
    try:
        with explaining():
            outcome = command.wait()
            if os.path.exists(login_marker(handle.paths)):
                running(handle.paths)  # the helper answers once it has dealt with the end
            return CommandResult(**outcome._asdict())
    finally:
        handle.tidy()


def _descriptor(file: IO[Any]) -> int:
    try:
        return file.fileno()
    except ValueError:
        raise UsageError(
            "stdin is closed, or is a file with no descriptor", "Give its bytes instead."
        ) from None


class _Tail:
    """The last bytes of an output stream, up to a limit."""

    def __init__(self, stream: Stream, limit: int) -> None:
        self.stream, self._limit = stream, limit
        self.kept = bytearray()
        self.dropped = 0

    def add(self, data: bytes) -> None:
        self.kept += data
        excess = int(max(len(self.kept) - self._limit, 0))  # a caller may write 1e6
        del self.kept[:excess]
        self.dropped += excess


class Piped:
    """A started command whose streams are pipes. Exactly one call of `pump` must follow."""

    def __init__(self, handle: Handle, given: operations.Exec) -> None:
        stdin, max_output = given.stdin, given.max_output
        if not max_output >= 0:
            raise UsageError(
                f"max_output cannot be negative or nan, and is {max_output}",
                "Give 0 to keep no output.",
            )
        self._handle, self._on_output = handle, given.on_output
        self._tails: dict[int, _Tail] = {}
        self._feed: IO[bytes] | None = None
        self._unsent = memoryview(b"")
        with explaining(), ExitStack() as theirs, ExitStack() as ours:
            if isinstance(stdin, bytes | str) or stdin is None:
                self._unsent = memoryview(encoded(stdin or b""))
                source, feed = os.pipe()
                theirs.callback(os.close, source)
                self._feed = ours.enter_context(open(feed, "wb", buffering=0))
                os.set_blocking(feed, False)
            else:
                source = _descriptor(stdin)
            sinks = []
            for tail in _Tail("stdout", max_output), _Tail("stderr", max_output):
                reader, writer = os.pipe()
                theirs.callback(os.close, writer)
                ours.callback(os.close, reader)
                os.set_blocking(reader, False)
                self._tails[reader] = tail
                sinks.append(writer)
            self.command = launch(handle, given, stdin=source, stdout=sinks[0], stderr=sinks[1])
            self._descriptors = ours.pop_all()
        redactor = Redactor(given.env or {})
        self._history = OutputRecorder(handle.paths, handle.actor, self.command.id, redactor)

    def pump(self) -> CommandResult:
        """Move input and output until the command ends. Any exception ends the command."""
        with self._descriptors, cancellation.on_cancel(self.command.cancel):
            try:
                self._until_ended()
                for reader in self._tails:  # by now no writer is left, so this is finite
                    while self._read(reader):
                        pass
            except BaseException:
                self.command.cancel()
                raise
            finally:
                self._history.close()
                result = _finish(self._handle, self.command)
        out, err = self._tails.values()
        return result._replace(
            stdout=bytes(out.kept),
            stderr=bytes(err.kept),
            stdout_dropped=out.dropped,
            stderr_dropped=err.dropped,
        )

    def _until_ended(self) -> None:
        ended = self.command.fileno()
        with selectors.PollSelector() as selector:
            for fd in ended, *self._tails:
                selector.register(fd, selectors.EVENT_READ)
            if self._feed is not None:
                selector.register(self._feed, selectors.EVENT_WRITE)
            while True:
                for key, _ in selector.select():
                    if key.fd == ended:
                        return
                    if key.fd in self._tails:
                        if self._read(key.fd) == b"":
                            selector.unregister(key.fd)
                    elif self._feed and not self._write(key.fd):
                        selector.unregister(key.fd)
                        self._feed.close()

    def _read(self, reader: int) -> bytes | None:
        try:
            data = os.read(reader, _CHUNK)
        except BlockingIOError:
            return None
        tail = self._tails[reader]
        tail.add(data)
        self._history.add(tail.stream, data)
        if data and self._on_output:
            self._on_output(tail.stream, data)
        return data

    def _write(self, feed: int) -> bool:
        """Send some input. Returns whether there is more to send."""
        try:
            with suppress(BlockingIOError):
                self._unsent = self._unsent[os.write(feed, self._unsent[:_CHUNK]) :]
        except BrokenPipeError:
            return False
        return bool(self._unsent)


class Process:
    """A command from `Session.spawn`. It ends when this program does, if not before.

    As a context manager, it cancels a command that is still running at the end of the block.
    """

    def __init__(self, handle: Handle, given: operations.Spawn) -> None:
        self._feed: IO[bytes] | None = None
        self._writing = threading.Lock()  # guards `_feed`, and keeps each write in one piece
        with explaining(), ExitStack() as theirs, ExitStack() as unless_started:
            if given.stream_stdin:
                if given.stdin is not None:
                    raise UsageError("stdin cannot go with stream_stdin", "Send it with write.")
                source, feed = os.pipe()
                given.stdin = theirs.enter_context(open(source, "rb", buffering=0))
                self._feed = unless_started.enter_context(open(feed, "wb", buffering=0))
                os.set_blocking(feed, False)
            piped = Piped(handle, given)
            unless_started.pop_all()
        self._command = piped.command
        self._ended = threading.Event()
        self._waiters: list[threading.Event] = []
        self._outcome: CommandResult | BaseException | None = None
        threading.Thread(target=self._pump, args=[piped], name="deltabox", daemon=True).start()

    @property
    def id(self) -> str:
        return self._command.id

    def poll(self) -> CommandResult | None:
        """The result, or None while the command runs. Raises what `on_output` raised."""
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def wait(self, timeout: float | None = None) -> CommandResult:
        """Raises TimeoutError if the command still runs after `timeout` seconds, and lets it."""
        if timeout is not None and math.isnan(timeout):
            raise UsageError("a timeout cannot be nan", "Leave it out for no limit.")
        woken = threading.Event()
        self._waiters.append(woken)
        with cancellation.on_cancel(woken.set):
            if not self._ended.is_set():
                woken.wait(timeout and min(timeout, threading.TIMEOUT_MAX))
        self._waiters.remove(woken)
        cancellation.check()
        if (result := self.poll()) is None:
            raise TimeoutError(f"the command is still running after {timeout} seconds")
        return result

    def write(self, data: bytes | str) -> bool:
        """Send input, and wait while the pipe is full. False if the command no longer reads."""
        unsent = memoryview(encoded(data))
        with self._writing:
            if self._feed is None:
                raise UsageError("the command's input is not open", "Spawn it with stream_stdin.")
            writable = select.poll()
            while unsent and not self._feed.closed:
                cancellation.check()
                writable.register(self._feed, select.POLLOUT)
                writable.poll(_CANCEL_POLL_MS)
                try:
                    unsent = unsent[self._feed.write(unsent) or 0 :]
                except BrokenPipeError:
                    self._feed.close()
        return not unsent

    def close_stdin(self) -> None:
        """End the input of a command that was spawned with `stream_stdin`."""
        with self._writing:
            if self._feed is not None:
                self._feed.close()

    def cancel(self) -> None:
        """End the command and all that it started. Its result says `cancelled`."""
        self._command.cancel()

    def signal(self, number: int) -> None:
        self._command.signal(number)

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._ended.wait()

    def _pump(self, piped: Piped) -> None:
        try:
            self._outcome = piped.pump()
        except BaseException as error:
            self._outcome = error
        self._ended.set()
        for waiter in self._waiters.copy():
            waiter.set()
        self.close_stdin()
