"""Renamed directories whose entries have no rows yet.

Renaming an untouched, ignored directory writes rows for that directory alone. Its inode becomes a
*redirect*, with the old path as its origin, and the old path's entry is marked `emptied`. The
first look inside either *expands* it by one level, into the rows that moving each entry would have
made. So the rest of the delta, and the fast path, meet only ordinary rows.
"""

import errno
from collections.abc import Callable, Iterator
from contextlib import suppress

from deltabox_fs.databases import database_of, may_be_database
from deltabox_fs.delta.bases import Bases
from deltabox_fs.delta.contents import Contents
from deltabox_fs.delta.snapshot import Seen
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import Entry
from deltabox_fs.delta.tree import Tree
from deltabox_fs.encoding import as_version
from deltabox_fs.git import frozen
from deltabox_fs.paths import basename, join, parent
from deltabox_fs.version import Kind, is_directory


class Redirects:
    def __init__(self, store: Store, tree: Tree, bases: Bases, contents: Contents) -> None:
        self._store, self._tables = store, store.tables
        self._tree, self._snapshot = tree, tree.snapshot
        self._bases, self._contents = bases, contents
        self.expanding = False  # the transaction in hand changes nothing that shows

    def expand(self, path: bytes) -> None:
        """Give rows to the entries of one directory, if they lack them."""
        tables = self._tables
        entry = tables.entries.get(path)
        if entry is None or not (entry.emptied or entry.inode in tables.redirects):
            return
        was_expanding = self.expanding
        self.expanding = was_expanding or not self._store.in_transaction
        try:
            with self._store.transaction(recoverable=True):
                self._record_removals(path)
                if entry.inode in tables.redirects:
                    self._borrow_entries(path, entry.inode)
        finally:
            self.expanding = was_expanding

    def lacks(self, path: bytes) -> bool:
        """Whether a redirect lacks this name, as a `.gitignore` mostly. It expands nothing."""
        entry = self._tables.entries.get(parent(path))
        if entry is None or entry.inode not in self._tables.redirects:
            return False
        origin = self._tables.inodes[entry.inode].origin or b""
        return not any(map(self._snapshot.look, (join(origin, basename(path)), path)))

    def expand_all(self) -> None:
        self._expand_while(lambda path: True)

    def expand_unclear(self) -> None:
        """Expand until each directory that is left was simply added, or simply removed."""

        def is_unclear(path: bytes) -> bool:
            entry = self._tables.entries[path]
            is_in_both = entry.is_dir and is_directory(as_version(entry.base))
            return is_in_both or path in self._tables.below

        self._expand_while(is_unclear)

    def _expand_while(self, is_wanted: Callable[[bytes], bool]) -> None:
        tables = self._tables
        while paths := sorted(filter(is_wanted, {*tables.emptied, *tables.redirected()})):
            for path in paths:
                self.expand(path)

    def _record_removals(self, directory: bytes) -> None:
        entry = self._tables.entries.get(directory)
        if entry is None or not entry.emptied:
            return
        self._store.set(directory, entry._replace(emptied=False))
        for name, seen in self._listed(directory):
            removed = self._bases.first_entry(join(directory, name), seen)
            emptied = seen.version.kind is Kind.DIRECTORY
            self._store.set(join(directory, name), removed._replace(emptied=emptied))

    def _borrow_entries(self, directory: bytes, inode_id: int) -> None:
        store, tables = self._store, self._tables
        origin = tables.inodes[inode_id].origin
        assert origin is not None
        self._record_removals(origin)
        store.set(inode_id, tables.inodes[inode_id]._replace(origin=None))
        listed = dict(self._listed(origin))
        for name, seen in listed.items():
            old, new = join(origin, name), join(directory, name)
            child = self._borrow(old, seen, new)
            # These are copied by any rename: git's, as a thaw takes them away, and a database's.
            is_gits = frozen.git_directory(old, self._snapshot.config.git_roots) is not None
            database = listed.get(database_of(name))
            if seen.version.kind is Kind.DIRECTORY:
                if is_gits:
                    self._record_removals(new)
                    self._borrow_entries(new, child)
            elif seen.version.kind is Kind.FILE and (
                is_gits or self._is_database(database_of(old), database)
            ):
                self._own(child, old)

    def _borrow(self, old: bytes, seen: Seen, new: bytes) -> int:
        inode = self._tree.borrow(old, seen)._replace(xattrs=self._snapshot.xattrs(old, seen))
        is_dir, inode_id = seen.version.kind is Kind.DIRECTORY, self._store.new_id()
        self._store.set(inode_id, inode._replace(origin=old) if is_dir else inode)
        entry = self._tables.entries.get(new) or Entry(0, False, 0)
        self._store.set(new, entry._replace(inode=inode_id, is_dir=is_dir))
        self._tables.stirred.pop(new, None)
        if entry.base is not None and new != old:
            self._bases.keep(new)
        return inode_id

    def _is_database(self, path: bytes, seen: Seen | None) -> bool:
        has_the_size = seen is not None and seen.version.size and may_be_database(seen.version)
        return bool(has_the_size) and self._snapshot.has_database_header(path)

    def _own(self, inode_id: int, origin: bytes) -> None:
        try:
            self._contents.own(inode_id, origin)
        except OSError as error:  # the rename has long returned, so the file goes on borrowing
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise

    def _listed(self, directory: bytes) -> Iterator[tuple[bytes, Seen]]:
        """The snapshot's entries. What may not be read stays where it is, and stops a commit."""
        with suppress(PermissionError):
            for name in self._snapshot.names(directory):
                if (seen := self._snapshot.look(join(directory, name))) is not None:
                    yield name, seen
