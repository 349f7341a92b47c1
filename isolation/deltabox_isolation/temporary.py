"""A short name for the private temporary directory, where it cannot be bound at /tmp.

Programs bind unix sockets under TMPDIR, and such an address holds about 104 bytes. A path in the
state directory leaves too few of them, even for Python's `multiprocessing`.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

TMP = "/tmp"


@contextmanager
def short_name(directory: str) -> Iterator[str]:
    """A link to `directory`, the same each time; or `directory` itself if the link is not ours."""
    link = f"{TMP}/deltabox-{zlib.crc32(os.fsencode(directory)):08x}"
    try:
        with suppress(FileExistsError):  # a killed helper's
            os.symlink(directory, link)
        ours = os.lstat(link).st_uid == os.geteuid() and os.readlink(link) == directory
    except OSError:
        ours = False
    try:
        yield link if ours else directory
    finally:
        if ours:
            with suppress(OSError):
                os.unlink(link)
