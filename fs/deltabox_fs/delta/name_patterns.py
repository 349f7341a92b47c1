"""Matching names against many fnmatch patterns, in Python and in the fast path."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache


def matcher(patterns: tuple[bytes, ...]) -> Callable[[bytes], bool]:
    """A test of whether a name matches, as spelled or in lower case. Most need no regex."""
    exact = set(filter(_is_literal, patterns))
    starts = {p for p in patterns if p.endswith(b"*") and _is_literal(p[:-1])}
    ends = {p for p in patterns if p.startswith(b"*") and _is_literal(p[1:])}
    others = set(patterns) - exact - starts - ends
    prefixes, suffixes = tuple(p[:-1] for p in starts), tuple(p[1:] for p in ends)

    def matches(name: bytes) -> bool:
        if name in exact or name.startswith(prefixes) or name.endswith(suffixes):
            return True
        return bool(others) and any(_fnmatch(name, pattern) for pattern in others)

    return lambda name: matches(name) or ((lower := name.lower()) != name and matches(lower))


def _is_literal(pattern: bytes) -> bool:
    return not any(special in pattern for special in b"*?[")


def _fnmatch(name: bytes, pattern: bytes) -> bool:
    """Match with `?` as a byte or as a character, since either may be meant."""
    from fnmatch import fnmatchcase

    return fnmatchcase(name, pattern) or fnmatchcase(os.fsdecode(name), os.fsdecode(pattern))


_STAR = 0
_LOWER_CASE = (1 << 26) - 1 << ord("a")


@lru_cache(maxsize=4)
def compile_patterns(patterns: tuple[bytes, ...]) -> bytes:
    """The patterns in a form that the fast path can match byte by byte.

    The result may match more names than the patterns do, never fewer: a match only sends a request
    to Python. Each pattern is a count and that many 32-byte sets of bytes; an empty set is a `*`.
    """
    compiled = []
    for pattern in patterns:
        sets = [each | (each & _LOWER_CASE) >> 32 for each in _sets(pattern)]  # and the capitals
        if len(sets) > 255:
            sets[254:] = [_STAR]
        compiled.append(bytes([len(sets)]) + b"".join(s.to_bytes(32, "little") for s in sets))
    return b"".join(compiled)


def _sets(pattern: bytes) -> Iterator[int]:
    index = 0
    while index < len(pattern):
        byte = pattern[index : index + 1]
        index += 1
        first = index + (pattern[index : index + 1] == b"!")
        end = pattern.find(b"]", first + 1) if byte == b"[" else -1
        if end >= 0:
            yield _members(pattern[index:end])
            index = end + 1
        else:
            # `?` stands for one character, which can be several bytes.
            yield _STAR if byte in b"*?" else 1 << byte[0]


def _members(inside: bytes) -> int:
    if inside.startswith(b"!") or not inside.isascii():
        return _STAR
    members = 0
    for index, byte in enumerate(inside):
        members |= 1 << byte
        if byte == ord("-") and 0 < index < len(inside) - 1:
            for other in range(inside[index - 1], inside[index + 1]):
                members |= 1 << other
    return members
