"""Matching a name against many fnmatch patterns, quickly and with no regex for the usual ones."""

import os
from collections.abc import Callable


def matcher(patterns: tuple[bytes, ...]) -> Callable[[bytes], bool]:
    """A name matches if it does as it is spelled, or in lower case."""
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
    """A `?` may be meant as a byte or as a character. Either will do."""
    from fnmatch import fnmatchcase

    return fnmatchcase(name, pattern) or fnmatchcase(os.fsdecode(name), os.fsdecode(pattern))
