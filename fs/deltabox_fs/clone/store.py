"""A view's store: the bytes of bases, so that they outlive an outside edit, and of checkpoints.

A version is filed under its stamp, as a file or in a pack. A pack holds many small versions, at a
fraction of the cost of a file each, and is written once. A packed version becomes a file when it is
read. `checksums` has a line for each file that was made here: its name, size and CRC.
"""

import os
import re
import sys
from binascii import crc32
from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from contextlib import suppress

from deltabox_fs.clone import index
from deltabox_fs.clone.files import copy_file
from deltabox_fs.clone.listing import Entry
from deltabox_fs.damage import MAX_CHECKSUMMED_BYTES, checksum, damaged, is_damage
from deltabox_fs.git.frozen import git_directory

# Nobody merges what is in these.
_GENERATED = frozenset((b"node_modules", b"site-packages", b"target", b"__pycache__"))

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

    def count(self) -> int:
        return len(self._all())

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
        """Remove the packs that add none of these to larger ones."""
        useful, unplaced = set(), set(needed)
        for file, at in sorted(self._all().items(), key=lambda pack: -len(pack[1])):
            if not unplaced.isdisjoint(at):
                useful.add(file)
                unplaced.difference_update(at)
        for path in sorted((found.path for found in os.scandir(self.directory)), reverse=True):
            if path.removesuffix(_OFFSETS) not in useful:
                os.unlink(path)
        self.expire()


def _has_xattrs(fd: int) -> bool:
    """Whether a file has attributes, for which a pack has no room."""
    try:
        if sys.platform == "linux":
            return any(name.startswith("user.") for name in os.listxattr(fd))
        import xattr

        return bool(xattr.xattr(fd).list())
    except OSError:
        return False


def worth_keeping(path: bytes, outside_roots: tuple[bytes, ...]) -> bool:
    """Whether a small file at or in `path` is likely enough to be merged one day."""
    return _GENERATED.isdisjoint(path.split(b"/")) and not git_directory(path, outside_roots)


def _summary(file: bytes) -> bytes:
    size = os.path.getsize(file)
    return b"%d:%x" % (size, checksum(file) if size <= MAX_CHECKSUMMED_BYTES else 0)


class Store:
    def __init__(self, directory: bytes) -> None:
        self.directory = directory + b"/store"
        self.packs = Packs(directory + b"/packs")
        self._checksums_file = directory + b"/checksums"
        self._checksums: dict[bytes, bytes] | None = None

    def expire(self) -> None:
        """Forget what was read, as another process may have added or removed versions."""
        self.packs.expire()
        self._checksums = None

    def create(self) -> None:
        os.mkdir(self.directory, 0o700)
        os.mkdir(self.packs.directory, 0o700)

    def _file(self, entry: Entry) -> bytes:
        return b"%s/%x.%x.%x.%x" % (self.directory, *entry.stamp)

    def holds(self, entry: Entry) -> bool:
        return bool(os.access(self._file(entry), os.F_OK) or self.packs.locate(entry))

    def loose(self, entry: Entry) -> bytes | None:
        """The file that holds a version, if it has one already."""
        file = self._file(entry)
        if not os.access(file, os.F_OK):
            return None
        if self._is_sound(file):
            return file
        if not self.packs.locate(entry):
            raise damaged(file, "it fails its checksum")
        os.unlink(file)  # it was only unpacked
        return None

    def find(self, entry: Entry) -> bytes | None:
        """The file that holds a version, unpacked if need be."""
        if (file := self.loose(entry)) or (packed := self.packs.locate(entry)) is None:
            return file
        data = self.packs.read(*packed, entry.size)
        with open(fresh := self._fresh(), "xb") as new:
            new.write(data)
        self._add(fresh, entry)
        return self._file(entry)

    def keep(self, entry: Entry, source: int) -> bytes:
        fresh = self._fresh()
        try:
            copy_file(source, None, fresh, 0o600, entry.mtime_ns)
            self._add(fresh, entry)
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(fresh)
            raise
        return self._file(entry)

    def keep_among_many(self, entry: Entry, source: int, *, needed: bool) -> None:
        """Pack a version if it fits. One that is `needed` is kept whole, whatever that costs."""
        packed = not (marked := _has_xattrs(source)) and self.packs.writer().add(entry, source)
        if not packed and (needed or (marked and entry.size <= SMALL_BYTES)):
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
        with suppress(OSError):  # on a full disk the long list serves just as well
            names = set(map(os.path.basename, files))
            self._save_checksums(self._checksums_file, names)
        self.packs.sweep({entry.stamp for entry in entries})

    def drop_damaged(self) -> int:
        """Remove the versions that fail their checksums. Returns how many files held any."""
        files = [found.path for found in os.scandir(self.directory)]
        unsound = [file for file in files if not self._is_sound(file)]
        for file in unsound:
            os.unlink(file)
        return len(unsound) + self.packs.drop_damaged()

    def share_with(self, other: "Store") -> None:
        """Hard-link everything into a fork's store. Nothing here is ever rewritten."""
        self._save_checksums(other._checksums_file, set(os.listdir(self.directory)))
        pairs = (self.directory, other.directory), (self.packs.directory, other.packs.directory)
        for ours, theirs in pairs:
            for found in os.scandir(ours):
                try:
                    os.link(found.path, theirs + b"/" + found.name)
                except OSError:
                    with open(found.path, "rb") as file:
                        copy_file(file.fileno(), None, theirs + b"/" + found.name, 0o600, 0)

    def _add(self, fresh: bytes, entry: Entry) -> None:
        file = self._file(entry)
        name, summary = os.path.basename(file), _summary(fresh)
        with open(self._checksums_file, "ab") as lines:  # a line that was torn is left behind
            lines.write(b"\n%s %s;" % (name, summary))
        self._known()[name] = summary
        os.rename(fresh, file)

    def _known(self) -> dict[bytes, bytes]:
        if self._checksums is None:
            self._checksums = {}
            with suppress(FileNotFoundError), open(self._checksums_file, "rb") as file:
                self._checksums.update(re.findall(rb"\n(\S+) (\S+);", file.read()))
        return self._checksums

    def _is_sound(self, file: bytes) -> bool:
        name = os.path.basename(file)
        if (known := self._known().get(name)) is not None:
            return known == _summary(file)
        # A power cut can take both its bytes and its checksum. The name still has its size.
        return name.split(b".")[1:2] == [b"%x" % os.stat(file).st_size]

    def _save_checksums(self, file: bytes, names: set[bytes]) -> None:
        with open(file + b".new", "wb") as new:
            new.writelines(b"\n%s %s;" % row for row in self._known().items() if row[0] in names)
        os.rename(new.name, file)

    def _fresh(self) -> bytes:
        return b"%s/new-%s" % (self.directory, os.urandom(8).hex().encode())
