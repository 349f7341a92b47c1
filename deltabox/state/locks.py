"""File locks, taken in one order. The kernel drops a dead holder's, so none goes stale."""

import fcntl
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum

from deltabox.errors import BusyError
from deltabox.state.layout import ProjectPaths, SessionPaths

NAME_HOLDER_AFTER_SECONDS = 2.0


class Rank(IntEnum):
    ADMISSION = 1  # per project: sessions are created and removed
    SESSION = 2  # shared while a session is in use, exclusive to end it
    OPERATION = 3  # per session: one change to its pending work at a time
    PUBLISH = 4  # per project: exclusive to change it, shared to take a baseline
    REGISTRY = 5  # the list of projects


class LockOrderError(AssertionError):
    """A bug that could deadlock."""


class _Held(threading.local):
    def __init__(self) -> None:
        self.ranks: list[Rank] = []


_held = _Held()
os.register_at_fork(after_in_child=lambda: setattr(_held, "ranks", []))


def admission_lock(project: ProjectPaths) -> "Lock":
    return Lock(Rank.ADMISSION, project.file("admission.lock"), shared=False)


def session_lock(session: SessionPaths, *, shared: bool = True, wait: bool = True) -> "Lock":
    return Lock(Rank.SESSION, session.file("session.lock"), shared, wait)


def operation_lock(session: SessionPaths, *, shared: bool = False) -> "Lock":
    return Lock(Rank.OPERATION, session.file("operation.lock"), shared)


def registry_lock(state: str) -> "Lock":
    return Lock(Rank.REGISTRY, os.path.join(state, "registry.lock"), shared=False)


@contextmanager
def unranked_lock(fd: int, *, wait: bool = True) -> Iterator[None]:
    """Lock an open file or directory exclusively, and close it afterwards.

    The order is not checked, so the caller must know why this cannot deadlock. Without `wait`,
    a lock that is taken raises BlockingIOError.
    """
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        _release(fd)


def _release(fd: int) -> None:
    # Closing alone would leave the lock with any child that inherited the descriptor.
    fcntl.flock(fd, fcntl.LOCK_UN)
    os.close(fd)


class Lock:
    """A ranked file lock, for `with`. With `wait` false it raises BusyError instead of waiting."""

    def __init__(self, rank: Rank, path: str, shared: bool, wait: bool = True) -> None:
        self._rank, self._path, self._shared, self._wait = rank, path, shared, wait
        self._fd = -1

    def __enter__(self) -> None:
        if _held.ranks and max(_held.ranks) >= self._rank:
            raise LockOrderError(f"{self._rank.name} taken while holding {max(_held.ranks).name}")
        self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            self._acquire()
        except BaseException:
            os.close(self._fd)
            raise
        _held.ranks.append(self._rank)

    def __exit__(self, *_: object) -> None:
        _held.ranks.remove(self._rank)
        _release(self._fd)

    def _acquire(self) -> None:
        mode = fcntl.LOCK_SH if self._shared else fcntl.LOCK_EX
        try:
            fcntl.flock(self._fd, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if not self._wait:
                raise BusyError(
                    f"{self._describe()} is in use", "Try again when that process is done."
                ) from None
            timer = threading.Timer(NAME_HOLDER_AFTER_SECONDS, self._name_holder)
            timer.daemon = True
            timer.start()
            try:
                fcntl.flock(self._fd, mode)
            finally:
                timer.cancel()
        with suppress(OSError):  # a full disk must not keep anyone from freeing space
            os.pwrite(self._fd, b"%-10d" % os.getpid(), 0)

    def _describe(self) -> str:
        holder = os.pread(self._fd, 10, 0).decode(errors="replace").strip() or "unknown"
        return f"the {self._rank.name.lower()} lock (last taken by process {holder})"

    def _name_holder(self) -> None:
        print(f"deltabox: waiting for {self._describe()}", file=sys.stderr, flush=True)
