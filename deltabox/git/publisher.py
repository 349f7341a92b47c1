"""Turning a session's git work into the steps of a commit, or the edits of a sync."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress

from deltabox.errors import ConflictError
from deltabox.faults import point
from deltabox.git.branches import WorkTree
from deltabox.git.changes import RepositoryChanges
from deltabox.git.diff import Shown, StoredChange, beyond_files, describe, fingerprint
from deltabox.git.layout import Role
from deltabox.git.merge import RefMerge, merge_files
from deltabox.git.merge_result import Content, MergeResult
from deltabox.git.objects import Objects
from deltabox.git.plan import GitPlan
from deltabox.git.pointers import written_version
from deltabox.git.roots import Root, Roots
from deltabox.git.scratch_repository import ScratchRepository
from deltabox.git.tree_reader import TreeReader
from deltabox.results import CommitResult, Conflict, GitChange, Held, Reason
from deltabox.store.stage import Staging
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.content import copy_out
from deltabox_fs.git import Unsupported
from deltabox_fs.git.config import Config
from deltabox_fs.git.frozen import frozen_by
from deltabox_fs.paths import enclosing
from deltabox_fs.version import Hold, Kind, Version
from deltabox_fs.view import Edit, Put, Revert, Settle, Thaw, View

_STATE = {Role.HEAD, Role.INDEX, Role.REF, Role.PACKED_REFS, Role.REFLOG, Role.REFTABLE}
_HOW_TO_FINISH = {
    "conflict resolution": "Resolve the unmerged paths and `git add` them, or run `git reset`",
    "bisect": "End it with `git bisect reset`",
}


class GitPublisher:
    """Merges each changed git directory with the project's, for a commit or a sync."""

    def __init__(self, view: View, roots: Roots, new_path: Callable[[], bytes]) -> None:
        self._view, self._roots, self._new_path = view, roots, new_path
        self.own = roots.layout.path_map.own
        self._repos = [repo for root in roots.roots for repo in root.repos]
        self._objects = {repo: Objects(repo, new_path) for repo in self._repos}
        self._unstaged: dict[Root, str] = {}  # why its objects cannot be published
        self._results: dict[Root, MergeResult] = {}
        self.apart: set[bytes] = set()  # the private directories of work trees on another branch
        self.waiting: set[RepositoryChanges] = set()  # those inside them, which stay pending

    def open_objects(self) -> list[ScratchRepository]:
        return [objects.git for repo, objects in self._objects.items() if repo.checkouts]

    def take_over(self, earlier: "GitPublisher") -> None:
        before = {repo.common: objects for repo, objects in earlier._objects.items()}
        for repo, objects in self._objects.items():
            if repo.common in before:
                objects.take_over(before[repo.common])

    def changes(self, *, commits: bool) -> Iterator[GitChange]:
        for repo, objects in self._objects.items():
            yield from describe(repo, objects if commits else None)
        for path, _, why in self._stuck():
            yield GitChange(os.fsdecode(path), "repository", ".git", "old", "new", (), why)

    def beyond_files(self, shown: Shown) -> list[StoredChange]:
        return [each for pair in self._objects.items() for each in beyond_files(*pair, shown)]

    def work_trees(self, tree: Tree, others: Iterable[bytes]) -> Iterator[WorkTree]:
        """The work trees of the touched repositories, and of the private directories `others`."""
        layout, project = self._roots.layout, TreeReader.of_project(tree)
        repos = {repo.common: repo for repo in self._repos}
        commons = {p: d.common for d in self._repos for p in (d.common, *d.checkouts)}
        for private in others:
            if root := layout.root_of(private):
                commons[private] = layout.common_of(root, private + b"/HEAD")
        for private, common in commons.items():
            with suppress(Unsupported):
                repo = repos[common] = repos.get(common) or RepositoryChanges(layout, common, ())
                if (top := layout.top_of(common, private)) is not None:
                    objects = self._objects.get(repo) or Objects(repo, self._new_path)
                    yield WorkTree(top, private, repo, objects, project)

    def has_merged(self, repo: RepositoryChanges) -> bool:
        """Whether the last plan left nothing of this repository waiting."""
        merged = (each for root in self._results for each in root.repos)
        stuck = (root.path for root in self._roots.roots if root.problem)
        if repo not in self._objects:
            return enclosing(repo.common, set(stuck)) is None
        return repo not in self.waiting and repo in merged

    def settled(self) -> Iterator[Edit]:
        """The edits that mark the session's refs, HEAD and index as published, and keep them."""
        layout = self._roots.layout
        for root, out in self._results.items():
            commons = {repo.common for repo in root.repos if repo not in self.waiting}
            for path, _, now, _, _ in root.changes:
                common = layout.common_of(root.path, path)
                is_state = common in commons and layout.role(common, path)[0] in _STATE
                if now and is_state and path not in out.kept:
                    yield Settle(path, self._detached(now))

    def fingerprints(self) -> list[bytes]:
        stuck = (repr(held).encode(errors="backslashreplace") for held in self._stuck())
        return [*filter(None, map(fingerprint, self._repos)), *stuck]

    def prepare(self, staging: Staging) -> None:
        for repo in self._repos:
            if repo.unfinished:
                raise unfinished(repo)
        with closing(Tree(staging.project.root)) as tree:
            for root in self._roots.roots:
                try:
                    for repo in root.repos:
                        if repo.pending or repo.replacements:
                            self._objects[repo].stage(staging, TreeReader.of_project(tree))
                except Unsupported as problem:
                    self._unstaged[root] = str(problem)

    def plan(
        self, tree: Tree, staging: Staging, session: str, allow_hooks: bool, skip: Collection[bytes]
    ) -> GitPlan:
        skipped = set(skip)
        roots = [root for root in self._roots.roots if enclosing(root.path, skipped) is None]
        plan = self._merge(roots, tree, session, allow_hooks)
        results = {
            root: out
            for root, out in self._results.items()
            if out.writes or any(repo.large_files for repo in root.repos)
        }
        steps = tuple(step for out in results.values() for step in out.steps(staging))
        locks = tuple(path for out in results.values() for path in out.lock_files())
        published = (c for root, out in results.items() for c in _published(self._ready(root), out))
        point("git.planned")
        return plan._replace(steps=steps, lock_files=locks, published=tuple(published))

    def after_commit(self, frozen: Collection[bytes], *, running: bool) -> list[Edit]:
        """The edits that show the project's state in each merged root, with what was held back."""
        edits: list[Edit] = []
        for root, out in self._results.items():
            if root.path not in frozen:
                edits += Revert(root.path), Thaw(root.path)
            else:
                # A running git may be about to name an object that it has just written.
                edits += _thaw(root, keep_objects=running or out.keeps_objects)
            edits += self._puts(out.kept, out)
        return edits

    def sync(
        self, tree: Tree, session: str, frozen: Collection[bytes]
    ) -> tuple[GitPlan, list[Edit]]:
        """A sync's plan, and the edits that put the session's git work on top of the project's."""
        ready, notes = [], []
        for root in self._roots.roots:
            if name := next(filter(None, (repo.unfinished for repo in root.repos)), None):
                notes.append(f"{printable(root.path)} was not synced: a {name} is unfinished")
            elif root.path in frozen and not root.removals and tree.look(root.path):
                ready.append(root)
        plan = self._merge(ready, tree, session, allow_hooks=False)
        edits: list[Edit] = []
        for root, out in self._results.items():
            needed = out.keeps_objects or any(repo.pending for repo in root.repos)
            edits += [*_thaw(root, keep_objects=needed), *self._puts(out.writes | out.kept, out)]
        return plan._replace(held_back=(), notes=(*notes, *plan.notes)), edits

    def after_sync(self) -> Iterator[Edit]:
        """The edits that restore what the merge saw, if the project moved before the new freeze.

        Otherwise the session's values would pass for changes from the later state.
        """
        frozen = TreeReader.of_base(self._view, ())
        for out in self._results.values():
            for path, seen in out.theirs.contents.items() if out.writes else ():
                if frozen.read(path) != seen:
                    # One that both sides removed, such as a table, needs an entry for its base.
                    is_gone = not frozen.look(path) and out.writes.get(path, b"") is None
                    if is_gone or (path not in out.writes and path not in out.kept):
                        yield Put(path, self._detached(seen), 0)
                    yield Settle(path, self._detached(seen))
                    yield from [Put(path, None)] * is_gone

    def _merge(self, roots: list[Root], tree: Tree, session: str, allow_hooks: bool) -> GitPlan:
        held = list(self._roots.held_back)
        self._results = {}
        for root in roots:
            out = MergeResult(root.path, TreeReader.of_project(tree))
            try:
                if problem := root.problem or self._unstaged.get(root):
                    raise Unsupported(problem)
                for repo in self._ready(root):
                    self._merge_repository(repo, out, session, allow_hooks)
                out.check()
            except Unsupported as problem:
                held.append(Held(root.path, "git_unsupported", str(problem)))
            else:
                self._results[root] = out
        results = self._results.values()
        return GitPlan(
            held_back=(*held, *(item for out in results for item in out.held_back)),
            parked=tuple(parked for out in results for parked in out.parked),
            notes=tuple(note for out in results for note in out.notes),
            outrun=tuple(name for out in results for name in out.outrun),
            moves=tuple(move for out in results for move in out.moves.values()),
        )

    def _ready(self, root: Root) -> list[RepositoryChanges]:
        return [repo for repo in root.repos if repo not in self.waiting]

    def _merge_repository(
        self, repo: RepositoryChanges, out: MergeResult, session: str, allow: bool
    ) -> None:
        if not fingerprint(repo) and not repo.settings and not repo.files:
            return
        if not repo.is_new and out.theirs.look(repo.common + b"/HEAD") is None:
            raise Unsupported(f"{printable(repo.common)} is gone from the project")
        config = out.theirs.read(repo.common + b"/config")
        if repo.is_new and config and Config(config).object_format != repo.object_format:
            raise Unsupported("the project has since got a repository with another object format")
        objects = self._objects[repo]
        RefMerge(repo, out, session, objects.lost).merge(allow_hooks=allow, apart=self.apart)
        merge_files(repo, out, objects.cut_at, allow_hooks=allow)
        out.objects |= objects.staged

    def stuck_roots(self) -> list[bytes]:
        return [root.path for root in self._roots.roots if root.problem or root in self._unstaged]

    def _stuck(self) -> list[Held]:
        problems = ((root.path, root.problem) for root in self._roots.roots)
        stuck = [Held(path, "git_unsupported", problem) for path, problem in problems if problem]
        return stuck + self._roots.held_back

    def _puts(self, contents: dict[bytes, Content], out: MergeResult) -> Iterator[Edit]:
        for path, content in sorted(contents.items()):
            yield Put(path, self._detached(content))
        for path, base in out.kept_bases.items():
            yield Settle(path, self._detached(base))

    def _detached(self, content: Content) -> Version | None:
        """A version with its own copy of the bytes, which outlives the thaw."""
        if isinstance(content, bytes):
            return written_version(self._new_path(), content)
        if content is None or content.kind is not Kind.FILE:
            return content
        copy = self._new_path()
        copy_out(content, copy)
        return content._replace(source=copy, hold=Hold.STABLE, stamp=None)


