"""Bytes that the view keeps: bases, so that they outlive an outside edit, and checkpointed files.

A version is filed under its stamp, as a file or in a pack. A packed one becomes a file when someone
needs to read it.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from deltabox_fs.clone.files import copy_file
from deltabox_fs.clone.listing import Entry
from deltabox_fs.clone.packs import Packs, has_xattrs
from deltabox_fs.frozen import git_directory

# Nobody merges what is in these.
_GENERATED = frozenset((b"node_modules", b"site-packages", b"target", b"__pycache__"))


def worth_keeping(path: bytes, outside_roots: tuple[bytes, ...]) -> bool:
    """Whether a small file at or in `path` is likely enough to be merged one day."""
    return _GENERATED.isdisjoint(path.split(b"/")) and not git_directory(path, outside_roots)


class Store:
    def __init__(self, directory: bytes) -> None:
        self.directory = directory + b"/store"
        self.packs = Packs(directory + b"/packs")

    def create(self) -> None:
        os.mkdir(self.directory, 0o700)
        os.mkdir(self.packs.directory, 0o700)

    def _file(self, entry: Entry) -> bytes:
        return b"%s/%x.%x.%x.%x" % (self.directory, *entry.stamp)

    def holds(self, entry: Entry) -> bool:
        return bool(self.loose(entry) or self.packs.locate(entry))

    def loose(self, entry: Entry) -> bytes | None:
        """The file that holds a version, if it has one already."""
        file = self._file(entry)
        return file if os.access(file, os.F_OK) else None

    def find(self, entry: Entry) -> bytes | None:
        """The file that holds a version, unpacked if need be."""
        if (file := self.loose(entry)) or (packed := self.packs.locate(entry)) is None:
            return file
        with open(packed[0], "rb") as pack, open(self._fresh(), "xb") as new:
            new.write(os.pread(pack.fileno(), entry.size, packed[1]))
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

    def keep_among_many(self, entry: Entry, source: int, *, needed: bool) -> None:
        """Pack a version if it fits. One that is `needed` is kept whole, whatever that costs."""
        packed = not (needed and has_xattrs(source)) and self.packs.writer().add(entry, source)
        if needed and not packed:
            self.keep(entry, source)

    def alias(self, entry: Entry, equal: Entry) -> None:
        """File `entry` under the bytes of `equal`, if those are a file here."""
        with suppress(OSError):
            os.link(self._file(equal), self._file(entry))

    def drop(self, entry: Entry) -> None:
        self.packs.forget(entry)
        with suppress(FileNotFoundError):
            os.unlink(self._file(entry))

    def sweep(self, needed: Iterable[Entry]) -> None:
        entries = list(needed)
        files = set(map(self._file, entries))
        for found in os.scandir(self.directory):
            if found.path not in files:
                os.unlink(found.path)
        self.packs.sweep({entry.stamp for entry in entries})

    def share_with(self, other: "Store") -> None:
        """Nothing here is ever rewritten, so a fork can hold links to it."""
        pairs = (self.directory, other.directory), (self.packs.directory, other.packs.directory)
        for ours, theirs in pairs:
            for found in os.scandir(ours):
                try:
                    os.link(found.path, theirs + b"/" + found.name)
                except OSError:
                    with open(found.path, "rb") as file:
                        copy_file(file.fileno(), None, theirs + b"/" + found.name, 0o600, 0)

    def _fresh(self) -> bytes:
        return b"%s/new-%s" % (self.directory, os.urandom(8).hex().encode())
