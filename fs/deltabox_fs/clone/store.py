"""Bytes that the view keeps: bases, so that they outlive an outside edit, and checkpointed files.

A version is filed under its stamp. Those kept at the start are appended to one pack, which costs a
fraction of a second copy of the tree; a packed one becomes a file when someone needs to read it.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from deltabox_fs.clone import index
from deltabox_fs.clone.files import copy_file
from deltabox_fs.clone.listing import Entry
from deltabox_fs.frozen import git_directory

SMALL_BYTES = 1 << 20
PACK_BYTES = 256 << 20
# Nobody merges what is in these.
_GENERATED = frozenset((b"node_modules", b"site-packages", b"target", b"__pycache__"))


def worth_keeping(path: bytes, outside_roots: tuple[bytes, ...]) -> bool:
    """Whether a small file at or in `path` is likely enough to be merged one day."""
    return _GENERATED.isdisjoint(path.split(b"/")) and not git_directory(path, outside_roots)


class Store:
    def __init__(self, directory: bytes) -> None:
        self.directory = directory + b"/store"
        self.pack = self.directory + b"/pack"
        self._offsets: dict[tuple[int, ...], int] | None = None

    def create(self) -> None:
        os.mkdir(self.directory, 0o700)

    def save_offsets(self, offsets: dict[tuple[int, ...], int]) -> None:
        index.save(self.pack + b".offsets", offsets)

    def _offset(self, entry: Entry) -> int | None:
        if self._offsets is None:
            self._offsets = index.load(self.pack + b".offsets")
        return self._offsets.get(entry.stamp)

    def _file(self, entry: Entry) -> bytes:
        return b"%s/%x.%x.%x.%x" % (self.directory, *entry.stamp)

    def holds(self, entry: Entry) -> bool:
        return os.path.exists(self._file(entry)) or self._offset(entry) is not None

    def loose(self, entry: Entry) -> bytes | None:
        """The file that holds a version, if it has one already."""
        file = self._file(entry)
        return file if os.path.exists(file) else None

    def find(self, entry: Entry) -> bytes | None:
        """The file that holds a version, unpacked if need be."""
        if (file := self.loose(entry)) or (offset := self._offset(entry)) is None:
            return file
        with open(self.pack, "rb") as pack, open(self._fresh(), "xb") as new:
            new.write(os.pread(pack.fileno(), entry.size, offset))
        os.rename(new.name, self._file(entry))
        return self._file(entry)

    def keep(self, entry: Entry, source: int) -> bytes:
        fresh = self._fresh()
        try:
            copy_file(source, None, fresh, 0o600, entry.mtime_ns)
            os.rename(fresh, self._file(entry))
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(fresh)
            raise
        return self._file(entry)

    def alias(self, entry: Entry, equal: Entry) -> bool:
        """File `entry` under the bytes of `equal`, if those are a file here."""
        try:
            with suppress(FileExistsError):
                os.link(self._file(equal), self._file(entry))
        except OSError:
            return False
        return True

    def drop(self, entry: Entry) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._file(entry))

    def sweep(self, needed: Iterable[Entry]) -> None:
        keep = {self.pack, self.pack + b".offsets", *map(self._file, needed)}
        for found in os.scandir(self.directory):
            if found.path not in keep:
                os.unlink(found.path)

    def share_with(self, other: "Store") -> None:
        """Nothing here is ever rewritten, so a fork can hold links to it."""
        for found in os.scandir(self.directory):
            try:
                os.link(found.path, other.directory + b"/" + found.name)
            except OSError:
                with open(found.path, "rb") as file:
                    copy_file(file.fileno(), None, other.directory + b"/" + found.name, 0o600, 0)

    def _fresh(self) -> bytes:
        return b"%s/new-%s" % (self.directory, os.urandom(8).hex().encode())
