"""The files that a Containerfile copies. Only these reach the engine, and no hidden one does."""

import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

import blake3

from deltabox.policy.host import read_regular

_COPY = re.compile(r"^[ \t]*(?:COPY|ADD)[ \t]+((?:--\S+[ \t]+)*)(.*)", re.IGNORECASE | re.MULTILINE)
_MOUNT = re.compile(r"--mount=(\S+)")
_MAX_IGNORE_BYTES = 1 << 20


class Context:
    """`is_hidden` takes an absolute path, and whether it is a directory."""

    def __init__(self, top: str, file: str, text: str, is_hidden: Callable[[str, bool], bool]):
        self._top, self._is_hidden = top, is_hidden
        self._sources = [_parts(source) for source in _sources(text)]
        self._ignored = list(_ignore_rules(top, file))
        self._paths = list(self._walk([])) if self._sources else []

    def digest(self) -> bytes:
        whole = blake3.blake3()
        for path in self._paths:
            mode = os.lstat(full := os.path.join(self._top, path)).st_mode
            link = os.readlink(full) if stat.S_ISLNK(mode) else ""
            whole.update(os.fsencode(f"{path}\0{mode}\0{link}\0"))
            if stat.S_ISREG(mode):
                with open(full, "rb") as file:
                    content = blake3.blake3()
                    while piece := file.read(1 << 20):
                        content.update(piece)
                whole.update(content.digest())
        return whole.digest()

    def copy_to(self, directory: str) -> None:
        os.mkdir(directory)
        for path in self._paths:
            source, target = os.path.join(self._top, path), os.path.join(directory, path)
            if stat.S_ISDIR(mode := os.lstat(source).st_mode):
                os.makedirs(target, exist_ok=True)
                os.chmod(target, stat.S_IMODE(mode) | 0o700)
            else:
                os.makedirs(os.path.dirname(target), exist_ok=True)
                shutil.copy2(source, target, follow_symlinks=False)

    def _walk(self, above: list[str]) -> Iterator[str]:
        with os.scandir(os.path.join(self._top, *above)) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            parts, is_dir = [*above, entry.name], entry.is_dir(follow_symlinks=False)
            on_the_way = [each for each in self._sources if all(map(fnmatchcase, parts, each))]
            if not on_the_way or self._is_hidden(entry.path, is_dir):
                continue
            path = "/".join(parts)
            verdicts = (ignores for rule, ignores in reversed(self._ignored) if rule.match(path))
            ignored = next(verdicts, False)
            if not ignored and (is_dir or entry.is_symlink() or entry.is_file()):
                yield path
            if is_dir and not (ignored and all(ignores for _, ignores in self._ignored)):
                yield from self._walk(parts)


def _sources(text: str) -> Iterator[str]:
    """What the instructions take from the context. Where that is unclear, it is all of it."""
    text = re.sub(r"\\[ \t]*\n", "", re.sub(r"(?m)^[ \t]*#.*\n", "", text.replace("\r\n", "\n")))
    for flags, rest in _COPY.findall(text):
        words = rest.split()
        with suppress(ValueError, RecursionError):
            words = [str(word) for word in json.loads(rest)] if rest.startswith("[") else words
        if "--from=" not in flags:
            yield from ("." if re.search(r"""[$"'\\]|\*\*""", it) else it for it in words[:-1])
    for options in _MOUNT.findall(text):
        mount = dict(option.partition("=")[::2] for option in options.split(","))
        if mount.get("type", "bind") == "bind" and "from" not in mount:
            source = mount.get("source") or mount.get("src") or "."
            yield "." if "$" in source else source


def _parts(path: str) -> list[str]:
    return [part for part in os.path.normpath(f"/{path}").split("/") if part]


def _ignore_rules(top: str, file: str) -> Iterator[tuple[re.Pattern[str], bool]]:
    """The patterns of the ignore file, which unlike git's all start at the top."""
    names = f"{file}.dockerignore", f"{top}/.containerignore", f"{top}/.dockerignore"
    contents = (read_regular(name, _MAX_IGNORE_BYTES) for name in names)
    text = next((it for it in contents if it is not None), b"").decode("utf-8-sig", "replace")
    meanings = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    for line in filter(None, map(str.strip, text.splitlines())):
        pattern = "/".join(_parts(line.removeprefix("!").strip()))
        pieces = re.findall(r"\*\*/?|\[[\w^.-]+\]|\\?.", pattern)
        regex = "".join(
            meanings.get(piece) or (piece if len(piece) > 2 else re.escape(piece[-1]))
            for piece in pieces
        )
        with suppress(re.error):
            if not line.startswith("#"):
                yield re.compile(f"{regex}(?:/|$)", re.DOTALL), not line.startswith("!")
