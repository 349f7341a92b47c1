"""Changes to names and attributes. Each method of `Editor` is one transaction."""

import errno
import time
from collections.abc import Callable, Iterable
from typing import Any

from deltabox_fs.databases import database_of, may_be_database, members
from deltabox_fs.delta.bases import Bases
from deltabox_fs.delta.contents import Contents
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import FIRST_INO, Entry, Inode
from deltabox_fs.delta.tree import Item, Tree, failure
from deltabox_fs.encoding import as_version
from deltabox_fs.git import frozen
from deltabox_fs.git.directories import read_file
from deltabox_fs.git.frozen import git_directory
from deltabox_fs.paths import ancestors, basename, parent
from deltabox_fs.view import View, ViewConfig

_MAX_IGNORED = 16


class Borrowing:
    """Decides which files may still read the source's bytes after a rename, link or chmod.

    Only those that can be made again may: a person can remove the original at any time.
    """

    def __init__(self, config: ViewConfig, view: View) -> None:
        self._config, self._view = config, view
        self._is_ignored: Callable[[bytes], bool] | None = None
        # Name patterns for the fast path, which leaves a file below a match to `allows`, and copies
        # any other. They are read only once a command has had a file copied.
        self.ignorable: tuple[bytes, ...] = ()
        self.ignored: set[bytes] = set()  # some outermost ignored directories, for the same

    def allows(self, origin: bytes, names: list[bytes]) -> bool:
        # git touches a pack to say that it is in use, which must not cost a copy of the pack.
        if frozen.git_directory(origin, self._config.outside_roots) is not None:
            return names == [origin]
        if self._are_ignored({parent(path) for path in (origin, *names)}):
            for path in (origin, *names) if len(self.ignored) < _MAX_IGNORED else ():
                self.ignored.add(min(up for up in ancestors(path) if self._are_ignored({up})))
            return True
        self.ignorable = self.ignorable or self._read_ignorable()
        return False

    def allows_all(self, old: bytes, new: bytes) -> bool:
        """Whether every file in a directory that is about to be renamed may."""
        is_gits = any(git_directory(path, self._config.git_roots) for path in (old, new))
        return not is_gits and self._are_ignored({old, new})

    def forget(self) -> None:
        """Read git's ignore rules again when they are next needed."""
        self._is_ignored, self.ignorable, self.ignored = None, (), set()

    def _are_ignored(self, directories: set[bytes]) -> bool:
        if self._config.ignored is None or b"" in directories:
            return False
        self._is_ignored = self._is_ignored or self._config.ignored(self._view)
        return all(map(self._is_ignored, directories))

    def _read_ignorable(self) -> tuple[bytes, ...]:
        """The last part of each pattern of the top `.gitignore`, and the git directories' names."""
        from deltabox_fs.git.ignore import IgnoreFile

        content = read_file(self._config.source + b"/.gitignore", 1 << 16)
        rules = [rule for rule in IgnoreFile(b"", content).patterns if not rule.startswith(b"!")]
        # Of `build/*` the directory's name will do, since all that it matches lies below that.
        tops = (rule.rstrip().removesuffix(b"/**").removesuffix(b"/*") for rule in rules)
        paths = (frozen.GIT, *self._config.inside_roots, *tops)
        return tuple(basename(path.rstrip(b"/")) for path in paths)


