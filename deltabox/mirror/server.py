"""The mirror: a FUSE filesystem that passes a session's trees on to the host, but for `GitFiles`.

A view's own mount may lie in the sandbox's namespace, and pyfuse3 serves one mount a process, so
this is a process of its own. It caches no file, and it ends when its standard input does.
"""

import errno
import json
import os
import stat
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps
from tempfile import TemporaryFile
from typing import Any, ParamSpec, TypeVar

import pyfuse3
import trio
from pyfuse3 import EntryAttributes, FUSEError

from deltabox.mirror.git_files import GitFiles
from deltabox.mirror.trees import Trees
from deltabox_fs.git import Unsupported
from deltabox_fs.paths import join, within
from deltabox_fs.walker import chmod_at

assert sys.platform == "linux"

P = ParamSpec("P")
R = TypeVar("R")

_TOP = pyfuse3.ROOT_INODE
_DIRECTORY_SECONDS = 1  # a stale one does no harm, as each request walks the path anew
_FIELDS = "mode nlink uid gid rdev size blksize blocks atime_ns mtime_ns ctime_ns"
_OPEN_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_TRUNC | os.O_EXCL


def _request(method: Callable[P, R]) -> Callable[P, Awaitable[R]]:
    @wraps(method)
    async def answer(*arguments: P.args, **options: P.kwargs) -> R:
        try:
            return method(*arguments, **options)
        except OSError as error:
            raise FUSEError(error.errno or errno.EIO) from None
        except (Unsupported, ValueError):  # no file of the session's may end the mirror
            raise FUSEError(errno.EIO) from None

    return answer


