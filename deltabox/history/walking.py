"""Finding what commands changed in a view that is a real tree, without making them wait.

The walk runs after the command, by when more may have happened, so each change goes to the
command that was running at its ctime.
"""

import os
import sys
import time
from collections.abc import Mapping

# Linux stamps files from CLOCK_REALTIME_COARSE, which lags the true time by up to a tick.
_FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME


def file_time() -> int:
    """No file that is changed from now on gets an earlier ctime."""
    return time.clock_gettime_ns(_FILE_CLOCK)


class Walker:
    """For one thread at a time. `trees` maps each root, `b""` for the project, to its directory."""

    def __init__(self, trees: Mapping[bytes, bytes], memory: bytes) -> None:
        from deltabox_fs.watch import watcher

        self._trees = trees
        self._watcher = watcher(trees, memory)
        self._changed: dict[bytes, int] = {}

    def look(self, forget_before: int) -> None:
        self._changed |= {path: self._ctime(path) for path in self._watcher.touched()}
        self._changed = {path: at for path, at in self._changed.items() if at >= forget_before}

    def between(self, start: int, end: int) -> list[bytes]:
        return [path for path, at in self._changed.items() if start <= at <= end]

    def forget(self, paths: list[bytes]) -> None:
        for path in paths:
            self._changed.pop(path, None)

    def close(self) -> None:
        self._watcher.close()

    def _ctime(self, path: bytes) -> int:
        """A removal shows in the directory above."""
        root = max(
            (r for r in self._trees if r and (path + b"/").startswith(r + b"/")), default=b""
        )
        host = os.path.join(self._trees[root], path[len(root) :].lstrip(b"/"))
        while host != b"/":
            try:
                return os.lstat(host).st_ctime_ns
            except OSError:
                host = os.path.dirname(host)
        return 0
