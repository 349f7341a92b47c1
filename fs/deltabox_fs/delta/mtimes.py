"""The mtimes that the session is shown for the source's files, in place of their own."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import cast

from deltabox_fs import encoding
from deltabox_fs.delta.git_moves import NEVER
from deltabox_fs.delta.snapshot import Snapshot
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import META, Tables, index_name
from deltabox_fs.git import frozen
from deltabox_fs.mtimes import BUILD_FILES
from deltabox_fs.paths import join, parent
from deltabox_fs.version import Kind, Version
from deltabox_fs.view import View

Times = dict[bytes, tuple[int, int]]  # the project's mtime, and the one shown for it


class RenewedTimes:
    """Later mtimes for the files that a sync, a revert or a restore has brought in.

    Each lasts while its file keeps the mtime that it had then. They are kept in a data file that
    `Meta.times` names, so forks share it.
    """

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
                index_name(self._below, path, (b"",))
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


_MARGIN_NS = 1000


class HostBuilds:
    """Earlier mtimes for what a build on the host writes while the session has other sources.

    Such a file, one that git ignores, shows through at once. It must not look newer than a source
    that it was not built from: one that the session has changed, or that it still shows as it was.
    """

    def __init__(self, tables: Tables, snapshot: Snapshot) -> None:
        self._tables, self._snapshot = tables, snapshot
        self._epoch: tuple[int, int] | None = None
        self._since_ns = self._oldest_source_ns = NEVER
        self._surveyed_ns = self._newest_product_ns = 0
        self._ignored: Callable[[bytes], bool] | None = None

    @property
    def since_ns(self) -> int:
        """The earliest mtime that may be shown as an older one."""
        meta, project = self._tables.meta, self._snapshot.config.source
        if self._epoch != (meta.epoch_ns, meta.baseline):
            self._epoch, self._since_ns = (meta.epoch_ns, meta.baseline), NEVER
            self._surveyed_ns, self._ignored = 0, None
            if any(os.path.lexists(join(project, name)) for name in BUILD_FILES):
                own = (inode.ctime_ns for inode in self._tables.inodes.values())
                self._since_ns = min(meta.epoch_ns, min(own, default=NEVER))
        return self._since_ns

    def mtime_ns(self, path: bytes, version: Version) -> int:
        real = version.mtime_ns
        if real < self.since_ns or version.kind is not Kind.FILE or not self._is_product(path):
            return real
        if real >= self._surveyed_ns:
            self._survey()
        if real < self._oldest_source_ns or self._is_input(path, version):
            return real
        return self._oldest_source_ns - _MARGIN_NS

    def _is_input(self, path: bytes, version: Version) -> bool:
        """Whether the session's own build may hold an earlier version, as of a `config.h`."""
        if self._newest_product_ns < self._oldest_source_ns or self._is_product(parent(path)):
            return False
        ctime_ns = version.stamp.ctime_ns if version.stamp else 0
        return self._snapshot.seen_versions.saw_other_version(path, ctime_ns)

    def _survey(self) -> None:
        self._surveyed_ns, self._oldest_source_ns = time.time_ns(), NEVER
        self._newest_product_ns = 0
        for path, mtime_ns in self._differences():
            if self._is_product(path):
                self._newest_product_ns = max(self._newest_product_ns, mtime_ns)
            elif not self._is_gits(path):
                self._oldest_source_ns = min(self._oldest_source_ns, mtime_ns)

    def _differences(self) -> Iterator[tuple[bytes, int]]:
        """The files that the session has in place of the project's, with their mtimes."""
        tables, snapshot = self._tables, self._snapshot
        for path, entry in list(tables.entries.items()):
            if (inode := tables.inodes.get(entry.inode)) and not stat.S_ISDIR(inode.mode):
                yield path, inode.mtime_ns
        behind = {*snapshot.published.replaced, *snapshot.moves.differences(), *snapshot.moves.held}
        for path in behind - tables.entries.keys():
            with suppress(PermissionError):
                seen = None if self._is_gits(path) else snapshot.look(path)
                if seen and seen.st is None and seen.version.kind is not Kind.DIRECTORY:
                    yield path, seen.version.mtime_ns

    def _is_gits(self, path: bytes) -> bool:
        return frozen.git_directory(path, self._snapshot.config.git_roots) is not None

    def _is_product(self, path: bytes) -> bool:
        config = self._snapshot.config
        if config.ignored is None or self._is_gits(path):
            return False
        self._ignored = self._ignored or config.ignored(cast(View, _Unchanged(self._snapshot)))
        return self._ignored(path)


class _Unchanged:
    """As much of a view as ignore rules are read from, without the session's changes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def look(self, path: bytes, *, base: bool = False) -> Version | None:
        return self._snapshot.version(path)

    def names(self, path: bytes) -> list[bytes]:
        return sorted(self._snapshot.names(path))
