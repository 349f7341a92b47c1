"""Claim patterns, and whether two of them can name the same path.

A pattern starts at the project's top. `*`, `?` and `[...]` stay within a name; `**` crosses names.
"""

import os
import re
import sys
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from deltabox.errors import UsageError

MAX_PATTERNS = 256
MAX_PATTERN_LENGTH = 512

_TOKEN = re.compile(r"\[!?\]?[^\]]*\]|.", re.DOTALL)


def split_patterns(text: str) -> list[str]:
    """The patterns in `src/**,docs/**`."""
    if "{" in text:
        raise UsageError(
            f"'{text}' has braces, which a claim does not expand", "List each pattern: a/**,b/**."
        )
    patterns = [part.strip() for part in text.split(",") if part.strip()]
    if not patterns:
        raise UsageError("there is no path to claim", "Give patterns such as 'src/**,docs/**'.")
    return patterns


def normalised(pattern: str, root: str) -> str:
    """A pattern relative to the project. One that names a directory covers all below it."""
    relative = pattern[len(root) :].lstrip("/") if f"{pattern}/".startswith(f"{root}/") else pattern
    parts = [part for part in relative.split("/") if part not in ("", ".")]
    if not pattern or relative.startswith(("/", "!")) or ".." in parts or "\0" in pattern:
        raise UsageError(
            f"cannot claim '{pattern}'", "Name paths from the project's top, such as 'src/**'."
        )
    if len(relative) > MAX_PATTERN_LENGTH:
        raise UsageError(
            f"a claim's pattern is longer than {MAX_PATTERN_LENGTH} characters",
            "Claim a directory above it.",
        )
    path = os.path.join(root, *parts)
    is_directory = pattern.endswith("/") or os.path.isdir(path)
    if is_directory or ("." not in parts[-1] and not os.path.isfile(path)):
        parts += [] if parts[-1:] == ["**"] else ["**"]
    return "/".join(parts)


def overlap(first: str, second: str) -> bool:
    """Whether some path matches both. Two `[...]` in one place are taken to share a character."""
    if sys.platform == "darwin":
        first, second = first.lower(), second.lower()
    return _meet(first.split("/"), second.split("/"), "**", _names_meet)


def _names_meet(first: str, second: str) -> bool:
    return first == second or _meet(
        _TOKEN.findall(first), _TOKEN.findall(second), "*", _characters_meet
    )


def _characters_meet(first: str, second: str) -> bool:
    if "?" in (first, second) or (len(first) > 1 and len(second) > 1):
        return True
    character, other = sorted((first, second), key=len)
    return character == other if len(other) == 1 else fnmatchcase(character, other)


def _meet(
    first: Sequence[str], second: Sequence[str], star: str, same: Callable[[str, str], bool]
) -> bool:
    """Walk both patterns at once. A star may end, or swallow the other's next item."""
    seen, pending = set(), [(0, 0)]
    while pending:
        if (place := pending.pop()) in seen:
            continue
        seen.add(place)
        i, j = place
        more_first, more_second = i < len(first), j < len(second)
        if not more_first and not more_second:
            return True
        if (more_first and first[i] == star) or (more_second and second[j] == star):
            pending += [(i + 1, j)] * more_first + [(i, j + 1)] * more_second
        elif more_first and more_second and same(first[i], second[j]):
            pending.append((i + 1, j + 1))
    return False
