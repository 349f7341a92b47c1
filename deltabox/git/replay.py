"""Replaying a session's git commits on another commit.

Each commit is merged with the new tip as a whole, from where the two parted, and not as a patch on
the one before. That is one run of git for all of them, and it is the merge that the session's files
get, so the last commit agrees with the files. A merge commit keeps its other parents.
"""

import os
from collections.abc import Collection
from functools import cached_property

from deltabox.errors import ConflictError
from deltabox.git.commits import Commit, read_commits
from deltabox.git.scratch_repository import lines
from deltabox.git.trees import Blobs, Merge, Trees
from deltabox.results import CommitResult, Conflict, Reason
from deltabox.text import printable


class Replay:
    """The session's commits after `start` and up to `end`, and what they become on `onto`.

    None stands for a branch with no commit yet. A change to a path in `remade` never merges.
    """

    def __init__(
        self,
        trees: Trees,
        start: bytes | None,
        end: bytes | None,
        onto: bytes | None,
        remade: Collection[bytes] = (),
    ) -> None:
        self.trees, self._committer = trees, trees.committer
        self.start, self.end, self.onto = start, end, onto
        self._remade = remade
        self.notes: list[str] = []

    @cached_property
    def contested(self) -> set[bytes]:
        """The paths in which the commits, taken together, are in conflict with `onto`."""
        if not self._must_move:
            return set()
        old, new = (self.trees.listing(commit, self._remade) for commit in (self.start, self.end))
        return self._merges[-1].contested | {path for path in new if new[path] != old[path]}

    def require_steps(self) -> None:
        """Raise ConflictError if a commit has a conflict that a later one takes back."""
        for commit, merge in zip(self._chain, self._merges, strict=False):
            if passing := merge.contested - self.contested:
                raise _step_conflict(commit, passing)

    def refusal(self, paths: Collection[bytes]) -> ConflictError:
        """The error for contested paths whose conflict only uncommitted work takes back."""
        pairs = zip(self._chain, self._merges, strict=True)
        return _step_conflict(next(c for c, m in pairs if min(paths) in m.contested), paths)

    @staticmethod
    def submodule_conflict(paths: Collection[bytes]) -> ConflictError:
        detail = "both sides have moved this submodule"
        conflicts = (Conflict(os.fsdecode(path), Reason.GIT, detail) for path in sorted(paths))
        return ConflictError(
            f"nothing was published: both sides have moved the submodule {printable(min(paths))}",
            "Publish to a new branch with --branch NAME, and merge that with git.",
            CommitResult(conflicts=tuple(conflicts)),
        )

    def commits(self, settled: Blobs) -> bytes | None:
        """Make the commits, and return the last. `settled` has each contested path's result."""
        if not self._chain:
            return self.end if self.onto == self.start else self.onto
        if not self._must_move:
            return self._signed()
        self.require_steps()
        trees, chain, tip = self.trees, self._chain, self._tip
        assert tip is not None
        own = trees.differences(*((_parent(c), c.id) for c in chain)) if settled else []
        last = {path: step for step, changed in enumerate(own) for path in changed}
        untouched = trees.listing(tip.id, settled)
        made, tree = tip.id, tip.tree
        for step, (commit, merge) in enumerate(zip(chain, self._merges, strict=True)):
            final = {
                path: blob
                for path, blob in settled.items()
                if step >= last.get(path, 0) or blob == untouched[path]
            }
            new = trees.edited(merge.tree, self._for_now(merge, final) | final)
            others = commit.parents[1:]
            if others and self.start and not trees.is_ancestor(self.start, tip.id):
                others = ()  # they would bring in the history of a base, without its content
            if new != tree or others or commit.tree == trees.tree_of(_parent(commit)):
                made = self._committer.commit(new, (made, *others), commit.message, commit)
            else:
                self.notes.append(f"{_named(commit)} was dropped: nothing is left of its change")
            tree = new
        if not settled:
            trees.note_replaced(commit.id for commit in chain)
        return made

    def merged_tree(self, settled: Blobs) -> bytes:
        """The tree that the last commit would have."""
        if not self._must_move:
            return self.trees.tree_of(self.end if self._chain else self.onto)
        merge = self._merges[-1]
        return self.trees.edited(merge.tree, dict.fromkeys(merge.conflicts) | settled)

    def squashed(self, tree: bytes, message: bytes) -> bytes | None:
        """One commit of `tree` on `onto`, unless that has this tree already."""
        if tree == self.trees.tree_of(self.onto):
            return self.onto
        parents = (self.onto,) if self.onto else ()
        if [(c.tree, c.parents, c.message) for c in self._chain] == [(tree, parents, message)]:
            return self._signed()
        return self._committer.commit(tree, parents, message)

    @cached_property
    def _commits(self) -> list[Commit]:
        """The commits that `onto` lacks, oldest first, and then `onto`."""
        ids = []
        if self.end and self.end != self.start:
            asked = lines([self.end, *(b"^" + each for each in (self.start, self.onto) if each)])
            ids = self.trees.git.run("rev-list", "--first-parent", "--stdin", text=asked).split()
        return read_commits(self.trees.git, [*reversed(ids), *filter(None, [self.onto])])

    @cached_property
    def _own(self) -> Collection[bytes]:
        """The commits that the session made, and did not fetch or find in the project."""
        asked = lines([self._chain[-1].id, *(b"^" + tip for tip in self.trees.known_tips())])
        return set(
            self.trees.git.run("rev-list", "--ignore-missing", "--stdin", text=asked).split()
        )

    @property
    def _chain(self) -> list[Commit]:
        return self._commits[:-1] if self.onto else self._commits

    @property
    def _tip(self) -> Commit | None:
        return self._commits[-1] if self.onto else None

    @property
    def _must_move(self) -> bool:
        if self.onto in (None, self.start) or not self._chain:
            return False
        return not any(self.onto in commit.parents for commit in self._chain)

    @cached_property
    def _merges(self) -> list[Merge]:
        if not self._must_move or self._tip is None:
            return []
        # With `start` as a parent, git counts only what the session did since as its side.
        parents = [self._tip.id, *filter(None, [self.start])]
        joined = self._committer.scaffold(self._tip.tree, parents)
        return self.trees.merge(joined, [commit.id for commit in self._chain])

    def _for_now(self, merge: Merge, final: Blobs) -> Blobs:
        """A file's conflict, before the last commit that changes it: the session's lines win."""
        return {
            path: self.trees.merge_file((base, ours, theirs), prefer_first=True)
            if path in merge.contested
            else None
            for path, (base, theirs, ours) in merge.conflicts.items()
            if path not in final
        }

    def _signed(self) -> bytes:
        """The tip of commits that need no move, made again from the first without a signature."""
        made = None
        for commit in self._chain if self._committer.signs else ():
            if made or (not commit.is_signed and commit.id in self._own):
                parents = (made, *commit.parents[1:]) if made else commit.parents
                made = self._committer.commit(commit.tree, parents, commit.message, commit)
        return made or self._chain[-1].id


def _parent(commit: Commit) -> bytes | None:
    return commit.parents[0] if commit.parents else None


def _named(commit: Commit) -> str:
    return f"the git commit {commit.id[:10].decode()} ({printable(commit.subject[:72])})"


def _step_conflict(commit: Commit, paths: Collection[bytes]) -> ConflictError:
    detail = f"{_named(commit)} has a conflict here"
    conflicts = tuple(Conflict(os.fsdecode(path), Reason.GIT, detail) for path in sorted(paths))
    more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
    return ConflictError(
        f"nothing was published: the session's work merges as a whole, but {_named(commit)} "
        f"cannot be replayed, as it is in conflict in {printable(min(paths))}{more}",
        "To land all of the work as one git commit, commit with --squash -m TEXT.",
        CommitResult(conflicts=conflicts),
    )
