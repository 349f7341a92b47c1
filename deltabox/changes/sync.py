"""`sync`: take in the project's changes, merging those that meet the session's."""

import os
from collections.abc import Sequence

from deltabox.changes import ledger as ledgers
from deltabox.changes import other_branch
from deltabox.changes.baseline import advance, finish_interrupted, sync_git
from deltabox.changes.changeset import ChangeSet, identity, retrying, touched
from deltabox.changes.conflicts import conflict_of, descent_of, detail_of, refusal
from deltabox.changes.ledger import SIDECAR_SUFFIX, remove_sidecars, sidecar_fits
from deltabox.changes.merge import FileMerger, Merged, Unmergeable
from deltabox.changes.strategy import Replayed, Strategy, strategy_of
from deltabox.changes.survey import Contest, Survey, Surveyor, surveying
from deltabox.changes.workspace import Workspace
from deltabox.faults import point
from deltabox.results import CommitResult, Conflict, Reason, names
from deltabox.text import printable
from deltabox_fs.paths import parent
from deltabox_fs.version import Kind, Version, is_directory, is_file, same
from deltabox_fs.view import Change, Edit, Put, Settle

_ABOUT_ONE_FILE = {
    Reason.BOTH_MODIFIED,
    Reason.BOTH_ADDED,
    Reason.DELETED_IN_SESSION,
    Reason.TYPE_DIFFERS,
}


def sync(
    workspace: Workspace,
    *,
    merge: bool = True,
    ours: bool = False,
    keep_branch: bool = False,
    rebase: bool | None = None,
    squash: bool = False,
    message: str | None = None,
    branch: str | None = None,
) -> CommitResult:
    """Move the session to the project's last publication, merging where both changed a path.

    Raises ConflictError if a path stays unresolved. The rest of the sync is kept even so.
    `keep_branch` is for a sync before a commit. A session whose commits are for another branch than
    the project's then stays there, and one that stands on a commit joins the checkout.
    """
    finish_interrupted(workspace)
    strategy = strategy_of(
        workspace,
        merge=merge,
        ours=ours,
        rebase=rebase,
        squash=squash,
        message=message,
        branch=branch,
    )._replace(keep_branch=keep_branch)
    if not workspace.backend.private:
        return CommitResult()

    def attempt() -> CommitResult:
        if strategy.branch or ledgers.load(workspace.paths).base:
            from deltabox.changes import base, branch

            with surveying(workspace) as (surveyor, changes):
                if strategy.branch or not keep_branch:
                    return branch.sync_with_branch(surveyor, changes, strategy)
                base.join_checkout(workspace, surveyor.tree, changes, surveyor.scratch)
        with surveying(workspace) as (surveyor, changes):
            if not strategy.rebase or not (replayed := replay(surveyor, changes, strategy)):
                return catch_up(surveyor, changes, strategy)
            if replayed.tips is None or replayed.is_apart:
                return replayed.result
            with touched(workspace) as git:
                return sync_git(
                    workspace, changes._replace(git=git), surveyor.tree, replayed.result
                )

    result = retrying(attempt)
    if result.conflicts:
        raise refusal(workspace.paths.name, "synced, but not everything merged", result, strategy)
    return result


def replay(surveyor: Surveyor, changes: ChangeSet, strategy: Strategy) -> Replayed | None:
    """Sync the files and replay the commits. None, with nothing done, if no commit needs that."""
    from deltabox.changes import branch, rebase

    if replayed := branch.sync_apart(surveyor, changes, strategy):
        return replayed
    rebases = rebase.needed(surveyor, changes, strategy.squash)
    if not rebases or other_branch.branches_of(surveyor, changes, changes.git).apart:
        return None
    reconciler, survey = Reconciler(surveyor, strategy), surveyor.survey(changes.changes)
    replayed = rebase.replay_after(
        surveyor, rebases, survey, lambda: reconciler.run(changes, survey)
    )
    return replayed._replace(edits=reconciler.edits)


def catch_up(surveyor: Surveyor, changes: ChangeSet, strategy: Strategy) -> CommitResult:
    """Sync the whole session, under the publish lock."""
    reconciler = Reconciler(surveyor, strategy)
    branches = other_branch.branches_of(surveyor, changes, changes.git)
    notes = [*branches.crossings([change.path for change in changes.changes])]
    if branches.apart:
        if strategy.keep_branch:
            return CommitResult()
        changes.git.set_apart(branches, publishing=False)
        changes, reconciler.edits = other_branch.leaving(surveyor, branches, changes)
        notes += [
            f"{each.describe()}: the session has followed it with its uncommitted changes, "
            "and its commits stay in git"
            for each in branches.apart
        ]
    result = reconciler.run(changes, surveyor.survey(changes.changes))
    result = result._replace(notes=(*result.notes, *notes))
    return sync_git(surveyor.workspace, changes, surveyor.tree, result)