class Mirror:
    """The operations. A node stands for the path at which it was last seen."""

    supports_dot_lookup = enable_writeback_cache = enable_acl = False

    def __init__(self, trees: Trees, names: dict[bytes, bytes], git: GitFiles) -> None:
        self._trees, self._roots, self._git = trees, names, git
        self._paths: dict[int, bytes] = {}
        self._lookups: Counter[int] = Counter()
        self._open: dict[int, int] = {}  # the node of each descriptor
        self._listings: dict[int, tuple[int, list[bytes]]] = {}
        self._devices: dict[int, int] = {}

    def __getattr__(self, name: str) -> Any:
        """pyfuse3's own defaults, which refuse a request or do nothing."""
        return getattr(pyfuse3.Operations(), name)

    @_request
    def lookup(self, directory: int, name: bytes, _: object) -> EntryAttributes:
        return self._entry(self._path(directory, name))

    @_request
    def forget(self, forgotten: Sequence[tuple[int, int]]) -> None:
        for node, count in forgotten:
            self._lookups[node] -= count
            if self._lookups[node] <= 0:
                del self._lookups[node]
                self._paths.pop(node, None)

    @_request
    def getattr(self, node: int, _: object = None) -> EntryAttributes:
        return self._current(node)

    @_request
    def setattr(
        self, node: int, new: EntryAttributes, fields: Any, fd: int | None, _: object
    ) -> EntryAttributes:
        path, now = self._writable(self._paths[node]), self._current(node)
        if fields.update_size:
            file = self._open_file(path, os.O_WRONLY) if fd is None else os.dup(fd)
            with open(file, "wb", buffering=0) as resized:
                resized.truncate(new.st_size)
        if fields.update_mode and fd is not None:
            os.fchmod(fd, new.st_mode)
        elif fields.update_mode:
            with self._trees.locate(path) as (at, name):
                chmod_at(at, name, new.st_mode)
        if (fields.update_atime or fields.update_mtime) and not fields.update_size:
            accessed = (new if fields.update_atime else now).st_atime_ns
            modified = (new if fields.update_mtime else now).st_mtime_ns
            with self._trees.locate(path) as (at, name):
                os.utime(name, ns=(accessed, modified), dir_fd=at, follow_symlinks=False)
        return self._current(node)

    @_request
    def access(self, node: int, mode: int, _: object) -> bool:
        if node == _TOP:
            return not mode & os.W_OK
        with self._trees.locate(self._paths[node]) as (at, name):
            return os.access(name, mode, dir_fd=at, follow_symlinks=False)

    @_request
    def readlink(self, node: int, _: object) -> bytes:
        return self._git.link_outwards(self._trees.readlink(self._paths[node]))

    @_request
    def mkdir(self, directory: int, name: bytes, mode: int, _: object) -> EntryAttributes:
        with self._trees.locate(path := self._path(directory, name)) as (at, name):
            os.mkdir(name, mode, dir_fd=at)
        return self._entry(path)

    @_request
    def symlink(self, directory: int, name: bytes, target: bytes, _: object) -> EntryAttributes:
        with self._trees.locate(path := self._path(directory, name)) as (at, name):
            if self._git.hides_link(path):
                raise PermissionError(errno.EPERM, "a symlink in a git directory")
            os.symlink(self._git.link_inwards(target), name, dir_fd=at)
        return self._entry(path)

    @_request
    def link(self, node: int, directory: int, name: bytes, _: object) -> EntryAttributes:
        path = self._path(directory, name)
        with (
            self._trees.locate(self._paths[node]) as (at, old),
            self._trees.locate(path) as (to, new),
        ):
            os.link(old, new, src_dir_fd=at, dst_dir_fd=to, follow_symlinks=False)
        return self._entry(path)

    @_request
    def unlink(self, directory: int, name: bytes, _: object) -> None:
        with self._trees.locate(self._path(directory, name)) as (at, name):
            os.unlink(name, dir_fd=at)

    @_request
    def rmdir(self, directory: int, name: bytes, _: object) -> None:
        with self._trees.locate(self._path(directory, name)) as (at, name):
            os.rmdir(name, dir_fd=at)

    @_request
    def rename(
        self, directory: int, name: bytes, into: int, new_name: bytes, flags: int, _: object
    ) -> None:
        if flags:  # the caller then does without
            raise FUSEError(errno.EINVAL)
        old, new = self._path(directory, name), self._writable(self._path(into, new_name))
        with self._trees.locate(old) as (at, name), self._trees.locate(new) as (to, new_name):
            os.rename(name, new_name, src_dir_fd=at, dst_dir_fd=to)
            status = os.lstat(new_name, dir_fd=to)
        for node in list(self._paths) if stat.S_ISDIR(status.st_mode) else [self._node(status)]:
            if node in self._paths and within(path := self._paths[node], old):
                self._paths[node] = new + path[len(old) :]

    @_request
    def open(self, node: int, flags: int, _: object) -> pyfuse3.FileInfo:
        if (content := self._git.stand_in(path := self._paths[node])) is None:
            return self._handle(self._open_file(path, flags & _OPEN_FLAGS), node)
        if flags & os.O_ACCMODE != os.O_RDONLY:
            raise FUSEError(errno.EACCES)
        with TemporaryFile(buffering=0) as copy:
            copy.write(content)
            os.fchmod(copy.fileno(), 0o444)
            return self._handle(os.dup(copy.fileno()), node)

    @_request
    def create(
        self, directory: int, name: bytes, mode: int, flags: int, _: object
    ) -> tuple[pyfuse3.FileInfo, EntryAttributes]:
        path = self._writable(self._path(directory, name))
        fd = self._open_file(path, flags & _OPEN_FLAGS | os.O_CREAT, mode)
        entry = self._remembered(path, self._attributes(os.fstat(fd)))
        return self._handle(fd, entry.st_ino), entry

    @_request
    def read(self, fd: int, offset: int, size: int) -> bytes:
        return os.pread(fd, size, offset)

    @_request
    def write(self, fd: int, offset: int, data: bytes) -> int:
        return os.pwrite(fd, data, offset)

    @_request
    def fsync(self, fd: int, _: bool) -> None:
        os.fsync(fd)

    @_request
    def release(self, fd: int) -> None:
        del self._open[fd]
        os.close(fd)

    @_request
    def opendir(self, node: int, _: object) -> int:
        names = list(self._roots) if node == _TOP else self._trees.names(self._paths[node])
        self._listings[handle := max(self._listings, default=0) + 1] = node, names
        return handle

    @_request
    def readdir(self, handle: int, start: int, reply: Any) -> None:
        node, names = self._listings[handle]
        for at in range(start, len(names)):
            try:
                entry = self._looked_up(path := self._path(node, names[at]))
            except FileNotFoundError:
                continue
            if not pyfuse3.readdir_reply(reply, names[at], entry, at + 1):
                break
            self._remembered(path, entry)

    @_request
    def releasedir(self, handle: int) -> None:
        del self._listings[handle]

    @_request
    def statfs(self, _: object) -> pyfuse3.StatvfsData:
        real, data = os.statvfs(self._trees.roots[b""]), pyfuse3.StatvfsData()
        for name in "bsize frsize blocks bfree bavail files ffree favail namemax".split():  # noqa: SIM905
            setattr(data, f"f_{name}", getattr(real, f"f_{name}"))
        return data

    def _path(self, directory: int, name: bytes) -> bytes:
        if directory != _TOP:
            return join(self._paths[directory], name)
        if name not in self._roots:
            raise FUSEError(errno.ENOENT)
        return self._roots[name]

    def _writable(self, path: bytes) -> bytes:
        """Saving what is shown of a file would drop what is held back of it."""
        status = self._trees.lstat(path)
        if status and not stat.S_ISDIR(status.st_mode) and self._git.stand_in(path) is not None:
            raise FUSEError(errno.EACCES)
        return path

    def _open_file(self, path: bytes, flags: int, mode: int = 0) -> int:
        with self._trees.locate(path) as (at, name):
            return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=at)

    def _handle(self, fd: int, node: int) -> pyfuse3.FileInfo:
        self._open[fd] = node
        return pyfuse3.FileInfo(fh=fd, keep_cache=False)

    def _entry(self, path: bytes) -> EntryAttributes:
        return self._remembered(path, self._looked_up(path))

    def _remembered(self, path: bytes, entry: EntryAttributes) -> EntryAttributes:
        self._paths[entry.st_ino] = path
        self._lookups[entry.st_ino] += 1
        return entry

    def _looked_up(self, path: bytes) -> EntryAttributes:
        with self._trees.locate(path) as (at, name):
            status = os.lstat(name, dir_fd=at)
        entry: Any = self._attributes(status)
        if stat.S_ISLNK(status.st_mode) and self._git.hides_link(path):
            raise FileNotFoundError(errno.ENOENT, "held back")
        if not stat.S_ISDIR(status.st_mode) and (content := self._git.stand_in(path)) is not None:
            # A node of its own, which no hard link to the session's file shares.
            entry.st_ino, entry.st_mode = entry.st_ino ^ 1 << 62, stat.S_IFREG | 0o444
            entry.st_size = len(content)
        return entry  # type: ignore[no-any-return]

    def _current(self, node: int) -> EntryAttributes:
        if node == _TOP:
            entry: Any = self._attributes(os.stat("/"))
            entry.st_mode, entry.st_uid = stat.S_IFDIR | 0o500, os.getuid()
        elif opened := [fd for fd, of in self._open.items() if of == node]:
            entry = self._attributes(os.fstat(opened[-1]))
        else:
            entry = self._looked_up(self._paths[node])
        entry.st_ino = node
        return entry  # type: ignore[no-any-return]

    def _node(self, status: os.stat_result) -> int:
        """The low half is the real inode's, which git compares with its index."""
        return status.st_ino ^ self._devices.setdefault(status.st_dev, len(self._devices) + 1) << 48

    def _attributes(self, status: os.stat_result) -> EntryAttributes:
        entry: Any = EntryAttributes()
        for name in _FIELDS.split():
            setattr(entry, f"st_{name}", getattr(status, f"st_{name}"))
        entry.st_ino = self._node(status)
        entry.entry_timeout = entry.attr_timeout = stat.S_ISDIR(status.st_mode) * _DIRECTORY_SECONDS
        return entry  # type: ignore[no-any-return]


async def _serve() -> None:
    async def watch_input() -> None:
        await trio.lowlevel.wait_readable(0)
        os._exit(0)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch_input)
        print(flush=True)  # it is ready
        await pyfuse3.main(max_tasks=1)
        os._exit(0)


def main(fuse_fd: int, project: str, roots: list[tuple[str, int, str, str]]) -> None:
    """A root has its path in the view, a descriptor, and where commands and the person see it."""
    os.umask(0)  # the kernel has applied the caller's
    trees = Trees({os.fsencode(root): fd for root, fd, _, _ in roots})
    seen = {os.fsencode(root): os.fsencode(at) for root, _, at, _ in roots}
    shown = {os.fsencode(root): os.fsencode(at) for root, _, _, at in roots}
    names = {os.path.basename(at): root for root, at in shown.items()}
    mirror: Any = Mirror(trees, names, GitFiles(os.fsencode(project), trees, seen, shown))
    pyfuse3.init(mirror, f"/dev/fd/{fuse_fd}", set())
    trio.run(_serve)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
