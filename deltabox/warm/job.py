"""A job: one command line that a launcher (native/launcher/worker.c) hands to a worker."""

import fcntl
import io
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress

from deltabox.client import wire
from deltabox.client.launcher import FORWARDED_SIGNALS, adopt_launcher

assert sys.platform == "linux"

_INTERRUPTED = 128 + signal.SIGINT
_PARTING_SECONDS = 1.0

# As the last job left it. Most calls bring much the same, so only the difference is applied.
_environment = {b"=".join(pair) for pair in os.environb.items()}


class Job:
    """A job in hand. This process takes the caller's streams, directory, umask and environment."""

    def __init__(self, launcher: socket.socket, request: wire.Message) -> None:
        arguments, environment, umask = request.fields
        *streams, directory, self._lifeline = request.fds
        self._launcher = launcher
        self.arguments = wire.split(arguments)

        # Whatever ends the launcher closes this pipe, and the kernel then kills the worker.
        fcntl.fcntl(self._lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)

        os.fchdir(directory)
        os.umask(int(umask))
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        wire.close_all([*streams, directory])
        _reopen_streams()
        _replace_environment(environment)
        sys.argv = ["deltabox", *self.arguments]
        wire.send(launcher, "taken", os.getpid())

    def run(self, main: Callable[[Sequence[str]], int]) -> bool:
        """Run `main` as the interpreter would a program. Returns whether it ended in order."""
        adopt_launcher(self._launcher)
        status, orderly = 1, False
        try:
            status = main(self.arguments)
            orderly = status != _INTERRUPTED  # an interrupt can cut any clean-up short
        except SystemExit as leaving:
            status = leaving.code if isinstance(leaving.code, int) else int(bool(leaving.code))
        except KeyboardInterrupt:
            status = _INTERRUPTED
        except Exception:
            traceback.print_exc()
        self._finish(status)
        return orderly

    def _finish(self, status: int) -> None:
        """Hand back the status, and let go of all that was the caller's."""
        for number in FORWARDED_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        release_streams()
        os.close(self._lifeline)
        with self._launcher:
            wire.send(self._launcher, "exit", status)
            # Until it has gone it may pass on a signal, which must not reach the next job.
            self._launcher.settimeout(_PARTING_SECONDS)
            self._launcher.recv(1)
        _reopen_streams()  # and so drop any output that could not be written
        for number in FORWARDED_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def release_caller(self) -> None:
        """Let the launcher exit, and carry on without it."""
        os.close(self._lifeline)
        if os.getsid(0) != os.getpid():
            os.setsid()
        with self._launcher:
            wire.send(self._launcher, "exit", 0)


def release_streams() -> None:
    """Flush and give up the caller's streams, and leave its directory."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd in range(3):
        os.dup2(nothing, fd)
    os.close(nothing)
    os.chdir("/")


def _reopen_streams() -> None:
    """Make new stream objects: the server's remember that they were not terminals or pipes."""

    def reopen(fd: int, mode: str, errors: str, by_line: bool) -> io.TextIOWrapper:
        binary = open(fd, mode, closefd=False)  # noqa: SIM115
        return io.TextIOWrapper(binary, "utf-8", errors, line_buffering=by_line)

    sys.stdin = reopen(0, "rb", "surrogateescape", False)
    sys.stdout = reopen(1, "wb", "surrogateescape", os.isatty(1))
    sys.stderr = reopen(2, "wb", "backslashreplace", True)


def _replace_environment(field: bytes) -> None:
    global _environment
    wanted = set(field.split(b"\0"))
    for item in _environment - wanted:
        os.environb.pop(item.partition(b"=")[0], None)
    for item in wanted - _environment:
        name, equals, value = item.partition(b"=")
        if name and equals:
            os.environb[name] = value
    if any(item.startswith(b"TZ=") for item in wanted ^ _environment):
        time.tzset()
    _environment = wanted
