"""Digests and copies of a file's bytes, in bounded memory."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from deltabox_fs import xattrs
from deltabox_fs.version import Hold, Kind, Stale, Version, check_unchanged, open_version

CHUNK = 1 << 20
_WINDOW = 16 * CHUNK
_QUEUED_CHUNKS = 2
_FICLONE = 0x40049409
_CANNOT = {errno.EXDEV, errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTTY, errno.EPERM}


def digest_fd(fd: int) -> str:
    from blake3 import blake3

    hasher = blake3()
    offset = 0
    while chunk := os.pread(fd, CHUNK // 4, offset):
        hasher.update(chunk)
        offset += len(chunk)
    return hasher.hexdigest()


def _digest_mapped(fd: int) -> str:
    """Digest by mmap: twice as quick for a large file, but a truncation would kill the process."""
    from mmap import ACCESS_READ, mmap

    from blake3 import blake3

    # A number, unlike AUTO, gives the hasher threads of its own, which a later fork does not miss.
    hasher = blake3(max_threads=min(os.cpu_count() or 1, 8))
    size = os.fstat(fd).st_size
    for offset in range(0, size, _WINDOW):
        with mmap(fd, min(_WINDOW, size - offset), access=ACCESS_READ, offset=offset) as window:
            hasher.update(window)
    return hasher.hexdigest()


def digested(version: Version) -> Version:
    """The version with its digest, and a live one's attributes. Stale if the bytes have moved."""
    if version.kind is not Kind.FILE or version.digest is not None:
        return version
    with open_version(version) as file:
        mapped = version.hold is Hold.MOVABLE and version.size >= _WINDOW
        digest = (_digest_mapped if mapped else digest_fd)(file.fileno())
        if version.hold is Hold.LIVE and version.xattrs is None:
            version = version._replace(xattrs=xattrs.read(file.fileno()))
        check_unchanged(version, file.fileno())
    return version._replace(digest=digest)


def with_xattrs(version: Version) -> Version:
    """The version with the attributes of its source, if that can be read."""
    if version.kind is Kind.FILE and version.xattrs is None:
        with suppress(Stale, PermissionError), open_version(version) as file:
            return version._replace(xattrs=xattrs.read(file.fileno()))
    return version


def reflink(source: int, target: int) -> bool:
    """Share `source`'s blocks with the empty file `target`, if the filesystem can."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError as error:
        if error.errno not in _CANNOT:
            raise
        return False
    return True


def copy_fd(source: int, target: int) -> None:
    """Copy into the empty file `target`: by reflink where there is one, else keeping holes."""
    if reflink(source, target):
        return
    st = os.fstat(source)
    if not _has_holes(st):
        _copy_range(source, target, 0, st.st_size)
        return
    for start, end in _stretches_of_data(source, st.st_size):
        _copy_range(source, target, start, end)
    os.ftruncate(target, st.st_size)


def _stretches_of_data(fd: int, size: int) -> Iterator[tuple[int, int]]:
    if sys.platform == "darwin":  # APFS calls a compressed file, or unflushed data, a hole
        for start in range(0, size, CHUNK):
            if os.pread(fd, CHUNK, start).strip(b"\0"):
                yield start, min(start + CHUNK, size)
    else:
        end = 0
        while end < size:
            try:
                start = os.lseek(fd, end, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                break
            yield start, (end := os.lseek(fd, start, os.SEEK_HOLE))


def copy_and_digest(source: int, target: int) -> str:
    """As `copy_fd`, with another processor digesting the bytes on their way."""
    st = os.fstat(source)
    if _has_holes(st):
        copy_fd(source, target)
        return digest_fd(source)
    if reflink(source, target):
        return digest_fd(source)
    from concurrent.futures import Future, ThreadPoolExecutor

    from blake3 import blake3

    from deltabox_fs.syscalls import preallocate

    preallocate(target, st.st_size)
    hasher, offset = blake3(), 0
    queued: list[Future[blake3]] = []
    with ThreadPoolExecutor(1) as thread, open(target, "wb", closefd=False) as copy:
        while chunk := os.pread(source, min(CHUNK, st.st_size - offset), offset):
            queued.append(thread.submit(hasher.update, chunk))
            offset += copy.write(chunk)
            if len(queued) > _QUEUED_CHUNKS:
                queued.pop(0).result()
    return hasher.hexdigest()


def copy_to(source: int, path: bytes) -> int:
    """Make `path` a private copy of an open file, and return a descriptor of it."""
    if sys.platform == "darwin":
        from deltabox_fs.darwin.libsystem import clone_fd

        if clone_fd(source, None, path):
            os.chmod(path, 0o600)
            return os.open(path, os.O_RDWR)
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        copy_fd(source, fd)
    except BaseException:
        os.close(fd)
        raise
    return fd


def _has_holes(st: os.stat_result) -> bool:
    return st.st_blocks * 512 < st.st_size


def _copy_range(source: int, target: int, offset: int, end: int) -> None:
    from deltabox_fs.syscalls import copy_in_kernel

    try:
        while offset < end:
            if not (copied := copy_in_kernel(source, target, offset, end - offset)):
                return
            offset += copied
    except OSError as error:
        if error.errno not in _CANNOT:
            raise
    while chunk := os.pread(source, min(CHUNK, end - offset), offset):
        offset += os.pwrite(target, chunk, offset)


def copy_xattrs(source: int | None, target: int, chosen: xattrs.Xattrs | None = None) -> None:
    """Make the `chosen` attributes, else those of `source`, the only ones of `target`, if it can.

    On macOS those that are not `user.` ones, such as Finder's, are copied too.
    """
    try:
        if sys.platform == "darwin" and source is not None:
            import xattr

            for name, value in xattr.xattr(source).items():
                xattr.xattr(target).set(name, value)
        if chosen is None and source is not None:
            chosen = xattrs.read(source)
        if chosen is not None:
            xattrs.assign(target, chosen)
    except OSError as error:
        if error.errno not in _CANNOT | {errno.ENOTSUP}:
            raise


def copy_out(version: Version, target: bytes) -> None:
    """Copy a file version's bytes to a new private file. Raises Stale if they move meanwhile."""
    with open_version(version) as source, open(target, "xb", buffering=0) as copy:
        copy_fd(source.fileno(), copy.fileno())
        check_unchanged(version, source.fileno())
