"""The project as it is on disk, read without following any symlink."""

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator

from deltabox_fs import xattrs
from deltabox_fs.content import digest_fd
from deltabox_fs.paths import STAGE_PREFIX, join
from deltabox_fs.version import Kind, Stale, Stamp, Version
from deltabox_fs.walker import ABSENT, DIRECTORY, FILE, Walker


class Tree:
    """The project as it is now. An absolute path is one under an outside root.

    A path finds what the disk takes it for, under any spelling: see `Spelling`.
    """

    def __init__(self, root: str) -> None:
        self.root = os.fsencode(root)
        self._walker = Walker(_enter)

    def close(self) -> None:
        """Close the open directories. The next look opens what it needs again."""
        self._walker.close()

    def directory(self, path: bytes) -> int:
        """A descriptor, good until the next call. FileNotFoundError unless all are directories."""
        return self._walker.directory(*self._split(path))

    def parent(self, path: bytes) -> tuple[int, bytes]:
        """The directory that holds `path`, and its name there."""
        return self._walker.locate(*self._split(path))

    def lstat(self, path: bytes) -> os.stat_result | None:
        return self._walker.lstat(*self._split(path))

    def look(self, path: bytes, *, digest: bool = False) -> Version | None:
        """The live version of a path. A file that may not be read gets no digest."""
        st = self.lstat(path)
        if st is None:
            return None
        directory, name = self.parent(path)
        return version_at(directory, name, st, os.path.join(self.root, path), digest=digest)

    def names(self, path: bytes) -> list[bytes]:
        """The sorted names in a directory, hidden ones included; none if it is no directory."""
        names = self._walker.names(*self._split(path))
        return sorted(name for name in names if not name.startswith(STAGE_PREFIX))

    def below(
        self,
        directory: bytes,
        skip: Callable[[bytes], bool] = lambda path: False,
        prune: Callable[[bytes, Version], bool] = lambda path, version: False,
    ) -> Iterator[tuple[bytes, Version]]:
        """The entries at any depth, without digests. A pruned directory is given, not entered."""
        pending = [directory]
        while pending:
            above = pending.pop()
            for path in [join(above, name) for name in self.names(above)]:
                if not skip(path) and (found := self.look(path)):
                    yield path, found
                    if found.kind is Kind.DIRECTORY and not prune(path, found):
                        pending.append(path)

    def _split(self, path: bytes) -> tuple[bytes, bytes]:
        if path.find(b"..") >= 0 and b".." in path.split(b"/"):
            raise ValueError(f"{path!r} is not a normal path")
        return (b"/", path[1:]) if path[:1] == b"/" else (self.root, path)


def _enter(at: int | None, name: bytes) -> int:
    try:
        return os.open(name, DIRECTORY, dir_fd=at)
    except PermissionError:
        if sys.platform != "linux":
            raise
        # Enough to pass through a directory that may be searched but not listed.
        return os.open(name, DIRECTORY | os.O_PATH, dir_fd=at)


def version_at(
    directory: int, name: bytes, st: os.stat_result, where: bytes, *, digest: bool
) -> Version:
    """The version of the entry whose lstat is `st`. Raises Stale if it changes meanwhile."""
    try:
        target = os.readlink(name, dir_fd=directory) if stat.S_ISLNK(st.st_mode) else None
        version = Version.of(st, where, target)
        if version.kind in (Kind.FILE, Kind.DIRECTORY):
            version = version._replace(xattrs=xattrs.read_at(directory, name))
        if not digest or version.kind is not Kind.FILE:
            return version
        try:
            fd = os.open(name, FILE, dir_fd=directory)
        except PermissionError:
            return version
    except OSError as error:
        if error.errno in ABSENT or error.errno == errno.EINVAL:
            raise Stale(where) from None
        raise
    try:
        if os.fstat(fd).st_ino == st.st_ino:
            version = version._replace(digest=digest_fd(fd))
        if Stamp.of(os.fstat(fd)) != version.stamp:
            raise Stale(where)
    finally:
        os.close(fd)
    return version
