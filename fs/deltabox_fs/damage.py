"""The error that a view raises for a file of its own that is not as it was written."""

import errno
import os


def damaged(path: bytes, why: str) -> OSError:
    """An OSError, which passes through the control socket and through FUSE like any other."""
    return OSError(errno.EBADMSG, why, os.fsdecode(path))


def is_damage(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno == errno.EBADMSG
