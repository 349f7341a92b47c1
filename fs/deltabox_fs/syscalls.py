"""Renames and syncs that `os` lacks, the same on Linux and macOS.

Some filesystems (NFS, 9p, many FUSE ones) take no rename flags. There `exchange` returns False,
and `rename_noreplace` looks first, which leaves a short race.
"""

import errno
import os
import sys
from functools import cache
from typing import Any

if sys.platform == "darwin":
    _RENAME, _NOREPLACE = "renameatx_np", 0x4
else:
    _RENAME, _NOREPLACE = "renameat2", 0x1
_EXCHANGE = 0x2
_NO_FLAGS = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


@cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def _rename(from_dir: int, from_name: bytes, to_dir: int, to_name: bytes, flags: int) -> bool:
    call = getattr(_libc(), _RENAME, None)
    if call is None:
        return False
    if call(from_dir, from_name, to_dir, to_name, flags) == 0:
        return True
    from ctypes import get_errno

    number = get_errno()
    if number in _NO_FLAGS:
        return False
    raise OSError(number, os.strerror(number), to_name)


def exchange(a_dir: int, a_name: bytes, b_dir: int, b_name: bytes) -> bool:
    """Swap two entries in one step. False, with nothing done, if the filesystem cannot."""
    return _rename(a_dir, a_name, b_dir, b_name, _EXCHANGE)


def rename_noreplace(from_dir: int, from_name: bytes, to_dir: int, to_name: bytes) -> None:
    if _rename(from_dir, from_name, to_dir, to_name, _NOREPLACE):
        return
    try:
        os.lstat(to_name, dir_fd=to_dir)
    except FileNotFoundError:
        os.rename(from_name, to_name, src_dir_fd=from_dir, dst_dir_fd=to_dir)
    else:
        raise OSError(errno.EEXIST, os.strerror(errno.EEXIST), to_name)


def same_mount(a_dir: int, b_dir: int) -> bool:
    """Whether a rename can cross between two directories."""
    if os.fstat(a_dir).st_dev != os.fstat(b_dir).st_dev:
        return False
    # Two bind mounts share a device. Linux compares the mounts before it looks at the names.
    absent = b".deltabox-stage-probe"
    try:
        os.rename(absent, absent, src_dir_fd=a_dir, dst_dir_fd=b_dir)
    except OSError as error:
        return error.errno != errno.EXDEV
    return True


def flush_drive(fd: int) -> None:
    """Sync `fd`, and make sure that all synced before it has left the drive's cache."""
    os.fsync(fd)
    if sys.platform == "darwin":
        import fcntl

        fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
