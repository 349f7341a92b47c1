"""Many small files in one, which costs a fraction of making each anew. A pack is written once."""

import os
import sys
from collections.abc import Set as AbstractSet

from deltabox_fs.clone import index
from deltabox_fs.clone.listing import Entry

SMALL_BYTES = 1 << 20
PACK_BYTES = 256 << 20
_OFFSETS = b".offsets"  # beside each pack, and written last

Key = tuple[int, ...]  # a stamp


class PackWriter:
    def __init__(self, file: bytes) -> None:
        self.file = file
        self.fd = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self.size = 0
        self.offsets: dict[Key, int] = {}

    def note(self, entry: Entry, offset: int) -> None:
        self.offsets[entry[1:5]] = offset

    def add(self, entry: Entry, source: int) -> bool:
        if entry.size > min(SMALL_BYTES, PACK_BYTES - self.size):
            return False
        if os.pwrite(self.fd, os.pread(source, entry.size, 0), self.size) != entry.size:
            return False
        self.note(entry, self.size)
        self.size += entry.size
        return True


class Packs:
    def __init__(self, directory: bytes) -> None:
        self.directory = directory
        self._offsets: dict[bytes, dict[Key, int]] = {}
        self._listed = False
        self._writer: PackWriter | None = None

    def expire(self) -> None:
        """Another process may have added or removed packs."""
        self._listed = False

    def _all(self) -> dict[bytes, dict[Key, int]]:
        if not self._listed:
            paths = (found.path for found in os.scandir(self.directory))
            files = [path.removesuffix(_OFFSETS) for path in paths if path.endswith(_OFFSETS)]
            known = self._offsets
            self._offsets = {f: known.get(f) or index.load(f + _OFFSETS) for f in files}
            self._listed = True
        return self._offsets

    def locate(self, entry: Entry) -> tuple[bytes, int] | None:
        key = entry[1:5]
        return next(((file, at[key]) for file, at in self._all().items() if key in at), None)

    def forget(self, entry: Entry) -> None:
        """Take back an addition to the pack that is being written."""
        if self._writer:
            self._writer.offsets.pop(entry[1:5], None)

    def writer(self) -> PackWriter:
        if self._writer is None:
            self._writer = PackWriter(self.directory + b"/" + os.urandom(8).hex().encode())
            self._all()[self._writer.file] = self._writer.offsets
        return self._writer

    def finish(self) -> bool:
        """Complete the pack that is being written. False if there is none."""
        writer, self._writer = self._writer, None
        if writer is None:
            return False
        os.close(writer.fd)
        index.save(writer.file + _OFFSETS, writer.offsets)
        return True

    def sweep(self, needed: AbstractSet[Key]) -> None:
        useful = {file for file, at in self._all().items() if not needed.isdisjoint(at)}
        for path in sorted((found.path for found in os.scandir(self.directory)), reverse=True):
            if path.removesuffix(_OFFSETS) not in useful:
                os.unlink(path)
        self.expire()


def has_xattrs(fd: int) -> bool:
    """A pack has no room for them."""
    try:
        if sys.platform == "linux":
            return any(name.startswith("user.") for name in os.listxattr(fd))
        import xattr

        return bool(xattr.xattr(fd).list())
    except OSError:
        return False
