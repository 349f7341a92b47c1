"""Packs: many small versions in one file, written once, at a fraction of the cost of each."""

import os
import sys
from binascii import crc32
from collections.abc import Set as AbstractSet

from deltabox_fs.clone import index
from deltabox_fs.clone.listing import Entry
from deltabox_fs.damage import damaged, is_damage

SMALL_BYTES = 1 << 20
PACK_BYTES = 256 << 20
_OFFSETS = b".offsets"  # beside each pack, and written last
_BLOCK = 64 << 10  # has a checksum, among the offsets and under the key `(its number,)`

Key = tuple[int, ...]  # a stamp


class PackWriter:
    def __init__(self, file: bytes) -> None:
        self.file = file
        self.fd = os.open(file, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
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
        """Forget the list of packs, which another process may have changed."""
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

    def read(self, file: bytes, offset: int, size: int) -> bytes:
        """Bytes of a pack, checked against such checksums as it has."""
        first, end = offset // _BLOCK, -(-(offset + size) // _BLOCK)
        try:
            with open(file, "rb", buffering=0) as pack:
                blocks = {n: os.pread(pack.fileno(), _BLOCK, n * _BLOCK) for n in range(first, end)}
        except FileNotFoundError:
            raise damaged(file, "it is missing") from None
        data, known = b"".join(blocks.values())[offset % _BLOCK :][:size], self._all()[file]
        if len(data) < size or any(known.get((n,)) not in (None, crc32(blocks[n])) for n in blocks):
            raise damaged(file, f"the version at byte {offset} fails its checksum")
        return data

    def drop_damaged(self) -> int:
        """Forget the versions that cannot be read back. Returns in how many packs."""
        count = 0
        for found in list(os.scandir(self.directory)):
            if found.path.endswith(_OFFSETS):
                try:
                    index.load(found.path)
                except OSError as error:
                    if not is_damage(error):
                        raise
                    os.unlink(found.path)
                    count += 1
        self.expire()
        for file, offsets in self._all().items():
            sound = {key: at for key, at in offsets.items() if self._is_sound(file, key, at)}
            if sound != offsets:
                index.save(file + _OFFSETS, sound)
                self._offsets[file] = sound
                count += 1
        return count

    def _is_sound(self, file: bytes, key: Key, offset: int) -> bool:
        try:
            return len(key) == 1 or self.read(file, offset, key[1]) is not None
        except OSError as error:
            if not is_damage(error):
                raise
            return False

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
        try:
            for block, at in enumerate(range(0, os.fstat(writer.fd).st_size, _BLOCK)):
                writer.offsets[block,] = crc32(os.pread(writer.fd, _BLOCK, at))
        finally:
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
    """Whether a file has attributes, for which a pack has no room."""
    try:
        if sys.platform == "linux":
            return any(name.startswith("user.") for name in os.listxattr(fd))
        import xattr

        return bool(xattr.xattr(fd).list())
    except OSError:
        return False
