"""Reading and writing git's index: versions 2 to 4, split or sparse.

For 100,000 entries dulwich takes 48 ms to import and 1,150 ms to parse, and `read_rows` takes
140 ms, because it leaves each entry as bytes until someone asks for it.
"""

import hashlib
import os
import re
import struct
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from deltabox_fs.git.directories import is_dot_git
from deltabox_fs.paths import above_all, ancestors
from deltabox_fs.version import Stamp

GITLINK = 0o160000  # the mode of a submodule
_ID_BYTES = {"sha1": 20, "sha256": 32}
# ctime and mtime in seconds and nanoseconds, device, inode, mode, owner, group, size
_STAT = struct.Struct(">10I")
_STAT_BYTES = _STAT.size
_MODE = slice(24, 28)
_DIRECTORY = 0o40000
_MODES = (0o100644, 0o100755, 0o120000, GITLINK, _DIRECTORY)
_EXTENDED, _STAGE = 0x40, 0x30  # in the first byte of the flags
_SKIP_WORKTREE, _INTENT_TO_ADD = 0x40, 0x20  # in the first byte of the extended flags
_MAX_NAME_FIELD = 0xFFF
_MAX_NAMES_BYTES = 256 << 20
_WORD = 0xFFFFFFFF
_SECOND = 10**9

# Each path, and its entry as in the file but without the name: stat data, object id, flags.
Rows = list[tuple[bytes, bytes]]
# One path's entries in that form: one, or up to three if it is unmerged.
Stages = tuple[bytes, ...]
# Reads another file of the index's directory, by name.
Beside = Callable[[bytes], bytes | None]


class Entry(NamedTuple):
    """One entry of an index, parsed."""

    mode: int
    id: bytes  # in hex
    stage: int
    intent_to_add: bool  # `git add -N` made it, and it names no content yet
    stamp: Stamp  # cut to 32 bits a field; all zero if git has yet to look at the file

    @staticmethod
    def of(raw: bytes, object_format: str) -> "Entry":
        ctime, c_ns, mtime, m_ns, _, ino, mode, _, _, size = _STAT.unpack_from(raw)
        flags = raw[_STAT_BYTES + _ID_BYTES[object_format] :]
        return Entry(
            mode,
            entry_id(raw, object_format),
            (flags[0] & _STAGE) >> 4,
            len(flags) > 2 and bool(flags[2] & _INTENT_TO_ADD),
            Stamp(ino, size, mtime * _SECOND + m_ns, ctime * _SECOND + c_ns),
        )

    @staticmethod
    def is_sound(raw: bytes, path: bytes, object_format: str) -> bool:
        """Whether git would read an entry with this path as it is, and the next one after it."""
        flags = raw[_STAT_BYTES + _ID_BYTES[object_format] :]
        length = int.from_bytes(flags[:2]) & _MAX_NAME_FIELD
        return b"\0" not in path and length == min(len(path), _MAX_NAME_FIELD)

    @property
    def needs_object(self) -> bool:
        return self.mode != GITLINK and not self.intent_to_add

    def is_valid_at(self, path: bytes) -> bool:
        """Whether `git add` would take it. A checkout could write another outside the work tree."""
        parts = (path.removesuffix(b"/") if self.mode == _DIRECTORY else path).split(b"/")
        escapes = any(part in (b"", b".", b"..") or is_dot_git(part) for part in parts)
        return self.mode in _MODES and not escapes