def agreement(survey: Survey) -> tuple[str, ...]:
    """A note on the changes that the project already has, which would seem to have vanished."""
    paths = [change.path for change, theirs in survey.agreed if not is_directory(theirs)]
    if not paths:
        return ()
    more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
    return (f"the project already has the same change to {printable(paths[0])}{more}",)


def keeping_ours(contest: Contest) -> list[Edit]:
    """Edits that keep the session's version of a database's file, with the project's as base."""
    path, theirs = contest.change.path, contest.theirs
    if contest.change.now is None and theirs:  # the view needs to see it go
        return [Put(path, theirs), Settle(path, theirs), Put(path, None)]
    return [Settle(path, theirs)]


class Reconciler:
    """Turns each contest into a new base for the session's change, or into an unresolved path."""

    def __init__(self, surveyor: Surveyor, strategy: Strategy) -> None:
        self._surveyor = surveyor
        self._workspace = surveyor.workspace
        self.strategy = strategy
        self.edits: list[Edit] = []
        self._merger: FileMerger | None = None
        self._contested: list[bytes] = []
        self._merged: list[bytes] = []
        self._overridden: list[bytes] = []
        self._notes: list[str] = []
        self._conflicts: list[Conflict] = []
        self._unresolved: dict[bytes, ledgers.Unresolved] = {}

    def run(self, changes: ChangeSet, survey: Survey) -> CommitResult:
        """Update the view and move its baseline. Raises Stale with nothing changed."""
        surveyor = self._surveyor
        self._contested = [contest.change.path for contest in survey.contests]
        self.edits += [Settle(c.path, theirs, c.token) for c, theirs in survey.agreed]
        # These land as they are, but on a base that an edit has settled or git has vouched for.
        self.edits += [
            Settle(change.path, theirs)
            for change, theirs in survey.landing
            if change.base_gone or change.path in surveyor.ledger.unresolved
        ]
        databases: dict[bytes, list[Contest]] = {}
        for contest in self._follow_renames(survey):
            if contest.database:
                databases.setdefault(contest.database, []).append(contest)
            else:
                self._decide(contest)
        for files in databases.values():
            self._decide_database(files)
        decided = {change.path for change, _ in (*survey.agreed, *survey.landing)}
        decided |= {contest.change.path for contest in survey.contests}
        decided -= {os.fsencode(conflict.path) for conflict in self._conflicts}
        point("sync.decided")
        forwarded = advance(
            surveyor,
            changes,
            self.edits,
            pending=[change for change in changes.changes if change.path not in decided],
            unresolved=self._unresolved,
        )
        return CommitResult(
            conflicts=tuple(self._conflicts),
            merged=names(self._merged),
            overridden=names(self._overridden),
            fast_forwarded=names(set(forwarded) - {*self._merged, *self._overridden}),
            held_back=tuple(survey.held_back),
            running=tuple(self._workspace.running()),
            notes=(*agreement(survey), *self._notes),
        )

    def _follow_renames(self, survey: Survey) -> Sequence[Contest]:
        """Carry edits across renames. Returns the contests that are left."""
        candidates = [
            c
            for c in survey.contests
            if is_file(c.theirs) != is_file(c.change.now) and not c.unresolved and not c.database
            if c.reason in (Reason.DELETED_IN_SESSION, Reason.DELETED_IN_PROJECT, Reason.BASE_GONE)
        ]
        if not candidates or not self.strategy.merge:
            return survey.contests
        from deltabox.changes.rename_merge import follow

        followed = set()
        for move in follow(self._surveyor, survey, candidates):
            contest = move.contest
            prefer_ours = self.strategy.ours and move.unbroken
            try:
                merged = self._merge(move.new, contest, move.ours, move.theirs, prefer_ours)
            except Unmergeable:
                self._notes.append(f"{move.describe()}, but the edits to it could not be merged")
                continue
            followed.add(contest.change.path)
            self.edits += move.edits(merged.version)
            self._notes.append(f"{move.describe()}, and has both sides' edits")
            (self._overridden if merged.overrode else self._merged).append(move.new)
        return [contest for contest in survey.contests if contest.change.path not in followed]

    def _decide(self, contest: Contest) -> None:
        change, theirs = contest.change, contest.theirs
        if contest.reason is Reason.HIDDEN or contest.twin:
            self._conflicts.append(conflict_of(self._surveyor, contest))
            return
        prefer_ours = self._may_prefer_ours(contest)
        why = ""
        # What a sync has given up on waits for a decision, even if it would merge by now.
        may_merge = self.strategy.merge and (prefer_ours or not contest.unresolved)
        if may_merge and change.now and theirs:
            try:
                merged = self._merge(change.path, contest, change.now, theirs, prefer_ours)
            except Unmergeable as failure:
                why = str(failure)
            else:
                self._rebase(change, merged.version, theirs)
                (self._overridden if merged.overrode else self._merged).append(change.path)
                return
        if prefer_ours:
            self._rebase(change, change.now, theirs)
            self._overridden.append(change.path)
        else:
            self._leave_unresolved(contest, why)

    def _decide_database(self, files: list[Contest]) -> None:
        """Let the session's side win in all of a database's files, or in none. Nothing merges."""
        if all(not c.twin and self._may_override_member(c) for c in files):
            self.edits += [edit for c in files for edit in keeping_ours(c)]
            self._overridden += [c.change.path for c in files]
            return
        for contest in files:
            if contest.reason is Reason.HIDDEN:
                self._conflicts.append(conflict_of(self._surveyor, contest))
            else:
                self._leave_unresolved(contest, "")

    def _may_override_member(self, contest: Contest) -> bool:
        """As `_may_prefer_ours`, but a journal's removal counts as an edit: they come and go."""
        if contest.reason is Reason.DELETED_IN_PROJECT and contest.change.path != contest.database:
            contest = contest._replace(reason=Reason.BOTH_MODIFIED)
        return self._may_prefer_ours(contest)

    def _merge(
        self, path: bytes, contest: Contest, ours: Version, theirs: Version, prefer: bool
    ) -> Merged:
        if self._merger is None:
            self._merger = FileMerger(self._workspace, self._surveyor.scratch, self._contested)
        return self._merger.merge(path, contest.ancestor, ours, theirs, prefer_ours=prefer)

    def _may_prefer_ours(self, contest: Contest) -> bool:
        """Whether `--ours` wins. It never beats an outside edit, a deletion or a directory."""
        return (
            self.strategy.ours
            and contest.reason in _ABOUT_ONE_FILE
            and is_directory(contest.theirs) == is_directory(contest.change.now)
            and descent_of(self._surveyor, contest).unbroken
        )

    def _rebase(self, change: Change, result: Version | None, theirs: Version | None) -> None:
        if is_directory(result) or not same(result, change.now):
            self.edits.append(Put(change.path, result, change.token))
        self.edits.append(Settle(change.path, theirs))

    def _leave_unresolved(self, contest: Contest, why: str) -> None:
        surveyor, change = self._surveyor, contest.change
        path = change.path
        earlier = surveyor.ledger.unresolved.get(path)
        if earlier and not contest.unresolved and same(earlier.theirs, change.base):
            self.edits.append(Settle(path, change.base))  # an edit had settled the earlier one
        conflict = conflict_of(surveyor, contest)
        detail = f"{detail_of(contest)}, and {why}" if why else conflict.detail
        theirs = ledgers.keep(self._workspace.paths, contest.theirs)
        # No edit to one file can settle a database.
        has_sidecar = not contest.database and self._has_room_for_sidecar(path, theirs)
        sidecar = path + SIDECAR_SUFFIX if has_sidecar else None
        # An edit answers only the version that the sidecar showed when it was made.
        shown = earlier if earlier and contest.unresolved and same(earlier.theirs, theirs) else None
        if sidecar is None:
            self.edits += remove_sidecars(self._workspace.view, [path])
        elif not (shown and conflict.sidecar):
            self.edits.append(Put(sidecar, theirs))
        ours = shown.ours if shown else identity(change.now)
        self._unresolved[path] = ledgers.Unresolved(
            contest.reason, detail, identity(change.base), ours, theirs, sidecar is not None
        )
        self._conflicts.append(
            conflict._replace(
                detail=detail, unresolved=True, sidecar=os.fsdecode(sidecar) if sidecar else None
            )
        )

    def _has_room_for_sidecar(self, path: bytes, theirs: Version | None) -> bool:
        """Whether a sidecar can be made without bringing back or replacing a directory."""
        look = self._workspace.view.look
        return (
            theirs is not None
            and (theirs.kind is Kind.SYMLINK or (is_file(theirs) and theirs.digest is not None))
            and sidecar_fits(path)
            and is_directory(look(parent(path)))
            and not is_directory(look(path + SIDECAR_SUFFIX))
        )
