"""The stat walk. native/tree does it several times faster, and Python whatever that leaves."""

import errno
import os
import stat
import struct
from collections.abc import Iterable
from contextlib import ExitStack

from deltabox_fs.clone import native
from deltabox_fs.clone.listing import Entry, Listing, pack
from deltabox_fs.clone.tree import Tree, entry_at, out_of_reach
from deltabox_fs.paths import join

MAX_DEPTH = 200  # each level holds descriptors open
_HEAD = struct.Struct("<Ii")  # path length; size of the records, or -1 if left unread


def walk(tree: Tree, tops: Iterable[bytes] | None = None) -> Listing:
    """List everything below `tops`, by default the roots. What cannot be read looks empty."""
    packed: dict[bytes, bytes] = {}
    for top in tree.roots if tops is None else tops:
        for unread in _walk_natively(tree, top, packed):
            try:
                with tree.directory(unread) as fd:
                    _walk(tree, fd, unread, packed)
            except OSError as error:
                if unread in tree.roots or not out_of_reach(error):
                    raise
    return Listing(packed)


def list_directory(tree: Tree, path: bytes) -> dict[bytes, Entry]:
    try:
        with tree.directory(path) as fd:
            return _entries(fd)
    except OSError as error:
        if not out_of_reach(error):
            raise
        return {}


def _entries(fd: int) -> dict[bytes, Entry]:
    names = map(os.fsencode, os.listdir(fd))
    return {name: entry for name in names if (entry := entry_at(fd, name))}


def _walk_natively(tree: Tree, top: bytes, packed: dict[bytes, bytes]) -> list[bytes]:
    """Walk in C as far as that goes. Returns the directories that are still to be walked."""
    if top not in tree.roots:
        return [top]
    with tree.directory(top) as fd:
        output = native.walk(fd, MAX_DEPTH // 2)
    if output is None:
        return [top]
    unread = []
    at = 0
    while at < len(output):
        length, size = _HEAD.unpack_from(output, at)
        at += _HEAD.size + length
        path = output[at - length : at]
        if top:
            path = top + b"/" + path if path else top
        if size < 0:
            unread.append(path)
        else:
            packed[path] = output[at : at + size]
            at += size
    return unread


def _walk(tree: Tree, fd: int, directory: bytes, packed: dict[bytes, bytes]) -> None:
    if directory.count(b"/") > MAX_DEPTH:
        message = f"directories nest more than {MAX_DEPTH} deep; flatten or remove them"
        raise OSError(errno.EMLINK, message, os.fsdecode(directory[:80]) + "...")
    entries = _entries(fd)
    if entries:
        packed[directory] = pack(entries)
    for name, entry in entries.items():
        if stat.S_ISDIR(entry.mode):
            try:
                with ExitStack() as stack:
                    _walk(tree, tree.enter(stack, fd, name), join(directory, name), packed)
            except OSError as error:
                if not out_of_reach(error):
                    raise
