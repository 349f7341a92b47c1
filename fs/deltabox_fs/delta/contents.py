"""The bytes of the session's files, which are copied from the snapshot at the first write."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from deltabox_fs.content import CHUNK, copy_and_digest, copy_fd
from deltabox_fs.delta.bases import KEPT_BASE_BYTES, Bases
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import Inode
from deltabox_fs.delta.tree import Item, Tree, failure
from deltabox_fs.encoding import as_version

_READ = os.O_RDONLY | os.O_NOFOLLOW
_EMPTY = Inode(0, 0, 0, 0, 0, 0, 0, 0)


class Contents:
    """Reads and writes files. Only the first write after `finish_writes` is journaled."""

    def __init__(self, store: Store, tree: Tree, bases: Bases, limit: int | None) -> None:
        self._store = store
        self._tree = tree
        self._bases = bases
        self._limit = limit
        self.small_bytes = KEPT_BASE_BYTES  # a file up to this size has its base kept whole
        self._writing: set[int] = set()

    @property
    def room(self) -> int | None:
        """How many more bytes the session may store."""
        if self._limit is None:
            return None
        data = self._store.data
        removed_but_open = sum(st.st_size for st in map(data.stat, data.spared & data.dead) if st)
        return max(0, self._limit - self._store.tables.used_bytes - removed_but_open)

    def reserve(self, size: int) -> None:
        room = self.room
        if room is not None and size > room:
            raise OSError(errno.ENOSPC, "the session has reached its max_storage_bytes")

    def read(self, item: Item, offset: int, size: int) -> bytes:
        with self._opened(item.inode, exact=item.inode_id <= 0) as fd:
            return os.pread(fd, size, offset)

    def end(self, inode_id: int) -> int:
        """Where an append goes. It takes the copy first, since borrowed bytes can still change."""
        return self._being_written(inode_id).size

    def write(self, inode_id: int, offset: int, data: bytes) -> int:
        inode = self._being_written(inode_id)
        self.reserve(offset + len(data) - inode.size)
        written = os.pwrite(self._store.data.open(inode.blob, os.O_RDWR), data, offset)
        self._wrote(inode_id, inode, max(inode.size, offset + written))
        return written

    def truncate(self, inode_id: int, size: int) -> None:
        inode = self._start_writing(inode_id, size)
        self.reserve(size - inode.size)
        os.ftruncate(self._store.data.open(inode.blob, os.O_RDWR), size)
        self._wrote(inode_id, inode, size)

    def finish_writes(self) -> None:
        """Journal the size and times of the files being written, so that they can be relied on."""
        if self._writing:
            inodes = self._store.tables.inodes
            with self._store.transaction(recoverable=True):
                for inode_id in self._writing & inodes.keys():
                    self._store.set(inode_id, inodes[inode_id]._replace(writing=False))
            self._writing.clear()

    def recover_writes(self) -> None:
        """Take size and times from the data files that were being written when a helper died."""
        for inode_id, inode in list(self._store.tables.inodes.items()):
            if inode.writing:
                st = self._store.data.stat(inode.blob)
                if st is None:
                    continue  # whoever asks for it hears of the damage
                when = max(inode.ctime_ns, st.st_mtime_ns)
                inode = inode._replace(size=st.st_size, mtime_ns=when, ctime_ns=when)
                self._store.amend(inode_id, inode)
                self._writing.add(inode_id)
        self.finish_writes()

    def holding_copy(self, inode: Inode, source: int, size: int | None = None) -> Inode:
        """The inode with a data file of its own: a copy of `source`, or of its first bytes."""
        blob = self._store.new_id()
        fd = self._store.data.create(blob)
        if size is not None and size <= CHUNK:
            data = os.pread(source, size, 0)
            if os.pwrite(fd, data, 0) < len(data):
                raise failure(errno.ENOSPC)
        else:
            copy_fd(source, fd)
        return _holding(inode, blob, fd)

    def unshare(self, inode_id: int, size: int | None = None) -> Inode:
        """Give an inode a copy of the bytes that it borrows or shares."""
        inode = self._tree.own(inode_id).inode
        with self._opened(inode if size != 0 else _EMPTY, exact=inode_id < 0) as source:
            inode = self.holding_copy(inode, source, size)
        self._store.set(inode_id, inode)
        return inode

    def own(self, inode_id: int, origin: bytes) -> None:
        """Copy borrowed bytes and keep their base, unless they are lost or unreadable.

        One data file serves as both, until the first write.
        """
        inode = self._store.tables.inodes[inode_id]
        self.reserve(inode.size)
        if inode.size <= self.small_bytes:
            self._bases.keep(origin)
        entry, lender = self._store.tables.entries.get(origin), self._tree.lender(inode)
        base = as_version(entry.base) if entry and entry.kept else None
        if entry and base and lender and base.stamp and base.stamp == lender.stamp == inode.stamp:
            self._store.set(inode_id, inode._replace(blob=entry.kept, origin=None, stamp=None))
            return
        try:
            self._store.set(inode_id, self._copy_up(inode_id, origin, None))
        except OSError as error:
            if error.errno not in (errno.ESTALE, errno.EACCES):
                raise

    def _being_written(self, inode_id: int) -> Inode:
        inode = self._store.tables.inodes[inode_id]
        if inode.writing and inode.blob >= self._store.sealed:
            return inode
        return self._start_writing(inode_id, None)

    def _start_writing(self, inode_id: int, size: int | None) -> Inode:
        store = self._store
        inode = store.tables.inodes[inode_id]
        with store.transaction():
            if inode.origin is not None:
                self.reserve(inode.size if size is None else size)
                for path in set(store.tables.names.get(inode_id, ())) - {inode.origin}:
                    self._bases.keep(path)
                inode = self._copy_up(inode_id, inode.origin, size)
            elif inode.blob == 0 or store.is_shared(inode.blob):
                inode = self.unshare(inode_id, size)
            inode = inode._replace(writing=True, ctime_ns=time.time_ns())
            store.set(inode_id, inode)
        self._writing.add(inode_id)
        return inode

    def _copy_up(self, inode_id: int, origin: bytes, size: int | None) -> Inode:
        """Copy borrowed bytes, and keep them as their origin's base. Large ones are read once."""
        inode = self._tree.own(inode_id).inode
        is_large = inode.size > self.small_bytes and (size is None or size > CHUNK)
        if not is_large or inode_id < 0:  # an orphan's bytes may not be its origin's any more
            self._bases.keep(origin)
            return self.unshare(inode_id, size)
        blob = self._store.new_id()
        with self._opened(inode, exact=False) as source:
            fd = self._store.data.create(blob)
            digest = copy_and_digest(source, fd)
        inode = _holding(inode, blob, fd)
        self._bases.keep(origin, digest)
        return inode

    def _wrote(self, inode_id: int, inode: Inode, size: int) -> None:
        now = time.time_ns()
        self._store.amend(inode_id, inode._replace(size=size, mtime_ns=now, ctime_ns=now))

    @contextmanager
    def _opened(self, inode: Inode, *, exact: bool) -> Iterator[int]:
        """A descriptor of an inode's bytes. With `exact`, a replaced origin raises ESTALE."""
        if inode.blob:
            yield self._store.data.open(inode.blob)
            return
        if inode.pinned is not None or inode.origin is None:
            fd = os.open(inode.pinned or self._store.data.empty, _READ)
        elif kept := self._tree.kept_origin(inode, self._store.tables.entries.get(inode.origin)):
            fd = os.open(kept.source or b"", _READ)
        else:
            fd, version = self._tree.snapshot.open(inode.origin)
            if exact and version.stamp and inode.stamp and version.stamp.ino != inode.stamp[0]:
                os.close(fd)
                raise failure(errno.ESTALE, inode.origin)
        try:
            yield fd
        finally:
            os.close(fd)


def _holding(inode: Inode, blob: int, fd: int) -> Inode:
    size = os.fstat(fd).st_size
    return inode._replace(blob=blob, size=size, origin=None, stamp=None, pinned=None)
