"""git's index: reading versions 2 to 4, split or sparse, and writing a plain one."""

import hashlib
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from deltabox.publish.git.locate import is_dot_git
from deltabox.publish.git.sides import MAX_FILE_BYTES, Side, Unsupported
from deltabox.publish.paths import ancestors
from deltabox.text import printable

ID_BYTES = {"sha1": 20, "sha256": 32}
_STAT = 40  # ten words: ctime and mtime (two each), dev, ino, mode, uid, gid, size
_MODE = slice(24, 28)
_EXTENDED, _STAGE = 0x40, 0x30  # in the first byte of the flags
_INTENT_TO_ADD = 0x20  # in the first byte of the extended flags
_MAX_NAME_FIELD = 0xFFF
_DIRECTORY, _GITLINK = 0o40000, 0o160000
_MODES = (0o100644, 0o100755, 0o120000, _GITLINK, _DIRECTORY)

# One path's entries, as in the file but without the name: one, or up to three if it is unmerged.
# Large indexes make parsing them any further too slow.
Stages = tuple[bytes, ...]


class Entry(NamedTuple):
    ctime_ns: int
    mode: int
    size: int
    id: bytes  # in hex
    stage: int
    intent_to_add: bool

    @staticmethod
    def of(raw: bytes, object_format: str) -> "Entry":
        words = struct.unpack_from(">10I", raw)
        flags = raw[_STAT + ID_BYTES[object_format] :]
        return Entry(
            words[0] * 10**9 + words[1],
            words[6],
            words[9],
            raw[_STAT : -len(flags)].hex().encode(),
            (flags[0] & _STAGE) >> 4,
            len(flags) > 2 and bool(flags[2] & _INTENT_TO_ADD),
        )

    @property
    def needs_object(self) -> bool:
        return self.mode != _GITLINK and not self.intent_to_add


