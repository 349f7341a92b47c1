"""The clock that stamps files, and the wait that makes a recent timestamp safe to trust.

A filesystem stamps with a clock that moves in ticks, so a second write within one tick can leave
stat unchanged. Once that tick is over, every later write shows, and every earlier one is in the
bytes. So a stamp is recorded, and its file read, only after `wait_out`.
"""

import sys
import time

_SECOND = 1_000_000_000
_CLOCK_REALTIME_COARSE = 5
_LONGEST_TICK_NS = 2 * _SECOND  # FAT


def file_time_ns() -> int:
    """A time that no write from now on can be stamped earlier than."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)
    return time.time_ns() - 1_000_000


def wait_out(ctime_ns: int) -> bool:
    """Return once a write can no longer be given this ctime. True if that took a wait."""
    over = ctime_ns + (1 if ctime_ns % _SECOND else _LONGEST_TICK_NS)
    waited = False
    # A stamp from further ahead comes from another clock, and no wait would help.
    while 0 < over - file_time_ns() <= _LONGEST_TICK_NS + _SECOND // 10:
        time.sleep(0.0005)
        waited = True
    return waited
