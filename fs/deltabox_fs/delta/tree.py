"""The session's tree: its entries laid over the snapshot."""

import errno
import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from deltabox_fs.delta.mtimes import HostBuilds, RenewedTimes
from deltabox_fs.delta.snapshot import Seen, Snapshot
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import Entry, Inode, made_up_ino
from deltabox_fs.encoding import as_version
from deltabox_fs.paths import ancestors, join
from deltabox_fs.version import TYPE_BITS, Kind, Version


def failure(number: int, path: bytes | None = None) -> OSError:
    if path is None:
        return OSError(number, os.strerror(number))
    return OSError(number, os.strerror(number), os.fsdecode(path))


class Item(NamedTuple):
    """What is at a path, as stat would show it."""

    inode_id: int  # 0 if the session has not touched it
    inode: Inode
    nlink: int
    seen: Seen | None = None  # the snapshot's entry, if that is what shows

    @property
    def is_dir(self) -> bool:
        return stat.S_ISDIR(self.inode.mode)


class Tree:
    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        self._data = store.data
        self.tables = store.tables
        self.snapshot = snapshot
        self.times = RenewedTimes(store)
        self.host_builds = HostBuilds(store.tables, snapshot)
        self.uid, self.gid = os.geteuid(), os.getegid()
        self.expand: Callable[[bytes], None] = lambda path: None  # see `redirects`

    def find(self, path: bytes) -> Item | None:
        """What is at a path whose parent is known to be a directory of this tree."""
        if not self._expand_above(path):
            return None
        entry = self.tables.entries.get(path)
        if entry is not None:
            if not entry.inode:
                return None
            if not entry.is_dir:
                return self.own(entry.inode)
            item = Item(entry.inode, self.tables.inodes[entry.inode], 2)
            if item.inode.origin is not None:
                seen = self.snapshot.look(item.inode.origin)
                return item._replace(nlink=seen.st.st_nlink) if seen and seen.st else item
            shows = entry.base is not None and not entry.emptied
            seen = self.snapshot.look(path) if shows else None
        else:
            seen = self.snapshot.look(path)
            if seen is not None and seen.version.kind is Kind.DIRECTORY:
                item = Item(0, self.borrow(path, seen), 2, seen)
            elif self.holds_changes(path):
                item, seen = Item(0, self._lost_directory(path), 2), None
            elif seen is None:
                return None
            else:
                return Item(0, self.borrow(path, seen), seen.st.st_nlink if seen.st else 1, seen)
        return self._with_entries_counted(path, item, seen)

    def resolve(self, path: bytes) -> Item | None:
        """What is at any path."""
        return None if self.is_buried(path) else self.find(path)

    def is_buried(self, path: bytes) -> bool:
        """Whether the session has removed or replaced a directory above a path.

        The nearest entry decides: all that lies above a directory's entry is a directory.
        """
        entries = self.tables.entries
        for directory in ancestors(path, self.tables.roots) if entries else ():
            if (entry := entries.get(directory)) is not None:
                return not entry.is_dir
        return False

    def own(self, inode_id: int) -> Item:
        """A file of the delta's. One that borrows its bytes follows edits to their origin."""
        inode = self.tables.inodes[inode_id]
        if inode.origin is not None and inode_id > 0:
            origin = self.lender(inode)
            if origin is not None and origin.stamp != inode.stamp:
                inode = inode._replace(size=origin.size, mtime_ns=origin.mtime_ns)
        return Item(inode_id, inode, len(self.tables.names.get(inode_id, ())))

    def lender(self, inode: Inode) -> Version | None:
        """The file whose bytes an inode borrows; None if it is lost."""
        assert inode.origin is not None
        kept = self.kept_origin(inode, self.tables.entries.get(inode.origin))
        origin = kept or self.snapshot.version(inode.origin)
        return origin if origin is not None and origin.kind is Kind.FILE else None

    def kept_origin(self, inode: Inode, entry: Entry | None) -> Version | None:
        """The base in its origin's entry, if only that still holds what the inode borrowed."""
        base = as_version(entry.base) if entry is not None and entry.kept else None
        if entry is None or base is None or inode.origin is None or base.stamp != inode.stamp:
            return None
        now = self.snapshot.version(inode.origin)
        if now is not None and now.stamp == inode.stamp:
            return None
        return base._replace(source=self._data.path(entry.kept))

    def names(self, path: bytes) -> set[bytes]:
        if not self._expand_above(path):
            return set()
        self.expand(path)
        names = self.snapshot.names(path)
        for name in self.tables.below.get(path, ()):
            child = join(path, name)
            entry = self.tables.entries.get(child)
            if entry is not None and not entry.inode:
                names.discard(name)
            elif entry is not None or name in names or self.holds_changes(child):
                names.add(name)
        return names

    def walk(
        self, top: bytes, skip: Callable[[bytes, Item], bool] = lambda path, item: False
    ) -> list[tuple[bytes, Item]]:
        """Everything at and below `top`, parents first, but not what a skipped directory holds."""
        found, pending = [], [top]
        while pending:
            path = pending.pop()
            if (item := self.find(path)) is not None:
                found.append((path, item))
                if item.is_dir and not skip(path, item):
                    pending.extend(join(path, name) for name in self.names(path))
        return found

    def holds_changes(self, path: bytes) -> bool:
        """Whether the session has a file of its own at or below `path`."""
        if path not in self.tables.below:
            return False
        return any(self.tables.entries[p].inode for p in self.tables.entries_under(path))

    def borrow(self, path: bytes, seen: Seen) -> Inode:
        """The snapshot's entry as an inode, without its extended attributes."""
        version, st = seen.version, seen.st
        stamp = version.stamp
        is_file = version.kind is Kind.FILE
        mtime_ns = self.times.of(path, version)
        if st and mtime_ns == version.mtime_ns:
            mtime_ns = self.host_builds.mtime_ns(path, version)
        return Inode(
            st.st_mode if st else TYPE_BITS[version.kind] | version.mode,
            stamp.ino if stamp else made_up_ino(path),
            st.st_size if st else _size_of(version),
            mtime_ns,
            st.st_atime_ns if st else version.mtime_ns,
            stamp.ctime_ns if stamp else version.mtime_ns,
            st.st_uid if st else self.uid,
            st.st_gid if st else self.gid,
            target=version.target,
            rdev=st.st_rdev if st else 0,
            origin=path if is_file else None,
            stamp=tuple(stamp) if is_file and stamp else None,
        )

    def _expand_above(self, path: bytes) -> bool:
        """Expand the directories that lead to a path. False if it proves to be absent."""
        tables = self.tables
        if not (tables.redirects or tables.emptied):
            return True
        for directory in reversed(list(ancestors(path))):
            if (entry := tables.entries.get(directory)) is None:
                continue
            if not entry.is_dir:
                return False
            self.expand(directory)
        return True

    def _lost_directory(self, path: bytes) -> Inode:
        when = self.tables.meta.epoch_ns
        mode = stat.S_IFDIR | 0o755
        return Inode(mode, made_up_ino(path), 4096, when, when, when, self.uid, self.gid)

    def _with_entries_counted(self, path: bytes, item: Item, under: Seen | None) -> Item:
        """A directory with the times and link count that its entries give it. Neither is stored."""
        inode = item.inode
        stirred = self.tables.stirred.get(path, 0)
        if item.inode_id and under is not None:
            stirred = max(stirred, under.version.mtime_ns)
        if stirred > inode.ctime_ns:
            inode = inode._replace(mtime_ns=stirred, ctime_ns=stirred)
        nlink = under.st.st_nlink if under and under.st and stat.S_ISDIR(under.st.st_mode) else 2
        if nlink > 1:  # 1 is how btrfs says that it does not count
            nlink = max(2, nlink + self.tables.subdirectories.get(path, 0))
        return Item(item.inode_id, inode, nlink, item.seen)

    def require(self, path: bytes) -> Item:
        item = self.find(path)
        if item is None:
            raise failure(errno.ENOENT, path)
        return item


def _size_of(version: Version) -> int:
    return version.size if version.target is None else len(version.target)