class Entries(Mapping[bytes, Stages]):
    """An index's entries by path. They stay sorted `records`, as version 3 stores them.

    A commit touches a few of them, and must not cost a step in Python for each of the others.
    """

    def __init__(self, records: list[bytes], object_format: str) -> None:
        self.records, self._flags = records, _STAT_BYTES + _ID_BYTES[object_format]

    def __getitem__(self, path: bytes) -> Stages:
        found = self.records[self.span(path)]
        if not found:
            raise KeyError(path)
        return tuple(record[: self._name_start(record)] for record in found[-3:])

    def __iter__(self) -> Iterator[bytes]:
        return iter(dict.fromkeys(map(self.name_of, self.records)))

    def __len__(self) -> int:
        return len(set(map(self.name_of, self.records)))

    def span(self, path: bytes) -> slice:
        """Where a path's records are, or would be."""
        start = bisect_left(self.records, path, key=self.name_of)
        return slice(start, bisect_right(self.records, path, start, key=self.name_of))

    def below(self, directory: bytes) -> list[bytes]:
        start, end = (self.span(directory + last).start for last in (b"/", b"0"))
        return list(map(self.name_of, self.records[start:end]))

    def name_of(self, record: bytes) -> bytes:
        return record[self._name_start(record) :].rstrip(b"\0")

    def _name_start(self, record: bytes) -> int:
        return self._flags + (4 if record[self._flags] & _EXTENDED else 2)