def _published(repos: list[RepositoryChanges], out: MergeResult) -> Iterator[GitChange]:
    for change in (change for repo in repos for change in describe(repo)):
        if (os.fsencode(change.repository), change.name.encode()) not in out.declined:
            yield change._replace(held_back=None)
    for parked in out.parked:
        yield GitChange(parked.repository, "ref", parked.kept_as, None, parked.id)


def _thaw(root: Root, *, keep_objects: bool) -> Iterator[Edit]:
    """The edits that thaw a root.

    What the session deleted from an object store always returns: the project may need it.
    """
    reverted: set[bytes] = set()
    for change in root.changes:
        live = frozen_by(change.path, [root.path]) is None
        added = change.now and (change.base is None or change.now.kind is Kind.DIRECTORY)
        if live and not (keep_objects and added) and enclosing(change.path, reverted) is None:
            reverted.add(change.path)
            yield Revert(change.path)
    yield Thaw(root.path)


def unfinished(repo: RepositoryChanges) -> ConflictError:
    name = repo.unfinished or ""
    how = _HOW_TO_FINISH.get(name, f"Finish it, or run `git {name} --abort`")
    why = f"git has an unfinished {name} in {printable(repo.common)}, so nothing was committed"
    return ConflictError(
        why,
        f"{how} in the session, then commit again.",
        CommitResult(conflicts=(Conflict(".git", Reason.GIT, why),)),
    )
