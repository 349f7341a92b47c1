"""The address of a unix socket whose path may be longer than an address can be."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_MAX_ADDRESS_BYTES = 103  # macOS's; Linux allows 107


@contextmanager
def short_address(path: str) -> Iterator[str]:
    directory, name = os.path.split(path)
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        yield path
    elif sys.platform == "linux":
        fd = os.open(directory, os.O_PATH)
        try:
            yield f"/proc/self/fd/{fd}/{name}"
        finally:
            os.close(fd)
    else:
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(dir="/tmp") as short:
            os.symlink(directory, f"{short}/to")
            yield f"{short}/to/{name}"
