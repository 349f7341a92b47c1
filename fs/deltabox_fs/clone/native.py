"""The optional C library of native/tree. DELTABOX_NATIVE_TREE=0 does without it."""

import ctypes
import os
from array import array
from collections.abc import Sequence
from ctypes import c_char_p, c_int64, c_void_p
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from deltabox_fs.clone.store import PACK_BYTES, SMALL_BYTES, PackWriter

LIBRARY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_native", "libtree.so")
_MAX_THREADS = 8
LEFT = -2  # an outcome of `copy`. -1 is done, and any other is done and packed at that offset


class Keep(IntEnum):
    """Which of a directory's files are kept as bases."""

    NONE = 0
    CHEAP = 1
    ALL = 2


class Job(NamedTuple):
    path: bytes  # from the root
    records: bytes
    length: int  # how many records
    mode: int
    keep: Keep


class _Job(ctypes.Structure):
    _fields_ = (
        ("path", c_char_p),
        ("records", c_char_p),
        *((name, c_int64) for name in ("size", "mode", "keep", "first")),
    )


class _Batch(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("source", "target", "pack", "small_bytes", "pack_bytes")),
        ("pack_size", c_int64),
        ("jobs", ctypes.POINTER(_Job)),
        ("count", c_int64),
        ("outcomes", c_void_p),
        *((name, c_int64) for name in ("next", "cannot_reflink")),
    )


@cache
def _load() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError:
        return None
    library.tree_walk.restype = c_void_p
    library.tree_free.argtypes = (c_void_p,)
    return library


def library() -> ctypes.CDLL | None:
    return None if os.environ.get("DELTABOX_NATIVE_TREE") == "0" else _load()


def threads() -> int:
    return min(os.cpu_count() or 1, _MAX_THREADS)


def walk(root: int, max_depth: int) -> bytes | None:
    """The output of `tree_walk`, or None if there is no library or it ran out of memory."""
    if (tree := library()) is None:
        return None

    size = ctypes.c_size_t()
    output = tree.tree_walk(root, max_depth, threads(), ctypes.byref(size))
    if not output:
        return None
    try:
        return ctypes.string_at(output, size.value)
    finally:
        tree.tree_free(output)


def copy(source: int, target: int, jobs: Sequence[Job], pack: PackWriter | None) -> Sequence[int]:
    """Run `tree_copy`. Returns each directory's outcome, followed by those of its records."""
    rows = (_Job * len(jobs))()
    count = 0
    for at, (path, records, length, mode, keep) in enumerate(jobs):
        rows[at] = _Job(path or b".", records, len(records), mode, keep, count)
        count += 1 + length
    outcomes = array("q", [LEFT]) * count
    fd, size = (pack.fd, pack.size) if pack else (-1, 0)
    batch = _Batch(source, target, fd, SMALL_BYTES, PACK_BYTES, size, rows, len(jobs))
    batch.outcomes = outcomes.buffer_info()[0]
    if tree := library():
        tree.tree_copy(ctypes.byref(batch), threads())
    if pack:
        pack.size = batch.pack_size
    return outcomes
