"""Which changes to ordinary files are held back because the host's git would run or obey them."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice

from deltabox.changes.changeset import ChangeSet
from deltabox.git.executed_paths import ExecutedPaths, Use, names_in
from deltabox.git.harmless_config import is_harmless
from deltabox.git.tree_reader import TreeReader
from deltabox.results import Held
from deltabox.text import printable
from deltabox_fs.casefold import fold, listed_path
from deltabox_fs.git import Unsupported
from deltabox_fs.git.config import Config
from deltabox_fs.git.directories import (
    GitDirs,
    git_dirs,
    is_git_path,
    registered_work_trees,
    top_level,
)
from deltabox_fs.paths import above_all, basename, enclosing, join, parent
from deltabox_fs.version import Stale, Version, is_directory
from deltabox_fs.view import Change
from deltabox_fs.walker import exists

MAX_SEARCHED = 2000  # entries near the top, among which nested repositories are looked for
_CONFIGS = (b"config", b"config.worktree")
_ALLOW = "; commit with --allow-git-hooks if you trust it"
_BARE_CONFIG = Use("git_config", "git reads it as the config of a bare repository")
_BARE_HOOK = Use("git_hook", "git runs it as a hook of a bare repository")
_AWAKENS = Use("git_config", "it makes a repository of hooks or config that are already there")


def held_back(project: bytes, changes: ChangeSet) -> dict[bytes, Held]:
    """The changes that git would run or obey, by path.

    A git directory is among them if all of its work must wait with a file.
    """
    repositories = changes.git.directories()
    if not changes.changes and not repositories:
        return {}
    guard = Guard(project, {c.path: c.now for c in changes.changes}, repositories)
    uses = guard.held()
    # With such a version in HEAD or the index, `git stash` would put it in the work tree.
    for root, private, staged in changes.git.staged():
        if (top := guard.tops.get(os.path.join(project, private))) is not None:
            paths = (os.path.relpath(os.path.join(top, name), project) for name in staged)
            for path, use in ((path, uses.get(path) or guard.use_of(path)) for path in paths):
                if use:
                    detail = f"its commits or its index change {printable(path)}, and {use.detail}"
                    uses.setdefault(root, Use(use.reason, detail))
    for root, path in changes.git.plain_files():  # such as a sample that a hook links to
        if use := guard.uses.files.get(fold(path)):
            detail = f"it changes {printable(path)}, and {use.detail}"
            uses.setdefault(root, Use(use.reason, detail))
    return {path: Held(path, use.reason, use.detail + _ALLOW) for path, use in sorted(uses.items())}


def without(changes: Sequence[Change], held: Collection[bytes]) -> Sequence[Change]:
    """The changes that can land while the `held` ones wait. A directory waits with its entries."""
    if not held:
        return changes
    above = above_all(held)
    rest = [c for c in changes if enclosing(c.path, held) is None]
    needed = above_all(c.path for c in rest if c.now and c.path not in above)
    return [c for c in rest if c.path not in above or (c.path in needed and is_directory(c.now))]


class Guard:
    """Finds the changed paths that git would run or obey.

    `after` has what each changed path would become, `repositories` the touched git ones.
    """

    def __init__(
        self,
        project: bytes,
        after: dict[bytes, Version | None],
        repositories: Collection[bytes] = (),
    ) -> None:
        self._project, self._after = project, after
        self.uses = ExecutedPaths(project)
        parents = {path if is_directory(new) else parent(path) for path, new in after.items()}
        self._directories = {b"", *parents, *above_all(parents)}
        self._held: dict[bytes, Use] = {}
        self.tops: dict[bytes, bytes] = {}  # each work tree, by its private git directory
        self._add_existing_repositories()
        for path in (*repositories, *after):
            if basename(path) == b".git" and not exists(self._host(path)):
                self._add_new_repository(path)
        self._add_bare_repositories()
        self._longest = max(map(len, self.uses.directories), default=0)

    def use_of(self, path: bytes) -> Use | None:
        """What git does with a file at this path."""
        uses, key = self.uses, fold(listed_path(self._project, path))
        if use := uses.files.get(key):
            return use
        directory = enclosing(key[: self._longest + 1], uses.directories)  # none is longer
        return None if directory is None else uses.directories[directory]

    def held(self) -> dict[bytes, Use]:
        held = dict(self._held)
        tops = (os.path.relpath(top, self._project) for top in self.tops.values())
        removed = {top for top in tops if top in self._after and self._after[top] is None}
        for path, version in self._after.items():
            use = self.use_of(path)
            if version and not use:  # it may take the place of a directory on the way
                use = self.uses.ways.get(fold(listed_path(self._project, path)))
            if not use or is_git_path(path):
                continue
            if version is None and enclosing(path, removed) is not None:
                continue  # its repository goes too
            if not is_directory(version) or os.path.islink(self._host(path)):
                held[path] = use
        return held

    def _host(self, path: bytes) -> bytes:
        return os.path.join(self._project, path) if path else self._project

    def _add_existing_repositories(self) -> None:
        above = top_level(os.path.dirname(os.fsdecode(self._project)))
        todo = [self._project, *map(self._host, self._possible_repositories())]
        todo += [os.fsencode(above)] if above else []
        seen = set()
        while todo:
            if (top := todo.pop()) in seen:
                continue
            seen.add(top)
            dirs = git_dirs(top)
            if dirs or top == self._project:
                self.uses.add_repository(top, dirs)
            if dirs:
                self.tops[dirs.private] = top
                folders = dirs.private + b"/modules", dirs.common + b"/worktrees"
                todo += (other for other, _ in registered_work_trees(*folders))
            elif os.path.lexists(top + b"/HEAD") and os.path.isdir(top + b"/objects"):
                self.uses.add_repository(top, GitDirs(top, top))
                self.tops.setdefault(top, top)

    def _possible_repositories(self) -> list[bytes]:
        """Those on the way to a change, and on the first two levels: they can name files beside."""
        first = [path for path in _subdirectories(self._project, [b""]) if path != b".git"]
        second = _subdirectories(self._project, first)
        at = os.open(self._project, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return [
                path
                for path in {*self._directories, *first, *second} - {b""}
                if exists(path + b"/.git", at) or exists(path + b"/HEAD", at)
            ]
        finally:
            os.close(at)

    def _add_new_repository(self, path: bytes) -> None:
        """Add a repository that the session has made.

        The shared config holds in it, and in a linked work tree so does the project's.
        """
        top, known = self._host(parent(path)), set(self.uses.existing)
        self.uses.add_repository(top, git_dirs(self._project) if path in self._after else None)
        self.tops[self._host(path)] = top
        if any(not is_git_path(each) for each in self.uses.existing - known):
            self._held[path] = _AWAKENS

    def _add_bare_repositories(self) -> None:
        """Hold back the hooks and config of directories that would be bare repositories.

        git takes any directory for a repository if it has a HEAD, objects and refs.
        """
        present = {fold(path) for path, version in self._after.items() if version}
        present.update(map(fold, self._directories))

        def has(directory: bytes, name: bytes) -> bool:
            path = join(directory, name)
            return fold(path) in present or exists(self._host(path))

        bare = {
            fold(each): each
            for each in self._directories
            if has(each, b"HEAD") and not is_git_path(each)
            if has(each, b"commondir") or (has(each, b"objects") and has(each, b"refs"))
        }
        for path, version in self._after.items() if bare else ():
            key = enclosing(fold(parent(path)), bare)
            if key is None or version is None:
                continue
            name, _, below = fold(path)[len(key) :].lstrip(b"/").partition(b"/")
            if name == b"hooks" and not is_directory(version) and not below.endswith(b".sample"):
                self._held[path] = _BARE_HOOK
            elif name == b"commondir" or (name in _CONFIGS and self._is_risky(path, version)):
                self._held[path] = _BARE_CONFIG
            elif name in (b"head", b"objects", b"refs") and self._awakens(bare[key]):
                self._held[path] = _AWAKENS

    def _awakens(self, directory: bytes) -> bool:
        """Whether it is no repository yet, but has what would run if it were one."""
        host = self._host(directory)
        shared = os.path.lexists(host + b"/commondir")
        stores = os.path.isdir(host + b"/objects") and os.path.isdir(host + b"/refs")
        if os.path.lexists(host + b"/HEAD") and (shared or stores):
            return False
        hooks = [name for name in names_in(host + b"/hooks") if not name.endswith(b".sample")]
        configs = (join(directory, name) for name in _CONFIGS)
        return shared or bool(hooks) or any(self._is_risky(path, None) for path in configs)

    def _is_risky(self, path: bytes, version: Version | None) -> bool:
        """Whether a config file gains a setting that may run a program. None: the project's own."""
        try:
            old, new = Config(None), Config(None)
            if os.path.lexists(host := self._host(path)):
                new = _config(path, Version.of(os.lstat(host), host))
            if version:
                old, new = new, _config(path, version)
        except (Unsupported, Stale, OSError):
            return True
        changed = (key for key in old.values | new.values if old.get(key) != new.get(key))
        return not all(
            key == b"core.bare" or is_harmless(key, old, new, lambda _: False) for key in changed
        )


def _config(path: bytes, version: Version) -> Config:
    return Config(TreeReader(lambda _: version, lambda _: ()).read(path))


def _subdirectories(project: bytes, directories: Iterable[bytes]) -> list[bytes]:
    entries: list[os.DirEntry[bytes]] = []
    for directory in directories:
        with suppress(OSError), os.scandir(project + b"/" + directory) as listing:
            entries += islice(listing, MAX_SEARCHED - len(entries))
    start = len(project) + 1
    return [entry.path[start:] for entry in entries if entry.is_dir(follow_symlinks=False)]
