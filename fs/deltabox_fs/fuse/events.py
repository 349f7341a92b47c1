"""inotify events for what changed behind the kernel's back, so that watchers in a session see it.

The kernel raises events only for calls that go through the mount. So the server makes one for each
such path: it sets the mtime to `POKE_NS`, which it then answers without changing anything.
"""

import ctypes
import os
from collections.abc import Iterable
from contextlib import closing, suppress

from deltabox_fs.walker import Walker

POKE_NS = 1_232_880_816  # native/fastpath/attributes.c has the same
_STEP = os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_PATH", 0)
_UTIME_OMIT = (1 << 30) - 2
_AT_SYMLINK_NOFOLLOW = 0x100

_libc = ctypes.CDLL(None)


def poke(root: int, paths: Iterable[bytes]) -> None:
    """Raise IN_MODIFY for each path below a descriptor of the mounted project."""
    times = (ctypes.c_long * 4)(0, _UTIME_OMIT, *divmod(POKE_NS, 10**9))

    def enter(at: int | None, name: bytes) -> int:
        if at is None:
            return os.dup(root)
        return os.open(name, _STEP, dir_fd=at)

    with closing(Walker(enter)) as walker, suppress(OSError):
        device = os.fstat(root).st_dev
        for path in sorted(paths):
            with suppress(OSError):  # a command has removed it since
                at, name = walker.locate(b"/", path)
                if os.lstat(name, dir_fd=at).st_dev == device:  # else the time would really be set
                    _libc.utimensat(at, name, times, _AT_SYMLINK_NOFOLLOW)
