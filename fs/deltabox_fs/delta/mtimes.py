"""New mtimes for the files that a sync, a revert or a restore brings into the session's tree.

The session's own files are simply given them. The project's are only shown with them, for as long
as they keep the mtime that they had then.
"""

import os
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from deltabox_fs import encoding
from deltabox_fs.delta.records import META
from deltabox_fs.delta.store import Store
from deltabox_fs.frozen import git_directory
from deltabox_fs.mtimes import renewed
from deltabox_fs.paths import ancestors
from deltabox_fs.version import Version
from deltabox_fs.view import Edit, Put, Revert, Settle, Thaw

if TYPE_CHECKING:
    from deltabox_fs.delta.delta import Delta

Times = dict[bytes, tuple[int, int]]  # the project's mtime, and the one shown for it


class ShownTimes:
    """Kept in a data file that `Meta.times` names, so forks share it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loaded = 0
        self._times: Times = {}
        self._below: dict[bytes, set[bytes]] = {}

    @property
    def all(self) -> Times:
        if (data_id := self._store.tables.meta.times) != self._loaded:
            self._loaded, self._times, self._below = data_id, {}, {}
            # Power loss can take the file away or cut it short, and no work is in it.
            where = self._store.data.path(data_id)
            with suppress(FileNotFoundError, ValueError), open(where, "rb") as file:
                self._times = encoding.decode(file.read())
            for path in self._times:
                for directory in ancestors(path, ()):
                    self._below.setdefault(directory, set()).add(path.rpartition(b"/")[2])
                    path = directory
        return self._times

    def below(self, directory: bytes) -> set[bytes]:
        """The names in a directory that lead to a path with a time of its own."""
        return self._below.get(directory, set()) if self.all else set()

    def of(self, path: bytes, version: Version) -> int:
        real, shown = self.all.get(path, (0, 0))
        return shown if real == version.mtime_ns else version.mtime_ns

    def save(self, times: Times) -> None:
        if times == self.all:
            return
        store = self._store
        if data_id := store.new_id() if times else 0:
            with open(store.data.create(data_id), "wb", closefd=False) as file:
                file.write(encoding.encode(times))
        store.set(META, store.tables.meta._replace(times=data_id))


class Arrivals:
    """Each method belongs inside a transaction."""

    def __init__(self, delta: "Delta") -> None:
        self._delta, self._tables, self._shown = delta, delta.store.tables, delta.tree.times

    @contextmanager
    def updating(self, edits: Sequence[Edit], *, moves: bool) -> Iterator[None]:
        tables, times = self._tables, dict(self._shown.all)
        put = {edit.path for edit in edits if isinstance(edit, Put) and edit.version}
        tops = (edit.path for edit in edits if isinstance(edit, Revert))
        paths = {path for top in tops for path in tables.entries_under(top)}
        replaces = any(map(self._delta.tree.resolve, put))
        settled = {edit.path: edit.base for edit in edits if isinstance(edit, Settle)}
        for path, base in settled.items():  # the same bytes must not get older
            own = tables.inodes.get(tables.entries[path].inode) if path in tables.entries else None
            if base and own and base.mtime_ns < own.mtime_ns and self._counts(path, own.mode):
                times[path] = base.mtime_ns, own.mtime_ns
        moves = moves or any(isinstance(edit, Thaw) for edit in edits)
        pins = tables.meta.pins
        kept = self._kept() if moves else {}
        switched = self._delta.snapshot.moves.differences() if moves else set()
        yield
        if moves:
            switched = switched - tables.entries.keys() if tables.meta.pins != pins else set()
            paths |= (self._moved(kept) | switched) - settled.keys()
        self._renew(paths | put if paths or replaces else (), times)

    @contextmanager
    def restoring(self) -> Iterator[None]:
        before, kept, times = self._own(), self._kept(), dict(self._shown.all)
        yield
        after = self._own()
        paths = {path for path, _ in before.items() ^ after.items()}
        self._renew(paths | self._moved(kept), times)

    def renew(self, paths: Iterable[bytes]) -> None:
        self._renew(paths, dict(self._shown.all))

    def _renew(self, paths: Iterable[bytes], times: Times) -> None:
        delta, items = self._delta, {}
        for path in paths:
            times.pop(path, None)
            with suppress(PermissionError):
                if self._counts(path, 0) and (item := delta.tree.resolve(path)) and not item.is_dir:
                    items[path] = item
        old = {p: (i.seen.version if i.seen else i.inode).mtime_ns for p, i in items.items()}
        new = renewed(old.values(), delta.config.directory)
        for path, item in items.items():
            if item.inode_id:
                inode = self._tables.inodes[item.inode_id]
                inode = inode._replace(mtime_ns=new[old[path]], ctime_ns=time.time_ns())
                delta.store.set(item.inode_id, inode)
            else:
                times[path] = old[path], new[old[path]]
        self._shown.save(times)

    def _counts(self, path: bytes, mode: int) -> bool:
        """git compares the times of its own files, and nothing is built from a directory's."""
        return not (stat.S_ISDIR(mode) or os.path.isabs(path) or git_directory(path))

    def _kept(self) -> dict[bytes, Version | None]:
        """What the snapshot shows in place of the project's entries."""
        snapshot = self._delta.snapshot
        snapshot.catch_up()
        return {**snapshot.moves.held, **snapshot.published.replaced}

    def _moved(self, kept: dict[bytes, Version | None]) -> set[bytes]:
        now = self._kept()
        return {
            path
            for path in (kept.keys() | now.keys()) - self._tables.entries.keys()
            if (path in kept, kept.get(path)) != (path in now, now.get(path))
        }

    def _own(self) -> dict[bytes, tuple[object, ...] | None]:
        inodes = self._tables.inodes
        found = ((path, inodes.get(entry.inode)) for path, entry in self._tables.entries.items())
        return {path: i and (i.blob, i.origin, i.target, i.size) for path, i in found}
