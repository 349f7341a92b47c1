"""A warm server's child, which takes one job from a launcher (native/launcher/worker.c)."""

import fcntl
import gc
import io
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from deltabox.runtime import sockets, spawn, wire
from deltabox.runtime.sources import Sources

assert sys.platform == "linux"

_INTERRUPTED = 128 + signal.SIGINT
_REQUEST_SECONDS = 2.0  # a launcher that is stopped before it asks must not hold up the next
_SERVER_ENVIRONMENT = dict(os.environb)


class Job:
    """Creating one gives this process the caller's streams, directory, umask and environment."""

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

    def attempt(self, main: Callable[[Sequence[str]], int]) -> int:
        """Run `main` as the interpreter would a program, and return the exit status."""
        spawn.adopt_launcher(self._launcher)
        try:
            return main(self.arguments)
        except SystemExit as leaving:
            if isinstance(leaving.code, int | None):
                return leaving.code or 0
            print(leaving.code, file=sys.stderr)
        except KeyboardInterrupt:
            return _INTERRUPTED
        except Exception:
            traceback.print_exc()
        return 1

    def finish(self, status: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        # A reader of the caller's pipes should not wait while this process's memory is freed.
        os.closerange(0, 3)
        wire.send(self._launcher, "exit", status)

    def release_caller(self) -> None:
        """Let the launcher exit, and carry on without it."""
        os.close(self._lifeline)
        os.setsid()
        with self._launcher:
            wire.send(self._launcher, "exit", 0)


def _reopen_streams() -> None:
    """The server's stream objects remember that they were not terminals or pipes."""

    def reopen(fd: int, mode: str, errors: str, by_line: bool) -> io.TextIOWrapper:
        binary = open(fd, mode, closefd=False)  # noqa: SIM115
        return io.TextIOWrapper(binary, "utf-8", errors, line_buffering=by_line)

    sys.stdin = reopen(0, "rb", "surrogateescape", False)
    sys.stdout = reopen(1, "wb", "surrogateescape", os.isatty(1))
    sys.stderr = reopen(2, "wb", "backslashreplace", True)


def _replace_environment(field: bytes) -> None:
    pairs = (item.partition(b"=") for item in field.split(b"\0"))
    wanted = {name: value for name, equals, value in pairs if name and equals}
    present = _SERVER_ENVIRONMENT
    for name in present.keys() - wanted.keys():
        del os.environb[name]
    for name, value in wanted.items() - present.items():
        os.environb[name] = value
    if wanted.get(b"TZ") != present.get(b"TZ"):
        time.tzset()


def stand_by(
    listener: socket.socket,
    server: socket.socket,
    sources: Sources,
    work: Callable[[Job], None],
    withdraw: Callable[[], None],
) -> NoReturn:
    """Wait for a job and do it. `withdraw` ends the server's service."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        launcher, request = _next_request(listener, server)
        if request.kind != "job" or sources.changed():
            withdraw()
        else:
            with server, listener, suppress(ConnectionError):
                wire.send_some(server, b"+")
            gc.enable()
            work(Job(launcher, request))
    except (ConnectionError, SystemExit):  # the launcher or the server has left
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _next_request(
    listener: socket.socket, server: socket.socket
) -> tuple[socket.socket, wire.Message]:
    while server not in select.select([listener, server], [], [])[0]:
        launcher = listener.accept()[0]
        if sockets.is_trusted(launcher):
            launcher.settimeout(_REQUEST_SECONDS)
            with suppress(OSError):
                request = wire.receive(launcher)
                launcher.settimeout(None)
                return launcher, request
        launcher.close()
    raise SystemExit
