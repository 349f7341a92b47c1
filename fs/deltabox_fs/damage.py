"""Damage to a view's own files: its error, checksums that show it, and setting a file aside."""

import errno
import os
from binascii import crc32

MAX_CHECKSUMMED_BYTES = 32 << 20  # a larger file is checked by its size alone


def damaged(path: bytes, why: str) -> OSError:
    """The error for damage: an OSError, so that it passes through the control socket and FUSE."""
    return OSError(errno.EBADMSG, why, os.fsdecode(path))


def is_damage(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno == errno.EBADMSG


def checksum(path: bytes) -> int:
    """The CRC-32 of a file."""
    value = 0
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            value = crc32(chunk, value)
    return value


def set_aside(path: bytes, target: bytes) -> None:
    """Move a damaged file, if it is there, to where its owner can look at it."""
    if os.path.lexists(path):
        os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
        os.rename(path, target)
