"""A file's `user.` extended attributes, which count as part of its version, as its mode does.

The others carry privileges or belong to the host.
"""

import errno
import os
import struct
import sys

Xattrs = tuple[tuple[bytes, bytes], ...]  # sorted by name

PREFIX = b"user."
UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)
_LENGTH = struct.Struct("<H")
_MAX_PACKED_BYTES = (1 << 16) - 1

if sys.platform == "linux":
    from os import getxattr, listxattr, removexattr, setxattr

    _GONE = errno.ENODATA
else:
    from xattr import getxattr, listxattr, removexattr, setxattr

    _GONE = errno.ENOATTR


def read(fd: int) -> Xattrs:
    """Read them. There are none on a filesystem without any, or of a file that may not be read."""
    found = []
    try:
        for name in sorted(map(os.fsencode, listxattr(fd))):
            try:
                if name.startswith(PREFIX):
                    found.append((name, getxattr(fd, name)))
            except OSError as error:
                if error.errno != _GONE:
                    raise
    except OSError as error:
        if error.errno not in (*UNSUPPORTED, errno.EACCES):
            raise
    return tuple(found)


def read_at(directory: int, name: bytes) -> Xattrs | None:
    """Read those of a file or directory. None if it cannot be opened."""
    try:
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.EIO):
            raise
        return None
    try:
        return read(fd)
    finally:
        os.close(fd)


def assign(fd: int, wanted: Xattrs) -> None:
    """Make these a file's only attributes. The file's mode must let its owner write."""
    present = dict(read(fd))
    for name in present.keys() - dict(wanted).keys():
        removexattr(fd, name)
    for name, value in wanted:
        if name.startswith(PREFIX) and present.get(name) != value:
            setxattr(fd, name, value)


def differing(one: Xattrs | None, other: Xattrs | None) -> list[bytes]:
    """The names that are set, changed or removed. None, for unknown, differs from nothing."""
    if one is None or other is None or one == other:
        return []
    return sorted({name for name, _ in set(one) ^ set(other)})


def pack(xattrs: Xattrs) -> bytes:
    """Pack them as native/tree/walk.c does. Empty if they do not fit a record of a listing."""
    if sum(len(name) + 3 + len(value) for name, value in xattrs) > _MAX_PACKED_BYTES:
        return b""
    return b"".join(name + b"\0" + _LENGTH.pack(len(value)) + value for name, value in xattrs)


def unpack(packed: bytes) -> Xattrs:
    found = []
    while packed:
        name, _, rest = packed.partition(b"\0")
        end = _LENGTH.size + _LENGTH.unpack_from(rest)[0]
        found.append((name, rest[_LENGTH.size : end]))
        packed = rest[end:]
    return tuple(found)
