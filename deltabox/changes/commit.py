"""`commit`: publish a session's changes, then make them its new base.

`_Commit` decides: it collects the changes, surveys them under the publish lock, and syncs if asked.
`_Publisher` acts on a survey without conflicts: it publishes, then settles the session.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from deltabox.changes import (
    baseline,
    git_filters,
    git_guard,
    jj_state,
    mtimes,
    other_branch,
    partial,
)
from deltabox.changes import ledger as ledgers
from deltabox.changes.approval import Approval
from deltabox.changes.changeset import (
    OUTDATED,
    ChangeSet,
    collect,
    require_matches,
    require_pending,
    retrying,
    whole_git,
    with_all_unchanged,
    with_journals,
)
from deltabox.changes.conflicts import conflict_of, refusal
from deltabox.changes.scratch import Scratch
from deltabox.changes.strategy import Strategy, strategy_of
from deltabox.changes.survey import Survey, Surveyor
from deltabox.changes.sync import Reconciler, agreement, catch_up, replay
from deltabox.changes.workspace import Workspace
from deltabox.errors import ConflictError, DeltaboxError, UsageError
from deltabox.faults import point
from deltabox.git.branches import Branches
from deltabox.git.pending import PendingGit
from deltabox.git.plan import GitPlan
from deltabox.results import CommitResult, HeldBack, names
from deltabox.store.log import Publication, Step
from deltabox.store.stage import Staging
from deltabox.store.transaction import Publishing, publishing, reading
from deltabox.text import printable
from deltabox_fs.git.directories import inside_roots, is_git_path
from deltabox_fs.version import Stale, Stamp, Version, same
from deltabox_fs.view import Change, Edit, Put, Settle, Thaw


class Request(NamedTuple):
    paths: Sequence[bytes]
    strategy: Strategy | None  # None for a plain commit
    message: str
    expect: str | None
    durable: bool
    allow_git_hooks: bool
    if_head: int | None
    hunks: partial.Hunks

    @property
    def rebases(self) -> bool:
        return self.strategy is not None and self.strategy.rebase


def commit(
    workspace: Workspace,
    paths: Sequence[bytes] = (),
    *,
    sync: bool = False,
    ours: bool = False,
    merge: bool = True,
    message: str | None = None,
    expect: str | None = None,
    durable: bool = False,
    allow_git_hooks: bool = False,
    if_head: int | None = None,
    hunks: partial.Hunks | None = None,
    rebase: bool | None = None,
    squash: bool = False,
    branch: str | None = None,
) -> CommitResult:
    """Publish all of the session's changes, or those at and below `paths` and in `hunks`.

    Raises ConflictError, having published nothing, if a path is in conflict, the change set's
    digest is not `expect`, or the last publication is not number `if_head`.
    """
    baseline.finish_interrupted(workspace)
    asked = strategy_of(
        workspace,
        merge=merge,
        ours=ours,
        rebase=rebase,
        squash=squash,
        message=message,
        branch=branch,
        has_paths=bool(paths or hunks) and b"" not in paths,
    )
    must_merge = asked.rebase or asked.branch or (not hunks and ledgers.load(workspace.paths).base)
    strategy = asked if sync or ours or must_merge else None
    hunks = partial.beside(paths, hunks)
    if hunks and (strategy or not workspace.backend.private):
        raise UsageError(
            "hunks cannot be committed " + ("with a sync" if strategy else "in a direct session"),
            "Sync first, then choose them." if strategy else "Abort the others, then commit.",
        )
    request = Request(
        [*paths, *hunks], strategy, message or "", expect, durable, allow_git_hooks, if_head, hunks
    )
    if not workspace.backend.private:
        approval = Approval(workspace, expect)
        return retrying(lambda: _commit_direct(workspace, request, approval))
    with Staging(workspace.project) as staging, Scratch(workspace.paths) as scratch:
        return retrying(_Commit(workspace, request, staging, scratch).attempt)


class _Commit:
    """One commit. It starts over when something moves under it, keeping any sync that it did."""

    def __init__(
        self, workspace: Workspace, request: Request, staging: Staging, scratch: Scratch
    ) -> None:
        self._workspace = workspace
        self._request = request
        self._staging = staging
        self._scratch = scratch
        self._paths = list(request.paths)
        self._approval = Approval(workspace, request.expect)
        self._staged: dict[tuple[bytes, int, Stamp | None], Version] = {}
        self._synced = CommitResult()
        self._has_joined = False
        self._afterwards = ExitStack()  # clean-ups that need not hold the publish lock

    def attempt(self) -> CommitResult:
        self._staged.clear()  # a failed attempt may have used some up
        if (strategy := self._request.strategy) and strategy.branch:
            return self._to_branch(strategy)
        if ledgers.load(self._workspace.paths).base and not self._join_checkout():
            return CommitResult()
        with self._afterwards, self._collect() as changes:
            if not changes.whole and self._synced == CommitResult():
                pending = (c.path for c in (*changes.changes, *changes.unchanged, *changes.litter))
                require_pending(self._paths, pending, changes.git.directories())
            if self._request.rebases:  # a replay may yet replace its objects
                changes.git.open_objects()
            else:
                changes.git.prepare(self._staging)
            point("commit.captured")
            workspace = self._workspace
            with whole_git(workspace, changes) as git, publishing(workspace.project) as held:
                if self._request.rebases:
                    return self._rebase_and_publish(held, changes)
                return self._under_lock(held, changes, git)

    def _to_branch(self, strategy: Strategy) -> CommitResult:
        from deltabox.changes.branch import publish_to_branch

        workspace, request = self._workspace, self._request
        with collect(workspace) as changes, publishing(workspace.project) as held:

            def publish(plan: GitPlan) -> int:
                return held.publish(
                    plan.steps,
                    self._staging,
                    session=workspace.paths.name,
                    session_id=workspace.session_id,
                    message=request.message,
                    durable=request.durable,
                    lock_files=plan.lock_files,
                    moves=plan.moves,
                ).seq

            surveyor = Surveyor(workspace, held, self._scratch)
            result = publish_to_branch(
                surveyor, changes, strategy, self._approval, self._staging, publish, request.message
            )
        if result.conflicts:
            raise refusal(workspace.paths.name, "nothing was committed", result, strategy)
        return result

    def _join_checkout(self) -> bool:
        """Take a session from its own commit to the project's branch, unless it has no work."""
        from deltabox.changes.base import join_checkout

        workspace = self._workspace
        with self._collect() as changes, reading(workspace.project) as held:
            if changes.whole and not (changes.changes or changes.git.pending):
                return False
            self._approval.allow((), join_checkout(workspace, held.tree, changes, self._scratch))
        self._has_joined = True
        return True

    def _collect(self) -> ChangeSet:
        changes = collect(self._workspace, self._paths, capture=self._capture)
        self._approval.check(changes)
        if self._has_joined and changes.others:  # what only the commit had must go now too
            changes = with_all_unchanged(self._workspace, changes)
        if not self._request.hunks:
            return changes
        parts = {
            c.path: self._part(c) for c in partial.edited(changes.changes, self._request.hunks)
        }
        return changes._replace(changes=tuple(parts.get(c.path, c) for c in changes.changes))

    def _part(self, change: Change) -> Change:
        """The change with only its chosen hunks. Its token keeps the rest pending."""
        text = partial.text_with(change, self._request.hunks[change.path], chosen=True)
        assert change.base is not None
        if text is None:
            return change
        part = self._staging.add(self._scratch.holding(text, like=change.base))
        return change._replace(now=part, token=OUTDATED)

    def _capture(self, change: Change, now: Version) -> Version:
        """Stage a file, unless the look before this commit's own sync already did."""
        key = change.path, change.token, now.stamp
        if key not in self._staged or change.token == OUTDATED:
            self._staged[key] = self._staging.add(now)
        return self._staged[key]

    def _require_head(self, held: Publishing) -> None:
        """Refuse if a gate's verdict no longer holds. It has not seen a merge of this commit's."""
        if_head, synced = self._request.if_head, self._synced
        if if_head is not None and (held.log.head != if_head or synced.merged or synced.overridden):
            raise ConflictError(
                "nothing was committed: another publication came first",
                "Sync, check the result, and commit again.",
                CommitResult(),
            )

    def _rebase_and_publish(self, held: Publishing, changes: ChangeSet) -> CommitResult:
        """Replay the session's commits in the session. That leaves a fast-forward to publish."""
        strategy = self._request.strategy
        assert strategy is not None
        surveyor = Surveyor(self._workspace, held, self._scratch)
        if (replayed := replay(surveyor, changes, strategy)) is None:
            changes.git.prepare(self._staging)
            return self._under_lock(held, changes, changes.git)
        self._synced = result = _joined(self._synced, replayed.result)
        if replayed.tips is None:
            raise refusal(self._workspace.paths.name, "nothing was committed", result, strategy)
        self._approval.allow(replayed.edits, replayed.tips)
        earlier, changes = changes, self._afterwards.enter_context(self._collect())
        changes.git.take_over(earlier.git)
        changes.git.prepare(self._staging)
        return self._under_lock(held, changes, changes.git)

    def _under_lock(self, held: Publishing, changes: ChangeSet, git: PendingGit) -> CommitResult:
        workspace, request = self._workspace, self._request
        self._require_head(held)
        surveyor = Surveyor(workspace, held, self._scratch)
        branches = other_branch.branches_of(surveyor, changes, git)
        if branches.apart:
            git.set_apart(branches, publishing=True)
            changes = changes._replace(changes=tuple(branches.free), unchanged=())
        survey = self._survey(surveyor, changes, git)
        if survey.contests and request.strategy and not branches.apart:
            self._sync(held, Reconciler(surveyor, request.strategy), changes, survey)
            with self._collect() as merged:
                changes = merged._replace(git=changes.git)
            surveyor = Surveyor(workspace, held, self._scratch)
            survey = self._survey(surveyor, changes, git)
            if survey.contests:
                raise Stale(survey.contests[0].change.path)
        if survey.contests:
            conflicts = tuple(conflict_of(surveyor, contest) for contest in survey.contests)
            result = CommitResult(conflicts=conflicts, held_back=tuple(survey.held_back))
            has_commits = any(change.kind == "ref" for change in git.changes())
            way = request.strategy or Strategy(rebase=has_commits)
            raise refusal(workspace.paths.name, "nothing was committed", result, way)
        self._require_head(held)
        publisher = _Publisher(request, self._staging, held, surveyor, changes, survey, branches)
        return _joined(self._synced, publisher.run())

    def _survey(self, surveyor: Surveyor, changes: ChangeSet, git: PendingGit) -> Survey:
        """Survey the changes, holding back what the host's git would run.

        That is judged under the lock, so that no sibling can change git's config meanwhile.
        """
        workspace, tree = self._workspace, surveyor.tree
        held: dict[bytes, HeldBack] = {}
        if not self._request.allow_git_hooks:
            guarded = git_guard.held_back(workspace.target, changes)
            held = {path: HeldBack(os.fsdecode(path), *why) for path, *why in guarded.values()}
            for each in (
                *git_filters.held_back(workspace, tree, git, changes.changes, self._scratch.name),
                *jj_state.config_held_back(changes.changes),
            ):
                held.setdefault(os.fsencode(each.path), each)
        for each in jj_state.if_git_cannot_follow(workspace, tree, changes, git, held):
            held.setdefault(os.fsencode(each.path), each)
        survey = surveyor.survey(git_guard.without(changes.changes, held))
        survey.held_back.extend(held.values())
        return survey

    def _sync(
        self, held: Publishing, reconciler: Reconciler, changes: ChangeSet, survey: Survey
    ) -> None:
        name = self._workspace.paths.name
        self._synced = result = _joined(self._synced, reconciler.run(changes, survey))
        if result.conflicts:
            result = baseline.sync_git(self._workspace, changes, held.tree, result)
            raise refusal(name, "nothing was committed", result, reconciler.strategy)
        self._approval.allow(reconciler.edits)
        if self._paths:  # an edit may have followed a rename out of them
            self._paths += [edit.path for edit in reconciler.edits if isinstance(edit, Put)]
        point("commit.synced")


