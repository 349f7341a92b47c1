"""Reading git's index, versions 2 to 4, split or sparse. It is only data: git is never run."""

import struct
from collections.abc import Callable

ID_BYTES = {"sha1": 20, "sha256": 32}
STAT_BYTES = 40  # ten words: ctime and mtime (two each), dev, ino, mode, uid, gid, size
_EXTENDED, STAGE = 0x40, 0x30  # in the first byte of the flags
_INTENT_TO_ADD = 0x20  # in the first byte of the extended flags
_MAX_NAME_FIELD = 0xFFF
_MAX_NAMES_BYTES = 256 << 20

# Each path, and its entry as in the file but without the name: stat data, object id, flags.
# Large indexes make parsing them any further too slow.
Rows = list[tuple[bytes, bytes]]


def read_index(
    data: bytes, width: int, beside: Callable[[bytes], bytes | None]
) -> tuple[Rows, dict[bytes, bytes]]:
    """The entries and the extensions. Raises ValueError.

    `width` is that of an object id, and `beside` reads another file of the index's directory.
    """
    try:
        rows, extensions = _parse(data, width)
        link = extensions.get(b"link", b"")
        if link[:width].strip(b"\0"):
            shared = beside(b"sharedindex." + link[:width].hex().encode())
            rows = _joined(_parse(shared or b"", width)[0], rows, link[width:], width)
    except (IndexError, StopIteration, struct.error):
        raise ValueError("it is cut short") from None
    return rows, extensions


def is_intent_to_add(raw: bytes, width: int) -> bool:
    """Whether `git add -N` made this entry, which names no content yet."""
    flags = raw[STAT_BYTES + width :]
    return len(flags) > 2 and bool(flags[2] & _INTENT_TO_ADD)


def _parse(data: bytes, width: int) -> tuple[Rows, dict[bytes, bytes]]:
    magic, version, count = struct.unpack_from(">4sII", data)
    if magic != b"DIRC" or not 2 <= version <= 4:
        raise ValueError("its format is unknown")
    rows, room = [], _MAX_NAMES_BYTES
    at, name, flags, find = 12, b"", STAT_BYTES + width, data.index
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


def _joined(shared: Rows, own: Rows, bitmaps: bytes, width: int) -> Rows:
    """A split index: its first entries are nameless, and replace those that a bitmap marks."""
    deleted, rest = _bitmap(bitmaps, len(shared))
    replaced, _ = _bitmap(rest, len(shared))
    rows, newer, flags = list(shared), iter(own), STAT_BYTES + width
    for number in replaced:
        (name, old), (_, raw) = shared[number], next(newer)
        length = bytes((raw[flags] & 0xF0 | old[flags] & 0xF, old[flags + 1]))
        rows[number] = (name, raw[:flags] + length + raw[flags + 2 :])
    gone = set(deleted)
    rows = [row for number, row in enumerate(rows) if number not in gone] + list(newer)
    by_place = {(name, raw[flags] & STAGE): raw for name, raw in rows}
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
