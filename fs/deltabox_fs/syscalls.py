"""Renames, copies, syncs and preallocation that `os` lacks, or lacks in some builds of Python.

Some filesystems (NFS, 9p, many FUSE ones) take no rename flags. There `exchange` returns False,
and `rename_noreplace` looks first, which leaves a short race.
"""

import ctypes
import errno
import os
import struct
import sys
from functools import cache

_EXCHANGE = 0x2
_KEEP_SIZE = 0x1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_NO_FLAGS = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}

if sys.platform == "darwin":
    from deltabox_fs.darwin.libsystem import RENAME_EXCL as _NOREPLACE
    from deltabox_fs.darwin.libsystem import full_fsync as _flush
    from deltabox_fs.darwin.libsystem import renameatx_np as _renameat2
else:
    _NOREPLACE = 0x1
    _flush = os.fsync

    @cache
    def _libc() -> ctypes.CDLL:
        return ctypes.CDLL(None, use_errno=True)

    def _renameat2(from_dir: int, old: bytes, to_dir: int, new: bytes, flags: int) -> None:
        call = getattr(_libc(), "renameat2", None)  # an older musl has none
        if call is None or call(from_dir, old, to_dir, new, flags):
            number = ctypes.get_errno() if call else errno.ENOSYS
            raise OSError(number, os.strerror(number), new)


def _rename(from_dir: int, from_name: bytes, to_dir: int, to_name: bytes, flags: int) -> bool:
    try:
        _renameat2(from_dir, from_name, to_dir, to_name, flags)
    except OSError as error:
        if error.errno not in _NO_FLAGS:
            raise
        return False
    return True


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


def preallocate(fd: int, size: int) -> None:
    """Reserve space, which makes filling a file quicker. `posix_fallocate` may write it all."""
    if sys.platform == "linux" and sys.maxsize >> 32:
        _libc().fallocate(fd, _KEEP_SIZE, ctypes.c_int64(0), ctypes.c_int64(size))


def copy_in_kernel(source: int, target: int, offset: int, size: int) -> int:
    """`copy_file_range` to the same offset. Raises ENOSYS where there is no such call."""
    call = None
    if sys.platform == "linux":
        call = getattr(_libc(), "copy_file_range", None)
    if call is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    at, to = (ctypes.byref(ctypes.c_int64(offset)) for _ in range(2))
    most = ctypes.c_size_t(min(size, 1 << 30))  # so that the result fits an int
    while (copied := call(source, at, target, to, most, 0)) < 0:
        if (number := ctypes.get_errno()) != errno.EINTR:
            raise OSError(number, os.strerror(number))
    return int(copied)


def sync_filesystem(path: str) -> None:
    """Make all that has been written to the filesystem of `path` outlast a power cut."""
    fd = os.open(path, os.O_RDONLY)
    try:
        if sys.platform != "linux" or _libc().syncfs(fd):
            os.sync()
        flush_drive(fd)
    finally:
        os.close(fd)


def birth_time_ns(path: bytes) -> int | None:
    """When a file was made, by `statx`. None if it is gone, or no such time is kept."""
    call = None
    if sys.platform == "linux":
        call = getattr(_libc(), "statx", None)
    answer = ctypes.create_string_buffer(256)
    if call is None or call(_AT_FDCWD, path, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer):
        return None
    mask, seconds, nanoseconds = struct.unpack_from("=I76xqI", answer)
    return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else None


def flush_drive(fd: int) -> None:
    """Sync `fd`, and make sure that all synced before it has left the drive's cache."""
    _flush(fd)
