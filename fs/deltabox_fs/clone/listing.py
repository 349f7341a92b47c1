"""A listing: the stat of every path in a tree, packed by directory.

Two walks of an unchanged directory give equal bytes, so comparing trees parses only the directories
that differ. native/tree/walk.c writes the same records.
"""

import os
import stat
import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from deltabox_fs import xattrs
from deltabox_fs.paths import join, within
from deltabox_fs.version import TYPE_BITS, Kind, Stamp, Version

# mode, linked, name length, target length, ino, size, mtime, ctime; then the name and the target
_RECORD = struct.Struct("<HHHHQqqq")
NEVER_IN_SOURCE = 1  # the `ino` of a base that is a directory, and that the source has not lost

# Each directory's mtime and ctime, and the latest time of any entry that is no directory.
Times = dict[bytes, tuple[int, int, int]]


class Entry(NamedTuple):
    """One path's stat. A directory's has only its mode and, packed in `target`, its attributes."""

    mode: int
    ino: int = 0
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    linked: bool = False
    target: bytes = b""

    @staticmethod
    def of(st: os.stat_result, target: bytes = b"") -> "Entry":
        if stat.S_ISDIR(st.st_mode):
            return Entry(st.st_mode, target=target)
        mtime_ns = wrapped(st.st_mtime_ns)
        linked = st.st_nlink > 1
        return Entry(st.st_mode, st.st_ino, st.st_size, mtime_ns, st.st_ctime_ns, linked, target)

    @staticmethod
    def of_version(version: Version) -> "Entry":
        """The entry for a version. One with no stamp gets a stamp that no file has."""
        mode = TYPE_BITS[version.kind] | version.mode
        if version.kind is Kind.DIRECTORY:
            return Entry(mode, target=xattrs.pack(version.xattrs or ()))
        ino, _, _, ctime_ns = version.stamp or (0, 0, 0, -int.from_bytes(os.urandom(7)))
        target = version.target or b""
        size = len(target) or version.size
        return Entry(mode, ino, size, wrapped(version.mtime_ns), ctime_ns, False, target)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.ino, self.size, self.mtime_ns, self.ctime_ns)

    def version(self) -> Version:
        """The version that this describes, still without a source."""
        kind = Kind.of(self.mode)
        if kind is Kind.DIRECTORY:
            return Version(kind, stat.S_IMODE(self.mode), xattrs=xattrs.unpack(self.target))
        return Version(
            kind,
            stat.S_IMODE(self.mode),
            size=self.size if kind is Kind.FILE else 0,
            mtime_ns=self.mtime_ns,
            target=self.target or None,
            stamp=self.stamp if self.ino else None,
        )


def entry_of(row: tuple[Any, ...] | None) -> Entry | None:
    """The entry that was stored as `row`."""
    return None if row is None else Entry(*row)


def wrapped(time_ns: int) -> int:
    """A time cut to a record's 64 bits: a program can set one beyond the year 2262."""
    return (time_ns + (1 << 63)) % (1 << 64) - (1 << 63)


def is_directory(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISDIR(entry.mode)


def pack(entries: Mapping[bytes, Entry]) -> bytes:
    parts: list[bytes] = []
    for name, (mode, ino, size, mtime, ctime, linked, target) in sorted(entries.items()):
        head = _RECORD.pack(mode, linked, len(name), len(target), ino, size, mtime, ctime)
        parts += head, name, target
    return b"".join(parts)


def unpack(packed: bytes) -> dict[bytes, Entry]:
    entries, at, end, head = {}, 0, len(packed), _RECORD.size
    read, new = _RECORD.unpack_from, tuple.__new__  # which takes half the time of `Entry()`
    while at < end:
        mode, linked, named, aimed, ino, size, mtime, ctime = read(packed, at)
        name = at + head
        target = name + named
        at = target + aimed
        entry = new(Entry, (mode, ino, size, mtime, ctime, linked != 0, packed[target:at]))
        entries[packed[name:target]] = entry
    return entries


class Listing:
    """A map from path to Entry. Roots have no entry, and an entry may outlive its parent's."""

    def __init__(
        self, packed: Mapping[bytes, bytes] | None = None, times: Times | None = None
    ) -> None:
        self.times = times or {}  # as a walk found them. They are no change, so no copy has them
        self._packed = dict(packed or {})
        self._parsed: dict[bytes, dict[bytes, Entry]] = {}
        self._edited: set[bytes] = set()

    def packed(self) -> dict[bytes, bytes]:
        """The records of each directory that has any."""
        for directory in self._edited:
            if entries := self._parsed[directory]:
                self._packed[directory] = pack(entries)
            else:
                self._packed.pop(directory, None)
        self._edited.clear()
        return self._packed

    def copy(self) -> "Listing":
        return Listing(self.packed())

    def entries(self, directory: bytes) -> Mapping[bytes, Entry]:
        return self._open(directory)

    def get(self, path: bytes) -> Entry | None:
        directory, _, name = path.rpartition(b"/")
        return self._open(directory).get(name)

    def set(self, path: bytes, entry: Entry | None) -> None:
        directory, _, name = path.rpartition(b"/")
        if entry is None:
            self._open(directory).pop(name, None)
        else:
            self._open(directory)[name] = entry
        self._edited.add(directory)

    def items(self) -> Iterator[tuple[bytes, Entry]]:
        """Every path with its entry. An entry may be replaced meanwhile."""
        for directory in list(self.packed()):
            for name, entry in list(self._open(directory).items()):
                yield join(directory, name), entry

    def changed_since(self, time_ns: int) -> Iterator[bytes]:
        """The paths that a walk found with this mtime or ctime or a later one. No directories."""
        for directory in (path for path, times in self.times.items() if times[2] >= time_ns):
            for name, entry in self._open(directory).items():
                if max(entry.mtime_ns, entry.ctime_ns) >= time_ns and not is_directory(entry):
                    yield join(directory, name)

    def below(self, top: bytes) -> Iterator[tuple[bytes, Entry]]:
        """What lies in a directory at any depth, parents first."""
        pending = [top]
        while pending:
            directory = pending.pop()
            for name, entry in list(self._open(directory).items()):
                path = join(directory, name)
                yield path, entry
                if stat.S_ISDIR(entry.mode):
                    pending.append(path)

    def remove(self, path: bytes) -> None:
        """Drop a path and all below it."""
        for inner, _ in list(self.below(path)):
            self.set(inner, None)
        self.set(path, None)

    def differing_directories(self, other: "Listing") -> list[bytes]:
        ours, theirs = self.packed(), other.packed()
        if ours == theirs:
            return []
        differing = [key for key, packed in ours.items() if theirs.get(key) != packed]
        return differing + list(theirs.keys() - ours.keys())

    def differences(self, other: "Listing", top: bytes | None = None) -> list[bytes]:
        """The sorted paths whose entries differ, at or below `top` if that is given."""
        paths = []
        if top and self.get(top) != other.get(top):
            paths.append(top)
        if top and not (self._open(top) or other._open(top)):
            return paths
        for directory in self.differing_directories(other):
            if top is None or within(directory, top):
                ours, theirs = self._open(directory), other._open(directory)
                names = {name for name, _ in ours.items() ^ theirs.items()}
                paths += (join(directory, name) for name in names)
        return sorted(paths)

    def _open(self, directory: bytes) -> dict[bytes, Entry]:
        entries = self._parsed.get(directory)
        if entries is None:
            entries = self._parsed[directory] = unpack(self._packed.get(directory, b""))
        return entries
