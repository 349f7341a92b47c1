"""Which directories git ignores as a whole, such as `node_modules`."""

import os
from collections.abc import Container
from itertools import chain, takewhile
from typing import NamedTuple, Protocol

from deltabox.git.tree_reader import TreeReader
from deltabox.policy.git_config import HostConfig
from deltabox.store.tree import Tree
from deltabox_fs.git import Unsupported
from deltabox_fs.git.directories import GitDirs, git_dirs
from deltabox_fs.git.ignore import IgnoreFile, is_ignored
from deltabox_fs.paths import ancestors, join, parent
from deltabox_fs.version import Stale, Version

MAX_RULES_BYTES = 1 << 20


class _Scope(NamedTuple):
    """The repository and the ignore files that apply inside one directory."""

    ignored: bytes | None
    top: bytes  # of the repository that it is in
    dirs: GitDirs | None
    rules: tuple[IgnoreFile, ...]  # strongest first


class Files(Protocol):
    """The methods of a view by which ignore files are read."""

    def look(self, path: bytes, *, base: bool = False) -> Version | None: ...

    def names(self, path: bytes) -> list[bytes]: ...


class ProjectFiles:
    """The project, read as a session that has changed nothing."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def look(self, path: bytes, *, base: bool = False) -> Version | None:
        return self._tree.look(path)

    def names(self, path: bytes) -> list[bytes]:
        return self._tree.names(path)


class IgnoredDirectories:
    """Finds ignored directories, by the session's `.gitignore` files and the project's index.

    A directory with a tracked file in it never counts, so a session cannot hide its edits from
    review by ignoring them. With no repository to say what is tracked, only the project's own
    `.gitignore` files count.

    Given the session's `touched` paths, the view is asked only for a `.gitignore` that is one of
    them or that the project has, as each question costs a trip to the helper.
    """

    def __init__(
        self, view: Files, project: bytes, touched: Container[bytes] | None = None
    ) -> None:
        self._view, self._project, self._touched = view, project, touched
        self._host = TreeReader(_on_host, lambda _: ())
        self._scopes: dict[bytes, _Scope] = {}
        self._tracked: dict[GitDirs, set[bytes] | None] = {}

    def of(self, path: bytes) -> bytes | None:
        """The outermost ignored directory at or above `path`."""
        if path and not path.startswith(b"/") and path not in self._scopes:
            version = self._view.look(path) or self._view.look(path, base=True)
            if version is not None and version.kind != "directory":
                path = parent(path)
        return self.of_directory(path)

    def of_directory(self, path: bytes) -> bytes | None:
        """As `of`, for a path that the caller knows to be a directory, or to have been one."""
        if path.startswith(b"/") or not path:
            return None
        if scope := self._scopes.get(path):
            return scope.ignored
        upward = chain([path], ancestors(path), [b""])
        for directory in reversed(list(takewhile(lambda up: up not in self._scopes, upward))):
            self._scopes[directory] = self._enter(directory)
        return self._scopes[path].ignored

    def ignores(self, path: bytes) -> bool:
        """Whether a file lies in an ignored directory, or a pattern names it."""
        scope = self._scope_of(path)
        return bool(scope.ignored) or is_ignored(scope.rules, path)

    def tracks(self, path: bytes) -> bool:
        """Whether the project's index has a file. The first call reads all of that index."""
        return self._holds_tracked(self._scope_of(path), path)

    def _scope_of(self, file: bytes) -> _Scope:
        if (directory := parent(file)) not in self._scopes:
            self.of_directory(directory)
        if b"" not in self._scopes:
            self._scopes[b""] = self._enter(b"")
        return self._scopes[directory]

    def _enter(self, directory: bytes) -> _Scope:
        scope = self._scopes[parent(directory)] if directory else _Scope(None, b"", None, ())
        if scope.ignored:
            return scope
        path = join(directory, b".gitignore")
        own, on_disk = IgnoreFile(directory, b""), os.path.join(self._project, directory)
        is_touched = self._touched is None or path in self._touched
        if is_touched or os.access(join(self._project, path), os.F_OK):
            base = not (scope.dirs or git_dirs(on_disk))
            side = TreeReader(lambda file: self._view.look(file, base=base), self._view.names)
            own = self._rules(directory, side, path)
        # Tools mark their own output, as venv does, with a file that ignores everything.
        ignored = is_ignored(scope.rules, directory) or own.patterns == [b"*"]
        if directory and ignored and not self._holds_tracked(scope, directory):
            return scope._replace(ignored=directory)
        if dirs := git_dirs(on_disk):
            config = HostConfig(self._project, on_disk)
            files = (dirs.common + b"/info/exclude", config.file("core.excludesfile", "ignore"))
            excludes = tuple(self._rules(directory, self._host, file) for file in files)
            scope = _Scope(None, directory, dirs, excludes)
        return scope._replace(rules=(own, *scope.rules)) if own.patterns else scope

    @staticmethod
    def _rules(directory: bytes, side: TreeReader, path: bytes) -> IgnoreFile:
        try:
            version = side.look(path)
            content = side.read(path) if version and version.size <= MAX_RULES_BYTES else None
        except (Unsupported, Stale, OSError):
            content = None
        return IgnoreFile(directory, content or b"")

    def _holds_tracked(self, scope: _Scope, directory: bytes) -> bool:
        if scope.dirs is None:
            return False
        if scope.dirs not in self._tracked:
            self._tracked[scope.dirs] = self._tracked_directories(scope.dirs)
        tracked = self._tracked[scope.dirs]
        return tracked is None or directory[len(scope.top) :].lstrip(b"/") in tracked

    def _tracked_directories(self, dirs: GitDirs) -> set[bytes] | None:
        from deltabox_fs.git.config import Config

        try:
            object_format = Config(self._host.read(dirs.common + b"/config")).object_format
            paths = self._host.index(dirs.private, object_format).entries
        except (Unsupported, Stale, OSError):
            return None
        parents = set(map(parent, paths))
        return parents.union(paths, *map(ancestors, parents))


def _on_host(path: bytes) -> Version | None:
    real = os.path.realpath(path)
    return Version.of(os.stat(real), real) if os.path.exists(real) else None