class Index(NamedTuple):
    object_format: str
    entries: dict[bytes, Stages]
    cache_tree: bytes = b""
    mtime_ns: int = 0

    @staticmethod
    def read(side: Side, private: bytes, object_format: str) -> "Index":
        path = private + b"/index"
        data, version = side.read(path), side.look(path)
        if data is None or version is None:
            return Index(object_format, {})
        width = ID_BYTES[object_format]
        try:
            rows, extensions = _parse(data, width)
            link = extensions.get(b"link", b"")
            if link[:width].strip(b"\0"):
                shared = side.read(b"%s/sharedindex.%s" % (private, link[:width].hex().encode()))
                rows = _joined(_parse(shared or b"", width)[0], rows, link[width:], width)
        except (ValueError, IndexError, StopIteration, struct.error) as error:
            raise Unsupported(f"{printable(path)} cannot be read: {error}") from None
        entries: dict[bytes, Stages] = {}
        for name, raw in rows:
            entries[name] = (*entries[name][-2:], raw) if name in entries else (raw,)
        return Index(object_format, entries, extensions.get(b"TREE", b""), version.mtime_ns)

    def differences(self, other: "Index") -> dict[bytes, tuple[Stages, Stages]]:
        """The paths staged differently. Cached stat data does not count."""
        paths = {path for path, _ in self.entries.items() ^ other.entries.items()}
        pairs = ((p, self.entries.get(p, ()), other.entries.get(p, ())) for p in sorted(paths))
        return {path: (old, new) for path, old, new in pairs if meaning(old) != meaning(new)}

    def with_staged(self, staged: Mapping[bytes, Stages]) -> bytes:
        """The file for this index with some paths staged anew.

        Their stat data is blanked, so git looks at those files again rather than trust a session.
        """
        # git distrusts an entry as new as its index. This file is newer, so those are blanked too.
        recent = struct.pack(">I", self.mtime_ns // 10**9 & 0xFFFFFFFF)
        rows = [
            (name, _blanked(raw) if name in staged or raw[8:12] >= recent else raw)
            for name, stages in sorted({**self.entries, **staged}.items())
            for raw in stages
        ]
        width = ID_BYTES[self.object_format]
        extended = any(len(raw) > _STAT + width + 2 for _, raw in rows)
        parts = [struct.pack(">4sII", b"DIRC", 3 if extended else 2, len(rows))]
        parts += [raw + name + bytes(8 - (len(raw) + len(name)) % 8) for name, raw in rows]
        if self.cache_tree:
            outdated = {b""}.union(*(ancestors(path + b"/") for path in staged))
            tree = b"".join(_invalidated(self.cache_tree, outdated, width))
            parts.append(struct.pack(">4sI", b"TREE", len(tree)) + tree)
        if any(name.endswith(b"/") for name, _ in rows):
            parts.append(struct.pack(">4sI", b"sdir", 0))
        body = b"".join(parts)
        return body + hashlib.new(self.object_format, body, usedforsecurity=False).digest()


def meaning(stages: Stages) -> tuple[bytes, ...]:
    return tuple(raw[_MODE] + raw[_STAT:] for raw in stages)


def check_entry(path: bytes, entry: Entry) -> None:
    """Refuse what `git add` would: an entry that a checkout could write outside the work tree."""
    parts = (path.removesuffix(b"/") if entry.mode == _DIRECTORY else path).split(b"/")
    if entry.mode not in _MODES or any(p in (b"", b".", b"..") or is_dot_git(p) for p in parts):
        raise Unsupported(f"the index has an entry that git would refuse: {printable(path)}")


def same_tree(a: bytes, b: bytes, object_format: str) -> bool:
    """Whether two index files agree, if that shows without parsing them. False if in doubt.

    A refresh rewrites stat data in place and leaves the cached tree valid, as nothing else does.
    """
    if a == b:
        return True
    width = ID_BYTES[object_format]
    start = a.rfind(b"TREE")
    root_size = a[start + 9 : start + 30].partition(b" ")[0]
    return (
        start > 0
        and a[:12] == b[:12]
        and a[start:-width] == b[start:-width]
        and root_size == b"%d" % int.from_bytes(a[8:12])
        and start + 8 + int.from_bytes(a[start + 4 : start + 8]) == len(a) - width
    )


def _blanked(raw: bytes) -> bytes:
    return bytes(_MODE.start) + raw[_MODE] + bytes(_STAT - _MODE.stop) + raw[_STAT:]


def _parse(data: bytes, width: int) -> tuple[list[tuple[bytes, bytes]], dict[bytes, bytes]]:
    magic, version, count = struct.unpack_from(">4sII", data)
    if magic != b"DIRC" or not 2 <= version <= 4:
        raise ValueError("its format is unknown")
    rows, room = [], MAX_FILE_BYTES
    at, name, flags, find = 12, b"", _STAT + width, data.index
    for _ in range(count):
        start = at + flags + (4 if data[at + flags] & _EXTENDED else 2)
        raw = data[at:start]
        if version == 4:
            dropped, start = _varint(data, start)
            end = find(0, start)
            name, at = name[: len(name) - dropped] + data[start:end], end + 1
            room -= len(name)  # each name may repeat the whole of the one before
            if room < 0:
                raise ValueError("its names are too long")
        else:
            end = find(0, start)
            name, at = data[start:end], end + 8 - (end - at) % 8
        if name and (raw[flags] & 0xF) << 8 | raw[flags + 1] != min(len(name), _MAX_NAME_FIELD):
            raise ValueError("an entry is damaged")
        rows.append((name, raw))
    extensions = {}
    while at < len(data) - width:
        kind, size = struct.unpack_from(">4sI", data, at)
        if not kind[:1].isupper() and kind not in (b"link", b"sdir"):
            raise ValueError(f"it needs the extension {kind!r}")
        extensions[kind] = data[at + 8 : at + 8 + size]
        at += 8 + size
    if at != len(data) - width:
        raise ValueError("it is cut short")
    return rows, extensions


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = -1
    for offset, byte in enumerate(data[at : at + 4], 1):
        value = (value + 1) * 128 + byte % 128
        if byte < 128:
            return value, at + offset
    raise ValueError("an entry is damaged")


def _joined(
    shared: list[tuple[bytes, bytes]], own: list[tuple[bytes, bytes]], bitmaps: bytes, width: int
) -> list[tuple[bytes, bytes]]:
    """A split index: its first entries are nameless, and replace those that a bitmap marks."""
    deleted, rest = _bitmap(bitmaps, len(shared))
    replaced, _ = _bitmap(rest, len(shared))
    rows, newer, flags = list(shared), iter(own), _STAT + width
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
    words = [
        word for (word,) in struct.iter_unpack(">Q", data[8:][: 8 * int.from_bytes(data[4:8])])
    ]
    digits, at = "", 0
    while at < len(words) and len(digits) < limit:
        fill, run, literals = words[at] & 1, words[at] >> 1 & 0xFFFFFFFF, words[at] >> 33
        digits += str(fill) * min(64 * run, limit)
        digits += "".join(f"{word:064b}"[::-1] for word in words[at + 1 : at + 1 + literals])
        at += 1 + literals
    return [n for n, digit in enumerate(digits[:limit]) if digit == "1"], data[
        12 + 8 * len(words) :
    ]


def _invalidated(tree: bytes, outdated: set[bytes], width: int) -> Iterator[bytes]:
    """The records of a cached tree, with the named directories marked as unknown."""
    at = 0
    prefixes = [b""]  # one for each record still expected
    while prefixes:
        name_end = tree.index(0, at)
        line_end = tree.index(b"\n", name_end) + 1
        name = tree[at:name_end]
        size, subtrees = map(int, tree[name_end + 1 : line_end].split())
        end = line_end + (width if size >= 0 else 0)
        path = prefixes.pop() + name
        yield b"%s\0-1 %d\n" % (name, subtrees) if path in outdated else tree[at:end]
        prefixes += [path + b"/" if path else b""] * subtrees
        at = end
