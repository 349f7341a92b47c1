"""The search for a project's files and links that would lead a command out of its view.

Those are the untracked text files that name the project's path, and the links that are absolute or
climb out of the project. The result is kept with the project, so a later search costs a stat of
each directory, and reads only the new files of those that have changed.
"""

import os
import re
import stat
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import translate
from functools import cache
from typing import Any, NamedTuple

from deltabox.changes.aliases import with_escaped
from deltabox.errors import StateError
from deltabox.policy import tools
from deltabox.policy.host import read_regular, stamp
from deltabox.policy.rules import DISPOSABLE
from deltabox.state.files import load_json, save_json
from deltabox.state.layout import ProjectPaths
from deltabox_fs.git.directories import WHOLE, GitDirs, git_dirs, object_format
from deltabox_fs.paths import STAGE_PREFIX, basename, parent

# Limits for the files that are neither scripts nor in `tools.HOLD_THE_PATH`.
MAX_OTHER_FILES = 20_000  # in one search
MAX_OTHER_BYTES = 256 << 10
MAX_BYTES = 32 << 20

_WATCHED = 200  # of the topmost directories, and as many of the mentions
_LARGE = 1000  # directories
_TRUSTED_SECONDS = 600
_SETTLED_NS = 2_000_000_000  # a younger file may still be being written
_SNIFFED_BYTES = 4096
_SKIPPED = (*DISPOSABLE, os.fsdecode(STAGE_PREFIX) + "*")


class Mentions(NamedTuple):
    found: list[bytes]
    watched: dict[str, list[int] | None]  # stamps, whose change is cause to search again

    @property
    def paths(self) -> list[bytes]:
        """Those to relocate. A `.git` file is left to `pointers.redirect`."""
        return [path for path in self.found if basename(path) != b".git"]

    @property
    def work_trees(self) -> list[bytes]:
        """The directories whose `.git` names the project."""
        return [parent(path) for path in self.found if basename(path) == b".git"]


class _Directory(NamedTuple):
    """What a search found in one directory."""

    ctime_ns: int  # 0 if it must be listed again
    read_until_ns: int  # files with an earlier ctime have been read
    directories: list[str]
    mentions: list[str]


def find_mentions(
    project: ProjectPaths, aliases: Mapping[bytes, bytes], *, thorough: bool = False
) -> Mentions:
    """Search the project, and its git hooks and config, for the real paths of these aliases.

    Unless `thorough`, a large project's recent result stands while its watched paths do.
    """
    if not (named := set(with_escaped(aliases).values())):
        return Mentions([], {})
    key, summary = sorted(map(os.fsdecode, named)), project.file("mentions-summary.json")
    with suppress(FileNotFoundError, StateError, KeyError):
        last = load_json(summary)
        is_recent = last["named"] == key and 0 <= time.time() - last["time"] < _TRUSTED_SECONDS
        if is_recent and not thorough and all(stamp(p) == s for p, s in last["watched"].items()):
            return Mentions([*map(os.fsencode, last["paths"])], last["watched"])
    (paths, watched), directories = _search(project, named, key)
    if directories > _LARGE:
        result = {"paths": [*map(os.fsdecode, paths)], "watched": watched}
        with suppress(OSError):
            save_json(summary, {"named": key, "time": time.time(), **result})
    return Mentions(paths, watched)


def _search(project: ProjectPaths, named: set[bytes], key: list[str]) -> tuple[Mentions, int]:
    root, file = project.root, project.file("mentions.json")
    known: dict[str, Any] = {}
    with suppress(FileNotFoundError, StateError):
        saved = load_json(file)
        known = saved["directories"] if saved.get("named") == key else {}
    search = _Search(root, named)
    found: dict[str, _Directory] = {}
    pending = [root]
    if dirs := git_dirs(os.fsencode(root)):
        pending.append(os.fsdecode(dirs.common + b"/hooks"))
    changed = False
    for directory in pending:
        with suppress(OSError):
            last = _Directory(*known.get(directory, (0, 0, [], [])))
            status = os.lstat(directory)
            if not stat.S_ISDIR(status.st_mode):
                continue
            if status.st_ctime_ns != last.ctime_ns:
                last, changed = search.directory(directory, status.st_ctime_ns, last), True
            found[directory] = last
            pending += (f"{directory}/{name}" for name in last.directories)
    if changed:
        with suppress(OSError):  # it only saves time
            save_json(file, {"named": key, "directories": found})
    paths = [f"{directory}/{name}" for directory, each in found.items() for name in each.mentions]
    if dirs and os.fsencode(root) in (read_regular(dirs.common + b"/config", MAX_BYTES) or b""):
        paths.append(os.fsdecode(dirs.common + b"/config"))
    watched = {*pending[:_WATCHED], *paths[:_WATCHED], *map(os.path.dirname, paths[:_WATCHED])}
    inner = [os.fsencode(path.removeprefix(f"{root}/")) for path in paths]
    return Mentions(inner, {path: stamp(path) for path in watched}), len(found)


