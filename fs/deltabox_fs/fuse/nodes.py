"""The node table: what the kernel's node ids stand for.

A node is one file for as long as the kernel remembers it. It follows renames, and a file that takes
its place gets a new node. With the fast path on, `fast_path.NativeNodes` stands in for this table.
"""

from typing import NamedTuple

from deltabox_fs.paths import join, split_root

MOUNT_ROOT = 1  # its entries `0`, `1`, ... are the view's roots, with the ids that follow


class Node(NamedTuple):
    path: bytes | None  # None once it has no name
    ino: int  # of the file that it stands for
    shown_ino: int  # stays the same when a commit turns the file into the project's
    type_bits: int  # 0 for a placeholder, which the kernel has never been told of


class _Record:
    __slots__ = ("children", "id", "ino", "lookups", "name", "parent", "shown_ino", "type_bits")

    def __init__(self, node_id: int, parent: "_Record | None", name: bytes | None) -> None:
        self.id, self.parent, self.name = node_id, parent, name  # a root's name is its path
        self.children: dict[bytes, _Record] | None = None
        self.ino = self.shown_ino = self.type_bits = self.lookups = 0


class Nodes:
    def __init__(self, roots: tuple[bytes, ...]) -> None:
        self._outside_roots = tuple(sorted(roots[1:], key=len))
        self._roots = {p: _Record(i, None, p) for i, p in enumerate(roots, MOUNT_ROOT + 1)}
        self._records = {record.id: record for record in self._roots.values()}
        self._last_id = MOUNT_ROOT + len(roots)

    def get(self, node_id: int) -> Node | None:
        record = self._records.get(node_id)
        if record is None:
            return None
        return Node(_path(record), record.ino, record.shown_ino, record.type_bits)

    def find(self, path: bytes) -> int:
        """The node that has this name, or 0."""
        record = self._walk(path, create=False)
        return record.id if record else 0

    def place(self, path: bytes) -> int:
        """The node that has this name, made as a placeholder if need be."""
        record = self._walk(path, create=True)
        assert record is not None
        return record.id

    def identify(self, node_id: int, ino: int, type_bits: int) -> None:
        record = self._records[node_id]
        record.ino, record.shown_ino, record.type_bits = ino, record.shown_ino or ino, type_bits

    def hold(self, node_id: int) -> None:
        """Count one more lookup."""
        self._records[node_id].lookups += 1

    def forget(self, node_id: int, lookups: int) -> None:
        if (record := self._records.get(node_id)) is not None:
            record.lookups -= lookups
            self._prune(record)

    def move(self, node_id: int, path: bytes | None) -> None:
        """Give a node another name, or none. A node that had that name loses it."""
        record = self._records[node_id]
        former = record.parent
        if former is not None and former.children and record.name:
            del former.children[record.name]
        record.parent = record.name = None
        if path is None:
            self._prune(record)
        else:
            other = self._records[self.place(path)]
            assert other.parent and other.parent.children and other.name
            record.parent, record.name = other.parent, other.name
            other.parent.children[other.name] = record
            other.parent = other.name = None
            self._prune(other)
        self._prune(former)

    def children(self, node_id: int) -> list[bytes]:
        return list(self._records[node_id].children or ())

    def _walk(self, path: bytes, *, create: bool) -> _Record | None:
        root, inner = split_root(path, self._outside_roots)
        record = self._roots[root]
        for name in inner.split(b"/") if inner else ():
            child = record.children.get(name) if record.children else None
            if child is None:
                if not create:
                    return None
                self._last_id += 1
                child = self._records[self._last_id] = _Record(self._last_id, record, name)
                record.children = record.children or {}
                record.children[name] = child
            record = child
        return record

    def _prune(self, record: _Record | None) -> None:
        while record is not None and record.lookups <= 0 and not record.children:
            if record.id <= MOUNT_ROOT + len(self._roots):
                return
            self._records.pop(record.id, None)
            if record.parent is not None and record.parent.children and record.name:
                del record.parent.children[record.name]
            record = record.parent


def _path(record: _Record) -> bytes | None:
    names = []
    while record.parent is not None:
        names.append(record.name or b"")
        record = record.parent
    if record.name is None:
        return None
    return join(record.name, b"/".join(reversed(names))) if names else record.name
