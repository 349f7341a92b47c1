"""The control protocol: `View` calls as length-prefixed `marshal` messages on a unix socket.

The socket lies in the view's own directory, which no command can reach. This module is on the path
of every `diff` and `commit`, so it imports little.
"""

import marshal
import os
from collections.abc import Sequence
from typing import Any

from deltabox_fs.delta.version_tuples import pack, unpack
from deltabox_fs.version import Stale
from deltabox_fs.view import Change, Edit, Put, Revert, Settle, Thaw

LENGTH_BYTES = 4

_EDITS: tuple[Any, ...] = (Put, Settle, Revert, Thaw)
_ERRORS = (Stale, KeyError, ValueError)


def socket_address(directory_fd: int) -> bytes:
    """By way of the descriptor, since an address holds only 108 bytes."""
    return b"/proc/self/fd/%d/control" % directory_fd


def open_lock(directory: bytes) -> int:
    """Whoever flocks this descriptor owns the delta: a server for life, a client for a call."""
    return os.open(directory, os.O_RDONLY | os.O_DIRECTORY)


def message(value: Any) -> bytes:
    body = marshal.dumps(value)
    return len(body).to_bytes(LENGTH_BYTES) + body


def pack_edits(edits: Sequence[Edit]) -> list[tuple[Any, ...]]:
    return [
        (_EDITS.index(type(edit)), edit.path, pack(edit[1]), edit.token)
        if isinstance(edit, Put | Settle)
        else (_EDITS.index(type(edit)), *edit)
        for edit in edits
    ]


def unpack_edits(packed: list[tuple[Any, ...]]) -> list[Edit]:
    return [
        _EDITS[kind](path, unpack(rest[0]), rest[1])
        if _EDITS[kind] in (Put, Settle)
        else _EDITS[kind](path, *rest)
        for kind, path, *rest in packed
    ]


def pack_result(method: str, result: Any) -> Any:
    if method in ("changes", "changes_at"):
        return [(path, pack(a), pack(b), token, gone) for path, a, b, token, gone in result]
    return pack(result) if method == "look" else result


def unpack_result(method: str, packed: Any) -> Any:
    if method in ("changes", "changes_at"):
        return [
            Change(path, unpack(a), unpack(b), token, gone) for path, a, b, token, gone in packed
        ]
    return unpack(packed) if method == "look" else packed


def pack_error(error: Exception) -> tuple[Any, ...]:
    if isinstance(error, OSError):
        return ("OSError", error.errno, error.strerror, error.filename)
    for kind in _ERRORS:
        if isinstance(error, kind):
            return (kind.__name__, *(a if isinstance(a, bytes) else str(a) for a in error.args))
    return ("RuntimeError", f"the session's helper failed: {type(error).__name__}: {error}")


def unpack_error(packed: tuple[Any, ...]) -> Exception:
    kinds = {kind.__name__: kind for kind in (*_ERRORS, OSError, RuntimeError)}
    return kinds[packed[0]](*packed[1:])


def invoke(view: Any, method: str, arguments: dict[str, Any]) -> Any:
    return view.baseline if method == "baseline" else getattr(view, method)(**arguments)
