"""Work trees in which the project and the session are on different branches.

What a session has committed belongs to its branch, and what it has not was made for that branch.
So where the project has another one checked out, the refs are published and the files are not.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from deltabox.git.attributes import Attributes, check_out_in_session
from deltabox.git.changes import RepositoryChanges
from deltabox.git.merge import RefMerge
from deltabox.git.merge_result import MergeResult
from deltabox.git.objects import Blob, Objects, blob_of
from deltabox.git.tree_reader import Refs, TreeReader
from deltabox.policy.model import RunConfined
from deltabox.results import HeldBack
from deltabox.text import printable
from deltabox_fs.content import digested
from deltabox_fs.git import Unsupported, refs
from deltabox_fs.git.index import Entry, Index
from deltabox_fs.git.refs import Value
from deltabox_fs.paths import ancestors, enclosing, parent
from deltabox_fs.version import Kind, Version, is_directory, is_file
from deltabox_fs.view import Change

_OLD, _OURS, _THEIRS = range(3)


class WorkTree:
    """One work tree of the project, with its HEAD in the base, the session and the project."""

    def __init__(
        self,
        top: bytes,
        private: bytes,
        repo: RepositoryChanges,
        objects: Objects,
        project: TreeReader,
    ) -> None:
        self.top, self.private, self.repo = top, private, repo
        self.objects, self.project = objects, project
        self._refs = repo.old_refs, repo.new_refs, Refs(project, repo.common)
        self.old, self.ours, self.theirs = (side.head(private) for side in self._refs)

    @property
    def project_refs(self) -> Refs:
        return self._refs[_THEIRS]

    @property
    def commits(self) -> tuple[Value, ...]:
        """The commit that HEAD is at in the base, the session and the project."""
        return tuple(side.resolve(side.head(self.private)) for side in self._refs)

    @property
    def differs(self) -> bool:
        """Whether the session and the project are on different branches, or one is detached."""
        heads = self.old, self.ours, self.theirs
        return None not in heads and self.ours != self.theirs and not all(map(refs.is_id, heads))

    @property
    def has_moved(self) -> bool:
        """Whether the project has moved HEAD, or a ref that the session has moved elsewhere."""
        old, _, theirs = self._refs
        if self.old and (self.theirs, theirs.resolve(self.theirs)) != (
            self.old,
            old.resolve(self.old),
        ):
            return True
        return any(theirs.value(name) not in values for name, values in self.repo.refs.items())

    def is_apart(self, has_stayed: Callable[[], bool]) -> bool:
        """Whether the session has moved its HEAD to a commit that the project cannot follow."""
        repo = self.repo
        if repo.old_refs.resolve(self.old) == repo.new_refs.resolve(self.ours):
            return self.theirs != self.old and has_stayed()
        trial = RefMerge(repo, MergeResult(repo.common, self.project), "", set())
        try:
            return not repo.unfinished and self.private not in trial.decide(repo.refs)
        except Unsupported:
            return True

    def describe(self) -> str:
        where = f" in {printable(self.top)}" if self.top else ""
        return f"the project is on {_name(self.theirs)}{where}, not on {_name(self.ours)}"

    def has_committed(self, change: Change) -> bool:
        """Whether checking out the session's HEAD would make this change."""
        name, now = self.inner(change.path), change.now
        try:
            if now is None:
                tracked = any(name in self._tracked[side] for side in (_OLD, _THEIRS))
                return tracked and name not in self._tracked[_OURS]
            if is_directory(now):
                is_new = not is_directory(change.base)
                return is_new and name in self._tracked[_OURS] and name not in self._trees[_OURS]
            blob = self._trees[_OURS].get(name)
            return blob is not None and (
                blob == blob_of(now, self.repo.object_format) or self._is_clean(name, blob, now)
            )
        except Unsupported:
            return False

    def committed_base(
        self, change: Change, new_path: Callable[[], bytes], run: RunConfined | None
    ) -> Version | None:
        """The file as the session's git commit has it, if that commit changed it."""
        name = self.inner(change.path)
        try:
            blob = self._trees[_OURS].get(name)
            if blob is None or not blob.is_file or blob == self._trees[_OLD].get(name):
                return None
            found = Attributes(self.repo.layout.path_map.project).of(change.path)
            source = new_path()
            if not (
                run and found.is_converted and check_out_in_session(run, found, blob.id, source)
            ):
                self.objects.git.run("cat-file", "blob", blob.id, into=source)
        except Unsupported:
            return None
        st, like = os.stat(source), change.now if is_file(change.now) else None
        mode = like.mode if like and like.mode & 0o100 == blob.mode & 0o100 else blob.mode & 0o777
        return digested(Version(Kind.FILE, mode, st.st_size, st.st_mtime_ns, source=source))

    def _is_clean(self, name: bytes, blob: Blob, now: Version) -> bool:
        """Whether the index says that a file is this blob, as after a git filter."""
        object_format = self.repo.object_format
        entries = [Entry.of(raw, object_format) for raw in self.index.entries.get(name, ())]
        staged = [(each.id, each.stamp.size, each.stamp.mtime_ns) for each in entries]
        is_executable = bool(blob.mode & 0o100)
        return (
            is_file(now)
            and staged == [(blob.id, now.size, now.mtime_ns)]
            and now.mtime_ns < self.index.mtime_ns
            and is_executable == bool(now.mode & 0o100)
        )

    @cached_property
    def index(self) -> Index:
        return self.repo.ours.index(self.private, self.repo.object_format)

    @cached_property
    def _trees(self) -> list[dict[bytes, Blob]]:
        return [self.objects.tree(commit) if commit else {} for commit in self.commits]

    @cached_property
    def _tracked(self) -> list[set[bytes]]:
        folders = [set(map(parent, tree)) for tree in self._trees]
        return [
            each.union(tree, *map(ancestors, each))
            for each, tree in zip(folders, self._trees, strict=True)
        ]

    def inner(self, path: bytes) -> bytes:
        return path[len(self.top) :].lstrip(b"/")


