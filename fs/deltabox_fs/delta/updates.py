"""Applying `View.update`: moving the baseline, and the four kinds of edit."""

import errno
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from deltabox_fs import frozen, paths
from deltabox_fs.delta.epoch import new_epoch
from deltabox_fs.delta.pins import has_moved, take_pins
from deltabox_fs.delta.records import META, Entry, Pin
from deltabox_fs.delta.snapshot import xattrs_of
from deltabox_fs.delta.tree import failure
from deltabox_fs.version import TYPE_BITS, Kind, Stale, Version, check_unchanged, open_version
from deltabox_fs.view import Edit, Put, Revert, Settle, Thaw

if TYPE_CHECKING:
    from deltabox_fs.delta.delta import Delta


class Update:
    """One call of `update`, inside one transaction."""

    def __init__(self, delta: "Delta") -> None:
        self._delta = delta
        self._store = delta.store
        self._tables = delta.store.tables
        self._left: dict[bytes, Version | None] = {}  # what the move takes out of the snapshot

    def apply(self, edits: Sequence[Edit], baseline: int | None) -> None:
        for edit in edits:
            paths.check(edit.path, self._delta.config.outside_roots)
        # Tokens describe the tree that the caller saw, so judge them before anything moves.
        self._check_thaws(edits)
        current = [self._is_current(edit) for edit in edits]
        lending = self._entries_of_origins()
        if baseline is None and self._thaws_a_moved_head(edits):
            baseline = self._tables.meta.baseline  # the files go with HEAD
        if baseline is not None:
            self._move(baseline)
        for edit, is_current in zip(edits, current, strict=True):
            if isinstance(edit, Settle):
                self._settle(edit, is_current)
            elif isinstance(edit, Revert):
                self._revert(edit.path)
            elif not isinstance(edit, Put):
                self._thaw(edit.path)
            elif is_current or edit.token is None:
                self._put(edit.path, edit.version)
            else:
                raise Stale(edit.path)
        self._release_origins(lending)
        self._rescue()

    def _check_thaws(self, edits: Sequence[Edit]) -> None:
        thaws = [edit for edit in edits if isinstance(edit, Thaw) and edit.tokens is not None]
        changed = [(c.path, c.token) for c in self._delta.changed.all()] if thaws else []
        for git, tokens in thaws:
            if tokens != frozen.tokens(git, changed):
                raise Stale(git)

    def _thaws_a_moved_head(self, edits: Sequence[Edit]) -> bool:
        meta, project = self._tables.meta, self._delta.config.project
        gits = [os.path.join(project, edit.path) for edit in edits if isinstance(edit, Thaw)]
        thawed = (pin for pin in meta.pins if any(paths.within(pin.private, git) for git in gits))
        return any(map(has_moved, thawed)) and not self._has_git_publications(meta.baseline)

    def _has_git_publications(self, after: int) -> bool:
        config = self._delta.config
        later = (path for each in config.publications.since(after) for path in each.before)
        return any(frozen.frozen_by(path, config.git_roots) for path in later)

    def _is_current(self, edit: Edit) -> bool:
        if not isinstance(edit, Put | Settle) or edit.token is None:
            return False
        return edit.token == self._delta.changed.token(edit.path)

    def _move(self, baseline: int) -> None:
        snapshot, meta = self._delta.snapshot, self._tables.meta
        snapshot.catch_up()
        if baseline != meta.baseline:
            self._left = dict(snapshot.published.replaced)
        published = [path for path, version in self._left.items() if version is not None]
        self._left |= snapshot.moves.held
        config, store = self._delta.config, self._store
        epoch = new_epoch(config.directory)
        pins: tuple[Pin, ...] = ()
        # A commit that is settled late stops short of the log's head, which is what git is at.
        if not self._has_git_publications(baseline):
            pins = take_pins(config.project, epoch, store.data, store.new_id)
        store.set(META, meta._replace(baseline=baseline, epoch_ns=epoch, pins=pins))
        snapshot.catch_up()
        for path in published if pins else ():
            if not os.path.lexists(os.path.join(config.project, path)):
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
            if kept := self._delta.tree.kept_origin(inode, lending[inode_id]):
                self._copy_into(inode_id, kept)
            elif inode.origin not in self._tables.entries and inode.origin not in self._left:
                try:
                    self._delta.contents.unshare(inode_id)
                except OSError as error:
                    if error.errno not in (errno.ESTALE, errno.EACCES):
                        raise

    def _copy_into(self, inode_id: int, version: Version) -> None:
        with open_version(version) as file:
            inode = self._delta.contents.holding_copy(self._tables.inodes[inode_id], file.fileno())
        self._store.set(inode_id, inode)

    def _rescue(self) -> None:
        """Copy what the remaining changes need of the versions that have left the snapshot."""
        for path, version in self._left.items():
            if version is not None and path in self._tables.entries:
                self._delta.bases.keep_from(path, version)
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
        now = self._delta.snapshot.version(inode.origin or b"")
        return now is None or now.stamp != inode.stamp

    def _settle(self, edit: Settle, is_current: bool) -> None:
        path, delta = edit.path, self._delta
        delta.snapshot.note_settled(path, edit.base)
        entry = self._tables.entries.get(path)
        if entry is None:
            if edit.base is not None and self._is_missed_deletion(edit, is_current):
                self._store.set(path, Entry(0, False, time.time_ns()))
                delta.bases.replace(path, edit.base)
            return
        if is_current or (not entry.inode and edit.base is None):
            delta.editor.drop(path)
        else:
            delta.bases.replace(path, edit.base)
        inode = self._tables.inodes.get(entry.inode)
        # If the commit linked the data file into the project, a person can now write to it.
        st = self._store.data.stat(inode.blob) if inode and inode.blob else None
        if st is not None and st.st_nlink > 1:
            delta.contents.unshare(entry.inode)

    def _is_missed_deletion(self, edit: Settle, is_current: bool) -> bool:
        """Whether the session lacks a path that the project has, with no entry to say so."""
        entries = self._tables.entries
        above = paths.ancestors(edit.path, self._tables.roots)
        if any(path in entries and not entries[path].is_dir for path in above):
            return True
        # A command removed a new file while it was being published.
        was_added = self._left.get(edit.path, edit.base) is None
        is_outdated = (edit.token or 0) > 0 and not is_current
        return was_added and is_outdated and not self._delta.tree.holds_changes(edit.path)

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
            self._delta.editor.drop(path)
            self._tables.stirred[paths.parent(path)] = now

    def _thaw(self, git: bytes) -> None:
        roots = self._delta.config.git_roots
        for path in list(self._tables.entries_under(git)):
            if frozen.frozen_by(path, roots) == git:
                self._delta.editor.drop(path)
        meta = self._tables.meta
        remaining = tuple(pair for pair in meta.frozen if pair[0] != git)
        self._store.set(META, meta._replace(frozen=remaining))

    def _put(self, path: bytes, version: Version | None) -> None:
        tree, editor = self._delta.tree, self._delta.editor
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
                self._delta.contents.reserve(os.fstat(file.fileno()).st_size)
                inode = self._delta.contents.holding_copy(inode, file.fileno())
                check_unchanged(version, file.fileno())
        editor.create(path, inode_id, inode._replace(mtime_ns=version.mtime_ns or inode.mtime_ns))

    def _make_parents(self, path: bytes) -> None:
        editor = self._delta.editor
        for directory in reversed(list(paths.ancestors(path, self._tables.roots))):
            item = self._delta.tree.find(directory)
            if item is None:
                editor.create(directory, *editor.new_inode(TYPE_BITS[Kind.DIRECTORY] | 0o755))
            elif not item.is_dir:
                raise failure(errno.ENOTDIR, directory)
