"""The views' `Rules`: which paths of a project are hidden, read-only or disposable."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import translate
from functools import cached_property
from unicodedata import normalize

from deltabox.policy.denials import record_hidden
from deltabox.policy.host import within
from deltabox.policy.model import PatternLists, Policy
from deltabox.policy.secrets import SECRET_NAMES, Secrets, is_secret, named_like_secret
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox_fs.casefold import Folding, folding_of, is_plain, listed_path
from deltabox_fs.git.ignore import compile_pattern
from deltabox_fs.paths import STAGE_PREFIX, basename, parent

DISPOSABLE = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store")
_DISPOSABLE = frozenset(name.encode() for name in DISPOSABLE)
_EXACT = Folding()
_REMEMBERED_DIRECTORIES = 4096


class Patterns:
    """Lists of gitignore patterns. A path matches if, in any list, its last match is no `!`.

    Unlike in git, a `!` pattern also takes back a path below a matched directory.
    """

    def __init__(self, lists: PatternLists) -> None:
        self._lists = lists
        self._compiled: dict[Folding, list[list[tuple[re.Pattern[str], bool]]]] = {}

    def match(self, path: bytes, is_dir: bool, folding: Folding = _EXACT) -> bool:
        if not self._lists or not path or path.startswith(b"/"):
            return False
        if folding not in self._compiled:
            self._compiled[folding] = [
                [compile_pattern(_text(os.fsencode(line), folding)) for line in reversed(lines)]
                for lines in self._lists
            ]
        # The expressions' `.` stops at a newline, which is a character like any other in a name.
        text = _text(path, folding).replace("\n", "\0") + ("/" if is_dir else "")
        lineage = {text, *(text[: slash.end()] for slash in re.finditer("/", text))}
        for patterns in self._compiled[folding]:
            verdicts = (verdict for regex, verdict in patterns if any(map(regex.search, lineage)))
            if next(verdicts, False):
                return True
        return False


def _text(path: bytes, folding: Folding) -> str:
    """A path as patterns match it. A letter and its accent stay one character, for `?`, `[]`."""
    text = os.fsdecode(folding.key(path))
    return normalize("NFC", text) if folding.normalisation else text


class PathRules:
    """A policy's rules for paths relative to the project. None applies to an absolute path.

    A rule holds under every spelling that the project's disk takes for the same name.
    """

    def __init__(
        self, policy: Policy, project: ProjectPaths, session: SessionPaths | None = None
    ) -> None:
        self._policy, self._session = policy, session
        self._root = os.fsencode(project.root)
        self._foldings: dict[bytes, Folding] = {}
        self._visible: set[bytes] = set()  # directories that are not absent
        self._secrets = Secrets(project)
        self._deny = Patterns(policy.deny)
        self._read_only = Patterns(policy.read_only)
        self._disposable = Patterns(policy.disposable)
        self._shown: tuple[bytes, ...] = ()
        self.show(policy.read)
        denied = {_last_part(line) for lines in policy.deny for line in lines if line[:1] != "!"}
        self._denied_names = tuple(sorted(denied | set(map(bytes.lower, denied))))

    def show(self, read: Sequence[str]) -> list[bytes]:
        """Show the secrets at and below these paths. Returns those of them that are new."""
        root, before = os.fsdecode(self._root), self._shown
        inside = (path[len(root) + 1 :] + "/" for path in read if within(path, root))
        self._shown = tuple(os.fsencode(path).lstrip(b"/") for path in inside)
        return [path.rstrip(b"/") for path in self._shown if path not in before]

    @property
    def names(self) -> Sequence[bytes]:
        if sys.platform != "darwin" and self._folding(b""):
            return (b"*",)  # a lookup goes to the disk, and no pattern lists all of its aliases
        return (STAGE_PREFIX + b"*", *SECRET_NAMES, *self._denied_names)

    @property
    def restricts_writes(self) -> bool:
        return bool(self._policy.read_only)

    def hidden(self, path: bytes, is_dir: bool) -> bool:
        """Whether the project's entry is absent from the view. Its parents are not judged."""
        if path.startswith(b"/"):
            return path.startswith(STAGE_PREFIX, path.rfind(b"/") + 1)
        if is_plain(path) and not self._may_be_hidden(path, is_dir):
            return False  # however its disk compares names, which takes system calls to find out
        path, folding = self._on_disk(path)
        key = folding.key(path)
        if key.startswith(STAGE_PREFIX, key.rfind(b"/") + 1):
            return True
        if self._denied_names and self.denied(path, is_dir):
            return True
        return (
            not is_dir
            and named_like_secret(key)
            and not (key + b"/").startswith(tuple(map(folding.key, self._shown)))
            and self._secrets.untracked(path, folding)
        )

    def _may_be_hidden(self, path: bytes, is_dir: bool) -> bool:
        name = basename(path).lower()
        if name.startswith(STAGE_PREFIX) or (self._denied_names and self._denied_name.match(name)):
            return True
        return not is_dir and any(map(named_like_secret, {path, path.lower()}))

    def denied(self, path: bytes, is_dir: bool) -> bool:
        """Whether `filesystem.deny` names the entry itself."""
        path, folding = self._on_disk(path)
        named = self._denied_name.match(folding.key(os.path.basename(path)).lower())
        return bool(named) and self._deny.match(path, is_dir, folding)

    def absent(self, path: bytes, is_dir: bool) -> bool:
        """Whether the entry is hidden, or lies in a hidden directory."""
        passed = []
        while path not in (b"", b"/") and not (is_dir and path in self._visible):
            if self.hidden(path, is_dir):
                return True
            passed += [path] if is_dir and is_plain(path) else []
            path, is_dir = parent(path), True
        if len(self._visible) > _REMEMBERED_DIRECTORIES:
            self._visible.clear()
        self._visible.update(passed)
        return False

    def looks_secret(self, path: bytes, content: bytes | None = None) -> bool:
        """Whether a file from elsewhere would count as a secret. With no content, by its name."""
        return is_secret(self._on_disk(path)[1].key(path), content)

    def read_only(self, path: bytes, is_dir: bool) -> bool:
        """Whether a session may not change a path.

        git's directory and tools' caches stay writable, so that `*` does not stop work.
        """
        if not self.restricts_writes:
            return False
        path, folding = self._on_disk(path)
        if not self._read_only.match(path, is_dir, folding):
            return False
        if b".git" in folding.key(path).split(b"/"):
            return self._read_only_git.match(path, is_dir, folding)
        return _DISPOSABLE.isdisjoint(path.split(b"/"))

    def disposable(self, path: bytes, is_dir: bool) -> bool:
        """Whether a path, or a directory above it, is never listed or published."""
        parts = path.split(b"/")
        if path.startswith(b"/") or b".git" in parts:  # a branch may have any name
            return False
        return not _DISPOSABLE.isdisjoint(parts) or self._disposable.match(path, is_dir)

    def asked_for(self, path: bytes) -> None:
        if self._session is not None and STAGE_PREFIX not in path:
            is_dir = os.path.isdir(os.path.join(self._root, path))
            record_hidden(self._session, path, by_policy=self.denied(path, is_dir))

    def _on_disk(self, path: bytes) -> tuple[bytes, Folding]:
        """The path without Windows' aliases, and how the directories on its way compare names."""
        folding = _EXACT if path.startswith(b"/") else self._folding(os.path.dirname(path))
        return listed_path(self._root, path) if folding else path, folding

    def _folding(self, directory: bytes) -> Folding:
        if (known := self._foldings.get(directory)) is not None:
            return known
        if len(self._foldings) > _REMEMBERED_DIRECTORIES:
            self._foldings.clear()
        folding, above = _EXACT, b""
        for name in (b"", *directory.split(b"/")) if directory else (b"",):
            above = os.path.join(above, name)
            if above not in self._foldings:
                with suppress(OSError):  # one that the session has made is as its parent
                    folding = folding or folding_of(os.path.join(self._root, above))
                self._foldings[above] = folding
            folding = self._foldings.get(above, folding)
        return folding

    @cached_property
    def _denied_name(self) -> re.Pattern[bytes]:
        either = "|".join(translate(os.fsdecode(name)) for name in self._denied_names)
        return re.compile(os.fsencode(either or "(?!)"))

    @cached_property
    def _read_only_git(self) -> Patterns:
        return Patterns(
            tuple(
                tuple(line for line in lines if ".git" in line.lstrip("!").split("/"))
                for lines in self._policy.read_only
            )
        )


def _last_part(line: str) -> bytes:
    """An fnmatch pattern for every name that a gitignore pattern can end at, and maybe more."""
    name = os.fsencode(line.rstrip(" ").rstrip("/").rpartition("/")[2])
    if b"\\" in name or b"[" in name:  # the two syntaxes differ here
        return b"*"
    # One character may be several bytes, and one beyond ASCII has spellings with other letters.
    return re.sub(rb"([*?]|[A-Za-z]?[\x80-\xff])+", b"*", name)
