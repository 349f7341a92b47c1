"""The rows of a delta in memory, and the indexes that follow from them."""

from collections.abc import Iterator

from deltabox_fs.delta.records import META, Entry, Inode, Key, Meta, Row, Rows
from deltabox_fs.paths import join


class Tables:
    def __init__(self, outside_roots: tuple[bytes, ...]) -> None:
        self.roots = (b"", *outside_roots)
        self.meta = Meta(0, 0)
        self.entries: dict[bytes, Entry] = {}
        self.inodes: dict[int, Inode] = {}  # a negative id is an orphan's, and is never stored
        self.names: dict[int, list[bytes]] = {}  # the paths of each inode
        self.below: dict[bytes, set[bytes]] = {}  # per directory, the names that lead to an entry
        self.subdirectories: dict[bytes, int] = {}  # per directory, how many more than in its base
        self.stirred: dict[bytes, int] = {}  # per directory, when a name in it last came or went
        self.borrowers: set[int] = set()  # the inodes that have an origin
        self.used_bytes = 0

    def get(self, key: Key) -> Row | None:
        if isinstance(key, bytes):
            return self.entries.get(key)
        return self.inodes.get(key) if isinstance(key, int) else self.meta

    def put(self, key: Key, row: Row | None) -> None:
        if isinstance(key, bytes):
            assert row is None or isinstance(row, Entry)
            self._put_entry(key, row)
        elif isinstance(key, int):
            assert row is None or isinstance(row, Inode)
            self._put_inode(key, row)
        else:
            assert isinstance(row, Meta)
            self.meta = row

    def stored_rows(self) -> Rows:
        rows: Rows = {META: self.meta}
        rows.update((key, inode) for key, inode in self.inodes.items() if key > 0)
        rows.update(self.entries.items())
        return rows

    def entries_under(self, top: bytes) -> Iterator[bytes]:
        """The paths of the entries at and below `top`, parents first."""
        pending = [top]
        while pending:
            path = pending.pop()
            if path in self.entries:
                yield path
            pending.extend(join(path, name) for name in self.below.get(path, ()))

    def _put_inode(self, inode_id: int, inode: Inode | None) -> None:
        old = self.inodes.pop(inode_id, None)
        if old is not None and old.blob:
            self.used_bytes -= old.size
        self.borrowers.discard(inode_id)
        if inode is not None:
            self.inodes[inode_id] = inode
            if inode.blob:
                self.used_bytes += inode.size
            if inode.origin is not None:
                self.borrowers.add(inode_id)

    def _put_entry(self, path: bytes, entry: Entry | None) -> None:
        old = self.entries.pop(path, None)
        directory = path.rpartition(b"/")[0]
        gained = 0
        if old is not None:
            gained -= _directories_gained(old)
            if old.inode:
                self.names[old.inode].remove(path)
                if not self.names[old.inode]:
                    del self.names[old.inode]
        if entry is None:
            self._unindex(path)
        else:
            self.entries[path] = entry
            gained += _directories_gained(entry)
            if entry.inode:
                self.names.setdefault(entry.inode, []).append(path)
            if entry.named_ns > self.stirred.get(directory, 0):
                self.stirred[directory] = entry.named_ns
            if old is None:
                self._index(path)
        if gained:
            self.subdirectories[directory] = self.subdirectories.get(directory, 0) + gained

    def _index(self, path: bytes) -> None:
        while path not in self.roots:
            path, _, name = path.rpartition(b"/")
            if path in self.below:
                self.below[path].add(name)
                return
            self.below[path] = {name}

    def _unindex(self, path: bytes) -> None:
        while path not in self.roots and path not in self.below and path not in self.entries:
            path, _, name = path.rpartition(b"/")
            names = self.below.get(path)
            if names is None:
                return
            names.discard(name)
            if not names:
                del self.below[path]


def _directories_gained(entry: Entry) -> int:
    return entry.is_dir - (entry.base is not None and entry.base[0] == "directory")
