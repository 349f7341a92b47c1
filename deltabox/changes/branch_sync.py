"""Syncing a session with a branch that the project has not checked out.

The branch's files are merged into the session's, with sidecars for what does not merge, and then
the commits are replayed. The baseline stays, and the project is not looked at.
"""

import os
from collections.abc import Iterator

from deltabox.changes import ledger as ledgers
from deltabox.changes.approval import Approval
from deltabox.changes.base import placing
from deltabox.changes.changeset import ChangeSet, collect, identity
from deltabox.changes.conflicts import conflict_of, detail_of
from deltabox.changes.ledger import SIDECAR_SUFFIX, remove_sidecars, sidecar_fits
from deltabox.changes.merge import FileMerger, Unmergeable
from deltabox.changes.own_work import OwnWork
from deltabox.changes.rebase import Rebase, commit_message, with_uncommitted
from deltabox.changes.strategy import Strategy
from deltabox.changes.survey import Contest, Surveyor, is_settled_by_edit, reason_of
from deltabox.errors import ConflictError
from deltabox.faults import point
from deltabox.git.branches import WorkTree
from deltabox.git.checkouts import Checkouts, Files
from deltabox.git.rewrite import based_on, missing_objects
from deltabox.git.tree_reader import TreeReader
from deltabox.results import CommitResult, HeldBack, names
from deltabox.text import printable
from deltabox_fs.content import digested
from deltabox_fs.paths import above_all, ancestors, parent
from deltabox_fs.version import Stale, Version, is_directory, is_leaf, same
from deltabox_fs.view import Change, Edit, Put, Settle


class BranchSync:
    """Moves the session's work onto the commit `onto`, which may be the one that it stands on."""

    def __init__(
        self, surveyor: Surveyor, tree: WorkTree, onto: bytes | None, strategy: Strategy
    ) -> None:
        self._surveyor, self._workspace = surveyor, surveyor.workspace
        self._tree, self._onto, self._strategy = tree, onto, strategy
        self._rebase = Rebase(surveyor, tree, onto, strategy.squash)
        self._checkouts = Checkouts(tree, surveyor.scratch.name)
        self.edits: list[Edit] = []  # to the files
        self.tip = tree.commits[1]
        self.committed: list[Change] = []  # the changes that `tip` holds, after a `message`
        self.held_back: list[HeldBack] = []

    def run(
        self, changes: ChangeSet, message: str | None = None, approval: Approval | None = None
    ) -> CommitResult:
        """Sync. With `message`, the uncommitted work becomes a commit too. Raises Unsupported."""
        result = self._merge_files(changes)
        if result.conflicts:
            return result
        rebase, tree, workspace = self._rebase, self._tree, self._workspace
        self.tip = rebase.commits()
        if message is not None:
            self._commit_the_rest(message, approval)
        if self.tip and (self._onto, self.tip) != tree.commits[:2]:
            side = tree.repo.base
            if self._onto and self._onto != tree.commits[0]:
                index = self._checkouts.index(self._onto)
                side = TreeReader(lambda _: index, lambda _: ())
            keeps_staged = message is None and self._strategy.squash is None
            rewrite = rebase.rewrite(self.tip, side, keeps_staged=keeps_staged)
            objects = missing_objects(workspace.view, tree) if workspace.backend.copies else ()
            point("rebase.replayed")
            workspace.view.update([*objects, *rewrite.edits(running=bool(workspace.running()))])
            point("rebase.rewritten")
        ledger = ledgers.load(workspace.paths)
        ledgers.forget(workspace.paths, ledger._replace(files_at=None, unmerged={}), ())
        return result._replace(notes=(*result.notes, *rebase.replay.notes))

    def _commit_the_rest(self, message: str, approval: Approval | None) -> None:
        trees = self._rebase.trees
        with collect(self._workspace) as changes:
            if approval:
                approval.allow(self.edits)
                approval.check(changes)
            work = OwnWork(self._surveyor, changes, self._tree, trees)
            old = trees.tree_of(self.tip)
            new = with_uncommitted(work, trees, self._onto, old)
            if new != old and self._strategy.squash is None:
                parents = [self.tip] if self.tip else []
                self.tip = trees.committer.commit(new, parents, commit_message(message))
            elif new != old:  # a command has written since the squash
                raise Stale(self._tree.top)
            if approval:
                approval.allow((), [self.tip] if self.tip else [])
            self.held_back = work.held_back
            held = {os.fsencode(each.path) for each in work.held_back}
            self.committed = [
                change
                for change in changes.changes
                if held.isdisjoint((change.path, *ancestors(change.path)))
            ]

    def _merge_files(self, changes: ChangeSet) -> CommitResult:
        surveyor, workspace, onto = self._surveyor, self._workspace, self._onto
        ledger = surveyor.ledger
        files_at = ledger.files_at.encode() if ledger.files_at else self._tree.commits[0]
        if onto is None or (onto == files_at and not ledger.files_at):
            return CommitResult()
        (moved,) = self._rebase.trees.differences((files_at, onto))
        paths = {p for p, blobs in moved.items() if not any(b and b.is_submodule for b in blobs)}
        paths = {p for p in (*paths, *ledger.unresolved) if not workspace.rules.absent(p, False)}
        theirs = {p: v and digested(v) for p, v in self._checkouts.files(onto, paths).items()}
        merge = _Merge(surveyor, changes, theirs, self._strategy)
        self._rebase.before_merging({path: merge.listed[path].now for path in merge.contested})
        forward = placing(workspace.view, self._checkouts, merge.forwarded, merge.tokens)
        self.edits = [*forward, *merge.edits()]
        # First, so that a kill cannot leave the files ahead of the record. It then merges again.
        noted = surveyor.ledger._replace(files_at=files_at.decode() if files_at else None)
        ledgers.save(workspace.paths, noted)
        workspace.view.update(self.edits)
        point("branch.merged")
        surveyor.ledger = noted._replace(files_at=onto.decode(), unresolved=merge.unresolved)
        ledgers.forget(workspace.paths, surveyor.ledger, ())
        return CommitResult(
            conflicts=tuple(conflict_of(surveyor, contest) for contest in merge.left),
            merged=names(merge.merged),
            overridden=names(merge.overridden),
            fast_forwarded=names(merge.forwarded),
        )


