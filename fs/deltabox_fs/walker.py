"""Reaching into a directory tree by descriptors, one name at a time, following no symlink.

Whoever controls the tree can thus never lead a caller out of it, and PATH_MAX is no limit. A path
with `..` in it finds nothing. A directory that is open stays the same one if it is moved or
replaced, until `close`.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress

DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a FIFO must not make the reader wait
ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)  # missing, or behind a file or a link
MAX_OPEN = 64
_STRIDE = 32


def open_directory(at: int | None, name: bytes) -> int:
    return os.open(name, DIRECTORY, dir_fd=at)


def exists(path: bytes, at: int | None = None) -> bool:
    """As `os.path.lexists`, in a third of the time where the answer is no."""
    return os.access(path, os.F_OK, dir_fd=at, follow_symlinks=False)


def chmod_at(at: int | None, name: bytes, mode: int) -> None:
    try:
        os.chmod(name, stat.S_IMODE(mode), dir_fd=at, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # how Python says that it is a symlink
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name) from None


class Walker:
    """Finds a path `inner` below a directory `root`, the way to which is trusted.

    It keeps the directories of the last walk open, since neighbouring paths share most of them.
    A directory's descriptor is good until the next call. `enter` opens each directory, and gets
    None and the whole path for a root.
    """

    def __init__(self, enter: Callable[[int | None, bytes], int] = open_directory) -> None:
        self._enter = enter
        self._root = b""
        self._chain: list[tuple[bytes, int]] = []  # each lies above the next; paths end in /
        self._last: bytes | None = None  # the path that led to the end of the chain

    def close(self) -> None:
        """Close the directories. The next call opens what it needs again."""
        self._last = None
        while self._chain:
            os.close(self._chain.pop()[1])

    def directory(self, root: bytes, inner: bytes) -> int:
        """Raises FileNotFoundError unless it is a directory, as are all on the way."""
        chain = self._chain
        if root != self._root:
            self.close()
            self._root = root
        elif inner == self._last:
            return chain[-1][1]
        self._last, wanted = None, inner + b"/"
        while chain and not wanted.startswith(chain[-1][0]):
            os.close(chain.pop()[1])
        try:
            if not chain:
                chain.append((b"", self._enter(None, root)))
            path, fd = chain[-1]
            for name in inner[len(path) :].split(b"/"):
                if name == b"..":
                    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
                if name:
                    path, fd = path + name + b"/", self._enter(fd, name)
                    chain.append((path, fd))
                    if len(chain) > _STRIDE:
                        self._close_one()
        except OSError as error:
            error.filename = root.rstrip(b"/") + b"/" + inner
            if error.errno in (errno.ENOTDIR, errno.ELOOP):
                raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), error.filename) from None
            raise
        self._last = inner
        return fd

    def _close_one(self) -> None:
        """Far from the chain's end, keep one in each stride: the way back up then starts nearby."""
        chain = self._chain
        if chain[-_STRIDE][0].count(b"/") % _STRIDE:
            os.close(chain.pop(-_STRIDE)[1])
        elif len(chain) > MAX_OPEN:
            os.close(chain.pop(0)[1])

    def locate(self, root: bytes, inner: bytes) -> tuple[int, bytes]:
        """The directory that holds an entry, and its name there. The root is its own `.`."""
        above, _, name = inner.rpartition(b"/")
        return self.directory(root, inner if name == b".." else above), name or b"."

    def lstat(self, root: bytes, inner: bytes) -> os.stat_result | None:
        try:
            at, name = self.locate(root, inner)
            return os.lstat(name, dir_fd=at)
        except FileNotFoundError:
            return None

    def nearest(self, root: bytes, inner: bytes) -> os.stat_result | None:
        """The stat of the last directory that can be reached on the way to `inner`, or of that."""
        with suppress(FileNotFoundError, PermissionError):
            self.directory(root, inner)
        return os.fstat(self._chain[-1][1]) if self._chain else None

    def readlink(self, root: bytes, inner: bytes) -> bytes:
        at, name = self.locate(root, inner)
        return os.readlink(name, dir_fd=at)

    def open(self, root: bytes, inner: bytes, flags: int = FILE) -> int:
        """A descriptor that the caller closes."""
        at, name = self.locate(root, inner)
        return os.open(name, flags, dir_fd=at)

    def names(self, root: bytes, inner: bytes) -> list[bytes]:
        """The names in a directory, in no order; none if it is no directory."""
        try:
            fd = self.open(root, inner, DIRECTORY)
        except OSError as error:
            if error.errno in ABSENT:
                return []
            raise
        try:
            return list(map(os.fsencode, os.listdir(fd)))
        finally:
            os.close(fd)


def discard(directory: bytes) -> None:
    """Remove a directory that nothing is writing to, however deep and whatever its modes."""
    try:
        top = os.open(directory, DIRECTORY)
    except FileNotFoundError:
        return
    try:
        os.fchmod(top, 0o700)
        # Subdirectories are moved up to the top, so that two descriptors reach any depth.
        pending = _empty(top, top)
        while pending:
            name = pending.pop()
            fd = os.open(name, DIRECTORY, dir_fd=top)
            try:
                pending += _empty(fd, top)
            finally:
                os.close(fd)
            os.rmdir(name, dir_fd=top)
    finally:
        os.close(top)
    os.rmdir(directory)


def _empty(fd: int, top: int) -> list[bytes]:
    moved = []
    for found in list(os.scandir(fd)):
        name = os.fsencode(found.name)
        with suppress(FileNotFoundError):
            if found.is_dir(follow_symlinks=False):
                chmod_at(fd, name, 0o700)
                fresh = os.urandom(8).hex().encode()
                os.rename(name, fresh, src_dir_fd=fd, dst_dir_fd=top)
                moved.append(fresh)
            else:
                os.unlink(name, dir_fd=fd)
    return moved
