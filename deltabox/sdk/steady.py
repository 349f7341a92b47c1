"""A diff that shows what its digest names, while commands go on writing.

A diff reads content only when it is shown. So the files that are likeliest to be written again,
the most recently written, are copied aside for as long as the diff is in use.
"""

import os
from contextlib import suppress
from weakref import finalize

from deltabox.publish.changeset import ChangeSet
from deltabox.review.model import Diff
from deltabox.sdk.incoming import Incoming, pieces
from deltabox_fs.content import digested
from deltabox_fs.version import Hold, Stale, open_version

MAX_FILES = 256
MAX_BYTES = 64 << 20


class SteadyDiff(Diff):
    """A diff whose copies are removed once nothing refers to it."""

    def __init__(self, diff: Diff, project: bytes, copies: Incoming) -> None:
        super().__init__(diff.changes, diff.git, diff.digest, project, diff.committed)
        finalize(self, copies.close)


def steadied(found: ChangeSet, copies: Incoming) -> ChangeSet:
    """The change set, with its newest files as they are now, and read from `copies`."""
    changes = {change.path: change for change in found.changes}
    files = [(change.now, path) for path, change in changes.items() if change.now]
    files = sorted((each for each in files if each[0].source), key=lambda each: -each[0].mtime_ns)
    room = MAX_BYTES
    for version, path in files[:MAX_FILES]:
        with suppress(Stale, OSError), open_version(version._replace(hold=Hold.STABLE)) as file:
            size = os.fstat(file.fileno()).st_size
            if size <= room:
                room -= size
                copy = digested(copies.add(pieces(file, size), version.mode))
                changes[path] = changes[path]._replace(now=copy)
    return found._replace(changes=tuple(changes.values()))
