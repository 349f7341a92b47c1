"""Sorting a session's changes in git directories, by root and by repository."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence

from deltabox.git.changes import RepositoryChanges
from deltabox.git.layout import Layout
from deltabox.git.pointers import PathMap, written_version
from deltabox.git.tree_reader import TreeReader
from deltabox.results import Held
from deltabox_fs.git import Unsupported
from deltabox_fs.git.directories import gitfile_target, inside_roots
from deltabox_fs.paths import enclosing, parent
from deltabox_fs.version import Kind
from deltabox_fs.view import Change, View


class Root:
    """The changes in one git directory that the view freezes as a whole."""

    def __init__(self, path: bytes, changes: list[Change]) -> None:
        self.path, self.changes = path, changes
        self.repos: list[RepositoryChanges] = []
        self.problem: str | None = None  # why nothing in it can be published
        self.removals: list[Change] = []  # of a submodule's or a work tree's git directory in it


class Roots:
    """A session's changes in git directories, grouped by root.

    `files` are published as any other file is, so that conflict rules and undo cover them.
    Those are the deletions of whole repositories inside the project, and vetted `.git` files.
    """

    def __init__(
        self,
        view: View,
        path_map: PathMap,
        changes: Sequence[Change],
        new_path: Callable[[], bytes],
    ) -> None:
        base = TreeReader.of_base(view, changes, path_map.project)
        self.layout = Layout(path_map, base, TreeReader.of_session(base, changes))
        self._new_path = new_path
        self.roots: list[Root] = []
        self.files: list[Change] = []
        self.removed: list[bytes] = []  # the roots among `files`
        self.held_back: list[Held] = []  # for good: nothing will ever publish these
        self.holds_data = False  # whether the session has written files below one of those
        grouped: defaultdict[bytes, list[Change]] = defaultdict(list)
        for change in changes:
            grouped[self.layout.root_of(change.path) or change.path].append(change)
        for path, group in grouped.items():
            self._sort(path, group)
        if held := {each.path for each in self.held_back}:
            written = (c.path for c in changes if c.now and c.now.kind is Kind.FILE)
            self.holds_data = any(enclosing(parent(path), held) for path in written)

    def _sort(self, path: bytes, changes: list[Change]) -> None:
        base, ours = self.layout.base, self.layout.ours
        path_map = self.layout.path_map
        own = path.startswith(b"/") or (path == b".git" and path_map.own is not None)
        own = own or path in inside_roots(path_map.project)
        if not own and self.layout.is_alias(path) and (ours.look(path) or self._doubles(path)):
            self._hold(path, "some filesystems take this name for .git")
        elif ours.look(path) is None and not own:
            self.files += changes
            self.removed.append(path)
        elif own and not (base.is_directory(path) and ours.is_directory(path)):
            if self.layout.leads_to(path, ours) != self.layout.path_map.own:
                self._hold(path, "a commit never removes or replaces the project's own repository")
        elif not ours.is_directory(path):
            self._sort_gitfile(path, changes)
        elif not self.layout.has_head(path):
            self._hold(path, "it is named .git, but is no git directory")
        else:
            root = Root(path, changes)
            self.roots.append(root)
            try:
                self._read(root)
            except Unsupported as problem:
                root.repos, root.removals, root.problem = [], [], str(problem)
            self.files += root.removals

    def _doubles(self, path: bytes) -> bool:
        """Whether the project's disk does take this alias for the `.git` beside it."""
        alias = self.layout.path_map.absolute(path)
        try:
            return os.path.samestat(os.lstat(alias), os.lstat(os.path.dirname(alias) + b"/.git"))
        except OSError:
            return False

    def _read(self, root: Root) -> None:
        layout = self.layout
        if layout.base.look(root.path) and not layout.base.is_directory(root.path):
            raise Unsupported("it took the place of a .git file")
        gone = {c.path for c in root.changes if c.now is None and self._is_removal(root, c)}
        layout.removed |= gone
        repositories: defaultdict[bytes, list[Change]] = defaultdict(list)
        for change in root.changes:
            if gone and enclosing(change.path, gone) is not None:
                root.removals.append(change)
            else:
                repositories[layout.common_of(root.path, change.path)].append(change)
        for common, changes in repositories.items():
            if not layout.is_foreign(common):
                root.repos.append(RepositoryChanges(layout, common, changes))
            elif layout.ours.look(common):
                self._hold(common, "it is a submodule of a work tree outside the project")

    def _is_removal(self, root: Root, change: Change) -> bool:
        """Whether this deletes the git directory of a submodule or a work tree in the project."""
        layout, path = self.layout, change.path
        if change.base is None or change.base.kind is not Kind.DIRECTORY:
            return False
        common = layout.common_of(root.path, path)
        if path == common:
            return not layout.is_foreign(common)
        if parent(path) != common + b"/worktrees" or path == layout.path_map.own:
            return False
        gitfile = layout.gitfile_of(path, layout.base)
        return gitfile is not None and layout.ours.look(gitfile) is None

    def _sort_gitfile(self, path: bytes, changes: list[Change]) -> None:
        layout = self.layout
        version, target = layout.ours.look(path), layout.leads_to(path, layout.ours)
        if target is not None and target == layout.leads_to(path, layout.base):
            return  # only its spelling changed, as `redirect` changes it
        if target is not None and layout.is_git_directory(target):
            written = gitfile_target(layout.ours.read(path) or b"") or b""
            content = b"gitdir: %s\n" % layout.path_map.on_host(written)
        elif version and version.kind is Kind.FILE and not version.size:
            content = b""  # some tools leave one to stop git's search for a repository
        else:
            self._hold(path, "it does not lead to a git directory of the project")
            return
        # What gets published is the copy that was vetted, whatever a running command does next.
        copy = written_version(self._new_path(), content)
        self.files += [c._replace(now=copy) if c.path == path else c for c in changes]
        if self.layout.base.is_directory(path):
            self.removed.append(path)

    def _hold(self, path: bytes, why: str) -> None:
        self.held_back.append(Held(path, "git_file", why))