class _Merge:
    """The merge of a branch's changed files, `theirs`, into the session's."""

    def __init__(
        self, surveyor: Surveyor, changes: ChangeSet, theirs: Files, strategy: Strategy
    ) -> None:
        self._surveyor, self._theirs, self._strategy = surveyor, theirs, strategy
        self._view = surveyor.workspace.view
        self.listed = {change.path: change for change in changes.changes}
        self.tokens = {c.path: c.token for c in (*changes.changes, *changes.unchanged)}
        self.contested = sorted(theirs.keys() & self.listed.keys())
        self.forwarded = {path: new for path, new in theirs.items() if path not in self.listed}
        self.merged: list[bytes] = []
        self.overridden: list[bytes] = []
        self.left: list[Contest] = []
        self.unresolved: dict[bytes, ledgers.Unresolved] = {}

    def edits(self) -> Iterator[Edit]:
        self._require_room()
        workspace, records = self._surveyor.workspace, self._surveyor.ledger.unresolved
        merger = FileMerger(workspace, self._surveyor.scratch, self.contested)
        for path in self.contested:
            change, theirs, record = self.listed[path], self._theirs[path], records.get(path)
            if record and is_settled_by_edit(workspace, change, record):
                change, record = change._replace(base=record.theirs), None
            if same(change.base, theirs) or same(change.now, theirs):
                yield Settle(path, theirs)
            else:
                yield from self._decide(change, theirs, record, merger)
        yield from remove_sidecars(self._view, records.keys() - self.unresolved.keys())

    def _decide(
        self,
        change: Change,
        theirs: Version | None,
        record: ledgers.Unresolved | None,
        merger: FileMerger,
    ) -> Iterator[Edit]:
        path, base, now = change[:3]
        workspace, strategy, why = self._surveyor.workspace, self._strategy, ""
        if now and theirs and strategy.merge and (strategy.ours or not record):
            try:
                merged = merger.merge(path, base, now, theirs, prefer_ours=strategy.ours)
            except Unmergeable as failure:
                why = str(failure)
            else:
                (self.overridden if merged.overrode else self.merged).append(path)
                yield from based_on(path, theirs, merged.version, change.token)
                return
        if strategy.ours and theirs:
            self.overridden.append(path)
            yield Settle(path, theirs)
            return
        contest = Contest(change, theirs, reason_of(base, now, theirs), base, unresolved=True)
        self.left.append(contest)
        if record and same(record.theirs, theirs):
            self.unresolved[path] = record
            return
        detail = detail_of(contest).replace("in the project", "on the branch")
        has_sidecar = bool(theirs and sidecar_fits(path) and self._view.look(parent(path)))
        self.unresolved[path] = ledgers.Unresolved(
            contest.reason,
            f"{detail}, and {why}" if why else detail,
            identity(base),
            identity(now),
            ledgers.keep(workspace.paths, theirs),
            has_sidecar,
        )
        if base != self.listed[path].base:
            yield Settle(path, base)
        yield from [Put(path + SIDECAR_SUFFIX, theirs)] * has_sidecar

    def _require_room(self) -> None:
        """Refuse if one side has a file where the other has a directory with work in it."""
        arriving = {path for path, version in self._theirs.items() if version}
        own = {path for path, change in self.listed.items() if is_leaf(change.now)}
        below = above_all(own)
        below |= {path for path, change in self.listed.items() if is_directory(change.now)}
        above = above_all(arriving)
        if clashes := (arriving & below) | (own & above):
            raise ConflictError(
                f"nothing was published: {printable(min(clashes))} is a file on one side, "
                "and a directory on the other",
                "Rename it in the session, or publish to a new branch.",
                CommitResult(),
            )
