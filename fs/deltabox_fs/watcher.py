"""The watcher, which finds the paths that have changed in a real tree. `diff` never relies on it.

Events come late, merged, or not at all, and a clone reports its unchanged source. So an event only
says where to look, and stat says what changed. With no source of events, it looks everywhere.
"""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from deltabox_fs.clone import index
from deltabox_fs.clone.clock import wait_out
from deltabox_fs.clone.listing import Entry, Listing, is_directory
from deltabox_fs.clone.tree import Tree, list_directory, walk
from deltabox_fs.darwin.fsevents import HISTORY_DONE, LOST_TRACK, Event, Position, Stream
from deltabox_fs.paths import join, parent, within

# Past this many, one walk is quicker than a look for each.
MAX_EVENTS = 2000


class Events(Protocol):
    @property
    def resumed(self) -> bool:
        """Whether it replays all that happened after the position that it was opened with."""

    def drain(self) -> tuple[list[Event], Position]:
        """The events delivered since the last call, and where to resume after them."""

    def close(self) -> None: ...


OpenEvents = Callable[[Sequence[bytes], Position | None], Events]


class Watcher:
    def __init__(
        self,
        trees: Mapping[bytes, bytes],
        memory: bytes | None = None,
        open_events: OpenEvents | None = None,
    ) -> None:
        # Never `own`: lifting a mode here could be seen by a running command or a diff.
        self._tree = Tree({root: os.path.realpath(at) for root, at in trees.items()}, own=False)
        self._memory = memory
        known, self._position = self._recall()
        # The stream starts before the first walk, so that nothing falls between the two.
        self._events = open_events and open_events(list(self._tree.roots.values()), self._position)
        self._behind = known is not None and not (self._events and self._events.resumed)
        self._known = walk(self._tree) if known is None else known

    @property
    def listing(self) -> Listing:
        """The tree as it was last seen."""
        return self._known

    def _recall(self) -> tuple[Listing | None, Position | None]:
        if self._memory is not None:
            with suppress(OSError):
                packed, position = index.load(self._memory)
                # Used once: after a crash, what was reported meanwhile must not be reported again.
                os.unlink(self._memory)
                return Listing(packed), position and Position(*position)
        return None, None

    def touched(self) -> list[bytes]:
        """The sorted paths changed since the last call. A late event counts for a later call."""
        events: list[Event] = []
        if self._events:
            events, self._position = self._events.drain()
        lost = len(events) > MAX_EVENTS or any(event.flags & LOST_TRACK for event in events)
        now = walk(self._tree) if not self._events or lost or self._behind else self._follow(events)
        paths = self._known.differences(now)
        wait_out(max((entry.ctime_ns for path in paths if (entry := now.get(path))), default=0))
        self._known, self._behind = now, False
        return paths

    def _follow(self, events: list[Event]) -> Listing:
        named = {
            path
            for event in events
            if not event.flags & HISTORY_DONE
            for path in self._paths_of(event.path.rstrip(b"/"))
        }
        if not named.isdisjoint(self._tree.roots):
            return walk(self._tree)
        now = self._known.copy()
        for directory in sorted({self._known_directory(parent(path)) for path in named}):
            found = list_directory(self._tree, directory)
            for name in {*found, *now.entries(directory)}:
                path, entry = join(directory, name), found.get(name)
                if path in named or entry != now.get(path):
                    self._replace(now, path, entry)
        return now

    def _paths_of(self, host: bytes) -> list[bytes]:
        """The paths that an event names: a whole root if it is from above, as when merged."""
        paths = []
        for root, top in self._tree.roots.items():
            if not host or within(top, host):
                paths.append(root)
            elif within(host, top):
                paths.append(join(root, host[len(top) + 1 :]))
        return paths

    def _known_directory(self, path: bytes) -> bytes:
        """The nearest known directory: a new one's event may come after those for its files."""
        while path not in self._tree.roots and not is_directory(self._known.get(path)):
            path = parent(path)
        return path

    def _replace(self, now: Listing, path: bytes, entry: Entry | None) -> None:
        """Set an entry and walk below it: a renamed directory has no events for what it holds."""
        now.remove(path)
        now.set(path, entry)
        if is_directory(entry):
            for inner, found in walk(self._tree, [path]).below(path):
                now.set(inner, found)

    def close(self) -> None:
        if self._events:
            self._events.close()
        if self._memory is not None:
            with suppress(OSError):  # the next watcher then starts afresh
                index.save(self._memory, (self._known.packed(), self._position))


def watch(trees: Mapping[bytes, bytes], memory: bytes | None = None) -> Watcher:
    """Watch a view's `trees`. With `memory`, a file, it goes on from where the last one closed."""
    if sys.platform == "darwin":
        with suppress(OSError):
            return Watcher(trees, memory, Stream)
    return Watcher(trees, memory)
