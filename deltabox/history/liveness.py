"""Whether the helper that recorded a command's start is still alive to record its end.

Each helper locks one byte of a shared file, and the kernel lets go of it when the helper dies.
Closing the file would too, so a helper never calls `is_present`.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from deltabox.state.layout import ProjectPaths


@contextmanager
def announced(project: ProjectPaths) -> Iterator[int]:
    """Mark this helper as alive, and yield the token that stands for it."""
    token, fd = int.from_bytes(os.urandom(6)), _open(project)
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, token)
        yield token
    finally:
        os.close(fd)


def is_present(project: ProjectPaths, token: int) -> bool:
    fd = _open(project)
    try:
        fcntl.lockf(fd, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, token)
    except (BlockingIOError, PermissionError):
        return True
    finally:
        os.close(fd)
    return False


def _open(project: ProjectPaths) -> int:
    return os.open(project.file("history.helpers"), os.O_RDWR | os.O_CREAT, 0o600)