class Editor:
    def __init__(
        self, store: Store, tree: Tree, bases: Bases, contents: Contents, borrowing: Borrowing
    ) -> None:
        self._store = store
        self._tables = store.tables
        self._tree = tree
        self._bases = bases
        self._contents = contents
        self._borrowing = borrowing

    def new_inode(self, mode: int, **fields: Any) -> tuple[int, Inode]:
        inode_id, now = self._store.new_id(), time.time_ns()
        size = 4096 if mode & 0o170000 == 0o040000 else len(fields.get("target") or b"")
        tree = self._tree
        inode = Inode(mode, FIRST_INO + inode_id, size, now, now, now, tree.uid, tree.gid)
        return inode_id, inode._replace(**fields)

    def create(self, path: bytes, inode_id: int, inode: Inode) -> None:
        """Give a new inode its name, in place of whatever had it."""
        with self._store.transaction():
            self._store.set(inode_id, inode)
            self._name(path, inode_id, inode.ctime_ns)
            self._hold_database(path)

    def adopt(self, path: bytes, item: Item) -> int:
        """The id of the delta's inode for `item`, which it gets now if it has none."""
        if item.inode_id:
            return item.inode_id
        with self._store.transaction():
            inode_id = self._adopt(path, item)
            self._hold_database(path)
        return inode_id

    def _adopt(self, path: bytes, item: Item) -> int:
        inode_id = self._store.new_id()
        with self._store.transaction():
            seen = item.seen or self._tree.snapshot.look(path)
            xattrs = self._tree.snapshot.xattrs(path, seen)
            self._store.set(inode_id, item.inode._replace(xattrs=xattrs))
            if seen is not None and not seen.frozen:
                seen = seen._replace(version=seen.version._replace(xattrs=xattrs))
            entry = self._bases.first_entry(path, seen)
            self._store.set(path, entry._replace(inode=inode_id, is_dir=item.is_dir))
            if item.seen and item.seen.frozen and item.inode.origin is not None:
                self._contents.unshare(inode_id)  # a thaw would take the origin away
        return inode_id

    def amend(self, path: bytes, item: Item, **fields: Any) -> None:
        """Set attributes, and with them the ctime."""
        with self._store.transaction():
            inode_id = self.adopt(path, item)
            inode = self._tables.inodes[inode_id]
            if item.is_dir:
                inode = inode._replace(mtime_ns=item.inode.mtime_ns)
            self._store.set(
                inode_id, inode._replace(ctime_ns=time.time_ns(), writing=False, **fields)
            )
            self._own([inode_id])

    def link(self, path: bytes, item: Item, new: bytes) -> None:
        with self._store.transaction():
            inode_id = self.adopt(path, item)
            now = time.time_ns()
            self._name(new, inode_id, now)
            self._touch(inode_id, now)
            self._own([inode_id])

    def remove(self, path: bytes, item: Item) -> None:
        """Remove a file or an empty directory."""
        if item.is_dir and self._tree.names(path):
            raise failure(errno.ENOTEMPTY, path)
        with self._store.transaction():
            self._name(path, 0, time.time_ns())
            self._hold_database(path)

    def remove_tree(self, top: bytes) -> None:
        with self._store.transaction():
            now = time.time_ns()
            for path, _ in reversed(self._tree.walk(top)):
                self._name(path, 0, now)

    def rename(self, old: bytes, new: bytes, *, exchange: bool = False) -> None:
        """Move `old`, and all below it, over `new`; or swap the two."""
        target = self._tree.find(new)
        if not exchange and target is not None and target.is_dir and self._tree.names(new):
            raise failure(errno.ENOTEMPTY, new)
        with self._store.transaction():
            now = time.time_ns()
            moves = self._moves(old, new, redirecting=not exchange)
            moves += self._moves(new, old, redirecting=False) if exchange else []
            # Hold every inode through the moment at which it has no name.
            inodes = {inode_id: self._tables.inodes[inode_id] for _, _, inode_id in moves}
            for source, _, _ in moves:
                self._name(source, 0, now if source in (old, new) else 0)
            for _, destination, inode_id in moves:
                self._store.set(inode_id, inodes[inode_id])
                self._tables.stirred.pop(destination, None)
                self._name(destination, inode_id, now if destination in (old, new) else 0)
                self._end_if_back(destination)
            for top in (new, old) if exchange else (new,):
                self._touch(self._tables.entries[top].inode, now)
            self._own(inodes)
            self._hold_database(new)

    def drop(self, path: bytes) -> None:
        """Forget the session's change to one path."""
        entry = self._tables.entries[path]
        self._store.set(path, None)
        if entry.inode and entry.inode not in self._tables.names:
            self._store.set(entry.inode, None)

    def _hold_database(self, path: bytes) -> None:
        """Copy all the files of a database once the session touches one, so that they agree."""
        database, entries = database_of(path), self._tables.entries
        entry = entries.get(database)
        base = as_version(entry.base) if entry else self._tree.snapshot.version(database)
        if not (base and base.size and may_be_database(base)) or git_directory(database):
            return
        if database == path and not self._tree.snapshot.has_database_header(database):
            return
        for member in (member for member in members(database) if member not in entries):
            if (item := self._tree.find(member)) is None:
                self._store.set(member, Entry(0, False, 0))
            elif item.inode.origin is not None:
                self._contents.own(self._adopt(member, item), member)

    def _own(self, inode_ids: Iterable[int]) -> None:
        """Copy borrowed bytes within the request, so that it holds however the command ends."""
        for inode_id in inode_ids:
            origin = self._tables.inodes[inode_id].origin
            if origin is None or inode_id < 0 or inode_id in self._tables.redirects:
                continue
            if not self._borrowing.allows(origin, self._tables.names[inode_id]):
                self._contents.own(inode_id, origin)

    def _moves(
        self, old: bytes, new: bytes, *, redirecting: bool
    ) -> list[tuple[bytes, bytes, int]]:
        tables, moves = self._tables, []
        whole: set[bytes] = set()

        def moves_whole(path: bytes, item: Item) -> bool:
            is_untouched = item.seen is not None and path not in tables.below
            could = redirecting and (is_untouched or item.inode_id in tables.redirects)
            if could and self._borrowing.allows_all(path, new + path[len(old) :]):
                whole.add(path)
            return path in whole

        for path, item in self._tree.walk(old, moves_whole):
            inode_id = self.adopt(path, item)
            if item.is_dir:  # its times follow its entries, which are about to move
                inode = tables.inodes[inode_id]
                inode = inode._replace(mtime_ns=item.inode.mtime_ns, ctime_ns=item.inode.ctime_ns)
                if path in whole and item.seen is not None:
                    inode = inode._replace(origin=path)
                    self._store.set(path, tables.entries[path]._replace(emptied=True))
                self._store.set(inode_id, inode)
            moves.append((path, new + path[len(old) :], inode_id))
        return moves

    def _end_if_back(self, path: bytes) -> None:
        """Make an ordinary directory of a redirect that has come back to its origin."""
        entry = self._tables.entries[path]
        if entry.emptied and (inode := self._tables.inodes[entry.inode]).origin == path:
            self._store.set(entry.inode, inode._replace(origin=None))
            self._store.set(path, entry._replace(emptied=False))

    def _name(self, path: bytes, inode_id: int, now: int) -> None:
        """Point a path at an inode, or with 0 at nothing."""
        tables = self._tables
        if parent(path) in tables.emptied:
            self._tree.expand(parent(path))
        entry = tables.entries.get(path)
        if entry is None:
            entry = self._bases.first_entry(path, self._tree.snapshot.look(path))
        inode = tables.inodes[inode_id] if inode_id else None
        # If the snapshot has gained this name since, the entry stays: it records that the session
        # never started from that version.
        # So does a journal's, so that one made in the project is not taken for the session's.
        database = tables.entries.get(database_of(path)) if database_of(path) != path else None
        is_held = database is not None and database.base is not None
        if not (inode or entry.base or is_held) and self._tree.snapshot.look(path) is None:
            self._store.set(path, None)
        else:
            is_dir = inode is not None and inode.mode & 0o170000 == 0o040000
            self._store.set(path, entry._replace(inode=inode_id, is_dir=is_dir, named_ns=now))
        if now:
            tables.stirred[parent(path)] = now
        if entry.inode in tables.names:
            self._touch(entry.inode, now or time.time_ns())
        elif entry.inode:
            self._store.set(entry.inode, None)
        if inode is not None and inode.origin != path:
            self._bases.keep(path)

    def _touch(self, inode_id: int, now: int) -> None:
        self._store.set(inode_id, self._tables.inodes[inode_id]._replace(ctime_ns=now))
