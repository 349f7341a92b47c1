"""`View.update` on a delta: the move of the baseline, the four kinds of edit, and new mtimes."""

import errno
import os
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from deltabox_fs import paths
from deltabox_fs.delta.bases import Bases
from deltabox_fs.delta.changes import Changes
from deltabox_fs.delta.contents import Contents
from deltabox_fs.delta.editor import Editor
from deltabox_fs.delta.mtimes import Times
from deltabox_fs.delta.pinned_refs import pinned_refs
from deltabox_fs.delta.pins import new_epoch, take_pins
from deltabox_fs.delta.snapshot import xattrs_of
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import META, Entry, Pin
from deltabox_fs.delta.tree import Tree, failure
from deltabox_fs.git import frozen
from deltabox_fs.mtimes import renewed
from deltabox_fs.version import (
    TYPE_BITS,
    Kind,
    Stale,
    Version,
    check_unchanged,
    is_file,
    open_version,
)
from deltabox_fs.view import Edit, Isolate, Put, Revert, Settle, Thaw


class Update:
    """One call of `update`, inside one transaction."""

    def __init__(
        self, store: Store, tree: Tree, bases: Bases, contents: Contents, editor: Editor
    ) -> None:
        self._store, self._tables = store, store.tables
        self._tree, self._snapshot, self._config = tree, tree.snapshot, tree.snapshot.config
        self._bases, self._contents, self._editor = bases, contents, editor
        self._changed = Changes(store, tree, bases)
        self._left: dict[bytes, Version | None] = {}  # what the move takes out of the snapshot

    def apply(self, edits: Sequence[Edit], baseline: int | None) -> None:
        for edit in edits:
            paths.check(edit.path, self._config.outside_roots)
        # Tokens describe the tree that the caller saw, so judge them before anything moves.
        self._check_thaws(edits)
        current = [self._is_current(edit) for edit in edits]
        lending = self._entries_of_origins()
        if baseline is None and self._thaws_a_moved_head(edits):
            baseline = self._tables.meta.baseline  # the files go with HEAD
        if baseline is not None:
            self._move(baseline)
        for edit, is_current, then in zip(edits, current, [*edits[1:], None], strict=False):
            if isinstance(edit, Settle):
                self._settle(edit, is_current)
            elif isinstance(edit, Revert):
                self._revert(edit.path)
            elif isinstance(edit, Isolate):
                self._store.set(META, self._tables.meta._replace(is_isolated=True))
            elif not isinstance(edit, Put):
                self._thaw(edit.path)
            elif is_current or edit.token is None:
                if isinstance(then, Settle) and then.path == edit.path:
                    self._forgo_base(edit)
                self._put(edit.path, edit.version)
            else:
                raise Stale(edit.path)
        self._release_origins(lending)
        self._rescue()

    def _check_thaws(self, edits: Sequence[Edit]) -> None:
        thaws = [edit for edit in edits if isinstance(edit, Thaw) and edit.tokens is not None]
        changed = [(c.path, c.token) for c in self._changed.all()] if thaws else []
        for git, tokens in thaws:
            if tokens != frozen.tokens(git, changed):
                raise Stale(git)

    def _thaws_a_moved_head(self, edits: Sequence[Edit]) -> bool:
        meta, project = self._tables.meta, self._config.source
        gits = [os.path.join(project, edit.path) for edit in edits if isinstance(edit, Thaw)]
        thawed = (pin for pin in meta.pins if any(paths.within(pin.private, git) for git in gits))
        refs = (pinned_refs(pin, self._store.data.path(pin.copy), project) for pin in thawed)
        return any(each.has_moved() for each in refs) and not self._has_git_publications(
            meta.baseline
        )

    def _has_git_publications(self, after: int) -> bool:
        config = self._config
        later = (path for each in config.publications.since(after) for path in each.before)
        return any(frozen.frozen_by(path, config.git_roots) for path in later)

    def _is_current(self, edit: Edit) -> bool:
        if not isinstance(edit, Put | Settle) or edit.token is None:
            return False
        return edit.token == self._changed.token(edit.path)

    def _move(self, baseline: int) -> None:
        snapshot, meta = self._snapshot, self._tables.meta
        snapshot.catch_up()
        if baseline != meta.baseline:
            self._left = dict(snapshot.published.replaced)
        published = [path for path, version in self._left.items() if version is not None]
        self._left |= snapshot.moves.held
        config, store = self._config, self._store
        epoch = new_epoch(config.directory)
        pins: tuple[Pin, ...] = ()
        # A commit that is settled late stops short of the log's head, which is what git is at.
        if not self._has_git_publications(baseline):
            pins = take_pins(config.source, epoch, store.data, store.new_id)
        meta = meta._replace(baseline=baseline, epoch_ns=epoch, pins=pins, is_isolated=False)
        store.set(META, meta)
        snapshot.catch_up()
        for path in published if pins else ():
            if not os.path.lexists(os.path.join(config.source, path)):
                snapshot.note_settled(path, None)

    def _entries_of_origins(self) -> dict[int, Entry | None]:
        inodes, entries = self._tables.inodes, self._tables.entries
        borrowers = (inode_id for inode_id in self._tables.borrowers if inode_id > 0)
        return {inode_id: entries.get(inodes[inode_id].origin or b"") for inode_id in borrowers}

    def _release_origins(self, lending: dict[int, Entry | None]) -> None:
        """Copy the borrowed bytes that could otherwise change with no conflict to say so.

        That is once the origin has no entry, or the snapshot has lost them and a base may not stay.
        """
        for inode_id in lending.keys() & self._tables.borrowers:
            inode = self._tables.inodes[inode_id]
            if kept := self._tree.kept_origin(inode, lending[inode_id]):
                self._copy_into(inode_id, kept)
            elif inode.origin not in self._tables.entries and inode.origin not in self._left:
                try:
                    self._contents.unshare(inode_id)
                except OSError as error:
                    if error.errno not in (errno.ESTALE, errno.EACCES):
                        raise

    def _copy_into(self, inode_id: int, version: Version) -> None:
        with open_version(version) as file:
            inode = self._contents.holding_copy(self._tables.inodes[inode_id], file.fileno())
        self._store.set(inode_id, inode)

    def _rescue(self) -> None:
        """Copy what the remaining changes need of the versions that have left the snapshot."""
        for path, version in self._left.items():
            if version is not None and path in self._tables.entries:
                self._bases.keep_from(path, version)
        for inode_id in list(self._tables.borrowers) if self._left else ():
            inode = self._tables.inodes[inode_id]
            origin = self._left.get(inode.origin or b"")
            if origin is None or origin.source is None or inode.pinned:
                continue
            if inode_id < 0:
                self._store.set(inode_id, inode._replace(pinned=origin.source))
            elif self._was_borrowed_before_the_move(inode_id):
                self._copy_into(inode_id, origin)

    def _was_borrowed_before_the_move(self, inode_id: int) -> bool:
        inode = self._tables.inodes[inode_id]
        now = self._snapshot.version(inode.origin or b"")
        return now is None or now.stamp != inode.stamp

    def _settle(self, edit: Settle, is_current: bool) -> None:
        path = edit.path
        self._snapshot.note_settled(path, edit.base)
        entry = self._tables.entries.get(path)
        if entry is None:
            if edit.base is not None and self._is_missed_deletion(edit, is_current):
                self._store.set(path, Entry(0, False, time.time_ns()))
                self._bases.replace(path, edit.base)
            return
        is_void = not entry.inode and edit.base is None and not self._snapshot.look(path)
        if is_current or is_void:
            self._editor.drop(path)
        else:
            self._bases.replace(path, edit.base)
        inode = self._tables.inodes.get(entry.inode)
        # If the commit linked the data file into the project, a person can now write to it.
        st = self._store.data.stat(inode.blob) if inode and inode.blob else None
        if st is not None and st.st_nlink > 1:
            self._contents.unshare(entry.inode)

    def _is_missed_deletion(self, edit: Settle, is_current: bool) -> bool:
        """Whether the session lacks a path that the project has, with no entry to say so."""
        if self._tree.is_buried(edit.path):
            return True
        # A command removed a new file while it was being published.
        was_added = self._left.get(edit.path, edit.base) is None
        is_outdated = (edit.token or 0) > 0 and not is_current
        return was_added and is_outdated and not self._tree.holds_changes(edit.path)

    def _revert(self, top: bytes) -> None:
        above = [p for p in paths.ancestors(top, self._tables.roots) if p in self._tables.entries]
        entries = [self._tables.entries[path] for path in above]
        if any(entry.inode and not entry.is_dir for entry in entries):
            return  # the session has put a file where the snapshot has this path's directory
        dropped = list(self._tables.entries_under(top))
        if dropped:
            dropped += [path for path in above if not self._tables.entries[path].inode]
        now = time.time_ns()
        for path in dropped:
            self._editor.drop(path)
            self._tables.stirred[paths.parent(path)] = now

    def _thaw(self, git: bytes) -> None:
        roots = self._config.git_roots
        for path in list(self._tables.entries_under(git)):
            if frozen.frozen_by(path, roots) == git:
                self._editor.drop(path)
        meta = self._tables.meta
        remaining = tuple(pair for pair in meta.frozen if pair[0] != git)
        self._store.set(META, meta._replace(frozen=remaining))

    def _forgo_base(self, edit: Put) -> None:
        """Hide the snapshot's file without keeping it, as the next edit gives another base."""
        path = edit.path
        is_new = path not in self._tables.entries and path not in self._tables.below
        if is_new and is_file(edit.version) and is_file(self._snapshot.version(path)):
            self._store.set(path, Entry(0, False, 0))

    def _put(self, path: bytes, version: Version | None) -> None:
        tree, editor = self._tree, self._editor
        old = tree.resolve(path)
        if (
            version is not None
            and old is not None
            and old.is_dir
            and version.kind is Kind.DIRECTORY
        ):
            given = {} if version.xattrs is None else {"xattrs": version.xattrs}
            editor.amend(path, old, mode=TYPE_BITS[Kind.DIRECTORY] | version.mode, **given)
            return
        if path in self._tables.roots:
            raise failure(errno.EBUSY, path)
        if old is not None:
            editor.remove_tree(path)
        if version is None:
            return
        self._make_parents(path)
        mode = TYPE_BITS[version.kind] | version.mode
        inode_id, inode = editor.new_inode(mode, target=version.target, xattrs=xattrs_of(version))
        if version.kind is Kind.FILE:
            with open_version(version) as file:
                self._contents.reserve(os.fstat(file.fileno()).st_size)
                inode = self._contents.holding_copy(inode, file.fileno())
                check_unchanged(version, file.fileno())
        editor.create(path, inode_id, inode._replace(mtime_ns=version.mtime_ns or inode.mtime_ns))

    def _make_parents(self, path: bytes) -> None:
        if (above := self._tree.resolve(paths.parent(path))) and above.is_dir:
            return
        for directory in reversed(list(paths.ancestors(path, self._tables.roots))):
            item = self._tree.find(directory)
            if item is None:
                inode = self._editor.new_inode(TYPE_BITS[Kind.DIRECTORY] | 0o755)
                self._editor.create(directory, *inode)
            elif not item.is_dir:
                raise failure(errno.ENOTDIR, directory)


