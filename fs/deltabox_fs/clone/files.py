"""File operations on a view's own trees: copy, overwrite and compare."""

import os
import stat
import sys

from deltabox_fs.clone.listing import Entry
from deltabox_fs.content import CHUNK, copy_fd, copy_xattrs
from deltabox_fs.walker import chmod_at
from deltabox_fs.xattrs import Xattrs

CLONEFILE = sys.platform == "darwin"
_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def copy_file(
    source: int, at: int | None, name: bytes, mode: int, mtime_ns: int, xattrs: Xattrs | None = None
) -> None:
    """Create `name` with the bytes of `source`, and its xattrs unless others are given."""
    if CLONEFILE and xattrs is None:
        from deltabox_fs.darwin.libsystem import clone_fd

        if clone_fd(source, at, name):  # it has the source's mode, which may keep us out
            chmod_at(at, name, mode)
            os.utime(name, ns=(mtime_ns, mtime_ns), dir_fd=at, follow_symlinks=False)
            return
    fd = os.open(name, _NEW, 0o600, dir_fd=at)
    try:
        copy_fd(source, fd)
        copy_xattrs(source, fd, xattrs)
        os.fchmod(fd, stat.S_IMODE(mode))
        os.utime(fd, ns=(mtime_ns, mtime_ns))
    finally:
        os.close(fd)


def make_special(at: int | None, name: bytes, entry: Entry) -> bool:
    """Create a symlink or a FIFO. False for a socket or a device, which cannot be copied."""
    if stat.S_ISLNK(entry.mode):
        os.symlink(entry.target, name, dir_fd=at)
    elif stat.S_ISFIFO(entry.mode):
        os.mkfifo(name, dir_fd=at)
        chmod_at(at, name, entry.mode)
    else:
        return False
    os.utime(name, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=at, follow_symlinks=False)
    return True


class Writers:
    """Tells whether a file is open for writing. macOS is asked once, and tells of no mapping."""

    def __init__(self) -> None:
        self._files: set[tuple[int, int]] | None = None

    def of(self, fd: int) -> bool:
        if sys.platform == "linux":
            import fcntl
            import signal

            try:
                # An open during the lease is announced by a signal; the usual one would kill us.
                fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except OSError as error:
                return isinstance(error, BlockingIOError)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            return False
        else:
            from deltabox_fs.darwin.libproc import files_being_written

            if self._files is None:
                self._files = files_being_written()
            st = os.fstat(fd)
            return (st.st_dev, st.st_ino) in self._files


def overwrite(source: int, at: int, name: bytes, entry: Entry) -> None:
    """Make an existing file a copy of `source`, so that those who have it open see that."""
    chmod_at(at, name, 0o600)
    fd = os.open(name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_TRUNC, dir_fd=at)
    try:
        copy_fd(source, fd)
        copy_xattrs(source, fd)
        os.fchmod(fd, stat.S_IMODE(entry.mode))
        os.utime(fd, ns=(entry.mtime_ns, entry.mtime_ns))
    finally:
        os.close(fd)


def same_bytes(one: int, other: int) -> bool:
    offset = 0
    while (chunk := os.pread(one, CHUNK // 4, offset)) == os.pread(other, CHUNK // 4, offset):
        if not chunk:
            return True
        offset += len(chunk)
    return False
