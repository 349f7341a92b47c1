"""`--rebase` and `--squash`: replaying a session's git commits inside it, as its files are synced.

A conflict is met in the files first. While one is unresolved the commits stay as they are, and the
replay that follows takes what the file then holds.
"""

import os
from collections.abc import Callable, Mapping, Sequence

from deltabox.changes import ledger as ledgers
from deltabox.changes.changeset import ChangeSet, collect
from deltabox.changes.own_work import OwnWork
from deltabox.changes.strategy import Replayed
from deltabox.changes.survey import Survey, Surveyor
from deltabox.errors import BusyError
from deltabox.faults import point
from deltabox.git.branches import WorkTree
from deltabox.git.host import using_git
from deltabox.git.merge import operations
from deltabox.git.objects import Blob
from deltabox.git.publisher import unfinished
from deltabox.git.ref_moves import log_line
from deltabox.git.replay import Replay
from deltabox.git.restage import restaged
from deltabox.git.rewrite import Rewrite
from deltabox.git.tree_reader import TreeReader
from deltabox.git.trees import Blobs, Trees
from deltabox.results import CommitResult
from deltabox.text import printable
from deltabox_fs.git import refs
from deltabox_fs.paths import join, within
from deltabox_fs.version import Version


class Rebase:
    """The replay of one work tree's commits on `onto`. `squash` is a message to make them one."""

    def __init__(
        self, surveyor: Surveyor, tree: WorkTree, onto: bytes | None, squash: str | None
    ) -> None:
        if tree.repo.unfinished:
            raise unfinished(tree.repo)
        self._surveyor, self.tree, self._squash = surveyor, tree, squash
        self.trees = Trees(tree, surveyor.scratch.name)
        noted = surveyor.ledger.unmerged.items()
        remade = [tree.inner(p) for p, each in noted if each.is_remade and within(p, tree.top)]
        self.replay = Replay(self.trees, tree.commits[0], tree.commits[1], onto, remade)

    def before_merging(self, merging: Mapping[bytes, Version | None]) -> None:
        """Note the session's files that are about to be merged, where its commits conflict too."""
        surveyor, replay = self._surveyor, self.replay
        if self._squash is None and not replay.contested:
            replay.require_steps()
        files = {join(self.tree.top, path): path for path in replay.contested}
        files = {path: inner for path, inner in files.items() if path in merging}
        committed, unmerged = (
            self.trees.listing(replay.end, files.values()),
            surveyor.ledger.unmerged,
        )
        for path, inner in files.items():
            if path not in unmerged or unmerged[path].committed != _id(committed[inner]):
                kept = ledgers.keep(surveyor.workspace.paths, merging[path])
                unmerged = {**unmerged, path: ledgers.Unmerged(_id(committed[inner]), kept)}
        surveyor.ledger = surveyor.ledger._replace(unmerged=unmerged)

    def commits(self) -> bytes | None:
        """Make the commits, once the files are merged. Returns the last."""
        replay, trees = self.replay, self.trees
        if self._squash is None and not replay.contested:
            return replay.commits({})
        with collect(self._surveyor.workspace) as changes:
            work = OwnWork(self._surveyor, changes, self.tree, trees)
            settled = self._settled(work) if replay.contested else {}
            if self._squash is None:
                return replay.commits(settled)
            tree = with_uncommitted(work, trees, replay.onto, replay.merged_tree(settled))
            return replay.squashed(tree, commit_message(self._squash))

    def rewrite(self, tip: bytes, side: TreeReader, *, keeps_staged: bool) -> Rewrite:
        """Move the session's HEAD to `tip`, and its base to `onto`, whose index `side` has."""
        tree, replay = self.tree, self.replay
        index = side.index(tree.private, tree.repo.object_format)
        is_split = any(name.startswith(b"sharedindex.") for name in side.names(tree.private))
        base_index = None if is_split else side.read(tree.private + b"/index")
        checkout = tree.repo.checkouts.get(tree.private)
        own = checkout.staged if checkout and keeps_staged else {}
        staged, contested = restaged(replay, tip, index, own)
        if contested:
            names = ", ".join(map(printable, sorted(contested)))
            replay.notes.append(f"the index keeps what was staged there for {names}")
        log = [log_line(replay.onto, tip, b"squash" if self._squash else b"rebase")]
        if replay.onto and replay.end != replay.onto:  # so that `BRANCH@{1}` is the old tip
            log.insert(0, log_line(replay.end, replay.onto, b"rebase (start)"))
        rewrite = Rewrite(tree, self.trees.new_path, self.trees.git.objects)
        assert tree.ours is not None
        rewrite.now.check_out(tree.ours, tip, log)
        rewrite.now.set_index(index.with_staged(staged))
        # A branch that the session has made must stay one that it has made.
        branch = refs.target(tree.ours)
        is_new = branch and tree.old != tree.ours and tree.project_refs.value(branch) is None
        rewrite.base.check_out(replay.onto if is_new and replay.onto else tree.ours, replay.onto)
        rewrite.base.set_index(base_index or index.with_staged({}))
        return rewrite

    def onto_checkout(self) -> bytes | None:
        """Replay on what the project has checked out. Returns the new tip, if HEAD has moved."""
        tree, replay, workspace = self.tree, self.replay, self._surveyor.workspace
        tip = self.commits()
        if tip is None or (tip, replay.onto) == (replay.end, replay.start):
            return None
        rewrite = self.rewrite(tip, tree.project, keeps_staged=self._squash is None)
        point("rebase.replayed")
        workspace.view.update(rewrite.edits(running=bool(workspace.running())))
        point("rebase.rewritten")
        ledgers.forget_unmerged(workspace.paths)
        return tip

    def _settled(self, work: OwnWork) -> Blobs:
        """What the commits are to have at each contested path: its file, less uncommitted work."""
        replay, trees, top = self.replay, self.trees, self.tree.top
        assert replay.onto is not None
        committed = trees.listing(replay.end, replay.contested)
        theirs = trees.listing(replay.onto, replay.contested)
        sides = (*committed.items(), *theirs.items())
        if modules := {path for path, blob in sides if blob and blob.is_submodule}:
            raise replay.submodule_conflict(modules)
        settled = work.files(replay.onto, replay.contested)
        if self._squash is not None:
            return settled
        unmerged = self._surveyor.ledger.unmerged
        noted = {path: each for path in settled if (each := unmerged.get(join(top, path)))}
        if undone := [p for p in settled if p not in noted and settled[p] != committed[p]]:
            raise replay.refusal(undone)
        # A later commit of the file has taken its uncommitted work in.
        before = {p: each.file for p, each in noted.items() if each.committed == _id(committed[p])}
        for path, blob in work.stored(replay.end, before).items():
            if blob and committed[path]:
                sides_ = blob, settled[path], committed[path]
                settled[path] = trees.merge_file(sides_, prefer_first=True)
        return settled


