"""A session's pending changes in git directories, for diff, commit and sync."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from deltabox.faults import point
from deltabox.git import jj
from deltabox.git.plan import GitPlan
from deltabox.results import GitChange
from deltabox.state.layout import ProjectPaths
from deltabox_fs.git.directories import MAX_POINTER_BYTES, gitfile_target, inside_roots, is_git_path
from deltabox_fs.git.frozen import tokens
from deltabox_fs.paths import above_all, ancestors, enclosing, join, parent, within
from deltabox_fs.version import Kind, Stale, open_version
from deltabox_fs.view import Change, Edit, Settle, Thaw, View
from deltabox_fs.walker import exists

if TYPE_CHECKING:
    from deltabox.git.branches import Branches, WorkTree
    from deltabox.git.diff import Shown, StoredChange
    from deltabox.git.publisher import GitPublisher
    from deltabox.git.roots import Root
    from deltabox.store.stage import Staging
    from deltabox.store.tree import Tree

_ABANDONED_AFTER_SECONDS = 86400
_NOT_SYNCED = GitPlan(notes=("git was not synced: a command was using it",))


class PendingGit:
    """A session's changes, sorted into ordinary files and git's state.

    A context manager. With no change in a git directory it reads no git state.
    `view_roots` says where commands see each root, if that is not at the root's own path.
    With `paths`, it deals only with the repositories whose work trees lie at or below them.
    Raises Stale if a running command rewrites a file that is being read.
    """

    def __init__(
        self,
        view: View,
        project: ProjectPaths,
        changes: Sequence[Change],
        view_roots: Mapping[bytes, bytes],
        paths: Sequence[bytes],
    ) -> None:
        self._view, self._project, self._view_roots = view, project, view_roots
        self._scope = set(paths) or {b""}
        self._scratch: bytes | None = None
        self._names = 0
        self._publisher: GitPublisher | None = None
        self._roots: list[Root] = []
        self._busy: set[bytes] = set()  # the roots with changes that this class handles
        self._removed: list[bytes] = []
        self._holds_data = False
        self._skipped: set[bytes] = set()
        self._changes: list[Change] = []
        # What is published as any other file is. That includes a nested repository's removal.
        self.files: list[Change] = []
        self._inside = separate_roots(os.fsencode(project.root), changes, view_roots)
        for change in changes:
            (self._changes if is_git_path(change.path, self._inside) else self.files).append(change)
        self._of_jj = [change for change in self.files if jj.directory_of(change.path)]
        if self._of_jj:
            self.files = jj.without_caches(os.fsencode(project.root), self.files)
        if self._changes:
            try:
                self._read()
            except BaseException:
                self.__exit__()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._scratch is not None:
            _remove(self._scratch)
            self._scratch = None

    @property
    def pending(self) -> bool:
        """Whether a commit has anything of git's to publish.

        False of a refreshed index, a repack, and hooks and config that are held back.
        """
        stuck = self._holds_data or any(root.problem for root in self._roots)
        return stuck or any(r.pending or r.holds_data for root in self._roots for r in root.repos)

    def changes(self, *, commits: bool = False) -> tuple[GitChange, ...]:
        """The changed refs, indexes, settings and files of git.

        With `commits`, git is run to list the new commits of each branch that moved.
        """
        return tuple(self._publisher.changes(commits=commits)) if self._publisher else ()

    def beyond_files(self, shown: "Shown") -> "list[StoredChange]":
        """What new commits, stashes and the index hold, other than the changes that are `shown`."""
        return self._publisher.beyond_files(shown) if self._publisher else []

    def work_trees(
        self, tree: "Tree", changes: Sequence[Change], *, with_own: bool = False
    ) -> "list[WorkTree]":
        """The work trees in which the session used git, or looked at it and changed a file.

        `with_own` adds the project's own in any case.
        """
        frozen = self._view.frozen()
        if not (self._publisher or with_own or (frozen and changes)):
            return []
        publisher = self._publisher or self._read()
        folders = {parent(change.path) for change in changes}
        folders = folders.union(*map(ancestors, folders))
        others = [git for git in frozen if parent(git) in folders and not git.startswith(b"/")]
        if (own := publisher.own) and (with_own or enclosing(own, set(frozen))):
            others.append(own)
        return list(publisher.work_trees(tree, others))

    def take_over(self, earlier: "PendingGit") -> None:
        """Go on with the scratch repositories of the look before a replay, which must stay open."""
        if self._publisher and earlier._publisher:
            self._publisher.take_over(earlier._publisher)

    def open_objects(self) -> None:
        """Set up the scratch repositories now, so that no lock is held for it."""
        if self._publisher:
            self._publisher.open_objects()

    def problem_in(self, path: bytes) -> str | None:
        """Why nothing can be published of the git directory that holds this path."""
        return next((root.problem for root in self._roots if within(path, root.path)), None)

    def set_apart(self, branches: "Branches", *, publishing: bool) -> None:
        """Tell the next plan or sync which work trees get none of the session's files."""
        if self._publisher:
            self._publisher.apart = {each.private for each in branches.apart}
            self._publisher.waiting = branches.waiting if publishing else set()

    def has_merged(self, branches: "Branches") -> bool:
        """Whether the last plan published the refs of the work trees that are apart."""
        publisher = self._publisher
        return publisher is not None and all(publisher.has_merged(t.repo) for t in branches.apart)

    def settled(self) -> list[Edit]:
        """What replaces `edits` when the session stays on a branch that the project is not on."""
        return list(self._publisher.settled()) if self._publisher else []

    def fingerprints(self) -> list[bytes]:
        """A fingerprint of each repository with something to publish or to hold back."""
        return self._publisher.fingerprints() if self._publisher else []

    def directories(self) -> list[bytes]:
        """The git directories in which something was touched."""
        return sorted(filter(self._covers, self._busy))

    def stuck(self) -> list[bytes]:
        """The git directories of which nothing can be published, once they are prepared."""
        return self._publisher.stuck_roots() if self._publisher else []

    def staged(self) -> Iterator[tuple[bytes, bytes, Iterable[bytes]]]:
        """For each changed index: its root, its private directory and the paths that differ."""
        for root in self._roots:
            for repo in root.repos:
                for private, checkout in repo.checkouts.items():
                    yield root.path, private, checkout.staged

    def plain_files(self) -> Iterator[tuple[bytes, bytes]]:
        """Each file in a git directory that would be published as mere data, after its root."""
        for root in self._roots:
            for repo in root.repos:
                yield from ((root.path, change.path) for change, hold in repo.files if not hold)

    def prepare(self, staging: "Staging") -> None:
        """Stage objects, before locking. Raises ConflictError in an unfinished merge or rebase."""
        if self._publisher:
            self._publisher.prepare(staging)

    def plan(
        self,
        tree: "Tree",
        staging: "Staging",
        *,
        session: str,
        allow_hooks: bool = False,
        skip: Collection[bytes] = (),
    ) -> GitPlan:
        """Plan git's part of a commit.

        Call it under the publish lock. Repositories below the directories in `skip` stay pending.
        """
        self._skipped = set(skip)
        if self._publisher is None:
            return GitPlan()
        return self._publisher.plan(tree, staging, session, allow_hooks, skip)

    def edits(self, *, running: bool = False) -> list[Edit]:
        """The edits that the view needs once the last plan has been published.

        The view refuses them if git has written since the changes were listed. Without them it
        all stays pending, and the next plan finds what has landed.
        """
        if running and self._is_locked():
            return []
        frozen = list(filter(self._covers, self._view.frozen()))
        if any(map(jj.directory_of, self._skipped)) or b"" not in self._scope:
            frozen = self._without_jj_at_work(frozen)
        done = {path for path in self._removed if enclosing(path, self._skipped) is None}
        edits: list[Edit] = [Thaw(p) for p in frozen if p not in self._busy - done]
        if self._publisher:
            edits += self._publisher.after_commit(frozen, running=running)
        return self._guarded(edits)

    def sync(self, tree: "Tree", *, session: str, running: bool = False) -> GitPlan:
        """Move the view's git directories to the project's state. Under the publish lock."""
        frozen = self._without_jj_at_work(self._view.frozen())
        if frozen and running and self._is_locked():
            return _NOT_SYNCED
        edits: list[Edit] = [Thaw(path) for path in frozen if path not in self._busy]
        plan, publisher = GitPlan(), self._publisher
        try:
            if publisher:
                plan, merged = publisher.sync(tree, session, frozen)
                edits += merged
            point("git.sync_merged")
            if edits:
                self._view.update(self._guarded(edits))
            if publisher and (late := list(publisher.after_sync())):
                try:
                    self._view.update(late)
                except Stale:  # a command has written one of the paths since: its value stands
                    self._view.update([edit for edit in late if isinstance(edit, Settle)])
        except Stale:
            return _NOT_SYNCED
        return plan

    def _read(self) -> "GitPublisher":
        from deltabox.git.pointers import PathMap
        from deltabox.git.publisher import GitPublisher
        from deltabox.git.roots import Roots

        path_map = PathMap(os.fsencode(self._project.root), self._view_roots, self._inside)
        roots = Roots(self._view, path_map, self._changes, self._new_path)
        self._removed, self._holds_data = roots.removed, roots.holds_data
        self._busy = {root.path for root in roots.roots}
        self._busy.update(roots.removed, (held.path for held in roots.held_back))
        self._roots = roots.roots = [root for root in roots.roots if self._covers(root.path)]
        roots.held_back = [held for held in roots.held_back if self._covers(held.path)]
        self._publisher = GitPublisher(self._view, roots, self._new_path)
        if roots.files:
            self.files = sorted(self.files + roots.files, key=lambda change: change.path)
        return self._publisher

    def _covers(self, git_directory: bytes) -> bool:
        return enclosing(parent(git_directory), self._scope) is not None

    def _without_jj_at_work(self, frozen: list[bytes]) -> list[bytes]:
        """Leave out jj's frozen parts if they have changes, which a thaw would drop."""
        at_work = self._of_jj and any(jj.directory_of(change.path) for change in self.files)
        return [path for path in frozen if not (at_work and jj.directory_of(path))]

    def _is_locked(self) -> bool:
        return any(change.now and change.path.endswith(b".lock") for change in self._changes)

    def _guarded(self, edits: list[Edit]) -> list[Edit]:
        """The edits, with each thaw made to fail if git has written since the listing."""
        listed = [(change.path, change.token) for change in (*self._changes, *self._of_jj)]
        return [Thaw(e.path, tokens(e.path, listed)) if isinstance(e, Thaw) else e for e in edits]

    def _new_path(self) -> bytes:
        if self._scratch is None:
            area = os.fsencode(self._project.file("git"))
            os.makedirs(area, 0o700, exist_ok=True)
            for entry in os.scandir(area):
                with suppress(FileNotFoundError):
                    if time.time() - entry.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                        _remove(entry.path)
            self._scratch = b"%s/%s" % (area, os.urandom(8).hex().encode())
            os.mkdir(self._scratch, 0o700)
        self._names += 1
        return b"%s/%d" % (self._scratch, self._names)