class Index(NamedTuple):
    """What an index stages, by path."""

    object_format: str
    entries: Entries
    cache_tree: bytes = b""
    mtime_ns: int = 0  # of its file

    @staticmethod
    def empty(object_format: str) -> "Index":
        return Index(object_format, Entries([], object_format))

    @staticmethod
    def parse(data: bytes, object_format: str, beside: Beside) -> "Index":
        """Raises ValueError."""
        if (plain := _plain_records(data, _ID_BYTES[object_format])) is None:
            rows, extensions = read_rows(data, object_format, beside)
            plain = [_record(*row) for row in rows], extensions
        return Index(object_format, Entries(plain[0], object_format), plain[1].get(b"TREE", b""))

    def differences(self, other: "Index") -> dict[bytes, tuple[Stages, Stages]]:
        """The paths staged differently. Cached stat data does not count."""
        sides = self.entries, other.entries
        differing = set(sides[0].records).symmetric_difference(sides[1].records)
        # A record that differs only in its stat data has a twin on the other side.
        twins = Counter(_blanked(record) for record in differing)
        paths = {sides[0].name_of(record) for record, count in twins.items() if count != 2}
        pairs = ((p, sides[0].get(p, ()), sides[1].get(p, ())) for p in sorted(paths))
        return {path: (old, new) for path, old, new in pairs if meaning(old) != meaning(new)}

    def clashes(self, staged: Mapping[bytes, Stages]) -> list[bytes]:
        """The staged paths that would make one name both a file and a directory."""
        added = {path.rstrip(b"/"): path for path, stages in staged.items() if stages}
        folders = above_all(added)

        def is_entry(path: bytes) -> bool:
            return bool(staged.get(path, self.entries.get(path)))

        files = {up for up in folders if is_entry(up) or is_entry(up + b"/")}
        return [
            path
            for name, path in added.items()
            if not files.isdisjoint((name, *ancestors(name)))
            or any(other != path and is_entry(other) for other in self.entries.below(name))
        ]

    def with_staged(self, staged: Mapping[bytes, Stages]) -> bytes:
        """The file for this index with some paths staged anew.

        Their stat data is blanked, so git looks at those files again rather than trust a session.
        """
        # git distrusts an entry as new as its index. This file is newer, so those are blanked too.
        recent = struct.pack(">I", self.mtime_ns // _SECOND & _WORD)
        old = [r if r[8:12] < recent else _blanked(r) for r in self.entries.records]
        records, done = [], 0
        for path, stages in sorted(staged.items()):
            span = self.entries.span(path)
            records += old[done : span.start] + [_record(path, _blanked(raw)) for raw in stages]
            done = span.stop
        records += old[done:]
        width = _ID_BYTES[self.object_format]
        flags = set(map(itemgetter(_STAT_BYTES + width), records))
        extended = any(flag & _EXTENDED for flag in flags)
        parts = [struct.pack(">4sII", b"DIRC", 3 if extended else 2, len(records)), *records]
        if self.cache_tree:
            outdated = {b""}.union(*(ancestors(path + b"/") for path in staged))
            tree = _invalidated(self.cache_tree, outdated, width)
            parts.append(struct.pack(">4sI", b"TREE", len(tree)) + tree)
        if extended and any(self.entries.name_of(record).endswith(b"/") for record in records):
            parts.append(struct.pack(">4sI", b"sdir", 0))
        body = b"".join(parts)
        return body + _checksum(body, self.object_format)


def new_entry(path: bytes, mode: int, object_id: bytes, replaced: Stages) -> bytes:
    """An entry for a file that git has yet to look at. A sparse checkout's mark is kept."""
    start = _STAT.pack(*[0] * 6, mode, 0, 0, 0) + bytes.fromhex(object_id.decode())
    flags = min(len(path), _MAX_NAME_FIELD)
    if any(raw[len(start) + 2 :] and raw[len(start) + 2] & _SKIP_WORKTREE for raw in replaced):
        return start + (flags | _EXTENDED << 8).to_bytes(2) + bytes((_SKIP_WORKTREE, 0))
    return start + flags.to_bytes(2)


def meaning(stages: Stages) -> tuple[bytes, ...]:
    """The entries without their cached stat data."""
    return tuple(raw[_MODE] + raw[_STAT_BYTES:] for raw in stages)


def same_tree(a: bytes, b: bytes, object_format: str) -> bool:
    """Whether two index files agree, if that shows without parsing them. False if in doubt.

    A refresh rewrites stat data in place and leaves the cached tree valid, as nothing else does.
    """
    if a == b:
        return True
    width = _ID_BYTES[object_format]
    start = a.rfind(b"TREE")
    root_size = a[start + 9 : start + 30].partition(b" ")[0]
    return (
        start > 0
        and a[:12] == b[:12]
        and a[start:-width] == b[start:-width]
        and root_size == b"%d" % int.from_bytes(a[8:12])
        and start + 8 + int.from_bytes(a[start + 4 : start + 8]) == len(a) - width
    )


def read_rows(data: bytes, object_format: str, beside: Beside) -> tuple[Rows, dict[bytes, bytes]]:
    """The entries and the extensions. Raises ValueError."""
    width = _ID_BYTES[object_format]
    try:
        rows, extensions = _parse(data, width)
        link = extensions.get(b"link", b"")
        if link[:width].strip(b"\0"):
            shared = beside(b"sharedindex." + link[:width].hex().encode())
            rows = _joined(_parse(shared or b"", width)[0], rows, link[width:], width)
    except (IndexError, StopIteration, struct.error):
        raise ValueError("it is cut short") from None
    return rows, extensions


def entry_id(raw: bytes, object_format: str) -> bytes:
    return raw[_STAT_BYTES : _STAT_BYTES + _ID_BYTES[object_format]].hex().encode()


def checked_out(rows: Rows, object_format: str) -> dict[bytes, bytes]:
    """The rows that have content, and whose files belong in the work tree."""
    more, absent = _STAT_BYTES + _ID_BYTES[object_format] + 2, _SKIP_WORKTREE | _INTENT_TO_ADD
    return {path: raw for path, raw in rows if len(raw) == more or not raw[more] & absent}


def spells_out_names(data: bytes, private: bytes) -> bool:
    """Whether a search of an index's bytes finds each of its paths, so that none needs parsing.

    Version 4 abbreviates them, and a split index has most of them in another file of `private`.
    """
    try:
        names = os.listdir(private)
    except OSError:
        return False
    return data[4:8] != b"\0\0\0\4" and not any(n.startswith(b"sharedindex.") for n in names)


def restamped(data: bytes, copy_of: Callable[[tuple[int, ...]], tuple[int, int] | None]) -> bytes:
    """An index whose stat data describes copies of its files. Unchanged if it cannot be read.

    `copy_of` takes the fields of an entry's stamp, and gives the copy's inode number and ctime.
    """
    for object_format, width in _ID_BYTES.items():
        if data[-width:] == _checksum(data[:-width], object_format):
            break
    else:
        return data
    body, owner = bytearray(data[:-width]), (os.geteuid(), os.getegid())
    try:
        for at, _, _, _ in _spans(data, width):
            ctime, c_ns, mtime, m_ns, device, ino, mode, _, _, size = _STAT.unpack_from(body, at)
            if copy := copy_of((ino, size, mtime * _SECOND + m_ns, ctime * _SECOND + c_ns)):
                times = (*divmod(copy[1], _SECOND), mtime, m_ns)
                _STAT.pack_into(body, at, *times, device, copy[0] & _WORD, mode, *owner, size)
    except (ValueError, IndexError, struct.error):
        return data
    return bytes(body) + _checksum(body, object_format)


def with_stats(
    data: bytes, object_format: str, stats: Mapping[tuple[bytes, bytes], os.stat_result]
) -> bytes:
    """An index in which the entries with these paths and ids have this stat data."""
    width = _ID_BYTES[object_format]
    body = bytearray(data[:-width])
    try:
        for (at, *_), (name, raw) in zip(_spans(data, width), _parse(data, width)[0], strict=True):
            if st := stats.get((name, entry_id(raw, object_format))):
                times = (*divmod(st.st_ctime_ns, _SECOND), *divmod(st.st_mtime_ns, _SECOND))
                rest = st.st_dev, st.st_ino, int.from_bytes(raw[_MODE]), st.st_uid, st.st_gid
                _STAT.pack_into(body, at, *(n & _WORD for n in (*times, *rest, st.st_size)))
    except (ValueError, IndexError, struct.error):
        return data
    return data if body == data[:-width] else bytes(body) + _checksum(body, object_format)


def _checksum(body: bytes | bytearray, object_format: str) -> bytes:
    return hashlib.new(object_format, body, usedforsecurity=False).digest()


def _spans(data: bytes, width: int) -> Iterator[tuple[int, int, int, int]]:
    """The offsets of each entry, of its name, of that name's end, and of the next entry."""
    magic, version, count = struct.unpack_from(">4sII", data)
    if magic != b"DIRC" or not 2 <= version <= 4:
        raise ValueError("its format is unknown")
    at, flags, find = 12, _STAT_BYTES + width, data.index
    for _ in range(count):
        start = at + flags + (4 if data[at + flags] & _EXTENDED else 2)
        end = find(0, _varint(data, start)[1] if version == 4 else start)
        after = end + 1 if version == 4 else end + 8 - (end - at) % 8
        yield at, start, end, after
        at = after


def _parse(data: bytes, width: int) -> tuple[Rows, dict[bytes, bytes]]:
    rows, room, is_abbreviated = [], _MAX_NAMES_BYTES, data[7] == 4
    at, name, flags = 12, b"", _STAT_BYTES + width
    for first, start, end, at in _spans(data, width):  # noqa: B007
        raw = data[first:start]
        if is_abbreviated:  # it starts with how much of the previous name to drop
            dropped, start = _varint(data, start)
            name = name[: len(name) - dropped] + data[start:end]
            room -= len(name)  # each name may repeat the whole of the one before
            if room < 0:
                raise ValueError("its names are too long")
        else:
            name = data[start:end]
        if name and (raw[flags] & 0xF) << 8 | raw[flags + 1] != min(len(name), _MAX_NAME_FIELD):
            raise ValueError("an entry is damaged")
        rows.append((name, raw))
    return rows, _extensions(data, at, width)


@lru_cache(2)  # a rebase reads the same two indexes twice
def _plain_records(data: bytes, width: int) -> tuple[list[bytes], dict[bytes, bytes]] | None:
    """The records and extensions of a usual index, found by one search. None for any other."""
    # A record ends with the first of its 8-byte words that ends in a NUL after the flags.
    start = (_STAT_BYTES + width + 2) // 8 * 8
    count = int.from_bytes(data[8:12])
    if data[:8] != b"DIRC\0\0\0\2":
        return None
    records = re.compile(rb"(?s).{%d}(?:.{8})*?.{7}\0" % start).findall(data, 12)[:count]
    with suppress(ValueError, struct.error):
        extensions = _extensions(data, 12 + sum(map(len, records)), width)
        if len(records) == count and b"link" not in extensions:
            return records, extensions
    return None


def _record(name: bytes, raw: bytes) -> bytes:
    return raw + name + bytes(8 - (len(raw) + len(name)) % 8)


def _extensions(data: bytes, at: int, width: int) -> dict[bytes, bytes]:
    extensions = {}
    while at < len(data) - width:
        kind, size = struct.unpack_from(">4sI", data, at)
        if not kind[:1].isupper() and kind not in (b"link", b"sdir"):
            raise ValueError(f"it needs the extension {kind!r}")
        extensions[kind] = data[at + 8 : at + 8 + size]
        at += 8 + size
    if at != len(data) - width:
        raise ValueError("it is cut short")
    return extensions


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = -1
    for offset, byte in enumerate(data[at : at + 4], 1):
        value = (value + 1) * 128 + byte % 128
        if byte < 128:
            return value, at + offset
    raise ValueError("an entry is damaged")


def _joined(shared: Rows, own: Rows, bitmaps: bytes, width: int) -> Rows:
    """A split index: its first entries are nameless, and replace those that a bitmap marks."""
    deleted, rest = _bitmap(bitmaps, len(shared))
    replaced, _ = _bitmap(rest, len(shared))
    rows, newer, flags = list(shared), iter(own), _STAT_BYTES + width
    for number in replaced:
        (name, old), (_, raw) = shared[number], next(newer)
        length = bytes((raw[flags] & 0xF0 | old[flags] & 0xF, old[flags + 1]))
        rows[number] = (name, raw[:flags] + length + raw[flags + 2 :])
    gone = set(deleted)
    rows = [row for number, row in enumerate(rows) if number not in gone] + list(newer)
    by_place = {(name, raw[flags] & _STAGE): raw for name, raw in rows}
    return [(name, raw) for (name, _), raw in sorted(by_place.items())]


def _bitmap(data: bytes, limit: int) -> tuple[list[int], bytes]:
    """The set bits of the EWAH bitmap at the start of `data`, and the bytes after it."""
    if not data:
        return [], b""
    words = struct.unpack_from(f">{int.from_bytes(data[4:8])}Q", data, 8)
    digits, at = "", 0
    while at < len(words) and len(digits) < limit:
        fill, run, literals = words[at] & 1, words[at] >> 1 & 0xFFFFFFFF, words[at] >> 33
        digits += str(fill) * min(64 * run, limit)
        digits += "".join(f"{word:064b}"[::-1] for word in words[at + 1 : at + 1 + literals])
        at += 1 + literals
    bits = [n for n, digit in enumerate(digits[:limit]) if digit == "1"]
    return bits, data[12 + 8 * len(words) :]


def _blanked(raw: bytes) -> bytes:
    return bytes(_MODE.start) + raw[_MODE] + bytes(_STAT_BYTES - _MODE.stop) + raw[_STAT_BYTES:]


def _invalidated(tree: bytes, outdated: set[bytes], width: int) -> bytes:
    """A cached tree, with the named directories marked as unknown."""
    pattern = rb"(?s)(([^\0]*)\0(?:-\d+ (\d+)\n|\d+ (\d+)\n.{%d}))" % width
    parts = []
    prefixes = [b""]  # one for each record still expected, outside the subtrees that are skipped
    skipped = 0
    for record, name, unknown, known in re.findall(pattern, tree):
        subtrees = int(known or unknown)
        if skipped:
            skipped += subtrees - 1
        elif prefixes and (path := prefixes.pop() + name) in outdated:
            record = b"%s\0-1 %d\n" % (name, subtrees)
            prefixes += [path + b"/" if path else b""] * subtrees
        else:
            skipped = subtrees
        parts.append(record)
    return b"".join(parts)