class _Publisher:
    """The publication of one survey's changes, and the session's move past it."""

    def __init__(
        self,
        request: Request,
        staging: Staging,
        held: Publishing,
        surveyor: Surveyor,
        changes: ChangeSet,
        survey: Survey,
        branches: Branches,
    ) -> None:
        self._request, self._staging, self._held = request, staging, held
        self._surveyor, self._workspace = surveyor, surveyor.workspace
        self._changes, self._survey, self._branches = changes, survey, branches
        self._steps = {c.path: Step(c.path, theirs, c.now) for c, theirs in survey.landing}

    def run(self) -> CommitResult:
        workspace, changes, survey = self._workspace, self._changes, self._survey
        held_back = self._hold_back()
        kept_out = [os.fsencode(each.path) for each in held_back]
        if not changes.whole:
            kept_out += [each.top for each in self._branches.apart]
        touches = mtimes.for_unchanged(self._surveyor, changes.unchanged, set(kept_out))
        plan = changes.git.plan(
            self._held.tree,
            self._staging,
            session=workspace.paths.name,
            allow_hooks=self._request.allow_git_hooks,
            skip=kept_out,
        )
        if self._request.rebases and plan.outrun:
            raise Stale(plan.outrun[0])
        held_back += [HeldBack(os.fsdecode(path), *why) for path, *why in plan.held_back]
        listed = [step for step in self._steps.values() if not same(step.before, step.after)]
        running = tuple(workspace.running())
        steps = [*listed, *survey.litter, *touches, *plan.steps]
        entry = self._publish(steps, plan) if steps else None

        committed = entry is not None and bool(listed or plan.published)
        paths = [step.path for step in listed]
        result = CommitResult(
            committed=committed,
            seq=entry.seq if entry and committed else None,
            published=names(paths),
            held_back=tuple(held_back),
            rewritten=names(c.path for c, _ in survey.landing if self._is_rewritten(c)),
            running=running,
            notes=(*agreement(survey), *plan.notes, *self._branches.crossings(paths)),
            git=plan.published,
            parked=plan.parked,
        )
        try:
            point("commit.published")
            if self._branches.apart:
                return self._settle_apart(result)
            return self._settle(entry, result)
        except (OSError, Stale, DeltaboxError) as error:
            if entry is None:
                raise
            # It has landed, so this must not read as a failure, nor start the commit over.
            note = f"the session will catch up with this commit at its next use ({error})"
            return result._replace(notes=(*result.notes, printable(note)))

    def _hold_back(self) -> list[HeldBack]:
        """List the files that are held back, and drop the steps of those that had one."""
        workspace, steps = self._workspace, self._steps
        held_back = [*self._survey.held_back, *self._branches.held_back(self._branches.uncommitted)]
        if workspace.aliases:
            from deltabox.changes.view_paths import relocate_steps

            held_back += relocate_steps(steps, self._surveyor, self._staging)
        for held in held_back[:]:  # none of a database's files lands without the others
            files = with_journals(workspace.view, [os.fsencode(held.path)])
            for path in sorted(files & steps.keys()):
                del steps[path]
                detail = f"it is one database with {printable(held.path)}"
                held_back.append(HeldBack(os.fsdecode(path), held.reason, detail))
        return held_back

    def _publish(self, steps: list[Step], plan: GitPlan) -> Publication:
        session = self._workspace.paths
        settled = [*self._steps, *(change.path for change, _ in self._survey.agreed)]
        steps = mtimes.for_commit(self._surveyor, self._changes, steps, settled)
        if not self._branches.apart:  # or recovery would move the session to the project's branch
            baseline.note_commit(session, self._held.log.head + 1)
        try:
            entry = self._held.publish(
                steps,
                self._staging,
                session=session.name,
                session_id=self._workspace.session_id,
                message=self._request.message,
                durable=self._request.durable,
                lock_files=plan.lock_files,
                moves=plan.moves if self._request.rebases else (),
            )
        except Stale:
            baseline.clear_note(session)
            raise
        for path, _, after, _ in entry.changes:  # take over the times that the disk has kept
            if after and (step := self._steps.get(path)) and step.after:
                self._steps[path] = step._replace(
                    after=step.after._replace(mtime_ns=after.mtime_ns)
                )
        return entry

    def _settle(self, entry: Publication | None, result: CommitResult) -> CommitResult:
        """Make the published versions the session's bases, and move its baseline."""
        surveyor, changes, survey = self._surveyor, self._changes, self._survey
        edits: list[Edit] = [Settle(c.path, theirs, c.token) for c, theirs in survey.agreed]
        optional: list[Edit] = []
        for change, _ in survey.landing:
            if step := self._steps.get(change.path):
                landed = baseline.as_landed(surveyor.tree, change.path, step.after)
                if self._is_rewritten(change):
                    edits.append(Settle(change.path, landed))
                    if not result.running:  # one of them may hold it open
                        optional += baseline.drop(change)
                else:
                    edits.append(Settle(change.path, landed, change.token))
        done = {edit.path for edit in edits}
        forwarded = baseline.advance(
            surveyor,
            changes,
            edits,
            pending=[change for change in changes.changes if change.path not in done],
            unresolved={},
            git=changes.git.edits(running=bool(result.running)),
            optional=optional,
            own=entry,
        )
        baseline.clear_note(self._workspace.paths)
        waiting = {os.fsencode(each.path) for each in survey.held_back}
        if not changes.whole or not waiting.isdisjoint(changes.git.directories()):
            result = baseline.sync_git(self._workspace, changes, surveyor.tree, result)
        return result._replace(fast_forwarded=names(forwarded))

    def _settle_apart(self, result: CommitResult) -> CommitResult:
        """Settle a session on another branch: it joins the project's, unless work is left."""
        workspace, git, branches = self._workspace, self._changes.git, self._branches
        notes = [f"{each.describe()}, so its checkout is untouched" for each in branches.apart]
        is_merged = self._changes.whole and git.has_merged(branches)
        inside = inside_roots(workspace.source)
        files_wait = any(not is_git_path(os.fsencode(h.path), inside) for h in result.held_back)
        if is_merged and not (files_wait or branches.waiting or result.running):
            with collect(workspace) as left:
                surveyor = Surveyor(workspace, self._held, self._surveyor.scratch)
                synced = catch_up(surveyor, left, Strategy())
            result = result._replace(fast_forwarded=synced.fast_forwarded)
            notes.append("the session's commits are in git, and it now shows the project's branch")
        else:
            bases = {
                path: base
                for path, step in self._steps.items()
                if (base := baseline.as_landed(self._held.tree, path, step.after))
            }
            if is_merged:
                bases |= other_branch.committed_bases(self._surveyor, branches)
            else:
                result = result._replace(
                    held_back=(*result.held_back, *branches.held_back(branches.committed))
                )
            edits = [Settle(path, base) for path, base in sorted(bases.items())]
            workspace.view.update([*edits, *git.settled()])
            notes.append(
                "the session stays on its own branch: switch the project to that and commit again, "
                f"or carry the rest over with 'deltabox sync {workspace.paths.name}'"
            )
        return result._replace(notes=(*result.notes, *notes))

    def _is_rewritten(self, change: Change) -> bool:
        """Whether what lands is not the session's version, as that named the view's path."""
        step = self._steps.get(change.path)
        now, after = change.now, step.after if step else None
        return bool(now and after and (after.source, after.target) != (now.source, now.target))