def needed(surveyor: Surveyor, changes: ChangeSet, squash: str | None) -> list[Rebase]:
    """A replay for each work tree with commits, or staged work, for the project's branch there.

    A submodule gets none, since the commits around it name its own.
    """
    found = []
    with using_git():
        for tree in changes.git.work_trees(surveyor.tree, (), with_own=squash is not None):
            start, end, onto = tree.commits
            squashed = squash if tree.top == b"" else None
            is_detached = all(map(refs.is_id, (tree.old, tree.ours, tree.theirs)))
            on_one_branch = is_detached or (tree.ours == tree.theirs and tree.ours is not None)
            checkout = tree.repo.checkouts.get(tree.private)
            has_work = end != start or (on_one_branch and checkout and checkout.staged)
            if squashed is None and (end == onto or not has_work or tree.repo.is_submodule):
                continue
            if tree.old == tree.ours and not on_one_branch:
                _require_at_rest(tree)  # a rebase there has detached HEAD
            if on_one_branch:
                _require_at_rest(tree)
                rebase = Rebase(surveyor, tree, onto, squashed)
                if squashed is not None or onto != start or rebase.trees.committer.signs:
                    found.append(rebase)
    return found


def replay_after(
    surveyor: Surveyor, rebases: Sequence[Rebase], survey: Survey, sync: Callable[[], CommitResult]
) -> Replayed:
    """Call `sync` for the files, and then replay the commits."""
    with using_git():
        for each in rebases:
            each.before_merging({c.change.path: c.change.now for c in survey.contests})
        result = sync()
        if result.conflicts or surveyor.ledger.stale:
            return Replayed(result, None)
        tips = {tip for each in rebases if (tip := each.onto_checkout())}
    notes = (note for each in rebases for note in each.replay.notes)
    return Replayed(result._replace(notes=(*result.notes, *notes)), tips)


def with_uncommitted(work: OwnWork, trees: Trees, clean: bytes | None, tree: bytes) -> bytes:
    """A tree that has the session's commits, with the rest of its work added."""
    (committed,) = trees.differences((clean, trees.committer.scaffold(tree, ())))
    return trees.edited(tree, work.uncommitted(clean, tree, committed))


def commit_message(text: str) -> bytes:
    return os.fsencode(text).replace(b"\r\n", b"\n").strip() + b"\n"


def _require_at_rest(tree: WorkTree) -> None:
    if operations(tree.project, tree.project_refs, tree.private):
        raise BusyError(
            "nothing was published: git has an unfinished merge or rebase in the project",
            "Finish it and try again, or publish to another branch with --branch NAME.",
        )


def _id(blob: Blob | None) -> str:
    return blob.id.decode() if blob else ""
