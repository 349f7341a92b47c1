"""Files that a sync, restore, abort or resolve replaced, and that a command may still have open.

Opening a file sends no request, so nothing says beforehand which those are. Instead, the first
write to one puts it back, with the base that it had, as if that call had left it alone. What the
call put there is not lost: it is the project's version, a merge that the next sync makes again, or
a checkpoint's. If a command has changed the path since, both stay, under two names.
"""

import errno
import os
import stat
import time
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from deltabox_fs.delta.delta import Delta
from deltabox_fs.delta.tables import Entry, Inode, data_of
from deltabox_fs.delta.tree import failure
from deltabox_fs.paths import ancestors
from deltabox_fs.version import Stale, Version, open_version

BESIDE = b".deltabox-open"
_STEM_BYTES = 230  # leaves room in a name for the suffix and a number


class Former(NamedTuple):
    """What a path held before a `View` call."""

    inode: Inode | None = None
    entry: Entry | None = None  # if the session had touched it
    version: Version | None = None  # otherwise, the snapshot's
    pins: tuple[int, ...] = ()  # the data directories in which that version's bytes may lie
    is_published: bool = False  # its changes are in the project, as part of a merge


class DisplacedFiles:
    def __init__(self, delta: Delta) -> None:
        self._delta = delta
        self._nodes: dict[int, tuple[bytes, Former]] = {}
        self._vacant: dict[bytes, set[int]] = {}  # the nodes that may have their path back

    def path(self, node_id: int) -> bytes | None:
        return self._nodes[node_id][0] if node_id in self._nodes else None

    def add(self, node_id: int, path: bytes, former: Former) -> None:
        if former.inode is not None and stat.S_ISREG(former.inode.mode):
            self._delta.store.data.retain((*data_of(former.entry), *former.pins))
            self._nodes[node_id] = path, former
            self._vacant.setdefault(path, set()).add(node_id)

    def note_changes(self, paths: Iterable[bytes]) -> None:
        """Note that these paths hold work that exists nowhere else, so no file may replace it."""
        for path in paths if self._vacant else ():
            self._vacant.pop(path, None)

    def note_published(self, paths: Iterable[bytes]) -> None:
        """Note that a commit has published the files that replaced the ones at these paths."""
        for path in paths if self._vacant else ():
            for node_id in self._vacant.get(path, ()):
                self._nodes[node_id] = path, self._nodes[node_id][1]._replace(is_published=True)

    def forget(self, node_id: int) -> None:
        if node_id in self._nodes:
            path, former = self._nodes.pop(node_id)
            self._delta.store.data.release((*data_of(former.entry), *former.pins))
            self._vacant.get(path, set()).discard(node_id)
            if not self._vacant.get(path):
                self._vacant.pop(path, None)

    def put_back(self, node_id: int, ino: int) -> bytes:
        """Give an orphan's file a name again, and return it."""
        delta, tables = self._delta, self._delta.store.tables
        path, former = self._nodes[node_id]
        above = (tables.entries.get(directory) for directory in ancestors(path, tables.roots))
        if any(entry is not None and not entry.is_dir for entry in above):
            raise failure(errno.ESTALE, path)
        there = delta.tree.find(path)
        is_free = node_id in self._vacant.get(path, ()) and not (there and there.is_dir)
        name = path if is_free else self._beside(path)
        with delta.store.transaction():
            inode = self._with_own_bytes(-node_id, former.version)
            inode_id = delta.store.new_id()
            delta.editor.create(name, inode_id, inode._replace(ino=ino, ctime_ns=time.time_ns()))
            if is_free and former.entry is not None:
                named = tables.entries[path].named_ns
                delta.store.set(path, former.entry._replace(inode=inode_id, named_ns=named))
                if former.is_published:  # or a later merge would bring those changes a second time
                    data = delta.store.data
                    source = data.path(inode.blob) if inode.blob else data.empty
                    own = Version.of(os.stat(source), source)
                    mode = stat.S_IMODE(inode.mode)
                    delta.bases.replace(path, own._replace(mode=mode, xattrs=inode.xattrs))
            elif is_free:
                delta.bases.replace(path, former.version)
        return name

    def _with_own_bytes(self, orphan: int, version: Version | None) -> Inode:
        contents, inode = self._delta.contents, self._delta.store.tables.inodes[orphan]
        if version is None or inode.origin is None:
            return contents.unshare(orphan) if inode.origin is not None else inode
        try:
            with open_version(version) as file:
                return contents.holding_copy(inode, file.fileno())
        except Stale:
            raise failure(errno.ESTALE, inode.origin) from None

    def _beside(self, path: bytes) -> bytes:
        directory, name = os.path.split(path)
        stem = os.path.join(directory, name[:_STEM_BYTES]) + BESIDE
        names = (stem + (b"-%d" % number if number > 1 else b"") for number in count(1))
        return next(name for name in names if self._delta.tree.find(name) is None)
