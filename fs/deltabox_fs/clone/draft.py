"""The draft of an update: the coming tree and index. It writes only the stage and the store."""

import errno
import os
from functools import cached_property
from typing import BinaryIO
from zlib import crc32

from deltabox_fs.clone.files import Writers, copy_file, make_special, same_bytes
from deltabox_fs.clone.git_index import copies, is_index, rewrite
from deltabox_fs.clone.index import Index
from deltabox_fs.clone.journal import IN_PLACE, Step
from deltabox_fs.clone.listing import Entry, Listing, is_directory
from deltabox_fs.clone.tree import Tree
from deltabox_fs.git.frozen import git_directory
from deltabox_fs.mtimes import renewed
from deltabox_fs.paths import parent
from deltabox_fs.version import Version, check_unchanged, open_version
from deltabox_fs.xattrs import Xattrs
from deltabox_fs.xattrs import read as read_xattrs

_NEW_DIRECTORY = Entry(0o40755)


def token_of(entry: Entry | None) -> int:
    """A change's token: positive, and the same in every process, as integers hash unsalted."""
    return 1 if entry is None else hash((*entry[:5], crc32(entry.target))) % (1 << 62) + 2


class Draft:
    def __init__(self, tree: Tree, found: Listing, index: Index, stage: bytes) -> None:
        self._tree, self._found, self._stage = tree, found, stage
        self.now = found.copy()
        self.index = index.copy()
        self.dated: set[bytes] = set()  # staged files that keep their own mtimes
        self._touched: set[bytes] = set()
        self._staged: dict[bytes, bytes] = {}
        self._links: dict[int, bytes] = {}
        self._count = 0
        self._writers = Writers()

    def changed(self, path: bytes) -> bool:
        return self.now.get(path) != self.index.seen.get(path)

    def token(self, path: bytes) -> int:
        return token_of(self.now.get(path)) if self.changed(path) else 0

    def is_directory(self, path: bytes) -> bool:
        return path in self._tree.roots or is_directory(self.now.get(path))

    def steps(self) -> list[Step]:
        return [
            Step(
                path,
                self._found.get(path),
                self.now.get(path),
                self._staged.get(path),
                self.index.origin.get(path),
                self.index.digests.get(path),
                not self.changed(path),
            )
            for path in sorted(self._touched)
        ]

    def rebase(
        self, path: bytes, base: Entry | None, digest: str | None = None, *, clean: bool
    ) -> None:
        self._touched.add(path)
        self.index.rebase(path, base, self.now.get(path) if clean else None, digest)

    def open(self, path: bytes) -> BinaryIO | None:
        if path not in self._staged:
            return self._tree.open(path)
        return Tree({b"": self._stage}, own=True).open(self._staged[path])

    def is_being_written(self, path: bytes) -> bool:
        now = self.now.get(path)
        if now is None or not now.is_file or (file := self.open(path)) is None:
            return False
        with file:
            return self._writers.of(file.fileno())

    def holds(self, path: bytes, entry: Entry, source: BinaryIO | None) -> bool:
        """Whether the path has the type, mode and content of `entry` already."""
        now = self.now.get(path)
        if now is None or (now.size, now.target) != (entry.size, entry.target):
            return False
        if entry.target and not is_directory(entry):
            return True
        if now.mode != entry.mode or source is None:
            return now.mode == entry.mode and not entry.is_file
        if (file := self.open(path)) is None:
            return False
        with file:
            ours, theirs = file.fileno(), source.fileno()
            return same_bytes(ours, theirs) and read_xattrs(ours) == read_xattrs(theirs)

    def remove(self, path: bytes) -> None:
        """Remove a path and all below it. The bases stay."""
        if self.is_directory(path):
            for inner, _ in list(self.now.below(path)):
                self._set(inner, None)
        if path not in self._tree.roots:
            self._set(path, None)

    def discard(self, path: bytes) -> bool:
        """Remove a path, or only empty a file that is open for writing. Whether it is gone."""
        now = self.now.get(path)
        if now is None or not self.is_being_written(path) or self._has_another_name(path, now):
            self.remove(path)
            return True
        with open(os.devnull, "rb") as nothing:
            self.place(path, now, nothing, ())
        return False

    def _has_another_name(self, path: bytes, entry: Entry) -> bool:
        names = self._names.get(entry.ino, []) if entry.linked else []
        return any(name != path and (now := self.now.get(name)) and now.is_file for name in names)

    @cached_property
    def _names(self) -> dict[int, list[bytes]]:
        """The paths of each hard-linked file that was found, by inode."""
        names: dict[int, list[bytes]] = {}
        for path, entry in self._found.items():
            if entry.linked:
                names.setdefault(entry.ino, []).append(path)
        return names

    def keep_open_links(self) -> None:
        """Have an open, hard-linked file overwritten in place if its names all get one version.

        Otherwise a name that stays, or the last to be replaced, keeps the open file.
        """
        found = (self._found.get(path) for path in self._staged)
        for ino in {entry.ino for entry in found if entry and entry.linked and entry.is_file}:
            paths = [path for path in self._names[ino] if self.now.get(path)]
            if not all(path in self._staged for path in paths):
                continue
            if (old := self._tree.open(paths[0])) is None:
                continue
            with old:
                is_open = self._writers.of(old.fileno())
            if not is_open or (new := self.open(paths[0])) is None:
                continue
            with new:
                entry = Entry.of(os.fstat(new.fileno()))
                if all(self.holds(path, entry, new) for path in paths):
                    for path in paths:
                        open(self._stage + b"/" + self._staged[path] + IN_PLACE, "wb").close()

    def place(
        self, path: bytes, entry: Entry, source: BinaryIO | None, xattrs: Xattrs | None = None
    ) -> bool:
        """Make the path a copy of `entry`. False if it is of a kind that cannot be made."""
        if is_directory(entry):
            self._set(path, entry)
            return True
        staged = self._next_staged()
        if source is not None:
            copy_file(source.fileno(), None, staged, entry.mode, entry.mtime_ns, xattrs)
        elif not make_special(None, staged, entry):
            return False
        self._adopt(path, staged, entry.target)
        return True

    def put(self, path: bytes, version: Version) -> None:
        """Set a path as a command would. Names of one hard-linked file stay one file."""
        if path in self._tree.roots:
            return
        self.make_directories(parent(path))
        entry = Entry.of_version(version)
        now = self.now.get(path)
        if now and is_directory(now) and is_directory(entry) and version.xattrs is None:
            entry = entry._replace(target=now.target)
        if not entry.is_file:
            self.place(path, entry, None)
        elif version.link in self._links:
            staged = self._next_staged()
            os.link(self._links[version.link], staged)
            self._adopt(path, staged)
        else:
            with open_version(version) as source:
                self.place(path, entry, source, version.xattrs)
                check_unchanged(version, source.fileno())
            if version.link:
                self._links[version.link] = self._stage + b"/" + self._staged[path]

    def renew_arrivals(self, outside_roots: tuple[bytes, ...]) -> None:
        """Give the staged files new mtimes, unless all are only added, as a command would."""
        arrived = self._staged.keys() - self.dated
        paths = [path for path in arrived if git_directory(path, outside_roots) is None]
        if all(self._found.get(path) is None and self.changed(path) for path in paths):
            return
        staged = {path: self._stage + b"/" + self._staged[path] for path in paths}
        old = {path: entry for path in paths if (entry := self.now.get(path))}
        new = renewed((entry.mtime_ns for entry in old.values()), self._tree.roots[b""])
        for path, entry in old.items():
            os.utime(staged[path], ns=(new[entry.mtime_ns],) * 2, follow_symlinks=False)
        for path, entry in old.items():
            now = Entry.of(os.lstat(staged[path]), entry.target)
            if not self.changed(path):
                self.index.seen.set(path, now)
            self.now.set(path, now)

    def carry_git_indexes_over(self, outside_roots: tuple[bytes, ...]) -> None:
        """Adapt each git index that was just taken from the source to the files of this tree."""
        taken = [
            path
            for path in self._staged
            if is_index(path, self.now.get(path), outside_roots) and not self.changed(path)
        ]
        copied = copies(self.index.origin, self.index.seen) if taken else {}
        for path in taken:
            staged = self._stage + b"/" + self._staged[path]
            if rewrite(staged, copied):
                entry = Entry.of(os.lstat(staged))
                self.now.set(path, entry)
                self.index.seen.set(path, entry)

    def make_directories(self, path: bytes) -> None:
        if self.is_directory(path):
            return
        self._tree.host(path)  # raises unless it lies in a root
        if self.now.get(path) is not None:
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), os.fsdecode(path))
        self.make_directories(parent(path))
        base = self.index.origin.get(path)
        self._set(path, base if is_directory(base) else _NEW_DIRECTORY)

    def _next_staged(self) -> bytes:
        if not self._count:
            os.mkdir(self._stage, 0o700)
        self._count += 1
        return b"%s/%d" % (self._stage, self._count)

    def _adopt(self, path: bytes, staged: bytes, target: bytes = b"") -> None:
        self.remove(path)
        self._set(path, Entry.of(os.lstat(staged), target))
        self._staged[path] = os.path.basename(staged)

    def _set(self, path: bytes, entry: Entry | None) -> None:
        self._touched.add(path)
        self._staged.pop(path, None)
        self.now.set(path, entry)
