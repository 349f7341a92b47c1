"""A warm server: Python with its imports done, and workers forked from it. Linux only.

The launcher starts it with its socket already listening. An idle worker waits on that socket at
all times, so no fork lies in a caller's way. The server never runs a job itself. It leaves when
idle, when its socket is removed, and when a worker finds that the code on disk has changed.
"""

import fcntl
import gc
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from deltabox.runtime import wire, worker
from deltabox.runtime.idle import CHECK_SECONDS, idle_seconds
from deltabox.runtime.job import Job
from deltabox.runtime.sources import Sources

assert sys.platform == "linux"

_LISTENER_FD = 3
_KEPT_WORKERS = 2  # after a burst: one for the next job, and one so that it causes no fork


def _load_verbs() -> Callable[[Job], bool]:
    from deltabox.cli.main import main, warm
    from deltabox.session.trash import deferring

    def run_verb(job: Job) -> bool:
        with deferring():  # an ended session is deleted once the caller has its answer
            return job.run(main)

    warm()
    return run_verb


def _load_helpers() -> Callable[[Job], bool]:
    from deltabox.runtime import helper
    from deltabox.runtime.rehearsal import rehearse

    def become_helper(job: Job) -> bool:
        job.release_caller()
        helper.main(job.arguments)

    rehearse()
    return become_helper


class Server:
    def __init__(self, path: str, role: str) -> None:
        self._path = path
        self._listener = socket.socket(fileno=_LISTENER_FD)
        self._listener.set_inheritable(False)
        self._listener.setblocking(False)
        self._identity = os.stat(path).st_ino
        # A worker leaves when its socket closes, once any job that it has is done.
        self._workers: dict[int, socket.socket] = {}
        self._idle: list[int] = []
        self._events = select.poll()
        self._reusing = role == "verbs"
        sources = Sources()
        try:
            work = {"verbs": _load_verbs, "helpers": _load_helpers}[role]()
        except BaseException:
            self._withdraw()
            raise
        sources.note_imports()
        self._duties = worker.Duties(work, sources, self._withdraw)

    def serve(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        # Or a worker's collector would write to, and so copy, every page that it inherits.
        gc.freeze()
        last_use, patience = time.monotonic(), idle_seconds()
        try:
            while self._is_current() and time.monotonic() - last_use < patience:
                if not self._idle:
                    self._fork()
                events = self._events.poll(1000 * min(CHECK_SECONDS, patience))
                for fd, _ in events:
                    last_use = time.monotonic()
                    if not self._hear(fd):
                        return
                while not events and len(self._idle) > _KEPT_WORKERS:
                    self._dismiss(self._idle[-1])
        finally:
            self._withdraw()

    def _fork(self) -> None:
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (ours, self._listener, *self._workers.values()):
                inherited.close()
            worker.stand_by(theirs, self._duties)
        theirs.close()
        self._workers[ours.fileno()] = ours
        self._events.register(ours, select.POLLIN)
        self._put_to_wait(ours.fileno())

    def _put_to_wait(self, fd: int) -> None:
        self._idle.append(fd)
        with suppress(ConnectionError):
            wire.send(self._workers[fd], "listen", fds=[self._listener.fileno()])

    def _hear(self, fd: int) -> bool:
        """Returns False if an idle worker has gone: forking others could go on for ever."""
        try:
            news = wire.receive(self._workers[fd]).kind
        except ConnectionError:
            if fd in self._idle:
                return False
            news = "gone"
        if news == "idle":
            self._put_to_wait(fd)
        elif news == "busy" and self._reusing:
            self._idle.remove(fd)
        else:
            self._dismiss(fd)
        return True

    def _dismiss(self, fd: int) -> None:
        with suppress(ValueError):
            self._idle.remove(fd)
        self._events.unregister(fd)
        self._workers.pop(fd).close()

    def _is_current(self) -> bool:
        try:
            return os.stat(self._path).st_ino == self._identity
        except OSError:
            return False

    def _withdraw(self) -> None:
        """Give up the socket's name, under the lock that a launcher takes to start a successor."""
        with suppress(OSError):
            directory = os.open(os.path.dirname(self._path), os.O_RDONLY)
            try:
                fcntl.flock(directory, fcntl.LOCK_EX)
                if self._is_current():
                    os.unlink(self._path)
                    log = self._path.removesuffix(".sock") + ".log"
                    if not os.path.getsize(log):
                        os.unlink(log)
            finally:
                os.close(directory)


def main(arguments: Sequence[str]) -> None:
    role, path = arguments
    gc.disable()  # imports make no garbage worth the search
    Server(path, role).serve()
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:])
