"""Paths that are spelled differently, but that the project's disk treats as one.

On such a disk a look at `DOCS` finds `docs`. So a rename from one to the other, which is a removal
and an addition, must never be judged or applied by halves.
"""

import os
from collections.abc import Iterable, Mapping

from deltabox.store.tree import Tree
from deltabox_fs.casefold import Folding, fold, folding_of
from deltabox_fs.paths import join
from deltabox_fs.version import Version


class Spelling:
    """Compares paths as the project's disk does. It is good until the project changes."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._keys: dict[bytes, bytes] = {}
        self._foldings: dict[bytes, Folding] = {}
        self._listings: dict[bytes, dict[bytes, bytes]] = {}

    def key(self, path: bytes) -> bytes:
        """One spelling for all the paths that lead to the same entry."""
        unknown = []
        while path not in self._keys and os.path.basename(path):
            unknown.append(path)
            path = os.path.dirname(path)
        key = self._keys.get(path, path)
        for path in reversed(unknown):
            above, name = os.path.split(path)
            key = self._keys[path] = os.path.join(key, self._folding(above).key(name))
        return key

    def twins(self, paths: Iterable[bytes]) -> dict[bytes, list[bytes]]:
        """For each of `paths` that shares its entry with others of them, those others."""
        alike: dict[bytes, list[bytes]] = {}
        for path in paths:
            alike.setdefault(fold(path), []).append(path)
        groups: dict[bytes, list[bytes]] = {}
        for path in (path for group in alike.values() if len(group) > 1 for path in group):
            groups.setdefault(self.key(path), []).append(path)
        shared = (group for group in groups.values() if len(group) > 1)
        return {path: [p for p in group if p != path] for group in shared for path in group}

    def vacated(self, results: Mapping[bytes, Version | None]) -> set[bytes]:
        """The paths that get an entry while a twin loses its own. What they find is the twin's."""
        return {
            path
            for path, others in self.twins(results).items()
            if results[path] and not all(results[other] for other in others)
        }

    def listed(self, path: bytes) -> bytes:
        """An existing path, with its last name as its directory lists it."""
        above, name = os.path.split(path)
        if not (folding := self._folding(above)):
            return path
        if above not in self._listings:
            self._listings[above] = {folding.key(n): n for n in self._tree.names(above)}
        return join(above, self._listings[above].get(folding.key(name), name))

    def _folding(self, directory: bytes) -> Folding:
        """A directory that is absent or shut counts as the one above it."""
        path = directory
        while path not in self._foldings:
            try:
                self._foldings[path] = folding_of(b".", self._tree.directory(path))
            except (FileNotFoundError, PermissionError):
                if path == os.path.dirname(path):
                    self._foldings[path] = Folding()
                path = os.path.dirname(path)
        return self._foldings.setdefault(directory, self._foldings[path])
