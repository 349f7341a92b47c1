"""One mounted delta, and the turns in which Python uses it while the fast path waits."""

import errno
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import trio

from deltabox_fs.delta import checksums
from deltabox_fs.delta.delta import Delta
from deltabox_fs.delta.snapshot import Seen, xattrs_of
from deltabox_fs.delta.tables import Entry, Inode, Rows, Tables, data_of
from deltabox_fs.fuse.bindings import Bindings
from deltabox_fs.fuse.displaced_files import Former
from deltabox_fs.fuse.fast_path import FastPath
from deltabox_fs.fuse.leases import Leases
from deltabox_fs.fuse.nodes import Nodes
from deltabox_fs.fuse.watches import Watches
from deltabox_fs.git import frozen
from deltabox_fs.paths import enclosing, join, parent, within
from deltabox_fs.version import Version
from deltabox_fs.view import Edit, Put, Revert, Settle

T = TypeVar("T")

_REAP_AT_ONCE = 64  # more than this many dead files wait for a quiet moment


class Mount:
    def __init__(
        self, delta: Delta, roots: tuple[bytes, ...], watches: Watches, fast_path: FastPath | None
    ) -> None:
        self.delta = delta
        self.roots = roots
        self.watches = watches
        self.leases = Leases(delta, fast_path, watches) if fast_path else None
        nodes = fast_path.nodes if fast_path else Nodes(roots)
        self.bindings = Bindings(delta, nodes, watches, self.leases)
        self.sealers = 0  # clients that may still be reading sealed data files
        self.has_chores = trio.Event()
        self.has_unchecked = trio.Event()  # files that await their checksums
        self._events = b""  # kept until a turn has dealt with them
        self._touched: set[bytes] = set()
        self._stepped: set[bytes] | None = None  # gathered only once it has been asked for
        self._superseded: Rows | None = None  # gathered during a control call
        delta.store.on_commit = self._on_commit

    def turn(self, work: Callable[[], T]) -> T:
        """Run `work` with the fast path held still, and all that it did taken in."""
        try:
            return self._turn(work)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        self.reap(None)  # removed files may still take up the room
        return self._turn(work)

    def control(self, work: Callable[[], T], edits: Sequence[Edit] = ()) -> T:
        """Run a `View` call, and queue the notifications that make the kernel see its effect."""
        put, settled, reverted = (
            frozenset(edit.path for edit in edits if isinstance(edit, kind))
            for kind in (Put, Settle, Revert)
        )

        def keeping_replaced_data() -> T:
            """Retain replaced data files: a commit deletes its staged ones, and one may be open."""
            tables, data = self.delta.store.tables, self.delta.store.data
            entries = (tables.entries.get(path) for path in put | reverted)
            ids = [i for e in entries if e for i in data_of(tables.inodes.get(e.inode))]
            data.retain(ids)
            try:
                return self._control(work, carried=settled - put - reverted)
            finally:
                data.release(ids)

        result = self.turn(keeping_replaced_data)
        self.bindings.displaced.note_changes(put - settled - reverted)
        self.bindings.displaced.note_published(
            e.path for e in edits if isinstance(e, Settle) and e.token and e.path not in put
        )
        if put:
            self.has_unchecked.set()
        return result

    def put_back(self, node_id: int) -> None:
        """Name a displaced file again, because a command is writing it. Call it in a turn."""
        bindings = self.bindings
        node = bindings.nodes.get(node_id)
        assert node is not None
        path = self._control(lambda: bindings.displaced.put_back(node_id, node.ino), frozenset())
        bindings.displaced.note_changes([path])
        bindings.named_again(node_id, path)

    def touched(self) -> list[bytes]:
        if self.record_checksums():
            self.has_unchecked.set()
        self.delta.snapshot.seen_versions.save()
        touched, self._touched = self._touched, set()
        return sorted(touched)

    def stepped(self, checkpoint: str | None) -> list[bytes] | None:
        self.turn(self.delta.contents.finish_writes)
        self.has_unchecked.set()
        store, stepped, self._stepped = self.delta.store, self._stepped or set(), set()
        try:
            rows = store.rows_changed_since(checkpoint or "")
        except KeyError:
            return sorted(stepped)
        lasting = (path for path in stepped if path in rows or path in store.tables.entries)
        return sorted(lasting) if rows else None

    def record_checksums(self) -> bool:
        """Finish the writes so far, and checksum some of their files. True if more are left."""

        def work() -> bool:
            self.delta.contents.finish_writes()
            return checksums.record(self.delta.store)

        return self.turn(work)

    def forget_ignore_rules(self) -> None:
        borrowing = self.delta.borrowing
        if borrowing.ignored:  # the fast path relies on those, and hears at the end of a turn
            self.turn(borrowing.forget)
        borrowing.forget()

    def take_in_outside_edits(self, *, poll: bool) -> None:
        """Apply the watches' events. With `poll`, also check the directories that have no watch."""
        self._events += self.watches.read()
        if self.leases is not None:
            self.leases.collect_watches()
        if self._events or (poll and self.watches.blind):
            self.turn(lambda: self._outside_edits(self._events, poll))
            self._events = b""
        if self.delta.snapshot.moves.provisional:
            self.turn(lambda: self.bindings.recheck(self.delta.snapshot.moves.finished()))

    def watched_places(self, news: set[bytes]) -> set[bytes]:
        """Where to raise an event for each changed path: on it or, if it is gone, its directory."""
        delta, places = self.delta, set()
        for path in news:
            if path[:1] != b"/" and not frozen.git_directory(path, delta.config.git_roots):
                with suppress(PermissionError):
                    places.add(path if delta.tree.resolve(path) else parent(path))
        return places

    def reap(self, most: int | None) -> int:
        store = self.delta.store
        below = store.sealed if self.sealers else 0
        return store.data.reap(below=below, most=most)

    def _turn(self, work: Callable[[], T]) -> T:
        delta, leases = self.delta, self.leases
        try:
            if leases is not None:
                leases.enter()
                self.bindings.release_orphans()
            return work()
        finally:
            if leases is not None:
                leases.leave()
            delta.snapshot.host.close()
            has_dead = delta.store.data.dead and self.reap(_REAP_AT_ONCE) == _REAP_AT_ONCE
            if has_dead or self.bindings.notifications.pending or delta.snapshot.moves.provisional:
                self.has_chores.set()

    def _on_commit(self, before: Rows) -> None:
        if self.delta.redirects.expanding:
            return
        paths = self._paths_of(before)
        if self._superseded is not None:
            self._superseded = before | self._superseded
        else:
            self._touched.update(paths)
            if self._stepped is not None:
                self._stepped.update(paths)
            self.bindings.displaced.note_changes(paths)
        if self.leases is not None and not self.leases.absorbing:
            for path in paths:
                self.leases.doubt(path)

    def _paths_of(self, rows: Rows) -> set[bytes]:
        names = self.delta.store.tables.names
        paths = {key for key in rows if isinstance(key, bytes)}
        for key, row in rows.items():
            paths.update(names.get(row.inode if isinstance(row, Entry) else key, ()))  # type: ignore[arg-type]
        return paths

    def _control(self, work: Callable[[], T], carried: frozenset[bytes]) -> T:
        delta, tables = self.delta, self.delta.store.tables
        delta.contents.finish_writes()
        delta.snapshot.catch_up()
        meta, replaced = tables.meta, delta.snapshot.published.replaced
        moves = delta.snapshot.moves
        held = moves.held
        times = delta.tree.times.all
        self._superseded = {}
        try:
            result = work()
        finally:
            before, self._superseded = self._superseded, None
        paths = self._paths_of(before)
        for path in self._paths_of(_without_rows_below(before, tables)):
            if (item := delta.tree.resolve(path)) is not None and item.is_dir:
                paths |= self.bindings.cached_under(path)
        if tables.meta.baseline != meta.baseline:
            delta.snapshot.catch_up()
            paths.update(replaced, delta.snapshot.published.replaced)
        if tables.meta.pins != meta.pins:
            moves.catch_up()
            paths.update(held)
            replaced = replaced | held
            if tables.meta.epoch_ns < meta.epoch_ns:  # a restore has gone back to earlier pins
                paths.update(moves.differences())
        if times is not delta.tree.times.all:
            paths.update(path for path, _ in times.items() ^ delta.tree.times.all.items())
        thawed = {git for git, _ in set(meta.frozen) - set(tables.meta.frozen)}
        # One that is not frozen yet cannot be rechecked name by name: the look would freeze it.
        gits = {frozen.git_directory(path, delta.config.git_roots) for path in paths}
        thawed.update(git for git in gits if git and delta.snapshot.would_freeze(git))
        for git in thawed:
            paths = {path for path in paths if not within(path, git)} | {git}
            self.bindings.thawed(git)

        def former(path: bytes) -> Former:
            pins = tuple(pin.copy for pin in meta.pins) if path in held else ()
            return self._former(path, before, replaced)._replace(pins=pins)

        self.bindings.recheck(paths, former, carried)
        return result

    def _former(self, path: bytes, before: Rows, replaced: dict[bytes, Version | None]) -> Former:
        """What a path held when the rows were `before`, and the snapshot had `replaced`."""
        tables, snapshot = self.delta.store.tables, self.delta.snapshot
        entry = before.get(path, tables.entries.get(path))
        if isinstance(entry, Entry):
            inode = before.get(entry.inode) or tables.inodes.get(entry.inode)
            return Former(inode, entry) if isinstance(inode, Inode) else Former()
        version = replaced.get(path)
        if path not in replaced and not frozen.git_directory(path, snapshot.config.git_roots):
            with suppress(PermissionError):
                st = snapshot.host.lstat(*snapshot.live_place(path))
                version = st and Version.of(st, join(snapshot.config.source, path))
        if version is None:
            return Former()
        inode = self.delta.tree.borrow(path, Seen(version, None))
        pinned = version.source if path in replaced else None
        return Former(inode._replace(pinned=pinned, xattrs=xattrs_of(version)), version=version)

    def _outside_edits(self, data: bytes, poll: bool) -> None:
        bindings = self.bindings
        changed, replaced = self.watches.interpret(data)
        snapshot, edited, polled = self.delta.snapshot, set(changed), set[bytes]()
        for directory in list(self.watches.blind) if poll else ():
            self.watches.blind.discard(directory)  # the recheck tries to watch it again
            polled |= {directory, *bindings.cached_in(directory)}
        changed |= polled
        below: set[bytes] = set()
        for path in sorted(filter(self._shows_through, replaced)):  # a removed tree names each path
            if path not in below:
                below |= bindings.cached_under(path)
        changed |= below
        renamed = {old: new for new, old in self.delta.store.tables.redirected().items()}
        for path in list(changed) if renamed else ():
            if (origin := enclosing(path, renamed)) is not None:
                changed.add(renamed[origin] + path[len(origin) :])
        bindings.recheck(filter(self._shows_through, changed))
        bindings.news.update(filter(self._shows_through, edited))
        # The snapshot hides these edits until a sync. A poll's finds are mostly none.
        bindings.news -= changed & (snapshot.published.replaced.keys() | snapshot.moves.held.keys())
        bindings.news -= polled - edited - replaced

    def _shows_through(self, path: bytes) -> bool:
        tables = self.delta.store.tables
        if frozen.frozen_by(path, self.delta.config.git_roots) not in (None, path):
            return False
        entry = tables.entries.get(path)
        if entry is None or entry.is_dir:
            return True
        return entry.inode in tables.borrowers


def _without_rows_below(before: Rows, tables: Tables) -> Rows:
    """The changed rows that were, or are now, an unexpanded directory's."""
    return {
        key: old
        for key, old in before.items()
        for row in (old, tables.get(key))
        if (isinstance(row, Entry) and row.emptied)
        or (isinstance(row, Inode) and stat.S_ISDIR(row.mode) and row.origin is not None)
    }
