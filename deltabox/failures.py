"""The translation of the lower layers' exceptions into errors that a user can act on."""

import errno
import os
import re

from deltabox.errors import BusyError, DeltaboxError, UnavailableError
from deltabox.state.files import damaged
from deltabox_fs.damage import is_damage
from deltabox_fs.version import Stale
from deltabox_isolation.errors import IsolationError

EXPLAINABLE = (DeltaboxError, IsolationError, OSError, RecursionError, Stale)

_KEPT = rb"^/.*/kept/\d+-\w+/\d+$"  # what a publication replaced; no session reads a pruned one
_NO_ROOM = "Pending work is kept. Free some space ('deltabox gc' may help), then try again."
_NO_ACCESS = "Check who owns it and its permissions, then try again."
_HINTS = {
    errno.ENOSPC: _NO_ROOM,
    errno.EDQUOT: _NO_ROOM,
    errno.EACCES: _NO_ACCESS,
    errno.EPERM: _NO_ACCESS,
    errno.EROFS: "The project and DELTABOX_STATE_DIR must be on filesystems that can be written.",
    errno.EMFILE: "Raise the limit with 'ulimit -n', then try again.",
}


def explained(failure: Exception) -> DeltaboxError:
    if isinstance(failure, DeltaboxError):
        return failure
    if isinstance(failure, IsolationError):
        return UnavailableError(failure.message, failure.hint)
    if isinstance(failure, OSError):
        cause = failure.strerror or str(failure)
        if is_damage(failure) and failure.filename:
            return damaged(os.fsdecode(failure.filename), cause)
        if isinstance(failure.filename, str | bytes):
            cause = f"{os.fsdecode(failure.filename)}: {cause}"
        return DeltaboxError(cause, _HINTS.get(failure.errno or 0))
    if isinstance(failure, RecursionError):  # from os.makedirs, shutil.rmtree and their like
        return DeltaboxError(
            "directories nest too deep for this operation, which reaches about 900 levels",
            "Pending work is kept. Flatten or remove them, then try again.",
        )
    source = failure.args[0] if failure.args else None
    if isinstance(source, bytes) and re.search(_KEPT, source) and not os.path.lexists(source):
        return damaged(os.fsdecode(source), "it is missing")
    return BusyError(
        "a file changed while deltabox was reading it",
        "Try again, or stop the command that is writing it.",
    )
