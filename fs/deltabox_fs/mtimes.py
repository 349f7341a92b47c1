"""The mtimes of files that arrive in a tree together.

make and cargo rebuild only what is older than its sources. So a file that replaces another must be
newer than all that was built from that one, and files that arrive together must keep their order.
"""

import os
import time
from collections.abc import Iterable

# The files that show where a tool that compares mtimes is in use.
BUILD_FILES = (
    *(b"Makefile", b"makefile", b"GNUmakefile"),
    *(b"build.ninja", b"CMakeLists.txt", b"meson.build", b"Cargo.toml"),
)
_FINE_NS = 1000  # what NTFS and a float both keep apart
_CLOCK_LAG_NS = 10_000_000  # of the clock that stamps files
_COARSE_NS = (2_000_000_000, 1_000_000_000, 10_000_000)  # FAT; HFS+ and ext3; exFAT


def renewed(mtimes: Iterable[int], directory: bytes) -> dict[int, int]:
    """A new time for each, in the same order and later than any write so far in `directory`.

    A time in the future is brought back too. A disk that keeps coarse times gives them all the
    next one that it can tell from now, which takes a wait.
    """
    order = sorted(set(mtimes))
    ctime = os.stat(directory).st_ctime_ns if order else 1
    if tick := next((tick for tick in _COARSE_NS if ctime % tick == 0), 0):
        then = (time.time_ns() // tick + 1) * tick
        time.sleep(max(0, then + _CLOCK_LAG_NS - time.time_ns()) / 1e9)
        return dict.fromkeys(order, then)
    first = (time.time_ns() // _FINE_NS + 1) * _FINE_NS
    return {old: first + rank * _FINE_NS for rank, old in enumerate(order)}
