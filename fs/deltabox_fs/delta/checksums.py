"""Checksums of the data files, which tell a command's writes from damage.

They are taken after a command, so that no write waits for one. A checksum holds for as long as its
inode's ctime stays, which every write through the view moves.
"""

import os
import time
from contextlib import suppress

from deltabox_fs.damage import MAX_CHECKSUMMED_BYTES, checksum
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import Inode

_STEP_FILES = 250
_STEP_BYTES = 8 << 20
_TICK_NS = 20_000_000  # a file written this recently can change again under the same ctime


def record(store: Store) -> bool:
    """Checksum a few milliseconds' worth of the files that lack one. True if more are left."""
    rows: list[tuple[int, int, int]] = []
    size = 0
    while store.unchecked and len(rows) < _STEP_FILES and size < _STEP_BYTES:
        inode = store.tables.inodes.get(store.unchecked.pop())
        if inode is None or inode.writing or inode.size > MAX_CHECKSUMMED_BYTES:
            continue
        if inode.blob and _recorded(store, inode) is None:
            with suppress(OSError):  # `flaw` reports it
                rows.append((inode.blob, inode.ctime_ns, checksum(store.data.path(inode.blob))))
                size += inode.size
    if rows:
        with suppress(OSError):  # on a full disk they go without
            store.save_checksums(rows)
    return bool(store.unchecked)


def flaw(store: Store, inode: Inode, st: os.stat_result | None) -> str | None:
    """What is wrong with an inode's data file, whose stat is `st`."""
    if st is None:
        return "is missing"
    if inode.writing:
        return None
    if st.st_size != inode.size:
        return f"has {st.st_size} bytes instead of {inode.size}"
    expected = _recorded(store, inode)
    if expected is None or store.verified.get(inode.blob) == st.st_ctime_ns:
        return None
    is_settled = st.st_ctime_ns < time.time_ns() - _TICK_NS
    if checksum(store.data.path(inode.blob)) != expected:
        return "fails its checksum"
    if is_settled:
        store.verified[inode.blob] = st.st_ctime_ns
    return None


def _recorded(store: Store, inode: Inode) -> int | None:
    ctime_ns, value = store.checksums.get(inode.blob, (None, None))
    return value if ctime_ns == inode.ctime_ns else None
