"""Reading git's files from one side of a merge: the base, the session or the project.

A reader remembers what it has seen, so every decision about a path rests on one look at it.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.git import Unsupported
from deltabox_fs.git.config import Config
from deltabox_fs.git.refs import STASH, Value, is_id, is_name, packed_refs, reflog, target
from deltabox_fs.paths import basename, join
from deltabox_fs.version import Kind, Stale, Version, check_unchanged, open_version
from deltabox_fs.view import Change, View

if TYPE_CHECKING:
    from deltabox.git.stacks import Stack, Stacks
    from deltabox_fs.git.index import Index

MAX_FILE_BYTES = 256 << 20  # of an index, packed-refs, a reflog or a config file
_MAX_HOPS = 5  # from one symbolic ref to the next
_OWN_REF = re.compile(rb"(?!refs/)|refs/(bisect|rewritten)/")  # of one work tree
_TABLE = re.compile(rb"[\w-]+\.(ref|log)")


class TreeReader:
    """A cache of versions and contents over one tree's `look` and `names`.

    Refs in the reftable format can be read only if the `project` is given.
    """

    def __init__(
        self,
        look: Callable[[bytes], Version | None],
        names: Callable[[bytes], Sequence[bytes]],
        project: bytes = b"",
    ) -> None:
        self._look, self._names, self.project = look, names, project
        self.changes: Sequence[Change] = ()  # the session's, if this is its side
        self._seen: dict[bytes, Version | None] = {}
        self.contents: dict[bytes, bytes | None] = {}  # of each file that was read

    @staticmethod
    def of_project(tree: Tree) -> "TreeReader":
        return TreeReader(tree.look, tree.names, tree.root)

    @staticmethod
    def of_base(view: View, changes: Sequence[Change], project: bytes = b"") -> "TreeReader":
        side = TreeReader(partial(view.look, base=True), partial(view.names, base=True), project)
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

        side = TreeReader(base.look, names, base.project)
        side.changes = changes
        side._seen.update((change.path, change.now) for change in changes)
        return side

    def look(self, path: bytes) -> Version | None:
        if path not in self._seen:
            self._seen[path] = self._look(path)
        return self._seen[path]

    def has_moved(self, path: bytes) -> bool:
        """Whether the tree has another version than the one that was seen."""
        return self._look(path) != self.look(path)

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

    def index(self, private: bytes, object_format: str) -> "Index":
        """The index in a private directory, empty if there is no such file."""
        from deltabox_fs.git.index import Index

        path = private + b"/index"
        data, version = self.read(path), self.look(path)
        if data is None or version is None:
            return Index.empty(object_format)
        try:
            index = Index.parse(data, object_format, lambda name: self.read(join(private, name)))
        except ValueError as error:
            raise Unsupported(f"{printable(path)} cannot be read: {error}") from None
        return index._replace(mtime_ns=version.mtime_ns)


class Refs:
    """The refs of one repository, on one side of a merge, in either of git's formats."""

    def __init__(self, side: TreeReader, common: bytes) -> None:
        self._side, self.common = side, common
        self._tables: dict[bytes, dict[bytes, bytes]] = {}

    @cached_property
    def is_reftable(self) -> bool:
        has_stack = self._side.is_directory(self.common + b"/reftable")
        return has_stack and self._config.last(b"extensions.refstorage") == b"reftable"

    @cached_property
    def packed(self) -> dict[bytes, bytes]:
        """The shared refs that have no file of their own."""
        if self.is_reftable:
            return {n: v for n, v in self._table(self.common).items() if not _OWN_REF.match(n)}
        found = packed_refs(self._side.read(self.common + b"/packed-refs") or b"")
        if not all(is_id(value) and is_name(name) for name, value in found.items()):
            raise Unsupported(f"{printable(self.common)}/packed-refs is damaged")
        return found

    def value(self, name: bytes) -> Value:
        loose = None if self.is_reftable else self._loose(self.common + b"/" + name)
        return loose or self.packed.get(name)

    def head(self, private: bytes) -> Value:
        if self.is_reftable:
            return self._table(private).get(b"HEAD")
        return self._loose(private + b"/HEAD")

    def state(self, private: bytes) -> dict[bytes, bytes]:
        """A work tree's own refs, such as CHERRY_PICK_HEAD, where they are not files."""
        table = self._table(private) if self.is_reftable else {}
        return {name: value for name, value in table.items() if _OWN_REF.match(name)}

    def log(self, path: bytes) -> list[bytes]:
        """The reflog that has this path in the files format, oldest entry first.

        In reftable each takes a run of git, so only those of HEAD, branches and the stash are read.
        """
        if not self.is_reftable:
            return reflog(self._side.read(path) or b"")
        from deltabox.git.stacks import log_in

        private, name = self.common, path.removeprefix(self.common + b"/logs/")
        if not name.startswith(b"refs/"):
            private, name = path.removesuffix(b"/logs/HEAD"), b"HEAD"
        value = self.head(private) if name == b"HEAD" else self.value(name)
        if not name.startswith((b"HEAD", b"refs/heads/", STASH)) or not self.resolve(value):
            return []
        return log_in(self.stacks(private).with_objects(self.changed), self.tree_of(private), name)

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
        paths = () if self.is_reftable else self._side.below(self.common + b"/refs")
        loose = (p[len(self.common) + 1 :] for p in paths if not self._side.is_directory(p))
        return {name for name in loose if is_name(name)} | self.packed.keys()

    def tips(self) -> set[bytes]:
        """The objects that the refs name. A damaged ref is passed over."""
        values = []
        for name in self.names:
            loose = None if self.is_reftable else self._side.read(self.common + b"/" + name)
            values.append((loose or self.packed.get(name, b"")).rstrip())
        return {value for value in values if is_id(value)}

    @property
    def changed(self) -> Iterator[tuple[bytes, Version | None]]:
        """The paths that this side has changed, among which are its new objects."""
        return ((change.path, change.now) for change in self._side.changes)

    def tree_of(self, private: bytes) -> bytes:
        """A work tree's name among `stacks`."""
        return b"" if private == self.common else b"worktrees/" + basename(private)

    def stacks(self, *privates: bytes, like: "Refs | None" = None) -> "Stacks":
        """The common stack, and those of these work trees. A new repository is `like` another."""
        from deltabox.git.stacks import Stacks

        stacks = {self.tree_of(each): self.stack(each) for each in (self.common, *privates)}
        object_format = (like or self)._config.object_format
        return Stacks(self._side.project, self.common, object_format, tuple(stacks.items()))

    def stack(self, private: bytes) -> "Stack":
        """The list of tables in one git directory, and the tables that it names."""
        folder = private + b"/reftable/"
        if (listing := self._side.read(folder + b"tables.list")) is None:
            return ()
        files = {b"tables.list": listing}
        for name in listing.split():
            content = self._side.read(folder + name) if _TABLE.fullmatch(name) else None
            if content is None and self._side.has_moved(folder + b"tables.list"):
                raise Stale(folder + b"tables.list")
            if content is None:
                raise Unsupported(f"{printable(folder)} lacks the table {printable(name[:100])}")
            files[name] = content
        return tuple(files.items())

    def _table(self, private: bytes) -> dict[bytes, bytes]:
        from deltabox.git.stacks import values_in

        if private not in self._tables:
            is_there = self._side.look(private + b"/reftable/tables.list")
            found = values_in(self.stacks(private), self.tree_of(private)) if is_there else {}
            self._tables[private] = found
        return self._tables[private]

    @cached_property
    def _config(self) -> Config:
        return Config(self._side.read(self.common + b"/config"))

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
