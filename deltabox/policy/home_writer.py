"""File access in a private HOME. It follows no link, since sessions write there too."""

import os
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice

from deltabox.policy.host import read_regular
from deltabox_fs.walker import Walker, open_directory


class PrivateHome:
    """A private HOME. Paths are relative to it, and no session can reach its parent."""

    def __init__(self, directory: str) -> None:
        self.directory = directory

    def read(self, path: str, limit: int) -> bytes | None:
        try:
            with self._parent(path, create=False) as parent:
                return read_regular(os.path.basename(path), limit, dir_fd=parent)
        except OSError:
            return None

    def write(self, path: str, data: bytes, mode: int) -> None:
        name, temporary = os.path.basename(path), _unused_name()
        with self._parent(path, create=True) as parent:
            fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)
            try:
                with open(fd, "wb") as file:
                    file.write(data)
                try:
                    os.rename(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
                except IsADirectoryError:
                    _move_aside(name, parent)
                    os.rename(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException:
                with suppress(OSError):
                    os.unlink(temporary, dir_fd=parent)
                raise

    def make_directory(self, path: str) -> None:
        with self._parent(f"{path}/name", create=True):
            pass

    def modified(self, path: str) -> int | None:
        with suppress(OSError), self._parent(path, create=False) as parent:
            return os.lstat(os.path.basename(path), dir_fd=parent).st_mtime_ns
        return None

    def files(self, path: str, most: int) -> list[tuple[str, os.stat_result]]:
        """The regular files among the first `most` entries below a directory, relative to it."""
        found = []
        inside = os.path.join(path, "name")
        with suppress(OSError, RecursionError), self._parent(inside, create=False) as top:
            walk = ((d, n, fd) for d, dirs, names, fd in os.fwalk(dir_fd=top) for n in dirs + names)
            for directory, name, fd in islice(walk, most):
                if stat.S_ISREG((status := os.lstat(name, dir_fd=fd)).st_mode):
                    found.append((f"{directory}/{name}"[2:], status))
        return found

    def link(self, path: str, target: str) -> None:
        """Make a link, unless a session has put something of its own there."""
        with suppress(FileExistsError), self._parent(path, create=True) as parent:
            os.symlink(target, os.path.basename(path), dir_fd=parent)

    def remove(self, path: str) -> None:
        with suppress(OSError), self._parent(path, create=False) as parent:
            os.unlink(os.path.basename(path), dir_fd=parent)

    @contextmanager
    def _parent(self, path: str, *, create: bool) -> Iterator[int]:
        if create:
            os.chmod(self.directory, 0o700)
        with closing(Walker(_made if create else open_directory)) as walker:
            yield walker.locate(os.fsencode(self.directory), os.fsencode(path))[0]


def _made(parent: int | None, name: bytes) -> int:
    """Open a writable directory, putting one in place of whatever else has its name."""
    try:
        fd = open_directory(parent, name)
    except OSError as error:
        if parent is None:  # the HOME itself
            raise
        if not isinstance(error, FileNotFoundError):
            _move_aside(name, parent)
        with suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=parent)
        fd = open_directory(parent, name)
    os.fchmod(fd, 0o700)
    return fd


def _move_aside(name: str | bytes, parent: int) -> None:
    with suppress(FileNotFoundError):
        os.rename(name, _unused_name(), src_dir_fd=parent, dst_dir_fd=parent)


def _unused_name() -> str:
    return f".deltabox-{os.urandom(6).hex()}"
