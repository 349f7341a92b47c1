"""Which paths belong to jj. Its `.jj` means something only whole, and with git's state."""

import os
import re
from collections.abc import Iterable

from deltabox_fs.view import Change

OP_HEADS = b"/repo/op_heads"  # names the newest operation: all that jj changes starts there
_CACHE = re.compile(rb"/(working_copy|repo/index|repo/store/extra)(/.*)?", re.DOTALL)
# They say where in a HOME its config is, and a session's HOME is not the person's.
_CONFIG_IDS = (b"/repo/config-id", b"/workspace-config-id")


def directory_of(path: bytes) -> bytes | None:
    """The `.jj` at or above a path."""
    start = (b"/" + path + b"/").find(b"/.jj/") if b".jj" in path else -1
    return None if start < 0 else path[: start + len(b".jj")]


def frozen_parts(project: bytes) -> tuple[bytes, ...]:
    """The directories that a view freezes, so that the person's jj does not show through.

    The rest of `.jj` only grows.
    """
    has_jj = os.path.isdir(project + b"/.jj" + OP_HEADS)
    return (b".jj" + OP_HEADS, b".jj/working_copy") if has_jj else ()


def without_caches(project: bytes, changes: Iterable[Change]) -> list[Change]:
    """The changes, less what jj writes when it only looks."""
    found = [(change, directory_of(change.path)) for change in changes]
    operated = {jj for change, jj in found if jj and change.path.startswith(jj + OP_HEADS + b"/")}

    def is_cache(inner: bytes, jj: bytes) -> bool:
        is_note = inner in _CONFIG_IDS or (jj not in operated and _CACHE.fullmatch(inner))
        return bool(is_note) and os.path.isdir(os.path.join(project, jj + OP_HEADS))

    return [c for c, jj in found if not (jj and is_cache(c.path[len(jj) :], jj))]
