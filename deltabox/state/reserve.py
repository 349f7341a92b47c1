"""Space set aside in the state, so that the verbs which free space work on a full disk."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

RESERVE_BYTES = 1 << 20
_FREE_SHARE = 8  # it takes no more than this fraction of what is free

T = TypeVar("T")


def is_full(error: BaseException | None) -> bool:
    """Whether a full disk or a quota caused this error."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return error is not None and is_full(error.__cause__)


def is_nearly_full(state: str) -> bool:
    disk = os.statvfs(state)
    return disk.f_bavail < min(RESERVE_BYTES / disk.f_frsize, disk.f_blocks / 20)


def replenish(state: str) -> None:
    path = os.path.join(state, "reserve")
    with suppress(OSError):
        if os.path.exists(path) and os.path.getsize(path) == RESERVE_BYTES:
            return
        disk = os.statvfs(state)
        wanted = min(RESERVE_BYTES, disk.f_bavail * disk.f_frsize // _FREE_SHARE)
        with open(path, "ab", buffering=0) as file:
            file.write(os.urandom(max(wanted - file.tell(), 0)))  # zeros could be compressed


@contextmanager
def released(state: str) -> Iterator[None]:
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(state, "reserve"))
    try:
        yield
    finally:
        replenish(state)


def with_room(state: str, work: Callable[[], T]) -> T:
    """Do `work`. If the disk is full, do it again with the reserve released."""
    try:
        return work()
    except Exception as error:
        if not is_full(error):
            raise
    with released(state):
        return work()
