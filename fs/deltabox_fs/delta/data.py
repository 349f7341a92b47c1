"""The flat directory of data files and frozen copies, named by id and reference-counted."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from deltabox_fs.content import copy_fd, digest_fd

_OPEN_FILES = 32


class Data:
    def __init__(self, directory: bytes) -> None:
        self.directory = directory + b"/data"
        self.empty = directory + b"/empty"
        self.references: dict[int, int] = {}
        self.dead: set[int] = set()  # unreferenced, but still on disk
        self.spared: set[int] = set()  # of those, what removed files that are still open need
        self._open: dict[tuple[int, int], int] = {}  # least recently used first

    def initialise(self) -> None:
        os.makedirs(self.directory, 0o700, exist_ok=True)
        os.close(os.open(self.empty, os.O_WRONLY | os.O_CREAT, 0o600))

    def path(self, data_id: int) -> bytes:
        return b"%s/%d" % (self.directory, data_id)

    def stat(self, data_id: int) -> os.stat_result | None:
        """A data file's stat; None if it is missing, as a power cut can leave it."""
        try:
            return os.lstat(self.path(data_id))
        except FileNotFoundError:
            return None

    def digest(self, data_id: int) -> str | None:
        """A data file's digest; None if it is missing."""
        try:
            return digest_fd(self.open(data_id))
        except FileNotFoundError:
            return None

    def create(self, data_id: int) -> int:
        """Make a data file, which is dead until a row refers to it, and `open` it."""
        self.claim(data_id)
        return self.open(data_id, os.O_RDWR, os.O_CREAT | os.O_EXCL)

    def claim(self, data_id: int) -> None:
        # A crash can leave a file whose id the journal never heard of.
        remove(self.path(data_id))
        self.dead.add(data_id)

    def open(self, data_id: int, access: int = os.O_RDONLY, flags: int = 0) -> int:
        """A descriptor that this object owns. It outlasts the next few calls."""
        fd = self._open.pop((data_id, access), None)
        if fd is None:
            fd = os.open(self.path(data_id), access | flags | os.O_NOFOLLOW, 0o600)
            if len(self._open) >= _OPEN_FILES:
                os.close(self._open.pop(next(iter(self._open))))
        self._open[data_id, access] = fd
        return fd

    def retain(self, ids: Iterable[int]) -> None:
        for data_id in ids:
            self.references[data_id] = self.references.get(data_id, 0) + 1
            self.dead.discard(data_id)

    def release(self, ids: Iterable[int]) -> None:
        for data_id in ids:
            self.references[data_id] -= 1
            if not self.references[data_id]:
                del self.references[data_id]
                self.dead.add(data_id)

    def reap(self, *, below: int = 0, most: int | None = None) -> int:
        """Delete the unreferenced files, except the ids under `below`. Returns how many."""
        doomed = list(islice((i for i in self.dead if i >= below and i not in self.spared), most))
        for data_id in doomed:
            self._delete(data_id)
        return len(doomed)

    def reap_linked(self) -> bool:
        """Delete the dead files that have another name somewhere. True if there were any."""
        found = False
        for data_id in self.dead - self.spared:
            st = self.stat(data_id)
            if st is not None and st.st_nlink > 1 and stat.S_ISREG(st.st_mode):
                self._delete(data_id)
                found = True
        return found

    def ids(self) -> set[int]:
        return {int(name) for name in os.listdir(self.directory) if name.isdigit()}

    def sweep(self) -> None:
        """Delete whatever a crash left unreferenced."""
        self.dead |= self.ids() - self.references.keys()
        self.reap()

    def share(self, data_id: int, other: "Data") -> None:
        """Give another delta a data file or frozen copy that neither will write again."""
        _share(self.path(data_id), other.path(data_id))

    def _delete(self, data_id: int) -> None:
        for access in (os.O_RDONLY, os.O_RDWR):
            if (fd := self._open.pop((data_id, access), None)) is not None:
                os.close(fd)
        remove(self.path(data_id))
        self.dead.remove(data_id)

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])


def remove(path: bytes) -> None:
    """Remove a file or a tree, if there is one."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except IsADirectoryError:
        for name in os.listdir(path):
            remove(path + b"/" + name)
        os.rmdir(path)


def _share(source: bytes, target: bytes) -> None:
    with suppress(OSError):
        return os.link(source, target, follow_symlinks=False)
    if os.path.islink(source):
        return os.symlink(os.readlink(source), target)
    st = os.lstat(source)
    if os.path.isdir(source):
        os.mkdir(target)
        for name in os.listdir(source):
            _share(source + b"/" + name, target + b"/" + name)
    else:
        with open(source, "rb") as old, open(target, "xb") as new:
            copy_fd(old.fileno(), new.fileno())
    os.chmod(target, st.st_mode & 0o7777)
    os.utime(target, ns=(st.st_atime_ns, st.st_mtime_ns))
