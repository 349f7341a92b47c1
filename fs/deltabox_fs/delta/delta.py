"""A delta, loaded into this process, as a `View`. The caller makes sure that it is the only one."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from deltabox_fs import paths
from deltabox_fs.delta import fastlog
from deltabox_fs.delta.bases import Bases
from deltabox_fs.delta.changes import Changes
from deltabox_fs.delta.contents import Contents
from deltabox_fs.delta.editor import Borrowing, Editor
from deltabox_fs.delta.pins import new_epoch
from deltabox_fs.delta.redirects import Redirects
from deltabox_fs.delta.snapshot import Snapshot
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import META
from deltabox_fs.delta.tree import Tree
from deltabox_fs.delta.updates import Renewals, Update
from deltabox_fs.version import Version
from deltabox_fs.view import Change, Edit, Revert, Thaw, ViewConfig


class Delta:
    def __init__(self, config: ViewConfig) -> None:
        outermost = tuple(sorted(config.outside_roots, key=len))
        directory = os.path.realpath(config.directory)
        self.config = config = config._replace(outside_roots=outermost, directory=directory)
        self.store = store = Store(directory, config.outside_roots)
        self.snapshot = Snapshot(config, store)
        self.tree = Tree(store, self.snapshot)
        self.bases = Bases(store, self.snapshot)
        self.contents = Contents(store, self.tree, self.bases, config.max_storage_bytes)
        self.redirects = Redirects(store, self.tree, self.bases, self.contents)
        self.tree.expand = self.redirects.expand
        self.borrowing = Borrowing(config, self)
        self.editor = Editor(store, self.tree, self.bases, self.contents, self.borrowing)
        self.changed = Changes(store, self.tree, self.bases)
        self.renewals = Renewals(store, self.tree)
        if log := fastlog.read_log(directory):
            self.absorb(log)
        if store.has_saved_the_fast_log:
            fastlog.discard_log(directory)
        self.contents.recover_writes()

    def absorb(self, log: bytes) -> None:
        fastlog.Replay(self.store, self.tree, self.bases).absorb(log)

    def is_current(self) -> bool:
        """Whether no other process has changed the delta since this one loaded it."""
        has_log = os.path.exists(fastlog.log_path(self.config.directory))
        return self.store.journal.is_current() and not has_log

    @property
    def baseline(self) -> int:
        return self.store.tables.meta.baseline

    def changes(self, *, seal: bool = False, outline: bool = False) -> list[Change]:
        self._begin()
        (self.redirects.expand_unclear if outline else self.redirects.expand_all)()
        if seal:
            self._seal()
        return self.changed.all(movable=seal)

    def look(self, path: bytes, *, base: bool = False) -> Version | None:
        self._begin(path)
        if not base:
            item = None if self.redirects.lacks(path) else self.tree.resolve(path)
            if item is None or item.is_dir:
                return item and self.changed.version(item)
            return self.changed.version(item)._replace(mtime_ns=item.inode.mtime_ns)
        entry = self.store.tables.entries.get(path)
        return self.snapshot.version(path) if entry is None else self.bases.version(path, entry)

    def note_read(self, path: bytes, ctime_ns: int) -> None:
        self.snapshot.seen_versions.note(path, ctime_ns)
        self.snapshot.seen_versions.save()

    def names(self, path: bytes, *, base: bool = False) -> list[bytes]:
        self._begin(path)
        if not base:
            item = self.tree.resolve(path)
            return sorted(self.tree.names(path)) if item is not None and item.is_dir else []
        names = self.snapshot.names(path)
        for name in self.store.tables.below.get(path, ()):
            if (entry := self.store.tables.entries.get(paths.join(path, name))) is not None:
                (names.discard if entry.base is None else names.add)(name)
        return sorted(names)

    def frozen(self) -> list[bytes]:
        return sorted(git for git, _ in self.store.tables.meta.frozen)

    def update(
        self, edits: Sequence[Edit], *, baseline: int | None = None, call: int = 0
    ) -> list[bytes]:
        """A client numbers its `call`, so that it can repeat one whose helper died."""
        if call and call == self.store.last_call:
            return []
        self._begin()
        if baseline is not None or not self._drop_everything(edits):
            self.redirects.expand_all()
        held = self.snapshot.moves.outdated() if baseline is not None else []
        with self.store.transaction():
            with self.renewals.updating(edits, moves=baseline is not None):
                update = Update(self.store, self.tree, self.bases, self.contents, self.editor)
                update.apply(edits, baseline)
            self.store.last_call = call or self.store.last_call
        # Unlinking a data file that a commit has linked into the project moves that file's ctime.
        # It must not pass for an outside edit, nor happen before the journal has let go of it.
        if baseline is not None and edits and self.store.data.reap_linked():
            with suppress(OSError), self.store.transaction():
                epoch = new_epoch(self.config.directory)
                self.store.set(META, self.store.tables.meta._replace(epoch_ns=epoch))
        self.snapshot.seen_versions.save()
        return held  # other outside edits show through by themselves

    def renew(self, paths: Sequence[bytes]) -> None:
        self._begin()
        with self.store.transaction():
            self.renewals.renew(paths)

    def renewed(self) -> list[bytes]:
        return sorted(self.tree.times.all)

    def checkpoint(self, name: str) -> None:
        self._begin()
        self.store.checkpoint(name)

    def restore(self, name: str) -> list[bytes]:
        self._begin()
        tables, now = self.store.tables, time.time_ns()
        with self.store.transaction(), self.renewals.restoring() as arrived:
            for path in self.store.restore(name):
                tables.stirred[paths.parent(path)] = now
        return arrived

    def changes_at(self, name: str) -> list[Change]:
        self._begin()
        with self.store.preview(name):
            self.redirects.expand_all()
            return self.changed.all()

    def drop_checkpoints(self, names: Sequence[str]) -> None:
        for name in names:
            self.store.drop_checkpoint(name)

    def fork(self, directory: bytes) -> None:
        self._begin()
        self._seal()
        self.store.fork(directory)
        self.snapshot.seen_versions.fork(directory)

    def close(self) -> None:
        self.snapshot.close()
        self.store.close()

    def _begin(self, path: bytes = b"") -> None:
        paths.check(path, self.config.outside_roots)
        self.snapshot.host.close()
        self.contents.finish_writes()

    def _drop_everything(self, edits: Sequence[Edit]) -> bool:
        reverted = {edit.path for edit in edits if isinstance(edit, Revert)}
        return b"" in reverted and all(isinstance(edit, Revert | Thaw) for edit in edits)

    def _seal(self) -> None:
        store = self.store
        if max(store.data.references, default=-1) >= store.sealed:
            with store.transaction():
                store.sealed = store.next_id
