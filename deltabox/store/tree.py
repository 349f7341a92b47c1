"""Looking at the project from directory descriptors, so that no link is ever followed."""

import errno
import os
import stat
import sys

from deltabox_fs import xattrs
from deltabox_fs.content import digest_fd
from deltabox_fs.version import Kind, Stale, Stamp, Version

STAGE_PREFIX = b".deltabox-stage-"
DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NOT_THERE = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP}


class Tree:
    """The project as it is now. An absolute path is one under an outside root.

    A path finds what the disk takes it for, under any spelling: see `Spelling`.
    """

    def __init__(self, root: str) -> None:
        self.root = os.fsencode(root)
        # The chain of directories last walked: neighbouring paths share most of it.
        self._chain: list[tuple[bytes, int]] = []
        self._last: bytes | None = None

    def close(self) -> None:
        """Drop the descriptors. The next look opens what it needs again."""
        self._cut(0)

    def directory(self, path: bytes) -> int:
        """A descriptor, good until the next call. FileNotFoundError unless all are directories."""
        if path == self._last:
            return self._chain[-1][1]
        names = [b"/" if path.startswith(b"/") else self.root, *filter(None, path.split(b"/"))]
        if b".." in names:
            raise ValueError(f"{path!r} is not a normal path")
        shared = 0
        for name, (walked, _) in zip(names, self._chain, strict=False):
            if name != walked:
                break
            shared += 1
        self._cut(shared)
        for name in names[shared:]:
            self._chain.append((name, self._open(name, path)))
        self._last = path
        return self._chain[-1][1]

    def parent(self, path: bytes) -> tuple[int, bytes]:
        """The directory that holds `path`, and its name there."""
        above, name = os.path.split(path)
        if name == b"..":
            raise ValueError(f"{path!r} is not a normal path")
        return self.directory(above), name or b"."

    def lstat(self, path: bytes) -> os.stat_result | None:
        try:
            directory, name = self.parent(path)
            return os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            return None

    def look(self, path: bytes, *, digest: bool = False) -> Version | None:
        """The live version of a path. A file that may not be read gets no digest."""
        st = self.lstat(path)
        if st is None:
            return None
        directory, name = self.parent(path)
        return version_at(directory, name, st, os.path.join(self.root, path), digest=digest)

    def names(self, path: bytes) -> list[bytes]:
        """The sorted names in a directory, hidden ones included; none if it is no directory."""
        try:
            names = map(os.fsencode, os.listdir(self.directory(path)))
        except FileNotFoundError:
            return []
        return sorted(name for name in names if not name.startswith(STAGE_PREFIX))

    def _open(self, name: bytes, path: bytes) -> int:
        above = self._chain[-1][1] if self._chain else None
        try:
            return os.open(name, DIRECTORY, dir_fd=above)
        except OSError as error:
            if error.errno == errno.EACCES and sys.platform == "linux":
                # Enough to pass through a directory that may be searched but not listed.
                return os.open(name, DIRECTORY | os.O_PATH, dir_fd=above)
            number = errno.ENOENT if error.errno in _NOT_THERE else error.errno or errno.EIO
            raise OSError(number, os.strerror(number), os.path.join(self.root, path)) from None

    def _cut(self, keep: int) -> None:
        self._last = None
        while len(self._chain) > keep:
            os.close(self._chain.pop()[1])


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
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        except PermissionError:
            return version
    except OSError as error:
        if error.errno in _NOT_THERE or error.errno == errno.EINVAL:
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
