"""A worker: a warm server's child, which does jobs until the code on disk changes.

A job is one command line that a launcher (native/launcher/worker.c) hands over.

A fresh fork spends most of a small job copying the pages that it touches, so a worker takes one
job after another, as any program that uses the SDK may. It retires instead if a job left a thread
or a descriptor behind, made it grow, or ended in any way but by returning.
"""

import fcntl
import gc
import io
import os
import resource
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, NoReturn

from deltabox import _version
from deltabox.client import sockets, wire
from deltabox.client.launcher import FORWARDED_SIGNALS, adopt_launcher

_PACKAGES = ("deltabox", "deltabox_fs", "deltabox_isolation")
_UNKNOWN = -1
_EPOLLEXCLUSIVE = 1 << 28
_MAX_GROWTH_KIB = 24 << 10
_REQUEST_SECONDS = 2.0  # a launcher that is stopped before it asks must not hold a worker
_THREAD_SECONDS = 0.2
_LULL_SECONDS = 0.1
_MAX_CHORES = 16
_INTERRUPTED = 128 + signal.SIGINT
_PARTING_SECONDS = 1.0

# As the last job left it. Most calls bring much the same, so only the difference is applied.
_environment = {b"=".join(pair) for pair in os.environb.items()}
_chores: list[Callable[[], object]] = []


class CodeStamps:
    """Tells whether deltabox's code on disk has changed since it was imported.

    An installer replaces every file, so one stands for all. In a checkout any may be edited.
    """

    def __init__(self) -> None:
        self._since = time.time_ns()
        self._in_checkout = "-packages" + os.sep not in _version.__file__
        self._stamps: dict[bytes, int | None] = {}
        self._module_count = 0
        self._add(_version.__file__)
        self._add(sys.executable)

    def note_imports(self) -> None:
        if self._in_checkout and len(sys.modules) != self._module_count:
            self._module_count = len(sys.modules)
            for name, module in sys.modules.items():
                if name.partition(".")[0] in _PACKAGES and module.__file__:
                    self._add(module.__file__)

    def changed(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())

    def _add(self, file: str) -> None:
        stamp = _stamp(path := os.fsencode(file))
        # A file that changed after this process began may have been read before or after.
        doubtful = stamp is not None and self._since <= stamp <= time.time_ns()
        self._stamps.setdefault(path, _UNKNOWN if doubtful else stamp)


def _stamp(path: bytes) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


class _Lifeline:
    """A pipe that closes whatever ends the launcher, and that then kills the worker."""

    def __init__(self, fd: int, *, by_thread: bool) -> None:
        self._fd, self._watch = fd, None
        if sys.platform == "linux" and not by_thread:
            fcntl.fcntl(fd, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(fd, fcntl.F_SETFL, os.O_ASYNC)
        else:
            done, finish = os.pipe()
            self._watch = threading.Thread(target=self._wait, args=[done], daemon=True), finish
            self._watch[0].start()

    def _wait(self, done: int) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED_SIGNALS)  # they must wake the job
        if done not in select.select([self._fd, done], [], [])[0]:
            os.kill(os.getpid(), signal.SIGKILL)
        os.close(done)

    def close(self) -> None:
        if self._watch:
            thread, finish = self._watch
            os.write(finish, b".")
            thread.join()
            os.close(finish)
        os.close(self._fd)


class Job:
    """A job in hand. This process takes the caller's streams, directory, umask and environment."""

    def __init__(self, launcher: socket.socket, request: wire.Message, is_spawned: bool) -> None:
        arguments, environment, umask = request.fields
        *streams, directory, lifeline = request.fds
        self._lifeline = _Lifeline(lifeline, by_thread=is_spawned)
        self._launcher = launcher
        self.arguments = wire.split(arguments)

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
        self._lifeline.close()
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
        self._lifeline.close()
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


class WorkerConfig(NamedTuple):
    work: Callable[[Job], bool]  # returns whether the process is fit for another job
    stamps: CodeStamps
    withdraw: Callable[[], None]  # ends the server's service
    is_spawned: bool = False  # then it uses only what macOS has


def defer(chore: Callable[[], object]) -> None:
    """Do a chore when no job has come for a moment, and at the latest as the worker leaves."""
    _chores.append(chore)
    if len(_chores) > _MAX_CHORES:
        _chores.pop(0)()


def serve(server: socket.socket, config: WorkerConfig) -> NoReturn:
    try:
        descriptors, size = _descriptors(), _size()
        while (
            _do_one_job(server, config)
            and _threads_end()
            and _has_only(descriptors)
            and _size() - size < _MAX_GROWTH_KIB
        ):
            config.stamps.note_imports()
            wire.send(server, "idle")
    except (ConnectionError, TimeoutError):  # the launcher or the server has left
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            while _chores:
                _chores.pop()()
        finally:
            os._exit(0)


def _do_one_job(server: socket.socket, config: WorkerConfig) -> bool:
    # Only an idle worker has the listener, so that it closes soon after a server is killed.
    with socket.socket(fileno=wire.receive(server).fds[0]) as listener:
        launcher, request = _next_request(listener, server, config.is_spawned)
    if request.kind != "job" or config.stamps.changed():
        config.withdraw()
        return False
    with suppress(ConnectionError):
        wire.send(server, "busy")
    gc.enable()
    fit = config.work(Job(launcher, request, config.is_spawned))
    if gc.collect not in _chores:
        defer(gc.collect)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return fit


@contextmanager
def _waiting(
    listener: int, server: int, is_spawned: bool
) -> Iterator[Callable[[float | None], Collection[int]]]:
    """Yield a wait for those that are readable. With epoll, a caller wakes only one worker."""
    if sys.platform == "linux" and not is_spawned:
        with select.epoll() as waiting:
            waiting.register(listener, select.EPOLLIN | _EPOLLEXCLUSIVE)
            waiting.register(server, select.EPOLLIN)
            yield lambda seconds: dict(waiting.poll(seconds))
    else:
        yield lambda seconds: select.select([listener, server], [], [], seconds)[0]


def _next_request(
    listener: socket.socket, server: socket.socket, is_spawned: bool
) -> tuple[socket.socket, wire.Message]:
    with _waiting(listener.fileno(), server.fileno(), is_spawned) as wait:
        lull = _LULL_SECONDS
        while server.fileno() not in (ready := wait(lull if _chores else None)):
            if not ready and _chores:
                _chores.pop()()
                lull = 0
                continue
            try:
                launcher = listener.accept()[0]
            except BlockingIOError:  # another worker has it
                continue
            if sockets.is_trusted(launcher):
                launcher.settimeout(_REQUEST_SECONDS)
                with suppress(OSError):
                    request = wire.receive(launcher)
                    launcher.settimeout(None)
                    return launcher, request
            launcher.close()
    raise ConnectionAbortedError


def _threads_end() -> bool:
    """Whether a job's threads end soon. trio's idle ones, known by their name, may stay."""
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and not thread.name.startswith("Trio thread"):
            thread.join(_THREAD_SECONDS)
            if thread.is_alive():
                return False
    return True


def _has_only(descriptors: int) -> bool:
    if _descriptors() != descriptors:
        gc.collect()  # garbage may hold the rest
        return _descriptors() == descriptors
    return True


def _descriptors() -> int:
    return len(os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd"))


def _size() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10 * (sys.platform == "darwin")
