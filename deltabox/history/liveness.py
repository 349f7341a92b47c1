"""Locks that tell whether a helper is alive, and so can still record its commands' ends.

Each helper locks one byte of a shared file, and the kernel lets go of it when the helper dies.
Closing the file would too, so a helper never calls `is_present`.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from deltabox.state.layout import ProjectPaths

_FILE = "history.helpers"


@contextmanager
def announced(project: ProjectPaths) -> Iterator[int]:
    """Mark this helper as alive, and yield the token that stands for it."""
    token = int.from_bytes(os.urandom(6))
    fd = os.open(project.file(_FILE), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, token)
        yield token
    finally:
        os.close(fd)


def is_present(project: ProjectPaths, token: int) -> bool:
    return is_locked(project.file(_FILE), length=1, start=token)


def is_locked(path: str, length: int = 0, start: int = 0) -> bool:
    """Whether another process holds an exclusive `lockf` on these bytes, by default on any."""
    try:
        with open(path, "rb", buffering=0) as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, length, start)
            except (BlockingIOError, PermissionError):
                return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False
