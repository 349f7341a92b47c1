"""Looks at a host directory tree that follow no symlink in it."""

import errno
import os
import sys
from contextlib import suppress

from deltabox_fs.casefold import Folding, folding_of

_STEP = os.O_DIRECTORY | os.O_NOFOLLOW
if sys.platform == "linux":
    _STEP |= os.O_PATH  # which needs no permission to read
_OPEN_DIRECTORIES = 32
ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Host:
    """Paths come as a trusted absolute `root` and an `inner` path, which is walked step by step."""

    def __init__(self, project: bytes) -> None:
        """In `project`, a name finds an entry only as it is listed, even if the disk is lax."""
        self.folding = Folding()
        with suppress(OSError):
            self.folding = folding_of(project)
        self._lax_root = project if self.folding else None
        self._open: dict[tuple[bytes, bytes], int] = {}
        self._listings: dict[tuple[int, int], frozenset[str]] = {}  # by inode and ctime

    def locate(self, root: bytes, inner: bytes) -> tuple[int, bytes]:
        """A descriptor of the entry's directory, good until the next call, and its name there."""
        directory, _, name = inner.rpartition(b"/")
        missing = []
        while (fd := self._open.get((root, directory))) is None and directory:
            missing.append(directory)
            directory = directory.rpartition(b"/")[0]
        if fd is None:
            fd = self._remember(root, b"", os.open(root, _STEP))
        for directory in reversed(missing):
            step = directory.rpartition(b"/")[2]
            if root == self._lax_root:
                self._require_listed(fd, step)
            fd = self._remember(root, directory, os.open(step, _STEP, dir_fd=fd))
        if name and root == self._lax_root:
            self._require_listed(fd, name)
        return fd, name or b"."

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
        """Close the directories, which someone may move. Call it between operations."""
        while self._open:
            os.close(self._open.popitem()[1])

    def _require_listed(self, directory: int, name: bytes) -> None:
        os.lstat(name, dir_fd=directory)
        st = os.fstat(directory)
        key = st.st_ino, st.st_ctime_ns
        if os.fsdecode(name) in self._listings.get(key, ()):
            return
        if len(self._listings) >= _OPEN_DIRECTORIES:
            self._listings.clear()
        self._listings[key] = frozenset(os.listdir(f"/proc/self/fd/{directory}"))
        if os.fsdecode(name) not in self._listings[key]:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), name)

    def _remember(self, root: bytes, directory: bytes, fd: int) -> int:
        if len(self._open) >= _OPEN_DIRECTORIES:
            self.forget()
        self._open[root, directory] = fd
        return fd


def read_xattrs(where: bytes) -> tuple[tuple[bytes, bytes], ...]:
    """A file's `user.` attributes, read without opening it."""
    if sys.platform != "linux":
        raise NotImplementedError("the fuse view runs on Linux only")
    try:
        names = map(os.fsencode, os.listxattr(where, follow_symlinks=False))
        return tuple(
            (name, os.getxattr(where, name, follow_symlinks=False))
            for name in sorted(names)
            if name.startswith(b"user.")
        )
    except OSError as error:
        if error.errno not in (*ABSENT, errno.EOPNOTSUPP, errno.ENODATA, errno.EACCES):
            raise
        return ()
