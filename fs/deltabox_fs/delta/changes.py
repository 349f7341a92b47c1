"""The delta's rows as the `Change` and `Version` values that a view reports."""

import os
import stat

from deltabox_fs.damage import damaged
from deltabox_fs.delta import checksums
from deltabox_fs.delta.bases import Bases
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import Entry
from deltabox_fs.delta.tree import Item, Tree
from deltabox_fs.encoding import as_version
from deltabox_fs.git.frozen import frozen_by
from deltabox_fs.version import Hold, Kind, Stamp, Version, same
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
            if entry.kept and not self.has_base(entry):
                why = f"it holds the original of {os.fsdecode(path)}, and is missing or cut short"
                raise damaged(self._store.data.path(entry.kept), why)
            if git := self.spoilt_git_directory(path, base):
                why = f"it is the frozen {os.fsdecode(git)}, and has lost {os.fsdecode(path)}"
                raise damaged(self._store.data.path(dict(tables.meta.frozen)[git]), why)
            now = item and self.version(item, movable=movable)
            if path not in tables.roots or not (base and now and same(base, now)):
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
        xattrs = tuple(pair for pair in inode.xattrs if pair[0].startswith(b"user."))
        if kind is not Kind.FILE:
            return Version(kind, mode, 0, inode.mtime_ns, target=inode.target, xattrs=xattrs)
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
            st = store.data.stat(inode.blob)
            if flaw := self.flaw(item.inode_id, st):
                path = os.fsdecode(min(store.tables.names[item.inode_id]))
                raise damaged(source, f"it holds the session's {path}, and {flaw}")
            assert st is not None
            if not is_sealed:
                hold, stamp = Hold.LIVE, Stamp.of(st)
            elif movable and st.st_nlink == 1:
                hold = Hold.MOVABLE
        link = item.inode_id if item.nlink > 1 else 0
        size, mtime = inode.size, inode.mtime_ns
        return Version(kind, mode, size, mtime, digest, None, source, hold, stamp, link, xattrs)

    def has_base(self, entry: Entry) -> bool:
        """Whether the data file with an entry's base is there, and has the right size.

        Other damage differs from both sides, so no merge takes it in.
        """
        st, base = self._store.data.stat(entry.kept), as_version(entry.base)
        return st is not None and base is not None and st.st_size == base.size

    def spoilt_git_directory(self, path: bytes, base: Version | None) -> bytes | None:
        """The git directory whose frozen copy has lost this base to damage, if any."""
        if base is None or base.kind is not Kind.FILE or base.source is not None:
            return None
        git = frozen_by(path, self._store.tables.roots[1:])
        was_frozen = base.stamp is not None and base.stamp.ctime_ns == base.mtime_ns
        return git if was_frozen and git in dict(self._store.tables.meta.frozen) else None

    def flaw(self, inode_id: int, st: os.stat_result | None) -> str | None:
        """What is wrong with an inode's data file, whose stat is `st`."""
        flaw = checksums.flaw(self._store, self._store.tables.inodes[inode_id], st)
        # A commit that died may have linked it into the project, where its owner can edit it.
        snapshot = self._tree.snapshot
        for path in self._store.tables.names.get(inode_id, ()) if flaw and st else ():
            there = snapshot.host.lstat(*snapshot.live_place(path))
            if st and there and os.path.samestat(st, there):
                return None
        return flaw

    def _token(self, entry: Entry, item: Item | None) -> int:
        state: tuple[int, ...] = (entry.inode, entry.named_ns)
        if item is not None:
            stored = self._store.tables.inodes[entry.inode]
            state += (stored.ctime_ns, item.inode.size, 0 if item.is_dir else item.inode.mtime_ns)
        # Hashes of integers are the same in every process. JSON carries 53 bits exactly.
        return hash(state) % (1 << 52) + 2
