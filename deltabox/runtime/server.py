"""A warm server: Python with its imports done, forking a worker for each job. Linux only.

The launcher starts it with its socket already listening, and a spare worker waits on that socket
at all times, so no fork lies in a caller's way. The server never runs a job itself, and so keeps
nothing of one caller's for the next. It leaves when idle, when its socket is removed, and when a
worker finds that the code on disk has changed.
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

from deltabox.runtime import worker
from deltabox.runtime.idle import CHECK_SECONDS, idle_seconds
from deltabox.runtime.sources import Sources

_LISTENER_FD = 3


def _load_verbs() -> Callable[[worker.Job], None]:
    from deltabox.cli.main import main, warm

    warm()
    return lambda job: job.finish(job.attempt(main))


def _load_helpers() -> Callable[[worker.Job], None]:
    from deltabox.runtime import helper

    def become_helper(job: worker.Job) -> None:
        job.release_caller()
        helper.main(job.arguments)

    helper.warm()
    return become_helper


class Server:
    def __init__(self, path: str, role: str) -> None:
        self._path = path
        self._listener = socket.socket(fileno=_LISTENER_FD)
        self._listener.set_inheritable(False)
        self._identity = os.stat(path).st_ino
        started = time.time_ns()
        try:
            self._work = {"verbs": _load_verbs, "helpers": _load_helpers}[role]()
        except BaseException:
            self._withdraw()
            raise
        self._sources = Sources(loaded_after_ns=started)

    def serve(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        # Or a worker's collector would write to, and so copy, every page that it inherits.
        gc.freeze()
        while self._see_spare_off():
            pass

    def _see_spare_off(self) -> bool:
        """Fork a spare and wait for it to take a job. Returns whether to go on."""
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            ours.close()
            worker.stand_by(self._listener, theirs, self._sources, self._work, self._withdraw)
        theirs.close()
        with ours:  # the spare leaves when this closes
            deadline = time.monotonic() + idle_seconds()
            while not select.select([ours], [], [], min(CHECK_SECONDS, idle_seconds()))[0]:
                if time.monotonic() >= deadline or not self._is_current():
                    self._withdraw()
                    return False
            if not ours.recv(1):  # it was killed, or has withdrawn the server
                self._withdraw()
        return self._is_current()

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
