"""Holding back the files whose git clean and smudge filter only the session has.

Without its filter, the project's git would store such a file as it stands: for git-crypt, as
plain text.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress

from deltabox.changes.workspace import Workspace
from deltabox.git.changes import RepositoryChanges
from deltabox.git.pending import PendingGit
from deltabox.git.scratch_repository import ScratchRepository
from deltabox.git.tree_reader import TreeReader
from deltabox.policy.git_config import settings_in
from deltabox.results import HeldBack
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.git import Unsupported
from deltabox_fs.git.config import INCLUDE_KEY, Config
from deltabox_fs.paths import above_all, ancestors, enclosing, join
from deltabox_fs.version import is_file
from deltabox_fs.view import Change

_DRIVER = re.compile(rb"filter\.(.+)\.(clean|smudge|process)", re.DOTALL)
_NO_FILTER = (b"unspecified", b"unset", b"set")
_ATTRIBUTES = b".gitattributes"


def held_back(
    workspace: Workspace,
    tree: Tree,
    git: PendingGit,
    changes: Sequence[Change],
    new_path: Callable[[], bytes],
) -> Iterator[HeldBack]:
    """The changed files that must stay in the session with their filter."""
    if not any(is_file(change.now) for change in changes):
        return
    home = HomeSettings(workspace.home, workspace.target)
    if not (home.has_own_filters or git.directories()):
        return
    repos = {each.top: each.repo for each in git.work_trees(tree, changes, with_own=True)}
    files: dict[bytes, list[bytes]] = {}
    for change in changes:
        if is_file(change.now) and (top := enclosing(change.path, repos)) is not None:
            files.setdefault(top, []).append(change.path)
    filters = Filters(workspace, tree, home, new_path)
    for top, paths in files.items():
        with suppress(Unsupported):  # then the project's git cannot read the repository either
            yield from filters.held_back(repos[top], top, paths)


class HomeSettings:
    """git's global settings in the private HOME, which a session can write."""

    def __init__(self, home: str, project: bytes) -> None:
        self.keys: list[bytes] = []
        self.attributes = b""
        if home:
            with suppress(OSError, Unsupported), closing(Tree(home)) as tree:
                side = TreeReader.of_project(tree)
                for name in b".gitconfig", b".config/git/config":
                    self.keys += Config(side.read(name)).values
                self.attributes = side.read(b".config/git/attributes") or b""
        drivers = _drivers(self.keys)
        self.has_own_filters = any(map(INCLUDE_KEY.fullmatch, self.keys)) or bool(
            drivers and drivers - _on_host(project, b"")
        )


class Filters:
    """Finds the filters that the project's git lacks, or has in another form."""

    def __init__(
        self, workspace: Workspace, tree: Tree, home: HomeSettings, new_path: Callable[[], bytes]
    ) -> None:
        self._root, self._home, self._new_path = workspace.target, home, new_path
        self._project = TreeReader.of_project(tree)
        self._session = TreeReader(workspace.view.look, workspace.view.names)

    def held_back(
        self, repo: RepositoryChanges, top: bytes, paths: list[bytes]
    ) -> Iterator[HeldBack]:
        """Those of the files in the work tree at `top` that must stay in the session."""
        home, local = self._home, repo.common + b"/info/attributes"
        held_keys = [
            key
            for path, settings in repo.settings.items()
            for key, setting in settings.items()
            if setting.hold and Config(self._project.read(path)).get(key) == setting.old
        ]
        held, in_home = _drivers(held_keys), _drivers(home.keys if home.has_own_filters else ())
        has_includes = any(map(INCLUDE_KEY.fullmatch, (*held_keys, *home.keys)))
        ours, theirs = repo.ours.read(local), self._project.read(local)
        is_reassigned = ours not in (repo.base.read(local), theirs)
        known = _on_host(self._root, top) if in_home or has_includes else set()
        if not (held or in_home - known or has_includes or is_reassigned):
            return
        names = [path[len(top) :].lstrip(b"/") for path in paths]
        try:
            inside = self._assigned(top, names, ours)
            outside = self._assigned(top, names, theirs) if is_reassigned else inside
        except Unsupported as problem:
            detail = f"it may need a git filter that only the session has ({problem})"
            yield from (HeldBack(os.fsdecode(path), "git_filter", detail) for path in paths)
            return
        for path, name, there in zip(paths, inside, outside, strict=True):
            is_unknown = name not in known and (has_includes or name in in_home)
            if name not in _NO_FILTER and (name in held or name != there or is_unknown):
                yield HeldBack(
                    os.fsdecode(path),
                    "git_filter",
                    f"only the session has its git filter '{printable(name)}'; set that up in the "
                    "project too, or commit with --allow-git-hooks if you trust it",
                )

    def _assigned(self, top: bytes, names: list[bytes], local: bytes | None) -> list[bytes]:
        """Each file's `filter` attribute, as git reads the session's attribute files."""
        git = ScratchRepository(self._root, self._new_path(), "sha1")  # it reads no object
        for directory in b"/info", b"/tree":
            os.mkdir(git.directory + directory)
        git.write(b"info/attributes", local or b"")
        git.write(b"global", self._home.attributes)
        for directory in {b"", *above_all(names)}:
            file = join(directory, _ATTRIBUTES)
            if is_file(self._session.look(path := join(top, file))):
                os.makedirs(git.directory + b"/tree/" + directory, exist_ok=True)
                git.write(b"tree/" + file, self._session.read(path) or b"")
        answer = git.run(
            *("-c", b"core.attributesFile=%s/global" % git.directory),
            *(b"--git-dir=" + git.directory, "-C", "tree", "--work-tree=."),
            *("check-attr", "--stdin", "-z", "filter"),
            text=b"".join(name + b"\0" for name in names),
        )
        return answer.split(b"\0")[2::3]


def _on_host(project: bytes, top: bytes) -> set[bytes]:
    """The filters that the person's git has in a work tree."""
    candidates = (os.path.join(project, up) for up in (top, *ancestors(top), b""))
    settings = settings_in(project, next(filter(os.path.isdir, candidates))) or ()
    return _drivers([os.fsencode(setting.key) for setting in settings])


def _drivers(keys: Sequence[bytes]) -> set[bytes]:
    return {match[1] for match in map(_DRIVER.fullmatch, keys) if match}
