"""A moment that cleanly divides the ctimes of files."""

import os
import time

_PATIENCE_NS = 20_000_000  # two ticks of the slowest kernel clock


def new_epoch(directory: bytes) -> int:
    """A time above the ctime of every earlier edit, and not above that of any later one.

    Files are stamped by a clock that lags by up to a tick, so wait until it has caught up. Since
    Linux 6.13 there is no wait: changing a file just after a stat moves that clock to the present.
    """
    epoch = time.time_ns()
    for attempt in range(100):
        os.utime(directory)
        if os.stat(directory).st_ctime_ns >= epoch or time.time_ns() > epoch + _PATIENCE_NS:
            break
        if attempt > 1:
            time.sleep(0.0005)
    return epoch
