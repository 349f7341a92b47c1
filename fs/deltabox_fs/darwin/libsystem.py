"""The file calls of macOS that Python's `os` lacks.

Quirks:
- `AT_FDCWD` is -2, and the rename flags differ from Linux's: 0x1 is not "no replace".
- ENOTSUP and EOPNOTSUPP are two numbers, and a volume that cannot clone may give either.
- A clone never overwrites, and loses set-id bits. An open file's mode may still refuse one.
- `fsync` leaves the data in the drive's cache; `F_FULLFSYNC` empties that cache for every file.
"""

import ctypes
import os
import struct
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_ulong
from functools import cache

AT_FDCWD = -2
CLONE_NOFOLLOW = 0x1
CLONE_NOOWNERCOPY = 0x2
RENAME_SWAP = 0x2
RENAME_EXCL = 0x4
F_FULLFSYNC = 51
ATTR_CMN_NAME = 0x1
FSOPT_NOFOLLOW = 0x1

EACCES = 13
EXDEV = 18
EINVAL = 22
ENOTTY = 25
ENOTSUP = 45
EOPNOTSUPP = 102

LIBRARY = "/usr/lib/libSystem.B.dylib"

_CLONE_FLAGS = CLONE_NOFOLLOW | CLONE_NOOWNERCOPY
_ONLY_THE_NAME = struct.pack("HH5I", 5, 0, ATTR_CMN_NAME, 0, 0, 0, 0)  # a struct attrlist
_CANNOT_CLONE = (EACCES, EXDEV, ENOTSUP, EOPNOTSUPP)
_CANNOT_FLUSH = (EINVAL, ENOTTY, ENOTSUP, EOPNOTSUPP)


@cache
def _load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path, use_errno=True)
    library.fclonefileat.argtypes = (c_int, c_int, c_char_p, c_uint)
    library.renameatx_np.argtypes = (c_int, c_char_p, c_int, c_char_p, c_uint)
    library.getattrlistat.argtypes = (c_int, c_char_p, c_char_p, c_char_p, c_size_t, c_ulong)
    # Variadic, and arm64 passes variadic arguments differently: only the fixed two are ever given.
    library.fcntl.argtypes = (c_int, c_int)
    return library


def _error(path: bytes | None = None, other: bytes | None = None) -> OSError:
    number = ctypes.get_errno()
    return OSError(number, os.strerror(number), path, None, other)


def _at(directory: int | None) -> int:
    return AT_FDCWD if directory is None else directory


def clone_fd(source: int, directory: int | None, name: bytes) -> bool:
    """Make `name` a clone of the open file. False if that cannot be: copy the bytes instead."""
    if _load(LIBRARY).fclonefileat(source, _at(directory), name, _CLONE_FLAGS) == 0:
        return True
    if ctypes.get_errno() in _CANNOT_CLONE:
        return False
    raise _error(name)


def renameatx_np(
    old_directory: int | None, old: bytes, new_directory: int | None, new: bytes, flags: int
) -> None:
    """Rename with RENAME_SWAP or RENAME_EXCL. A volume without them gives ENOTSUP."""
    if _load(LIBRARY).renameatx_np(_at(old_directory), old, _at(new_directory), new, flags):
        raise _error(old, new)


def is_listed(directory: int, name: bytes) -> bool:
    """Whether an entry has this very spelling. It lists the directory only if in doubt."""
    found = ctypes.create_string_buffer(1024)  # a length, the name's offset and length, the name
    ask = _load(LIBRARY).getattrlistat
    if ask(directory, name, _ONLY_THE_NAME, found, len(found), FSOPT_NOFOLLOW) == 0:
        offset, length = struct.unpack_from("iI", found, 4)
        if found.raw[4 + offset :][: length - 1] == name:
            return True
    return os.fsdecode(name) in os.listdir(directory)  # a hard link may give its other name


def full_fsync(fd: int) -> None:
    """Put the file, and every file synced before it, on the medium. Call it once for a batch."""
    if _load(LIBRARY).fcntl(fd, F_FULLFSYNC) != -1:
        return
    if ctypes.get_errno() not in _CANNOT_FLUSH:
        raise _error()
    os.fsync(fd)  # the most that a network volume offers
