"""The optional C library of native/tree. DELTABOX_NATIVE_TREE=0 does without it."""

import os
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ctypes

LIBRARY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_native", "libtree.so")
_MAX_THREADS = 8


@cache
def _load() -> "ctypes.CDLL | None":
    import ctypes

    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError:
        return None
    library.tree_walk.restype = ctypes.c_void_p
    library.tree_free.argtypes = (ctypes.c_void_p,)
    return library


def library() -> "ctypes.CDLL | None":
    return None if os.environ.get("DELTABOX_NATIVE_TREE") == "0" else _load()


def threads() -> int:
    return min(os.cpu_count() or 1, _MAX_THREADS)


def walk(root: int, max_depth: int) -> bytes | None:
    """The output of `tree_walk`, or None if there is no library or it ran out of memory."""
    if (tree := library()) is None:
        return None
    import ctypes

    size = ctypes.c_size_t()
    output = tree.tree_walk(root, max_depth, threads(), ctypes.byref(size))
    if not output:
        return None
    try:
        return ctypes.string_at(output, size.value)
    finally:
        tree.tree_free(output)