def _remove(directory: bytes) -> None:
    import shutil

    shutil.rmtree(directory, ignore_errors=True)


def separate_roots(
    project: bytes, changes: Sequence[Change], view_roots: Mapping[bytes, bytes]
) -> set[bytes]:
    """The git directories not named `.git` that the project, or a `.git` near a change, leads to.

    One that is missed is published as ordinary files, under the guard on bare repositories.
    """
    roots = set(inside_roots(project))
    parents = {path for path in {parent(c.path) for c in changes} if not is_git_path(path)}
    made = {c.path for c in changes if c.base is None and c.now and c.now.kind is Kind.DIRECTORY}
    directories = (parents | above_all(parents)) - made - {b""}
    old = {each for each in directories - roots if exists(join(project, each) + b"/HEAD")}
    if old:
        tops = set(directories)
        for up in {b"", *map(parent, old)}:
            with suppress(OSError):
                tops.update(join(up, name) for name in os.listdir(os.path.join(project, up)))
        for top in tops:
            roots.update(old.intersection(inside_roots(project, top)))
    if new := {parent(c.path) for c in changes if c.path.endswith(b"/HEAD") and c.now} & made:
        roots.update(new.intersection(_new_targets(project, changes, view_roots)))
    return {root for root in roots if not is_git_path(root) and roots.isdisjoint(ancestors(root))}


def _new_targets(
    project: bytes, changes: Sequence[Change], view_roots: Mapping[bytes, bytes]
) -> Iterator[bytes | None]:
    """Where the session's own `.git` files lead."""
    from deltabox.git.pointers import PathMap

    path_map = PathMap(project, view_roots)
    for path, _, now, _, _ in changes:
        if os.path.basename(path) == b".git" and now and now.kind is Kind.FILE and now.source:
            with open_version(now) as file:
                written = gitfile_target(file.read(MAX_POINTER_BYTES))
            yield path_map.follow(parent(path), written or b"")