class _Search:
    def __init__(self, root: str, named: Collection[bytes]) -> None:
        self._root, self._named = root, named
        # Text such as "/app" is more often a route or the like than the project.
        self._others = MAX_OTHER_FILES if root.count("/") > 1 else 0
        self._tracked: dict[str, frozenset[bytes]] = {}  # by directory
        self._settled_ns = time.time_ns() - _SETTLED_NS

    def directory(self, path: str, ctime_ns: int, last: _Directory) -> _Directory:
        with os.scandir(path) as listing:
            entries = [entry for entry in listing if not _matches(_SKIPPED, entry.name)]
        if any(entry.name in tools.COPES_WITH_A_MOVE for entry in entries):
            entries = []
        entries = [e for e in entries if e.name != ".git" or e.is_file(follow_symlinks=False)]
        directories = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        above, name = os.path.split(path)
        if name in tools.PACKAGE_DIRECTORIES:
            directories = [d for d in directories if _matches(tools.PACKAGE_DIRECTORIES[name], d)]
        elif os.path.basename(above) in tools.PACKAGE_DIRECTORIES:
            directories = []
        mentions, newest = [], ctime_ns
        for entry in entries:
            with suppress(OSError):
                if entry.is_symlink():
                    mentions += [entry.name] if self._leads_out(entry.path) else []
                # A new directory may have many files, and the index is quicker to read than they.
                elif entry.is_file() and (last.read_until_ns or not self._is_tracked(entry.path)):
                    status = entry.stat()
                    newest = max(newest, status.st_ctime_ns)
                    is_due = status.st_ctime_ns >= last.read_until_ns or entry.name in last.mentions
                    if is_due and self._names(entry, status):
                        is_new = entry.name not in last.mentions
                        mentions += [] if is_new and self._is_tracked(entry.path) else [entry.name]
        is_settled = newest < self._settled_ns
        return _Directory(ctime_ns * is_settled, self._settled_ns, directories, mentions)

    def _leads_out(self, link: str) -> bool:
        target = os.readlink(link)
        if os.path.isabs(target):
            return f"{os.path.normpath(target)}/".startswith(f"{self._root}/")
        inner = os.path.dirname(link)[len(self._root) + 1 :]
        return f"{os.path.normpath(os.path.join(inner, target))}/".startswith("../")

    def _names(self, entry: os.DirEntry[str], status: os.stat_result) -> bool:
        if not (status.st_mode & 0o111 or holds_the_path(entry.name)):
            if not self._others or status.st_size > MAX_OTHER_BYTES:
                return False
            self._others -= 1
        if status.st_size > MAX_BYTES or _matches(tools.RECORDS, entry.name):
            return False
        data = read_regular(entry.path, _SNIFFED_BYTES) or b""
        if len(data) == _SNIFFED_BYTES and b"\0" not in data:
            data = read_regular(entry.path, MAX_BYTES) or b""
        return b"\0" not in data and any(path in data for path in self._named)

    def _is_tracked(self, path: str) -> bool:
        """Whether the nearest repository tracks it."""
        way = [os.path.dirname(path)]
        while (tracked := self._tracked.get(way[-1])) is None:
            if dirs := git_dirs(top := os.fsencode(way[-1])):
                self._tracked[way[-1]] = _tracked_in(top, dirs)
            elif top == b"/":
                self._tracked["/"] = frozenset()
            else:
                way.append(os.path.dirname(way[-1]))
        self._tracked.update(dict.fromkeys(way, tracked))
        return os.fsencode(path) in tracked


def _tracked_in(top: bytes, dirs: GitDirs) -> frozenset[bytes]:
    """The absolute paths in a work tree's index."""
    from deltabox_fs.git.index import read_rows

    def read(name: bytes) -> bytes:
        return read_regular(dirs.private + b"/" + name, WHOLE) or b""

    try:
        rows = read_rows(read(b"index"), object_format(dirs.common), read)[0]
    except ValueError:
        return frozenset()
    return frozenset(top + b"/" + name for name, _ in rows)


def holds_the_path(name: str | bytes) -> bool:
    return _matches(tools.HOLD_THE_PATH, os.fsdecode(name))


def _matches(patterns: tuple[str, ...], name: str) -> bool:
    return bool(_compiled(patterns).match(name))


@cache
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))
