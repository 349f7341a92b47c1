"""The delta as versions and changes."""

import stat

from deltabox_fs.delta.bases import Bases
from deltabox_fs.delta.records import Entry
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tree import Item, Tree
from deltabox_fs.version import Hold, Kind, Stamp, Version
from deltabox_fs.view import Change

LOST_DIRECTORY_TOKEN = 1


class Changes:
    def __init__(self, store: Store, tree: Tree, bases: Bases) -> None:
        self._store = store
        self._tree = tree
        self._bases = bases

    def all(self, *, movable: bool = False) -> list[Change]:
        tables = self._store.tables
        changes = []
        for path, entry in list(tables.entries.items()):
            item = self._tree.find(path)
            base = self._bases.version(path, entry)
            now = item and self.version(item, movable=movable)
            if path not in tables.roots or not (base and now and base.mode == now.mode):
                changes.append(Change(path, base, now, self._token(entry, item), entry.base_gone))
        for path in [path for path in tables.below if path not in tables.entries]:
            item = self._tree.find(path) if path not in tables.roots else None
            if item is not None and item.seen is None:
                changes.append(Change(path, None, self.version(item), LOST_DIRECTORY_TOKEN))
        changes.sort(key=lambda change: change.path)
        return changes

    def token(self, path: bytes) -> int:
        item = self._tree.resolve(path)
        if (entry := self._store.tables.entries.get(path)) is not None:
            return self._token(entry, item)
        return LOST_DIRECTORY_TOKEN if item is not None and item.seen is None else 0

    def version(self, item: Item, *, movable: bool = False) -> Version:
        if item.seen is not None:
            return item.seen.version
        inode, store = item.inode, self._store
        kind, mode = Kind.of(inode.mode), stat.S_IMODE(inode.mode)
        if kind is not Kind.FILE:
            return Version(kind, mode, 0, inode.mtime_ns, target=inode.target, xattrs=inode.xattrs)
        source: bytes | None = store.data.empty
        hold, stamp, digest = Hold.STABLE, None, None
        if inode.origin is not None:
            source = None
            if (origin := self._tree.lender(inode)) is not None:
                source, stamp, digest = origin.source, origin.stamp, origin.digest
                hold = Hold.LIVE if origin.hold is Hold.LIVE else Hold.STABLE
        elif inode.blob:
            is_sealed = inode.blob < store.sealed
            # A commit sets the mode on the file that it links, and this view must still read it.
            movable = movable and mode & 0o400 != 0 and store.is_exclusive(item.inode_id)
            source = store.data.path(inode.blob)
            if movable or not is_sealed:
                if (st := store.data.stat(inode.blob)) is None:
                    source = None
                elif not is_sealed:
                    hold, stamp = Hold.LIVE, Stamp.of(st)
                elif st.st_nlink == 1:
                    hold = Hold.MOVABLE
        link = item.inode_id if item.nlink > 1 else 0
        size, mtime = inode.size, inode.mtime_ns
        return Version(
            kind, mode, size, mtime, digest, None, source, hold, stamp, link, inode.xattrs
        )

    def _token(self, entry: Entry, item: Item | None) -> int:
        state: tuple[int, ...] = (entry.inode, entry.named_ns)
        if item is not None:
            stored = self._store.tables.inodes[entry.inode]
            state += (stored.ctime_ns, item.inode.size, 0 if item.is_dir else item.inode.mtime_ns)
        # Hashes of integers are the same in every process. JSON carries 53 bits exactly.
        return hash(state) % (1 << 52) + 2
