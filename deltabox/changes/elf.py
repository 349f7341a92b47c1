"""The library search paths in a 64-bit, little-endian ELF program."""

import mmap
import struct
from collections.abc import Callable
from functools import partial

_SECTION = struct.Struct("<4xI16xQQI")  # type, offset, size, the section of its strings
_ENTRY = struct.Struct("<QQ")  # tag, value
_DYNAMIC, _RPATH, _RUNPATH = 6, 15, 29


def library_paths(content: mmap.mmap) -> list[tuple[int, int, Callable[[int], None]]]:
    """The start and end of each, and a function that makes it start so many bytes later."""

    def move(at: int, by: int) -> None:
        tag, value = _ENTRY.unpack_from(content, at)
        _ENTRY.pack_into(content, at, tag, value + by)

    if content[:6] != b"\x7fELF\2\1":
        return []
    found: list[tuple[int, int, Callable[[int], None]]] = []
    try:
        table, width, count = struct.unpack_from("<Q10xHH", content, 40)
        sections = [_SECTION.unpack_from(content, table + n * width) for n in range(count)]
        _, offset, size, strings = next(each for each in sections if each[0] == _DYNAMIC)
        for at in range(offset, offset + size, _ENTRY.size):
            tag, value = _ENTRY.unpack_from(content, at)
            if tag in (_RPATH, _RUNPATH):
                start = sections[strings][1] + value
                found.append((start, max(content.find(b"\0", start), start), partial(move, at)))
    except (struct.error, IndexError, OverflowError, StopIteration):
        return []
    return found