class Branches:
    """The session's changes, sorted by whether their work tree is on the session's branch."""

    def __init__(
        self, trees: Sequence[WorkTree], changes: Sequence[Change], has_stayed: Callable[[], bool]
    ) -> None:
        differing = [tree for tree in trees if tree.differs]
        self.apart = [tree for tree in differing if tree.is_apart(has_stayed)]
        self._switched = [t for t in differing if t not in self.apart and t.theirs != t.old]
        # A work tree of the same repository goes its own way. Any other inside one waits with it.
        repos = {tree.repo for tree in self.apart}
        self._trees = {t.top: t for t in trees if t.repo in repos}
        self.waiting = {t.repo for t in trees if self._apart_at(t.top)} - repos
        self.committed: list[Change] = []
        self.uncommitted: list[Change] = []
        self.free: list[Change] = []
        for change in changes:
            if (tree := self._apart_at(change.path)) is None:
                self.free.append(change)
            else:
                (self.committed if tree.has_committed(change) else self.uncommitted).append(change)

    def held_back(self, changes: Sequence[Change]) -> Iterator[HeldBack]:
        paths = {change.path for change in changes}
        for path in sorted(paths):
            if parent(path) not in paths and (tree := self._apart_at(path)):
                yield HeldBack(os.fsdecode(path), "git_branch", tree.describe())

    def committed_bases(
        self, new_path: Callable[[], bytes], run: RunConfined | None
    ) -> dict[bytes, Version]:
        """The bases of the uncommitted changes that a git commit of the session wrote."""
        found = {}
        for change in self.uncommitted:
            tree = self._apart_at(change.path)
            if tree and (base := tree.committed_base(change, new_path, run)):
                found[change.path] = base
        return found

    def crossings(self, paths: Sequence[bytes]) -> Iterator[str]:
        """A note for each work tree that gets these files although it has switched branch."""
        for tree in self._switched:
            if any(enclosing(path, {tree.top}) is not None for path in paths):
                yield f"{tree.describe()}: the session's files are uncommitted changes there"

    def _apart_at(self, path: bytes) -> WorkTree | None:
        top = enclosing(path, self._trees) if self.apart else None
        return self._trees[top] if top is not None and self._trees[top] in self.apart else None


def _name(head: Value) -> str:
    if branch := refs.target(head):
        return "branch " + printable(branch.removeprefix(b"refs/heads/"))
    return f"a detached HEAD at {(head or b'')[:10].decode()}"
