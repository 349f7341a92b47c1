"""A warm server: Python with its imports done, and workers forked from it.

The launcher starts it with its socket already listening. An idle worker waits on that socket at
all times, so no fork lies in a caller's way. The server never runs a job itself. It leaves when
idle, when its socket is removed, and when a worker finds that the code on disk has changed.

On macOS, where forking Python is unsafe, it *spawns* each worker instead: that is this module
again, which does its own imports.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

from deltabox.client import sockets, wire
from deltabox.client.run_directory import CHECK_SECONDS, identity, idle_seconds
from deltabox.warm import worker

_LISTENER_FD = 3  # in a spawned worker, its connection to the server
_QUIET_SECONDS = 0.1
_SWEEP_ABOVE = 8  # files
_KEPT_WORKERS = 2  # after a burst: one for the next job, and one so that it causes no fork


class _Role(NamedTuple):
    work: Callable[[worker.Job], bool]
    afterwards: Callable[[], None] = lambda: None  # at the first quiet moment


def _load_verbs(path: str) -> _Role:
    from deltabox.cli.main import collect_seldom, main
    from deltabox.cli.verbs import warm
    from deltabox.client.command import use_helper_server
    from deltabox.session.trash import deferring, delete

    def run_verb(taken: worker.Job) -> bool:
        ended: list[str] = []
        try:
            with deferring(ended):
                return taken.run(main)
        finally:
            for directory in ended:
                worker.defer(partial(delete, directory))

    directory, name = os.path.split(path)
    use_helper_server(os.path.join(directory, name.replace("verbs", "helpers")))
    warm()
    collect_seldom()
    return _Role(run_verb)


def _load_helpers(path: str) -> _Role:
    from deltabox.helper import daemon
    from deltabox.warm import preload

    def become_helper(taken: worker.Job) -> bool:
        taken.release_caller()
        fit = daemon.serve(taken.arguments)
        worker.release_streams()
        return fit

    preload.load_essentials()
    return _Role(become_helper, afterwards=preload.load_rest)


class _Address:
    """The server's socket, for as long as no other has taken its place."""

    def __init__(self, path: str, known: str) -> None:
        self._path, self._identity = path, known

    def is_current(self) -> bool:
        return str(identity(self._path) or "gone") == self._identity

    def withdraw(self) -> None:
        with suppress(OSError), sockets.starting_lock(os.path.dirname(self._path)):
            if self.is_current():
                _remove(self._path)


def _load(role: str, path: str, address: _Address) -> tuple[_Role, worker.WorkerConfig]:
    stamps = worker.CodeStamps()
    try:
        loaded = {"verbs": _load_verbs, "helpers": _load_helpers}[role](path)
    except BaseException:
        address.withdraw()
        raise
    stamps.note_imports()
    return loaded, worker.WorkerConfig(loaded.work, stamps, address.withdraw)


def _be_spawned_worker(role: str, path: str, known: str) -> NoReturn:
    server = socket.socket(fileno=_LISTENER_FD)
    server.set_inheritable(False)
    _, config = _load(role, path, _Address(path, known))
    gc.freeze()
    worker.serve(server, config._replace(is_spawned=True))


class Server:
    def __init__(self, role: str, path: str, way: str = "fork") -> None:
        self._path = path
        self._listener = socket.socket(fileno=_LISTENER_FD)
        self._listener.set_inheritable(False)
        self._listener.setblocking(False)
        self._address = _Address(path, known := str(identity(path)))
        self._worker_arguments = role, path, "worker", known
        # A worker leaves when its socket closes, once any job that it has is done.
        self._workers: dict[int, socket.socket] = {}
        self._idle: list[int] = []
        self._events = select.poll()
        self._loaded = _load(role, path, self._address) if way == "fork" else None

    def serve(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        last_use, patience, loaded = time.monotonic(), idle_seconds(), False
        try:
            self._add_worker()
            self._sweep()
            while self._address.is_current() and time.monotonic() - last_use < patience:
                if not self._idle:
                    self._add_worker()
                wait = min(CHECK_SECONDS if loaded else _QUIET_SECONDS, patience)
                events = self._events.poll(1000 * wait)
                if not events and not loaded:
                    if self._loaded:
                        self._loaded[0].afterwards()
                        self._loaded[1].stamps.note_imports()
                    loaded = True
                elif not events:
                    for fd in self._idle[_KEPT_WORKERS:]:
                        self._dismiss(fd)
                for fd, _ in events:
                    last_use = time.monotonic()
                    if not self._hear(fd):
                        return
        finally:
            self._address.withdraw()

    def _add_worker(self) -> None:
        # Or a worker's collector would write to, and so copy, every page that it inherits.
        gc.freeze()
        ours, theirs = socket.socketpair()
        if self._loaded is None:
            python = [sys.executable, "-E", "-P", "-X", "utf8", "-m", __spec__.name]
            os.posix_spawn(
                python[0],
                [*python, *self._worker_arguments],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), _LISTENER_FD)],
                setsigdef=[signal.SIGCHLD],
            )
        elif os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (ours, self._listener, *self._workers.values()):
                inherited.close()
            worker.serve(theirs, self._loaded[1])
        theirs.close()
        self._workers[ours.fileno()] = ours
        self._events.register(ours, select.POLLIN)
        self._put_to_wait(ours.fileno())

    def _put_to_wait(self, fd: int) -> None:
        self._idle.append(fd)
        with suppress(ConnectionError):
            wire.send(self._workers[fd], "listen", fds=[self._listener.fileno()])

    def _hear(self, fd: int) -> bool:
        """Take a worker's news. Returns False if an idle one died: its successors might too."""
        try:
            news = wire.receive(self._workers[fd]).kind
        except ConnectionError:
            if fd in self._idle:
                return False
            news = "gone"
        if news == "idle":
            self._put_to_wait(fd)
        elif news == "busy":
            self._idle.remove(fd)
        else:
            self._dismiss(fd)
        return True

    def _dismiss(self, fd: int) -> None:
        with suppress(ValueError):
            self._idle.remove(fd)
        self._events.unregister(fd)
        self._workers.pop(fd).close()

    def _sweep(self) -> None:
        """Remove the sockets of killed servers whose kind of caller never came back."""
        directory = os.path.dirname(self._path)
        with suppress(OSError), sockets.starting_lock(directory):
            paths = [os.path.join(directory, name) for name in os.listdir(directory)]
            for path in paths if len(paths) > _SWEEP_ABOVE else ():
                if not path.endswith(".sock"):
                    continue
                if connection := sockets.connect(path, any_owner=True):
                    connection.close()
                else:
                    _remove(path)


def _remove(path: str) -> None:
    os.unlink(path)
    log = path.removesuffix(".sock") + ".log"
    with suppress(FileNotFoundError):
        if not os.path.getsize(log):
            os.unlink(log)


if __name__ == "__main__":
    gc.disable()  # imports make no garbage worth the search
    if sys.argv[3] == "worker":
        _be_spawned_worker(sys.argv[1], sys.argv[2], sys.argv[4])
    Server(*sys.argv[1:]).serve()
    os._exit(0)
