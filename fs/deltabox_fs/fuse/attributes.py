"""Items as pyfuse3's attributes."""

import ctypes
import os
import stat

import pyfuse3

from deltabox_fs.delta.data import Data
from deltabox_fs.delta.tree import Item

CACHE_SECONDS = 1 << 25  # in effect for ever: the server says when something has changed
BORROWED_SECONDS = 1  # nothing watches the origin of a renamed file
SPARSE_FROM_BYTES = 1 << 16  # below this, st_blocks is worked out from the size
BLOCK_SIZE = 1 << 17  # programs size their buffers by it, and each write is a round trip
DIRECTORY_BLOCK_SIZE = 4096  # with a large one, each opendir and closedir resizes the heap


def _node_id_offset() -> int:
    """pyfuse3 sets the node id and `st_ino` together, but git needs the project's own numbers.

    The node id is the first member of the `fuse_entry_param` that the object embeds.
    """
    probe, marker = pyfuse3.EntryAttributes(), 0x1122334455667788
    probe.st_ino = pyfuse3.InodeT(marker)
    words = (ctypes.c_uint64 * (type(probe).__basicsize__ // 8)).from_address(id(probe))
    if list(words).count(marker) == 2:
        offset = list(words).index(marker)
        words[offset] = 0
        if probe.st_ino in (0, marker):
            return offset * 8
    raise ImportError("this version of pyfuse3 lays out EntryAttributes in an unknown way")


_NODE_ID_OFFSET = _node_id_offset()


class Attributes:
    def __init__(self, data: Data, *, real_owners: bool, folds: bool) -> None:
        """If the view `folds` names, the kernel keeps none: it cannot tell which are one."""
        self._data = data
        self._name_seconds = 0 if folds else CACHE_SECONDS
        self._owner = None if real_owners else (os.geteuid(), os.getegid())

    def of(self, node_id: int, shown_ino: int, item: Item) -> pyfuse3.EntryAttributes:
        inode, entry = item.inode, pyfuse3.EntryAttributes()
        entry.st_ino = pyfuse3.InodeT(shown_ino)
        ctypes.c_uint64.from_address(id(entry) + _NODE_ID_OFFSET).value = node_id
        entry.st_mode = pyfuse3.ModeT(inode.mode)
        entry.st_nlink = item.nlink
        entry.st_uid, entry.st_gid = self._owner or (inode.uid, inode.gid)
        entry.st_rdev = inode.rdev
        entry.st_size = inode.size
        entry.st_blksize = DIRECTORY_BLOCK_SIZE if item.is_dir else BLOCK_SIZE
        entry.st_blocks = self._blocks(item)
        entry.st_atime_ns = max(0, inode.atime_ns)
        entry.st_mtime_ns = inode.mtime_ns
        entry.st_ctime_ns = inode.ctime_ns
        entry.entry_timeout = self._name_seconds
        is_borrowed = item.inode_id > 0 and inode.origin is not None
        entry.attr_timeout = BORROWED_SECONDS if is_borrowed else CACHE_SECONDS
        return entry

    def absent(self, seconds: int = CACHE_SECONDS) -> pyfuse3.EntryAttributes:
        entry = pyfuse3.EntryAttributes()
        entry.st_ino = pyfuse3.InodeT(0)
        entry.entry_timeout = min(seconds, self._name_seconds)
        return entry

    def _blocks(self, item: Item) -> int:
        if item.seen is not None and item.seen.st is not None:
            return item.seen.st.st_blocks
        if item.inode.blob and item.inode.size >= SPARSE_FROM_BYTES:
            return os.stat(self._data.path(item.inode.blob)).st_blocks
        return 0 if stat.S_ISLNK(item.inode.mode) else (item.inode.size + 4095) // 4096 * 8
