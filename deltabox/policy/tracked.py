"""Asking the project's own git index about one path, without running git.

git would obey its config, which can name programs to run. The index is only data.
"""

import os
import struct
from collections.abc import Iterator

from deltabox.policy.host import read_regular

_MAX_INDEX_BYTES = 1 << 30
_STAT_BYTES = 40
_EXTENDED = 0x4000
_INTENT_TO_ADD = 0x2000


class Indexes:
    """The indexes that have been read so far. One is read again when it changes."""

    def __init__(self) -> None:
        self._read: dict[bytes, tuple[tuple[int, int], dict[bytes, bytes]]] = {}

    def blob(self, path: bytes) -> bytes | None:
        """The object id that the nearest repository has staged for an absolute path."""
        top = path
        while top != b"/":
            top = os.path.dirname(top)
            if git_directory := _git_directory(top):
                return self._look_up(git_directory, os.path.relpath(path, top))
        return None

    def _look_up(self, git_directory: bytes, path: bytes) -> bytes | None:
        try:
            status = os.stat(git_directory + b"/index")
            split = any(name.startswith(b"sharedindex.") for name in os.listdir(git_directory))
        except OSError:
            return None
        stamp = (status.st_ino, status.st_mtime_ns)
        if git_directory not in self._read or self._read[git_directory][0] != stamp:
            data = read_regular(git_directory + b"/index", _MAX_INDEX_BYTES) or b""
            # Before version 4 each path is spelled out, so the usual answer needs no parsing.
            if not split and data[7:8] != b"\4" and path + b"\0" not in data:
                return None
            self._read[git_directory] = (stamp, _load(git_directory, data))
        return self._read[git_directory][1].get(path)


def is_blob_of(blob: bytes, content: bytes) -> bool:
    import hashlib

    name = "sha1" if len(blob) == 20 else "sha256"
    return hashlib.new(name, b"blob %d\0%b" % (len(content), content)).digest() == blob


def _git_directory(top: bytes) -> bytes | None:
    entry = os.path.join(top, b".git")
    if os.path.isdir(entry):
        return entry
    pointer = read_regular(entry, 4096) or b""
    if pointer.startswith(b"gitdir: ") and b"\0" not in pointer:
        return os.path.join(top, pointer[8:].rstrip(b"\r\n"))
    return None


def _load(git_directory: bytes, data: bytes) -> dict[bytes, bytes]:
    """An index that cannot be read tracks nothing, which keeps every secret hidden."""
    for id_bytes in (20, 32):  # the file does not say which hash it uses; only one of them fits
        try:
            entries, end = _parse(data, id_bytes)
            for name, body in _extensions(data, end, id_bytes):
                if name == b"link" and any(body[:id_bytes]):
                    shared = b"%b/sharedindex.%b" % (git_directory, body[:id_bytes].hex().encode())
                    base, _ = _parse(read_regular(shared, _MAX_INDEX_BYTES) or b"", id_bytes)
                    deleted = set(_set_bits(body[id_bytes:]))
                    entries += [entry for at, entry in enumerate(base) if at not in deleted]
            return {path: blob for path, blob in entries if blob}
        except (ValueError, IndexError, struct.error):
            continue
    return {}


def _parse(data: bytes, id_bytes: int) -> tuple[list[tuple[bytes, bytes]], int]:
    """The (path, object id) of each entry, and where the entries end."""
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    entries = []
    start, path = 12, b""
    for _ in range(count):
        at = start + _STAT_BYTES + id_bytes
        blob = data[at - id_bytes : at]
        flags = data[at] << 8 | data[at + 1]
        at += 2
        if flags & _EXTENDED:
            if data[at] << 8 & _INTENT_TO_ADD:
                blob = b""
            at += 2
        if version == 4:  # a path is the last one, less some bytes at its end, plus new ones
            drop = data[at] & 0x7F
            while data[at] & 0x80:
                at += 1
                drop = (drop + 1) << 7 | data[at] & 0x7F
            end = data.index(0, at + 1)
            path, start = path[: len(path) - drop] + data[at + 1 : end], end + 1
        else:
            end = data.index(0, at)
            path, start = data[at:end], start + (end - start + 8 & ~7)
        if flags & 0xFFF not in (len(path), 0xFFF):
            raise ValueError("a path's length is wrong")
        entries.append((path, blob))
    return entries, start


def _extensions(data: bytes, at: int, id_bytes: int) -> Iterator[tuple[bytes, bytes]]:
    while at < len(data) - id_bytes:
        name, size = struct.unpack_from(">4sI", data, at)
        yield name, data[at + 8 : at + 8 + size]
        at += 8 + size
    if at != len(data) - id_bytes:
        raise ValueError("the checksum is out of place")


def _set_bits(bitmap: bytes) -> Iterator[int]:
    """Decode an EWAH bitmap: each marker word gives a run, then a count of literal words."""
    size, count = struct.unpack_from(">II", bitmap)
    words = iter(struct.unpack_from(f">{count}Q", bitmap, 8))
    position = 0
    for marker in words:
        run = 64 * (marker >> 1 & 0xFFFFFFFF)
        if marker & 1:
            yield from range(position, min(position + run, size))
        position += run
        for _, word in zip(range(marker >> 33), words, strict=False):
            yield from (position + bit for bit in range(64) if word >> bit & 1)
            position += 64
