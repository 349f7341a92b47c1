"""Asking the project's own git index about one path, without running git.

git would obey its config, which can name programs to run. The index is only data.
"""

import os
from contextlib import suppress

from deltabox.policy.host import read_regular
from deltabox_fs.casefold import Folding
from deltabox_fs.git.index import ID_BYTES, STAT_BYTES, is_intent_to_add, read_index

_MAX_INDEX_BYTES = 1 << 30


class Indexes:
    """The indexes that have been read so far. One is read again when it changes."""

    def __init__(self) -> None:
        self._read: dict[bytes, tuple[tuple[int, int], dict[bytes, bytes]]] = {}

    def blob(self, path: bytes, folding: Folding) -> bytes | None:
        """The object id that the nearest repository has staged for an absolute path."""
        top = path
        while top != b"/":
            top = os.path.dirname(top)
            if git_directory := _git_directory(top):
                return self._look_up(git_directory, os.path.relpath(path, top), folding)
        return None

    def _look_up(self, git_directory: bytes, path: bytes, folding: Folding) -> bytes | None:
        try:
            status = os.stat(git_directory + b"/index")
            split = any(name.startswith(b"sharedindex.") for name in os.listdir(git_directory))
        except OSError:
            return None
        stamp = (status.st_ino, status.st_mtime_ns)
        if git_directory not in self._read or self._read[git_directory][0] != stamp:
            data = read_regular(git_directory + b"/index", _MAX_INDEX_BYTES) or b""
            # Before version 4 each path is spelled out, so the usual answer needs no parsing.
            if not (split or folding) and data[7:8] != b"\4" and path + b"\0" not in data:
                return None
            self._read[git_directory] = (stamp, _load(git_directory, data))
        blobs = self._read[git_directory][1]
        if path in blobs or not folding:
            return blobs.get(path)
        key = folding.key(path)
        return next((blob for name, blob in blobs.items() if folding.key(name) == key), None)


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

    def beside(name: bytes) -> bytes | None:
        return read_regular(os.path.join(git_directory, name), _MAX_INDEX_BYTES)

    for width in ID_BYTES.values():  # the file does not say which hash it uses; only one fits
        with suppress(ValueError):
            return {
                path: raw[STAT_BYTES : STAT_BYTES + width]
                for path, raw in read_index(data, width, beside)[0]
                if not is_intent_to_add(raw, width)
            }
    return {}
