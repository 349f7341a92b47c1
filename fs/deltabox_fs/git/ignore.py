"""gitignore patterns, for ignore files and for a policy's lists of paths.

pathspec translates each pattern. It takes 32 ms to import, so a pattern from an ignore file is only
translated once a path contains its literal text. A session writes those files, so a pattern that
could take very long to match is skipped.
"""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from deltabox_fs.paths import basename

_MAX_PATTERN_BYTES = 1024
_MAX_WILDCARDS = 4  # matching time grows with this power of a path's length
_NOT_LITERAL = rb"\[.*\]|\\.?|[*?/! \r]"
_ONLY_STARS = re.compile(r"[\w.-]+\*?|\*[\w.-]+")


class IgnoreFile:
    """The patterns of one ignore file, which are relative to `directory`."""

    def __init__(self, directory: bytes, content: bytes) -> None:
        self._directory = directory
        self._literals = _parse(content) if content else ()
        self.patterns = [pattern for pattern, _ in reversed(self._literals)]

    def verdict(self, path: bytes) -> bool | None:
        """Whether the last pattern that names this path ignores it. None if none names it."""
        relative = path[len(self._directory) :].lstrip(b"/")
        for pattern, literal in self._literals:
            if literal in relative and _matcher(pattern.removeprefix(b"!"))(relative):
                return not pattern.startswith(b"!")
        return None


@lru_cache(16)
def _parse(content: bytes) -> tuple[tuple[bytes, bytes], ...]:
    """Each pattern with some text that all of its matches contain, strongest first."""
    return tuple(
        (line, max(re.split(_NOT_LITERAL, line), key=len))
        for line in re.split(rb"\r?\n", content.removeprefix(BOM_UTF8))[::-1]  # as git reads them
        if line.strip() and len(line) <= _MAX_PATTERN_BYTES and not line.startswith(b"#")
        if len(re.findall(rb"\*+", line)) <= _MAX_WILDCARDS
    )


def is_ignored(files: Iterable[IgnoreFile], path: bytes) -> bool:
    """What the first of these files to name a path says. The path is taken for a directory."""
    verdicts = (file.verdict(path) for file in files)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def compile_pattern(line: str) -> tuple[re.Pattern[str], bool]:
    """A pattern as a regular expression, and False if it starts with `!`. Raises ValueError."""
    import pathspec

    syntax = "gitignore" if hasattr(pathspec.patterns, "gitignore") else "gitwildmatch"
    lines = [line] if line.strip("!/ ") else []
    for pattern in pathspec.PathSpec.from_lines(syntax, lines).patterns:
        if isinstance(pattern, pathspec.RegexPattern) and pattern.regex is not None:
            return pattern.regex, bool(pattern.include)
    raise ValueError("it matches nothing")


@cache
def _matcher(pattern: bytes) -> Callable[[bytes], bool]:
    """A test of whether a pattern matches a directory itself, not merely something above it."""
    text = re.sub(r"(?<!\\) +\Z", "", os.fsdecode(pattern)).removesuffix("/")
    if _ONLY_STARS.fullmatch(text):  # most patterns, which so need no pathspec
        name = re.compile(".*".join(map(re.escape, text.split("*"))), re.DOTALL)
        return lambda path: bool(name.fullmatch(os.fsdecode(basename(path))))
    try:
        # Both get a last name that no file can have, so that they must end together.
        regex, _ = compile_pattern(f"/{text.removeprefix('/')}/\0")
    except (ValueError, re.error):
        return lambda _: False
    whole = "/" in text
    return lambda path: bool(regex.search(os.fsdecode(path if whole else basename(path)) + "/\0"))
