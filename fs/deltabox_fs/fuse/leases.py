"""Leases: the directories and names for which the fast path may answer without Python.

C answers for a name only inside a directory that is *leased* to it. Each name there is the
project's (LOWER), the session's own (OWN), removed (GONE), or Python's to answer (ASK). Whenever
Python changes a path, `doubt` turns it to ASK, and Python's next answer about it teaches it anew.
"""

import ctypes
import stat
import struct
import sys
import time
from array import array

from deltabox_fs.delta.delta import Delta
from deltabox_fs.delta.git_moves import NEVER
from deltabox_fs.delta.name_patterns import compile_patterns
from deltabox_fs.delta.tables import Inode
from deltabox_fs.delta.tree import Item
from deltabox_fs.fuse.fast_path import Facts, FastPath
from deltabox_fs.fuse.watches import Watches
from deltabox_fs.git import frozen
from deltabox_fs.paths import basename, join, parent

ASK, LOWER, OWN, GONE = range(4)
_MUTABLE, _FROZEN = 1, 2  # flags of a lease
_UNLIMITED = (1 << 63) - 1
_CLOCK_LAG_NS = 20_000_000  # a change that is made now can get a ctime this much earlier
_WATCH = struct.Struct("iI")


class Leases:
    def __init__(self, delta: Delta, fast_path: FastPath, watches: Watches) -> None:
        self.absorbing = False
        self._delta = delta
        self._tables = delta.store.tables
        self._fast_path = fast_path
        self._nodes = fast_path.nodes
        self._watches = watches
        self._moved = delta.snapshot.published.moved = set()
        self._vouched: dict[bytes, int] = {}
        self._ignorable: tuple[bytes, ...] = ()
        self._has_ignored = False
        delta.snapshot.moves.catch_up()
        self._fast_path.call("enter")
        fast_path.shared.small_bytes = delta.contents.small_bytes
        self.leave()

    def enter(self) -> None:
        """Stop the fast path between two requests, and take in what it has done."""
        fast_path, store = self._fast_path, self._delta.store
        fast_path.call("enter")
        store.next_id = fast_path.shared.next_id
        if fast_path.shared.reads_size:
            self._delta.snapshot.seen_versions.extend(fast_path.fetch("take_reads"))
        if fast_path.shared.log_size:
            self._delta.snapshot.moves.catch_up()
            self.absorbing = True
            try:
                self._delta.absorb(
                    ctypes.string_at(fast_path.call("log"), fast_path.shared.log_size)
                )
            finally:
                self.absorbing = False
            if store.has_saved_the_fast_log:
                fast_path.call("clear_log")
        self._spare_orphans()
        self._delta.snapshot.catch_up()

    def leave(self) -> None:
        fast_path, delta = self._fast_path, self._delta
        try:
            delta.contents.finish_writes()
            for path in self._moved:
                self.doubt(path)
            self._moved.clear()
            self._spare_orphans()
            shared, room = fast_path.shared, delta.contents.room
            shared.counter = int.from_bytes(delta.snapshot.published.seen, sys.byteorder)
            delta.snapshot.moves.catch_up()
            shared.pinned_ns = delta.snapshot.moves.since_ns
            shared.is_isolated = self._tables.meta.is_isolated
            shared.built_ns = delta.tree.host_builds.since_ns
            shared.epoch_ns = self._tables.meta.epoch_ns
            if self._ignorable is not delta.borrowing.ignorable:
                self._ignorable = delta.borrowing.ignorable
                patterns = compile_patterns(self._ignorable)
                fast_path.call("set_ignorable", patterns, len(patterns))
            if self._has_ignored or delta.borrowing.ignored:  # each turn, as one may be renamed
                self._has_ignored = bool(delta.borrowing.ignored)
                ids = array("Q", map(self._nodes.find, delta.borrowing.ignored)).tobytes()
                fast_path.call("set_ignored", ids, len(ids))
            shared.room = _UNLIMITED if room is None else min(room, _UNLIMITED)
        finally:
            fast_path.shared.next_id, fast_path.shared.sealed = (
                delta.store.next_id,
                delta.store.sealed,
            )
            fast_path.call("leave")

    def collect_watches(self) -> None:
        notes, offset = self._fast_path.fetch("take_watches"), 0
        while offset < len(notes):
            descriptor, length = _WATCH.unpack_from(notes, offset)
            offset += _WATCH.size + length
            self._watches.note(descriptor, notes[offset - length : offset])

    def doubt(self, path: bytes) -> None:
        self._fast_path.call("doubt", *self._nodes.locate(path))

    def doubt_below(self, node_id: int) -> None:
        self._fast_path.call("doubt_below", node_id)

    def lease(self, node_id: int, path: bytes) -> None:
        """Hand over a directory, with every name in it that is not simply the project's."""
        delta, entries = self._delta, self._tables.entries
        snapshot = delta.snapshot
        item = delta.tree.find(path)
        if item is None or not item.is_dir:
            return
        delta.tree.expand(path)
        flags = _FROZEN if snapshot.frozen_place(path, inside=True) else 0
        if item.seen is None or item.inode.uid == delta.tree.uid or delta.tree.uid == 0:
            flags |= _MUTABLE
        self._fast_path.call("lease", node_id, snapshot.host_directory(path), flags)
        names = self._tables.below.get(path, set())
        gone = {n for n in names if (e := entries.get(join(path, n))) is not None and not e.inode}
        asked = names | snapshot.published.below.get(path, set()) | delta.tree.times.below(path)
        asked -= gone
        for state, marked in ((ASK, asked), (GONE, gone)):
            self._mark(node_id, marked, state)
        self._vouched.pop(path, None)
        if not snapshot.moves.covers(path):
            self._fast_path.call(
                "vouch", node_id, NEVER if snapshot.moves.since_ns < NEVER else 0, True
            )
        elif snapshot.moves.changed_ns(path) >= snapshot.moves.since_ns:
            self._vouch(node_id, path)

    def _vouch(self, node_id: int, directory: bytes) -> None:
        """Mark what git has moved in a directory. C leaves one that has changed since to Python."""
        snapshot = self._delta.snapshot
        until = self._vouched[directory] = time.time_ns() - _CLOCK_LAG_NS
        is_untracked = snapshot.moves.is_untracked(directory)
        own = self._tables.below.get(directory, set())
        self._mark(node_id, snapshot.held_names(directory) - own, ASK)
        self._fast_path.call("vouch", node_id, until, is_untracked)

    def _mark(self, node_id: int, names: set[bytes], state: int) -> None:
        packed = b"".join(name + b"\0" for name in names)
        self._fast_path.call("mark", node_id, packed, len(packed), state)

    def teach(self, node_id: int, path: bytes, item: Item) -> None:
        inode, tables = item.inode, self._tables
        self._lease_parent(path)
        if item.inode_id and self._can_own(path, item):
            times = (inode.mtime_ns, inode.atime_ns, inode.ctime_ns)
            rest = (inode.mode, item.nlink, inode.uid, inode.gid, bool(inode.xattrs))
            is_shared = self._delta.store.is_shared(inode.blob)
            facts = Facts(item.inode_id, inode.blob, inode.size, *times, *rest, is_shared)
            self._fast_path.call("teach", node_id, OWN, ctypes.byref(facts), inode.target)
        elif path in self._delta.tree.times.all or _is_backdated(item):
            self._fast_path.call("teach", node_id, ASK, None, None)
        elif item.seen is not None and item.seen.st is not None and self._is_in_place(path):
            stirred, gained = tables.stirred.get(path, 0), tables.subdirectories.get(path, 0)
            facts = Facts(mtime=stirred, nlink=gained, mode=inode.mode)
            self._fast_path.call("teach", node_id, LOWER, ctypes.byref(facts), None)
            if item.is_dir and self._is_untouched(path):
                self._lease_once(node_id, path)  # or Python would get to list all below it too
        else:
            self._fast_path.call("teach", node_id, ASK, None, None)

    def _can_own(self, path: bytes, item: Item) -> bool:
        rules, inode = self._delta.config.rules, item.inode
        if rules.restricts_writes and rules.read_only(path, item.is_dir):
            return False
        return inode.origin is None and not inode.writing and not inode.rdev

    @property
    def rewinds(self) -> int:
        """How many listings have started, counting those that the fast path answered."""
        return int(self._fast_path.shared.rewinds)

    def teach_absence(self, path: bytes) -> None:
        directory = self._lease_parent(path)
        if not directory or not self._is_in_place(path):
            return
        if path in self._tables.entries:
            state = GONE
        elif path in self._delta.snapshot.published.replaced or path in self._tables.below:
            return
        else:
            state = ASK if path in self._delta.snapshot.moves.held else LOWER
        self._mark(directory, {basename(path)}, state)

    def orphan(self, node_id: int) -> Inode | None:
        """The inode of a node whose last name the fast path removed."""
        it = self._nodes.describe(node_id)
        if it is None or it.state not in (OWN, LOWER):
            return None
        facts = it.facts
        times = (facts.mtime, facts.atime, facts.ctime)
        inode = Inode(facts.mode, it.ino, facts.size, *times, facts.uid, facts.gid, facts.blob)
        if it.state == LOWER and stat.S_ISREG(facts.mode):
            return inode._replace(origin=it.target, stamp=(it.ino,))
        return inode._replace(target=it.target)

    def _spare_orphans(self) -> None:
        data = self._delta.store.data
        if data.dead:
            data.spared = set(memoryview(self._fast_path.fetch("orphan_blobs")).cast("Q"))

    def _is_in_place(self, path: bytes) -> bool:
        """Whether a path's entry comes from its parent's host directory."""
        roots = self._delta.config.git_roots
        if frozen.GIT not in path and not roots:
            return True
        above = frozen.frozen_by(parent(path), roots)
        return above is None or frozen.frozen_by(path, roots) is not None

    def _lease_parent(self, path: bytes) -> int:
        if path in self._tables.roots:
            return 0
        directory = parent(path)
        node_id = self._nodes.find(directory)
        self._lease_once(node_id, directory)
        return node_id

    def _lease_once(self, node_id: int, directory: bytes) -> None:
        it = self._nodes.describe(node_id)
        if it is not None and not it.leased:
            self.lease(node_id, directory)
        elif it is not None and (moves := self._delta.snapshot.moves).covers(directory):
            vouched = max(moves.since_ns, self._vouched.get(directory, 0))
            if vouched <= moves.changed_ns(directory) < time.time_ns() - _CLOCK_LAG_NS:
                self._vouch(node_id, directory)

    def _is_untouched(self, directory: bytes) -> bool:
        snapshot = self._delta.snapshot
        if directory in self._tables.below or directory in snapshot.published.below:
            return False
        return not (snapshot.would_freeze(directory) or self._delta.tree.times.below(directory))


def _is_backdated(item: Item) -> bool:
    return item.seen is not None and item.inode.mtime_ns < item.seen.version.mtime_ns
