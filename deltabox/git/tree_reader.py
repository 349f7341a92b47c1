"""Reading git's files from one side of a merge: the base, the session or the project.

A reader remembers what it has seen, so every decision about a path rests on one look at it.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.git import Unsupported
from deltabox_fs.git.refs import Value, is_id, is_name, packed_refs, reflog, target
from deltabox_fs.paths import join
from deltabox_fs.version import Kind, Version, check_unchanged, open_version
from deltabox_fs.view import Change, View

if TYPE_CHECKING:
    from deltabox_fs.git.index import Index

MAX_FILE_BYTES = 256 << 20  # of an index, packed-refs, a reflog or a config file
_MAX_HOPS = 5  # from one symbolic ref to the next


class TreeReader:
    """A cache of versions and contents over one tree's `look` and `names`."""

    def __init__(
        self, look: Callable[[bytes], Version | None], names: Callable[[bytes], Sequence[bytes]]
    ) -> None:
        self._look, self._names = look, names
        self._seen: dict[bytes, Version | None] = {}
        self.contents: dict[bytes, bytes | None] = {}  # of each file that was read

    @staticmethod
    def of_project(tree: Tree) -> "TreeReader":
        return TreeReader(tree.look, tree.names)

    @staticmethod
    def of_base(view: View, changes: Sequence[Change]) -> "TreeReader":
        side = TreeReader(lambda p: view.look(p, base=True), lambda p: view.names(p, base=True))
        side._seen.update((change.path, change.base) for change in changes)
        return side

    @staticmethod
    def of_session(base: "TreeReader", changes: Sequence[Change]) -> "TreeReader":
        """The base with exactly these changes, whatever running commands have done since."""
        touched: defaultdict[bytes, set[bytes]] = defaultdict(set)
        for change in changes:
            directory, name = os.path.split(change.path)
            touched[directory].add(name)

        def names(path: bytes) -> list[bytes]:
            either = touched[path].union(base.names(path))
            return sorted(name for name in either if side.look(join(path, name)))

        side = TreeReader(base.look, names)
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

    def reflog(self, path: bytes) -> list[bytes]:
        return reflog(self.read(path) or b"")

    def index(self, private: bytes, object_format: str) -> "Index":
        """The index in a private directory, empty if there is no such file."""
        from deltabox_fs.git.index import Index

        path = private + b"/index"
        data, version = self.read(path), self.look(path)
        if data is None or version is None:
            return Index(object_format, {})
        try:
            index = Index.parse(data, object_format, lambda name: self.read(join(private, name)))
        except ValueError as error:
            raise Unsupported(f"{printable(path)} cannot be read: {error}") from None
        return index._replace(mtime_ns=version.mtime_ns)


class Refs:
    """The refs of one repository, on one side of a merge."""

    def __init__(self, side: TreeReader, common: bytes) -> None:
        self._side, self._common = side, common

    @cached_property
    def packed(self) -> dict[bytes, bytes]:
        found = packed_refs(self._side.read(self._common + b"/packed-refs") or b"")
        if not all(is_id(value) and is_name(name) for name, value in found.items()):
            raise Unsupported(f"{printable(self._common)}/packed-refs is damaged")
        return found

    def value(self, name: bytes) -> Value:
        return self._loose(self._common + b"/" + name) or self.packed.get(name)

    def head(self, private: bytes) -> Value:
        return self._loose(private + b"/HEAD")

    def resolve(self, value: Value, overrides: dict[bytes, Value] | None = None) -> Value:
        """The object id that a value leads to, None for an unborn branch."""
        for _ in range(_MAX_HOPS):
            name = target(value)
            if name is None:
                return value
            value = overrides[name] if overrides and name in overrides else self.value(name)
        return None

    @cached_property
    def names(self) -> set[bytes]:
        paths = self._side.below(self._common + b"/refs")
        loose = (p[len(self._common) + 1 :] for p in paths if not self._side.is_directory(p))
        return {name for name in loose if is_name(name)} | self.packed.keys()

    def tips(self) -> set[bytes]:
        """The objects that the refs name. A damaged ref is passed over."""
        values = (
            (self._side.read(self._common + b"/" + name) or self.packed.get(name, b"")).rstrip()
            for name in self.names
        )
        return {value for value in values if is_id(value)}

    def _loose(self, path: bytes) -> Value:
        content = self._side.read(path)
        if content is None:
            return None
        value = content.rstrip()
        if not is_id(value) and not is_name(target(value) or b""):
            raise Unsupported(f"{printable(path)} holds neither an object id nor a ref's name")
        return value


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
