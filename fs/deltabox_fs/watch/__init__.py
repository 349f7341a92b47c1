"""Which paths each command changed in a real tree. It serves history, never `diff`."""

import sys
from collections.abc import Mapping
from contextlib import suppress

from deltabox_fs.watch.watcher import Watcher

__all__ = ["Watcher", "watcher"]


def watcher(trees: Mapping[bytes, bytes], memory: bytes | None = None) -> Watcher:
    """Watch a view's `trees`. With `memory`, a file, it goes on from where the last one closed."""
    if sys.platform == "darwin":
        from deltabox_fs.darwin.fsevents import Stream

        with suppress(OSError):
            return Watcher(trees, memory, Stream)
    return Watcher(trees, memory)
