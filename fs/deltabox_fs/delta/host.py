"""Looks at a host directory tree that follow no symlink in it."""

import errno
import os
import sys

assert sys.platform == "linux"

_STEP = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Host:
    """Paths come as a trusted absolute `root` and an `inner` path, which is walked step by step."""

    def __init__(self) -> None:
        self._last: tuple[bytes, bytes] | None = None
        self._fd = -1

    def locate(self, root: bytes, inner: bytes) -> tuple[int, bytes]:
        """A descriptor of the entry's directory, good until the next call, and its name there."""
        directory, _, name = inner.rpartition(b"/")
        if self._last != (root, directory):
            self.forget()
            fd = os.open(root, _STEP)
            for part in directory.split(b"/") if directory else ():
                try:
                    step = os.open(part, _STEP, dir_fd=fd)
                finally:
                    os.close(fd)
                fd = step
            self._last, self._fd = (root, directory), fd
        return self._fd, name or b"."

    def lstat(self, root: bytes, inner: bytes) -> os.stat_result | None:
        try:
            fd, name = self.locate(root, inner)
            return os.lstat(name, dir_fd=fd)
        except OSError as error:
            if error.errno in ABSENT:
                return None
            raise

    def readlink(self, root: bytes, inner: bytes) -> bytes:
        fd, name = self.locate(root, inner)
        return os.readlink(name, dir_fd=fd)

    def open(self, root: bytes, inner: bytes, flags: int = 0) -> int:
        fd, name = self.locate(root, inner)
        return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | flags, dir_fd=fd)

    def names(self, root: bytes, inner: bytes) -> list[bytes]:
        try:
            fd = self.open(root, inner, os.O_DIRECTORY)
        except OSError as error:
            if error.errno in ABSENT:
                return []
            raise
        try:
            return [os.fsencode(name) for name in os.listdir(fd)]
        finally:
            os.close(fd)

    def forget(self) -> None:
        """Drop the remembered directory, which someone may move. Call it between operations."""
        if self._last is not None:
            os.close(self._fd)
            self._last = None
