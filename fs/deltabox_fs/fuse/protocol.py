"""The control protocol: `View` calls as length-prefixed messages on a unix socket.

The socket lies in the view's own directory, which no command can reach. This module is on the path
of every `diff` and `commit`, so it imports little.
"""

import os
from collections.abc import Sequence
from typing import Any

from deltabox_fs.encoding import as_version, encode
from deltabox_fs.version import Stale
from deltabox_fs.view import Change, Edit, Isolate, Put, Revert, Settle, Thaw

LENGTH_BYTES = 4

_EDITS: tuple[Any, ...] = (Put, Settle, Revert, Thaw, Isolate)
_ERRORS = (Stale, KeyError, ValueError)


def socket_address(directory_fd: int) -> bytes:
    """The socket's address, by way of a descriptor since an address holds only 108 bytes."""
    return b"/proc/self/fd/%d/control" % directory_fd


def open_lock(directory: bytes) -> int:
    """The descriptor whose flock owns the delta: a server's for life, a client's for a call."""
    return os.open(directory, os.O_RDONLY | os.O_DIRECTORY)


def message(value: Any) -> bytes:
    body = encode(value)
    return len(body).to_bytes(LENGTH_BYTES) + body


def pack_edits(edits: Sequence[Edit]) -> list[tuple[Any, ...]]:
    return [(_EDITS.index(type(edit)), *edit) for edit in edits]


def unpack_edits(packed: Sequence[tuple[Any, ...]]) -> list[Edit]:
    return [
        _EDITS[kind](path, as_version(rest[0]), *rest[1:])
        if _EDITS[kind] in (Put, Settle)
        else _EDITS[kind](path, *rest)
        for kind, path, *rest in packed
    ]


def unpack_result(method: str, packed: Any) -> Any:
    if method == "look":
        return as_version(packed)
    if method in ("changes", "changes_at"):
        return [Change(path, as_version(a), as_version(b), *rest) for path, a, b, *rest in packed]
    return list(packed) if isinstance(packed, tuple) else packed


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
