"""The three sides of a merge of git state: the base, the session's, and the project's.

A side remembers what it has seen, so every decision about a path rests on one look at it.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.paths import join
from deltabox_fs.version import Kind, Version, check_unchanged, open_version
from deltabox_fs.view import Change, View

MAX_FILE_BYTES = 256 << 20  # of an index, packed-refs, a reflog or a config file


class Unsupported(Exception):
    """Why the work in a git directory cannot be published. It stays in the session."""


class Side:
    def __init__(
        self, look: Callable[[bytes], Version | None], names: Callable[[bytes], Sequence[bytes]]
    ) -> None:
        self._look, self._names = look, names
        self._seen: dict[bytes, Version | None] = {}
        self.contents: dict[bytes, bytes | None] = {}  # of each file that was read

    @staticmethod
    def of_project(tree: Tree) -> "Side":
        return Side(tree.look, tree.names)

    @staticmethod
    def of_base(view: View, changes: Sequence[Change]) -> "Side":
        side = Side(lambda p: view.look(p, base=True), lambda p: view.names(p, base=True))
        side._seen.update((change.path, change.base) for change in changes)
        return side

    @staticmethod
    def of_session(base: "Side", changes: Sequence[Change]) -> "Side":
        """The base with exactly these changes, whatever running commands have done since."""
        touched: defaultdict[bytes, set[bytes]] = defaultdict(set)
        for change in changes:
            directory, name = os.path.split(change.path)
            touched[directory].add(name)

        def names(path: bytes) -> list[bytes]:
            either = touched[path].union(base.names(path))
            return sorted(name for name in either if side.look(join(path, name)))

        side = Side(base.look, names)
        side._seen.update((change.path, change.now) for change in changes)
        return side

    def look(self, path: bytes) -> Version | None:
        if path not in self._seen:
            self._seen[path] = self._look(path)
        return self._seen[path]

    def is_directory(self, path: bytes) -> bool:
        version = self.look(path)
        return version is not None and version.kind is Kind.DIRECTORY

    def names(self, path: bytes) -> Sequence[bytes]:
        return self._names(path) if self.is_directory(path) else ()

    def below(self, path: bytes) -> Iterator[bytes]:
        """Every path under a directory."""
        todo = [path]
        while todo:
            directory = todo.pop()
            found = [join(directory, name) for name in self.names(directory)]
            todo += found
            yield from found

    def read(self, path: bytes) -> bytes | None:
        """A file's bytes, or None if it is absent or a directory. Raises Stale if it moves."""
        if path not in self.contents:
            self.contents[path] = _content(path, self.look(path))
        return self.contents[path]


def _content(path: bytes, version: Version | None) -> bytes | None:
    if version is None or version.kind is Kind.DIRECTORY:
        return None
    if version.kind is not Kind.FILE:
        raise Unsupported(f"{printable(path)} is a {version.kind}, where git keeps a file")
    if version.size > MAX_FILE_BYTES:
        raise Unsupported(f"{printable(path)} is larger than {MAX_FILE_BYTES >> 20} MiB")
    if not version.size:
        return b""
    with open_version(version) as file:
        data = os.read(file.fileno(), version.size)
        while len(data) < version.size and (more := file.read(version.size - len(data))):
            data += more
        check_unchanged(version, file.fileno())
    return data