class Renewals:
    """Gives new mtimes to the files that an update or a restore brings into the session's tree.

    The session's own files are simply given them, and the project's are only shown with them.
    Each method belongs inside a transaction.
    """

    def __init__(self, store: Store, tree: Tree) -> None:
        self._store, self._tree, self._snapshot = store, tree, tree.snapshot
        self._tables, self._shown = store.tables, tree.times

    @contextmanager
    def updating(self, edits: Sequence[Edit], *, moves: bool) -> Iterator[None]:
        tables, times = self._tables, dict(self._shown.all)
        put = {e.path for e in edits if isinstance(e, Put) and e.version and not e.keeps_time}
        tops = (edit.path for edit in edits if isinstance(edit, Revert))
        arrived = {path for top in tops for path in tables.entries_under(top)}
        replaces = any(map(self._tree.resolve, put))
        settled = {edit.path: edit.base for edit in edits if isinstance(edit, Settle)}
        for path, base in settled.items():  # the same bytes must not get older
            own = tables.inodes.get(tables.entries[path].inode) if path in tables.entries else None
            if base and own and base.mtime_ns < own.mtime_ns and self._counts(path, own.mode):
                times[path] = base.mtime_ns, own.mtime_ns
        moves = moves or any(isinstance(edit, Thaw) for edit in edits)
        pins = tables.meta.pins
        kept = self._kept() if moves else {}
        switched = self._snapshot.moves.differences() if moves else set()
        yield
        if moves:
            switched = switched - tables.entries.keys() if tables.meta.pins != pins else set()
            arrived |= (self._moved(kept) | switched) - settled.keys()
        self._renew(arrived | put if arrived or replaces else (), times)

    @contextmanager
    def restoring(self) -> Iterator[list[bytes]]:
        """Yields a list that gets the paths whose own version the block has changed."""
        before, kept, times = self._own(), self._kept(), dict(self._shown.all)
        arrived: list[bytes] = []
        yield arrived
        arrived += {path for path, _ in before.items() ^ self._own().items()}
        self._renew(self._moved(kept).union(arrived), times)

    def renew(self, arrived: Iterable[bytes]) -> None:
        self._renew(arrived, dict(self._shown.all))

    def _renew(self, arrived: Iterable[bytes], times: Times) -> None:
        items = {}
        for path in arrived:
            times.pop(path, None)
            with suppress(PermissionError):
                if self._counts(path, 0) and (item := self._tree.resolve(path)) and not item.is_dir:
                    items[path] = item
        old = {p: (i.seen.version if i.seen else i.inode).mtime_ns for p, i in items.items()}
        new = renewed(old.values(), self._snapshot.config.directory)
        for path, item in items.items():
            if item.inode_id:
                inode = self._tables.inodes[item.inode_id]
                inode = inode._replace(mtime_ns=new[old[path]], ctime_ns=time.time_ns())
                self._store.set(item.inode_id, inode)
            else:
                times[path] = old[path], new[old[path]]
        self._shown.save(times)

    def _counts(self, path: bytes, mode: int) -> bool:
        """Whether to renew a path. git compares its own times, and no build reads a directory's."""
        return not (stat.S_ISDIR(mode) or os.path.isabs(path) or frozen.git_directory(path))

    def _kept(self) -> dict[bytes, Version | None]:
        """What the snapshot shows in place of the project's entries."""
        self._snapshot.catch_up()
        return {**self._snapshot.moves.held, **self._snapshot.published.replaced}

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
