"""Which file each node stands for, through renames, links, removal and changes from elsewhere."""

import errno
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from deltabox_fs.delta.delta import Delta
from deltabox_fs.delta.tables import Inode
from deltabox_fs.delta.tree import Item, failure
from deltabox_fs.fuse.displaced_files import DisplacedFiles, Former
from deltabox_fs.fuse.fast_path import NativeNodes
from deltabox_fs.fuse.leases import Leases
from deltabox_fs.fuse.nodes import Node, Nodes
from deltabox_fs.fuse.notifications import Notifications
from deltabox_fs.fuse.watches import Watches
from deltabox_fs.paths import ancestors, join


class Bound(NamedTuple):
    """A node, and the file that it stands for."""

    node_id: int
    path: bytes | None  # None for an orphan: a file that has lost its last name, and may be open
    item: Item
    shown_ino: int


class Bindings:
    def __init__(
        self, delta: Delta, nodes: Nodes | NativeNodes, watches: Watches, leases: Leases | None
    ) -> None:
        self.nodes = nodes
        self.notifications = Notifications()
        self.displaced = DisplacedFiles(delta)
        self.news: set[bytes] = set()  # changed paths that watchers have yet to hear of
        self._delta = delta
        self._tree = delta.tree
        self._tables = delta.store.tables
        self._watches = watches
        self._leases = leases
        self._orphans: set[int] = set()  # node ids; each has an inode under minus that id

    def resolve(self, node_id: int) -> Bound:
        """A node's file. If an outside edit took it, ESTALE makes the kernel look again."""
        node = self.nodes.get(node_id)
        if node is None:
            raise failure(errno.ESTALE)
        if node.path is not None:
            item = self._tree.find(node.path)
            if item is None or not _stands_for(node, item):
                self.recheck([node.path])
                raise failure(errno.ESTALE, node.path)
            return Bound(node_id, node.path, item, node.shown_ino)
        if node_id not in self._orphans:
            inode = self._leases.orphan(node_id) if self._leases else None
            if inode is None:
                raise failure(errno.ESTALE)
            self._keep_orphan(node_id, inode)
        return Bound(node_id, None, self._tree.own(-node_id), node.shown_ino)

    def directory(self, node_id: int) -> bytes:
        node = self.nodes.get(node_id)
        if node is None or node.path is None:
            raise failure(errno.ENOENT)
        return node.path

    def bind(self, path: bytes, item: Item) -> Bound:
        """The node for what is at `path`. The caller counts the lookup if it tells the kernel."""
        name = path
        if item.nlink > 1 and item.inode_id and not item.is_dir:
            name = next(filter(self._known, self._tables.names[item.inode_id]), path)
        node_id = self.nodes.place(name)
        node = self.nodes.get(node_id)
        assert node is not None
        if node.type_bits and _stands_for(node, item):
            return Bound(node_id, name, item, node.shown_ino)
        if node.type_bits:
            self.nodes.move(node_id, None)
            node_id = self.nodes.place(name)
        if item.is_dir:
            # Watch first and look again, so that no edit falls between the two.
            self._watches.watch(path)
            again = self._tree.find(path)
            item = again if again is not None and again.is_dir else item
        self.nodes.identify(node_id, item.inode.ino, stat.S_IFMT(item.inode.mode))
        return Bound(node_id, name, item, item.inode.ino)

    def unnamed(self, path: bytes, former: Inode | None, inode_id: int = 0) -> None:
        """Take the name `path` from its node, which moves to another name or is orphaned."""
        node_id = self.nodes.find(path)
        if not node_id:
            return
        others = [p for p in self._tables.names.get(inode_id, ()) if p != path]
        if others and self._known(path):
            self.nodes.move(node_id, others[0])
            return
        self.nodes.move(node_id, None)
        if former is not None and self.nodes.get(node_id) is not None:
            self._keep_orphan(node_id, former)

    def renamed(self, old: bytes, new: bytes, *, exchange: bool) -> None:
        first, second = self.nodes.find(old), self.nodes.find(new) if exchange else 0
        if second:
            self.nodes.hold(second)  # or it would be dropped while it has no name
            self.nodes.move(second, None)
        if first:
            self.nodes.move(first, new)
        if second:
            self.nodes.move(second, old)
            self.nodes.forget(second, 1)
        pending = [new, old] if exchange else [new]
        while pending:
            if not self._is_directory(path := pending.pop()):
                continue
            self._watches.watch(path)
            node_id, entry = self.nodes.find(path), self._tables.entries.get(path)
            if entry is None or entry.inode not in self._tables.redirects:
                pending.extend(join(path, name) for name in self.nodes.children(node_id))
            elif self._leases is not None:
                self._leases.doubt_below(node_id)

    def recheck(
        self,
        paths: Iterable[bytes],
        former: Callable[[bytes], Former] | None = None,
        carried: frozenset[bytes] = frozenset(),
    ) -> None:
        """Bring nodes and the kernel's caches in line with paths that changed behind its back.

        `former` gives what a `View` call replaced; with none, an outside edit did it. At a
        `carried` path the same file goes on under another inode number.
        """
        for path in sorted(paths, reverse=True):  # a directory after what it holds
            if self._leases is not None:
                self._leases.doubt(path)
            directory, _, name = path.rpartition(b"/")
            is_root = path in self._tables.roots
            above = 0 if is_root else self.nodes.find(directory)
            if above:
                self.notifications.drop_inode(above)
            elif not is_root:
                continue
            node_id = self.nodes.find(path)
            node, gone = self.nodes.get(node_id) if node_id else None, 0
            if node is not None and node.type_bits:
                was = former(path) if former and not stat.S_ISDIR(node.type_bits) else Former()
                if self._survives(node_id, node, path, was.inode, path in carried) or is_root:
                    self.notifications.drop_inode(node_id)
                    continue
                if former is None and not stat.S_ISDIR(node.type_bits):
                    self._delta.bases.note_removal(path)
                self.unnamed(path, was.inode, was.entry.inode if was.entry else 0)
                if node_id in self._orphans:
                    self.displaced.add(node_id, path, was)
                self._announce_move(node_id)
                is_last_name = (left := self.nodes.get(node_id)) is None or left.path is None
                gone = node_id * (is_last_name and not stat.S_ISDIR(node.type_bits))
            if above:
                self.notifications.drop_entry(above, name, gone)
                if path not in carried:
                    self.news.add(path)

    def known_under(self, top: bytes) -> list[bytes]:
        """The paths at and below `top` that have nodes."""
        found, pending = [], [top]
        while pending:
            path = pending.pop()
            if node_id := self.nodes.find(path):
                found.append(path)
                pending.extend(join(path, name) for name in self.nodes.children(node_id))
        return found

    def cached_in(self, directory: bytes) -> set[bytes]:
        """Each path in a directory of which the kernel may hold a wrong answer."""
        if not self._is_directory(directory):
            return set()
        names = set(self.nodes.children(self.nodes.find(directory)))
        # A remembered absence matters only if the name exists now.
        if not self._delta.snapshot.would_freeze(directory):
            with suppress(PermissionError):
                names |= self._tree.names(directory)
        return {join(directory, name) for name in names}

    def cached_under(self, top: bytes) -> set[bytes]:
        paths = {top}
        for directory in self.known_under(top):
            paths |= self.cached_in(directory)
        return paths

    def thawed(self, git: bytes) -> None:
        """Drop all that the kernel knows inside a git directory, without freezing it anew.

        This is enough because no absence directly inside it is ever cached.
        """
        for name in self.nodes.children(node_id) if (node_id := self.nodes.find(git)) else ():
            self.notifications.drop_entry(node_id, name)
            self.unnamed(join(git, name), None)

    def release_orphans(self, among: Iterable[int] | None = None) -> None:
        """Let go of the data of orphans that the kernel has forgotten."""
        for node_id in self._orphans.intersection(self._orphans if among is None else among):
            if self.nodes.get(node_id) is None:
                self._release(node_id)

    def named_again(self, node_id: int, path: bytes) -> None:
        """Give an orphan the name `path`, in directories that the kernel may think absent."""
        self.recheck(ancestors(path, self._tables.roots))
        self.nodes.move(node_id, path)
        self._release(node_id)

    def _release(self, node_id: int) -> None:
        self._orphans.remove(node_id)
        self.displaced.forget(node_id)
        self._delta.store.set(-node_id, None)

    def _announce_move(self, node_id: int) -> None:
        """Tell the kernel of the other name that a node has moved to, which it may think absent."""
        node = self.nodes.get(node_id)
        if node is not None and node.path is not None:
            directory, _, name = node.path.rpartition(b"/")
            self.notifications.drop_entry(self.nodes.find(directory), name)
            self.notifications.drop_inode(node_id)

    def _keep_orphan(self, node_id: int, inode: Inode) -> None:
        self._orphans.add(node_id)
        self._delta.store.set(-node_id, inode._replace(writing=False))

    def _survives(
        self, node_id: int, node: Node, path: bytes, was: Inode | None, carried: bool
    ) -> bool:
        if stat.S_ISDIR(node.type_bits):
            self._watches.watch(path)
        try:
            item = self._tree.resolve(path)
        except PermissionError:
            return False
        if item is not None and carried and stat.S_IFMT(item.inode.mode) == node.type_bits:
            self.nodes.identify(node_id, item.inode.ino, node.type_bits)
            return True
        if item is None or not _stands_for(node, item):
            return False
        # The kernel appends at the size that it knew, so other bytes need another node.
        return was is None or (was.size, was.mtime_ns) == (item.inode.size, item.inode.mtime_ns)

    def _known(self, path: bytes) -> bool:
        node = self.nodes.get(self.nodes.find(path))
        return node is not None and node.type_bits != 0

    def _is_directory(self, path: bytes) -> bool:
        node = self.nodes.get(self.nodes.find(path))
        return node is not None and stat.S_ISDIR(node.type_bits)


def _stands_for(node: Node, item: Item) -> bool:
    """Whether a node is this file's. Any directory will do, so that a cwd outlasts a commit."""
    same_type = stat.S_IFMT(item.inode.mode) == node.type_bits
    return same_type and (item.is_dir or item.inode.ino == node.ino)