def _joined(earlier: CommitResult, later: CommitResult) -> CommitResult:
    """`later`, also reporting what an earlier sync did."""
    return later._replace(
        merged=tuple(sorted({*earlier.merged, *later.merged})),
        overridden=tuple(sorted({*earlier.overridden, *later.overridden})),
        fast_forwarded=tuple(sorted({*earlier.fast_forwarded, *later.fast_forwarded})),
        notes=(*earlier.notes, *later.notes),
    )


def _commit_direct(workspace: Workspace, request: Request, approval: Approval) -> CommitResult:
    """Log changes that are in the project already, so that `undo` can take them back."""
    session, paths = workspace.paths, request.paths
    baseline.finish_interrupted(workspace)
    with (
        collect(workspace, paths) as changes,
        Staging(workspace.project) as staging,
        publishing(workspace.project) as held,
    ):
        accepted = (*changes.changes, *changes.unchanged, *changes.litter)
        repositories = changes.git.directories()
        require_matches(paths, (*(change.path for change in accepted), *repositories), "pending")
        approval.check(changes)
        surveyor = Surveyor(workspace, held, Scratch(session))
        entry = None
        if steps := [Step(change.path, change.base, change.now) for change in changes.changes]:
            baseline.note_commit(session, held.log.head + 1)
            entry = held.record(
                steps,
                staging,
                session=session.name,
                session_id=workspace.session_id,
                message=request.message,
                durable=request.durable,
            )
        edits: list[Edit] = [Settle(c.path, c.now, c.token) for c in sorted(accepted)]
        edits += map(Thaw, repositories)
        settled = changes._replace(unchanged=(), litter=())
        baseline.advance(surveyor, settled, edits, pending=(), unresolved={}, own=entry)
        baseline.clear_note(session)
    return CommitResult(
        committed=entry is not None,
        seq=entry.seq if entry else None,
        published=names(step.path for step in steps),
        running=tuple(workspace.running()),
    )
