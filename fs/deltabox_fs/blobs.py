"""Reading a file's or a symlink's content as git sees it, in bounded memory."""

import io
import os
from collections.abc import Iterator

from deltabox_fs.content import CHUNK
from deltabox_fs.version import Kind, Version, check_unchanged, open_version

MAX_TEXT_BYTES = 16 << 20  # a larger file counts as binary, and is only ever streamed
SNIFFED_BYTES = 8000  # as in git, a NUL this early makes a file binary


def is_blob(version: Version | None) -> bool:
    """Whether git could store it."""
    return version is not None and version.kind in (Kind.FILE, Kind.SYMLINK)


def is_lost(version: Version | None) -> bool:
    """Whether it had bytes that nobody kept."""
    return version is not None and version.size > 0 and version.source is None


def is_binary(content: bytes) -> bool:
    """Whether content is binary, judged by its start."""
    return content.find(b"\0", 0, SNIFFED_BYTES) >= 0


def text_of(version: Version | None) -> bytes | None:
    """A file's bytes or a symlink's target; empty for anything else; None if binary."""
    if version is None:
        return b""
    if version.kind is not Kind.FILE or not version.size:
        return version.target or b""
    if version.size > MAX_TEXT_BYTES:
        return None
    parts: list[bytes] = []
    for chunk in chunks(version):
        if not parts and is_binary(chunk):
            return None
        parts.append(chunk)
    return b"".join(parts)


def chunks(version: Version | None) -> Iterator[bytes]:
    """The version's content in pieces. Raises Stale if the file changes meanwhile."""
    if version is None:
        return
    if version.target is not None:
        yield version.target
    elif version.size:
        with open_version(version) as file:
            left = version.size
            while left and (chunk := os.read(file.fileno(), min(left, CHUNK))):
                left -= len(chunk)
                yield chunk
            check_unchanged(version, file.fileno())


def size_of(version: Version | None) -> int:
    if version is None:
        return 0
    return version.size if version.target is None else len(version.target)


def split(text: bytes) -> list[bytes]:
    """Lines as git sees them: only a line feed ends one."""
    return io.BytesIO(text).readlines()
