"""The project's git indexes, read to learn whether a path is tracked.

git is not run: it would obey its config, which can name programs. The index is only data.
"""

import os
from collections.abc import Iterable
from itertools import chain

from deltabox.policy.host import read_regular
from deltabox_fs.casefold import Folding
from deltabox_fs.git.directories import WHOLE, GitDirs, git_dirs, object_format
from deltabox_fs.git.index import Entry, read_rows, spells_out_names
from deltabox_fs.git.state import index_stamp


class Indexes:
    """A cache of parsed indexes. One is read again when it changes."""

    def __init__(self) -> None:
        self._read: dict[GitDirs, tuple[object, str, dict[bytes, bytes]]] = {}

    def blob(self, path: bytes, folding: Folding) -> bytes | None:
        """The object id that the nearest repository has staged for an absolute path."""
        top = path
        while top != b"/":
            top = os.path.dirname(top)
            if dirs := git_dirs(top):
                return self._look_up(dirs, os.path.relpath(path, top), folding)
        return None

    def _look_up(self, dirs: GitDirs, path: bytes, folding: Folding) -> bytes | None:
        def read(name: bytes) -> bytes:
            return read_regular(dirs.private + b"/" + name, WHOLE) or b""

        stamp = index_stamp(dirs.private)
        if dirs not in self._read or self._read[dirs][0] != stamp:
            data = read(b"index")
            if not folding and path + b"\0" not in data and spells_out_names(data, dirs.private):
                return None
            hash_name = object_format(dirs.common)
            try:
                self._read[dirs] = stamp, hash_name, dict(read_rows(data, hash_name, read)[0])
            except ValueError:  # it then tracks nothing, which keeps every secret hidden
                self._read[dirs] = stamp, hash_name, {}
        _, hash_name, rows = self._read[dirs]
        found: Iterable[bytes] = [rows[path]] if path in rows else []
        if folding:
            key = folding.key(path)
            found = chain(found, (raw for name, raw in rows.items() if folding.key(name) == key))
        entries = (Entry.of(raw, hash_name) for raw in found)
        return next((entry.id for entry in entries if not entry.intent_to_add), None)
