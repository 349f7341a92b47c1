"""The fast log: the fast path's changes, as `native/fastpath/log.c` records them.

A record carries all that its operation saw of the project, so taking it in later, or after a
crash, gives the rows that the operation would have made in Python.
"""

import os
import stat
import struct
from contextlib import suppress

from deltabox_fs.damage import damaged
from deltabox_fs.delta.bases import Bases
from deltabox_fs.delta.snapshot import Seen
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import FIRST_INO, Entry, Inode
from deltabox_fs.delta.tree import Tree
from deltabox_fs.encoding import as_version
from deltabox_fs.version import Hold, Kind, Stamp, Version

# A head: length, operation, checksum, sequence number. A body: inode id, data file (or a project
# file's inode number), size, mtime, atime, ctime, mode, writing, and the lengths of two strings.
_HEAD = struct.Struct("=HHIQ")
_BODY = struct.Struct("=QQQqqqHHHH")
_CREATE, _STATE, _REMOVE, _REMOVE_PROJECT_ENTRY, _RENAME, _KEEP, _LINK = range(1, 8)
_NO_XATTRS: tuple[tuple[bytes, bytes], ...] = ()


class Replay:
    """Turns the records of one fast log into rows."""

    def __init__(self, store: Store, tree: Tree, bases: Bases) -> None:
        self._store = store
        self._tables = store.tables
        self._tree = tree
        self._bases = bases
        self._states: dict[int, tuple[int, ...]] = {}  # the last word on each inode
        self._targets: dict[int, bytes] = {}
        self._adopted: dict[int, tuple[int, int, int]] = {}  # a project file's number and owners
        self._borrowed: dict[int, tuple[bytes, tuple[int, ...]]] = {}  # an origin and its stamp
        self._new: set[bytes] = set()  # names that the fast path found free
        self._replacing: list[bytes] = []

    def absorb(self, log: bytes) -> None:
        """Apply the records that the journal does not cover yet, as one transaction."""
        store, offset = self._store, 0
        with store.transaction(recoverable=True):
            while offset < len(log):
                length, operation, _, sequence = _HEAD.unpack_from(log, offset)
                if sequence > store.absorbed:
                    store.absorbed = sequence
                    self._apply(operation, log, offset + _HEAD.size)
                offset += length
            store.next_id = max(store.next_id, store.absorbed + 1)
            self._store_inodes()
            for path in self._replacing:
                with suppress(OSError):  # the change itself must go in, even on a full disk
                    self._bases.keep(path)

    def _apply(self, operation: int, log: bytes, offset: int) -> None:
        body = _BODY.unpack_from(log, offset)
        inode_id, when, mode = body[0], body[5], body[6]
        if inode_id:
            self._states[inode_id] = body
        if operation == _STATE:
            return
        start = offset + _BODY.size
        path = log[start : start + body[8]]
        other = log[start + body[8] : start + body[8] + body[9]]
        if operation == _KEEP:
            self._keep(path, body, other)
        elif operation in (_CREATE, _LINK):
            if other:
                self._targets[inode_id] = other
            self._name(path, inode_id, stat.S_ISDIR(mode), when)
        elif operation == _RENAME:
            self._name(other, inode_id, False, when)
            self._name(path, 0, False, when)
        else:
            if operation == _REMOVE_PROJECT_ENTRY and path not in self._tables.entries:
                # Here the atime field holds the time of the removal.
                seen = self._removed(path, body, other)
                self._store.set(path, self._bases.first_entry(path, seen))
                when = body[4]
            self._name(path, 0, False, when)

    def _keep(self, path: bytes, body: tuple[int, ...], identity: bytes) -> None:
        """Take in the copy of a project file: a removed one's base, or also the session's file.

        With no copy, the session's file borrows its bytes.
        """
        inode_id, kept, size, mtime, _, ctime, mode = body[:7]
        ino, uid, gid = map(int, identity.split())
        stamp = Stamp(ino, size, mtime, ctime)
        if kept:
            self._store.data.dead.add(kept)  # until a row refers to it
        else:
            self._borrowed[inode_id] = path, tuple(stamp)
        if inode_id:
            self._adopted[inode_id] = ino, uid, gid
        if self._tree.snapshot.frozen_place(path):  # which holds the base
            entry = self._bases.first_entry(path, self._tree.snapshot.look(path))
            self._store.set(path, entry._replace(inode=inode_id))
            return
        digest = self._store.data.digest(kept) if kept else None
        base = Version(Kind.FILE, mode & 0o7777, size, mtime, digest, stamp=stamp, xattrs=())
        if inode_id:
            self._store.set(path, Entry(inode_id, False, 0, base, kept))
            return
        old = self._tables.entries.get(path)
        if old and not old.kept and (removed := as_version(old.base)) and removed.stamp == stamp:
            self._store.set(path, old._replace(base=base, kept=kept))

    def _removed(self, path: bytes, body: tuple[int, ...], target: bytes) -> Seen | None:
        if self._tree.snapshot.frozen_place(path):
            return self._tree.snapshot.look(path)
        _, ino, size, mtime, _, ctime, mode = body[:7]
        kind, stamp = Kind.of(mode), Stamp(ino, size, mtime, ctime)
        size = size if kind is Kind.FILE else 0
        link = target or None
        return Seen(
            Version(kind, mode & 0o7777, size, mtime, None, link, None, Hold.LIVE, stamp), None
        )

    def _name(self, path: bytes, inode_id: int, is_dir: bool, when: int) -> None:
        old = self._tables.entries.get(path)
        if old is not None and old.base is not None:
            self._store.set(path, Entry(inode_id, is_dir, when, *old[3:]))
            if inode_id and not old.kept:
                self._replacing.append(path)
        elif inode_id or (path not in self._new and self._tree.snapshot.look(path) is not None):
            gone = old.base_gone if old else self._bases.was_removed(path)
            self._store.set(path, Entry(inode_id, is_dir, when, None, 0, gone))
            if old is None:
                self._new.add(path)
        else:
            self._store.set(path, None)
        self._tables.stirred[path.rpartition(b"/")[0]] = when
        if old is not None and old.inode and old.inode not in self._tables.names:
            state = self._states.pop(old.inode, None)
            if state is not None and state[1] and state[1] not in self._store.data.references:
                self._store.data.dead.add(state[1])
            if old.inode in self._tables.inodes:
                self._store.set(old.inode, None)

    def _store_inodes(self) -> None:
        owner = (self._tree.uid, self._tree.gid)
        for inode_id, state in self._states.items():
            if inode_id not in self._tables.names:
                continue
            _, blob, size, mtime, atime, ctime, mode, writing, _, _ = state
            old = self._tables.inodes.get(inode_id)
            if old is None:
                ino, uid, gid = self._adopted.get(inode_id) or (FIRST_INO + inode_id, *owner)
                target, xattrs = self._targets.get(inode_id), _NO_XATTRS
            else:
                ino, target, xattrs, uid, gid = old.ino, old.target, old.xattrs, old.uid, old.gid
            inode = Inode(
                mode, ino, size, mtime, atime, ctime, uid, gid, blob, writing > 0, target, xattrs
            )
            if borrowed := self._borrowed.get(inode_id):
                inode = inode._replace(origin=borrowed[0], stamp=borrowed[1])
            self._store.set(inode_id, inode)


def log_path(directory: bytes) -> bytes:
    return directory + b"/fast.log"


def read_log(directory: bytes) -> bytes:
    """The records that a dead helper left."""
    records, is_whole = sound_part(directory)
    if not is_whole:
        raise damaged(log_path(directory), f"the record at byte {len(records)} is not whole")
    return records


def sound_part(directory: bytes) -> tuple[bytes, bool]:
    """The records up to the first that is not whole, and whether the log's end mark comes next.

    That is a word of zeros, which a record overwrites last, so a kill tears none.
    """
    try:
        with open(log_path(directory), "rb") as file:
            log = file.read()
    except FileNotFoundError:
        return b"", True
    end = last = 0
    while end + _HEAD.size <= len(log):
        length, _, checksum, sequence = _HEAD.unpack_from(log, end)
        record = memoryview(log)[end : end + length]
        if length < _HEAD.size + _BODY.size or length % 8 or len(record) < length:
            break
        if sequence <= last or sum(record[8:].cast("I")) & 0xFFFFFFFF != checksum:
            break
        end, last = end + length, sequence
    return log[:end], not log or log[end : end + 8] == bytes(8)


def discard_log(directory: bytes) -> None:
    with suppress(FileNotFoundError):
        os.unlink(log_path(directory))
