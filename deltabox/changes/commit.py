"""`commit`: publish a session's changes, then make them its new base."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from deltabox.changes import baseline, git_filters, git_guard, mtimes, other_branch
from deltabox.changes.approval import Approval
from deltabox.changes.changeset import (
    OUTDATED,
    ChangeSet,
    collect,
    require_matches,
    retrying,
    touched,
)
from deltabox.changes.conflicts import conflict_of, refusal
from deltabox.changes.databases import with_journals
from deltabox.changes.scratch import Scratch
from deltabox.changes.survey import Survey, Surveyor
from deltabox.changes.sync import Reconciler, Strategy, agreement, catch_up
from deltabox.changes.workspace import Workspace
from deltabox.errors import ConflictError, DeltaboxError
from deltabox.faults import point
from deltabox.git.branches import Branches
from deltabox.git.pending import GitWork
from deltabox.results import CommitResult, Conflict, HeldBack, Reason, names
from deltabox.store.log import Publication, Step
from deltabox.store.stage import Staging
from deltabox.store.transaction import Publishing, publishing
from deltabox.text import printable
from deltabox_fs.databases import database_of, members
from deltabox_fs.git.directories import inside_roots, is_git_path
from deltabox_fs.paths import enclosing
from deltabox_fs.version import Stale, Stamp, Version, same
from deltabox_fs.view import Change, Edit, Put, Settle


class Request(NamedTuple):
    paths: Sequence[bytes]
    strategy: Strategy | None  # None for a plain commit
    message: str
    expect: str | None
    durable: bool
    allow_git_hooks: bool
    if_head: int | None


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
) -> CommitResult:
    """Publish all of the session's changes, or those at and below `paths`.

    Raises ConflictError, having published nothing, if a path is in conflict, the change set's
    digest is not `expect`, or the last publication is not number `if_head`.
    """
    baseline.finish_interrupted(workspace)
    if not workspace.backend.private:
        from deltabox.changes import commit_direct

        return commit_direct.commit(workspace, paths, message or "", expect, durable=durable)
    strategy = Strategy(merge, ours) if sync or ours else None
    request = Request(paths, strategy, message or "", expect, durable, allow_git_hooks, if_head)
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

    def attempt(self) -> CommitResult:
        self._staged.clear()  # a failed attempt may have used some up
        with self._collect() as changes:
            if not changes.whole and self._synced == CommitResult():
                pending = [c.path for c in (*changes.changes, *changes.unchanged, *changes.litter)]
                named = (path for each in pending for path in members(database_of(each)))
                require_matches(
                    self._paths, (*named, *pending, *changes.git.directories()), "pending"
                )
            self._prepare_git(changes)
            point("commit.captured")
            whole = nullcontext(changes.git) if changes.whole else touched(self._workspace)
            with whole as git, publishing(self._workspace.project) as held:
                return self._under_lock(held, changes, git)

    def _prepare_git(self, changes: ChangeSet) -> None:
        try:
            changes.git.prepare(self._staging)
        except ConflictError as error:
            error.result = CommitResult(conflicts=(Conflict(".git", Reason.GIT, error.message),))
            raise

    def _collect(self) -> ChangeSet:
        changes = collect(self._workspace, self._paths, capture=self._capture)
        self._approval.check(changes)
        return changes

    def _capture(self, change: Change, now: Version) -> Version:
        """Stage a file, unless the look before this commit's own sync already did."""
        key = change.path, change.token, now.stamp
        if key not in self._staged or change.token == OUTDATED:
            self._staged[key] = self._staging.add(now)
        return self._staged[key]

    def _under_lock(self, held: Publishing, changes: ChangeSet, git: GitWork) -> CommitResult:
        workspace, request = self._workspace, self._request
        if request.if_head is not None and held.log.head != request.if_head:
            raise ConflictError(
                "nothing was committed: another publication came first",
                "Sync, check the result, and commit again.",
                CommitResult(),
            )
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
            raise refusal(workspace.paths.name, "nothing was committed", result)
        return self._land(held, surveyor, changes, survey, branches)

    def _survey(self, surveyor: Surveyor, changes: ChangeSet, git: GitWork) -> Survey:
        """What git would run is judged under the lock, so no sibling can change its config."""
        if self._request.allow_git_hooks:
            return surveyor.survey(changes.changes)
        workspace = self._workspace
        guarded = git_guard.held_back(workspace.target, changes)
        held = {path: HeldBack(os.fsdecode(path), *why) for path, *why in guarded.values()}
        for each in git_filters.held_back(
            workspace, surveyor.tree, git, changes.changes, self._scratch.name
        ):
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
            raise refusal(name, "nothing was committed", result)
        self._approval.allow(reconciler.edits)
        if self._paths:  # an edit may have followed a rename out of them
            self._paths += [edit.path for edit in reconciler.edits if isinstance(edit, Put)]
        point("commit.synced")

    def _land(
        self,
        held: Publishing,
        surveyor: Surveyor,
        changes: ChangeSet,
        survey: Survey,
        branches: Branches,
    ) -> CommitResult:
        workspace, request = self._workspace, self._request
        held_back = [*survey.held_back, *branches.held_back(branches.uncommitted)]
        steps = self._steps(survey, held_back)
        _hold_back_databases(workspace, steps, held_back)
        kept_out = [os.fsencode(each.path) for each in held_back]
        if not changes.whole:
            kept_out += [each.top for each in branches.apart]
        extra = [*survey.sweepings, *_riders(surveyor, changes.unchanged, set(kept_out))]
        plan = changes.git.plan(
            held.tree,
            self._staging,
            session=workspace.paths.name,
            allow_hooks=request.allow_git_hooks,
            skip=kept_out,
        )
        extra += plan.steps
        held_back += [HeldBack(os.fsdecode(path), *why) for path, *why in plan.held_back]
        listed = [step for step in steps.values() if not same(step.before, step.after)]
        running = tuple(workspace.running())
        entry = None
        if listed or extra:
            unseen = partial(_unseen, surveyor, changes, survey, steps)
            dated = mtimes.for_commit(workspace, held.tree, [*listed, *extra], unseen)
            entry = self._publish(held, dated, plan.lock_files, bool(branches.apart))
            for path, _, after, _ in entry.changes:  # with the times that the disk has kept
                if after and path in steps and (staged := steps[path].after):
                    steps[path] = steps[path]._replace(
                        after=staged._replace(mtime_ns=after.mtime_ns)
                    )

        committed = entry is not None and bool(listed or plan.published)
        result = CommitResult(
            committed=committed,
            seq=entry.seq if entry and committed else None,
            published=names(step.path for step in listed),
            held_back=tuple(held_back),
            rewritten=names(c.path for c, _ in survey.landing if _is_rewritten(c, steps)),
            running=running,
            notes=(*agreement(survey), *plan.notes, *branches.crossings([s.path for s in listed])),
            git=plan.published,
            parked=plan.parked,
        )
        try:
            if branches.apart:
                result = self._settle_apart(held, surveyor, changes, branches, steps, result)
            else:
                result = self._settle(surveyor, changes, survey, steps, entry, result)
        except (OSError, Stale, DeltaboxError) as error:
            if entry is None:
                raise
            # It has landed, so this must not read as a failure, nor start the commit over.
            note = f"the session will catch up with this commit at its next use ({error})"
            result = result._replace(notes=(*result.notes, printable(note)))
        return _joined(self._synced, result)

    def _steps(self, survey: Survey, held_back: list[HeldBack]) -> dict[bytes, Step]:
        steps = {c.path: Step(c.path, theirs, c.now) for c, theirs in survey.landing}
        if self._workspace.aliases:
            from deltabox.changes.view_paths import relocate_steps

            relocate_steps(steps, held_back, self._workspace.aliases, self._scratch, self._staging)
        return steps

    def _publish(
        self, held: Publishing, steps: list[Step], lock_files: Sequence[bytes], is_apart: bool
    ) -> Publication:
        workspace = self._workspace
        if not is_apart:  # or recovery would move the session to the project's branch
            baseline.note_commit(workspace.paths, held.log.head + 1)
        try:
            return held.publish(
                steps,
                self._staging,
                session=workspace.paths.name,
                session_id=workspace.session_id,
                message=self._request.message,
                durable=self._request.durable,
                lock_files=lock_files,
            )
        except Stale:
            baseline.clear_note(workspace.paths)
            raise

    def _settle_apart(
        self,
        held: Publishing,
        surveyor: Surveyor,
        changes: ChangeSet,
        branches: Branches,
        steps: dict[bytes, Step],
        result: CommitResult,
    ) -> CommitResult:
        """The session joins the project's branch, unless it has more to do on its own."""
        point("commit.published")
        workspace, git = self._workspace, changes.git
        notes = [f"{each.describe()}, so its checkout is untouched" for each in branches.apart]
        is_merged = changes.whole and git.has_merged(branches)
        inside = inside_roots(workspace.source)
        files_wait = any(not is_git_path(os.fsencode(h.path), inside) for h in result.held_back)
        if is_merged and not (files_wait or branches.waiting or result.running):
            with collect(workspace) as left:
                synced = catch_up(Surveyor(workspace, held, self._scratch), left, Strategy())
            result = result._replace(fast_forwarded=synced.fast_forwarded)
            notes.append("the session's commits are in git, and it now shows the project's branch")
        else:
            bases = {
                path: base
                for path, step in steps.items()
                if (base := baseline.as_landed(surveyor.tree, path, step.after))
            }
            if is_merged:
                bases |= other_branch.committed_bases(surveyor, branches)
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

    def _settle(
        self,
        surveyor: Surveyor,
        changes: ChangeSet,
        survey: Survey,
        steps: dict[bytes, Step],
        entry: Publication | None,
        result: CommitResult,
    ) -> CommitResult:
        point("commit.published")
        edits: list[Edit] = [Settle(c.path, theirs, c.token) for c, theirs in survey.agreed]
        optional: list[Edit] = []
        for change, _ in survey.landing:
            if step := steps.get(change.path):
                landed = baseline.as_landed(surveyor.tree, change.path, step.after)
                if _is_rewritten(change, steps):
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


def _hold_back_databases(
    workspace: Workspace, steps: dict[bytes, Step], held_back: list[HeldBack]
) -> None:
    """None of a database's files lands while one is held back."""
    for held in held_back[:]:
        for path in sorted(with_journals(workspace.view, [os.fsencode(held.path)]) & steps.keys()):
            del steps[path]
            detail = f"it is one database with {printable(held.path)}"
            held_back.append(HeldBack(os.fsdecode(path), held.reason, detail))


def _unseen(
    surveyor: Surveyor, changes: ChangeSet, survey: Survey, steps: dict[bytes, Step]
) -> set[bytes]:
    """What siblings have published since the baseline, and what stays pending."""
    later = (entry for entry in surveyor.lineage.entries if entry.seq > surveyor.baseline)
    paths = {step.path for entry in later for step in entry.changes}
    paths.update(change.path for change in (*changes.changes, *changes.others))
    return paths.difference(steps, (change.path for change, _ in survey.agreed))


def _is_rewritten(change: Change, steps: dict[bytes, Step]) -> bool:
    now, after = change.now, steps[change.path].after if change.path in steps else None
    return bool(now and after and (after.source, after.target) != (now.source, now.target))


def _riders(surveyor: Surveyor, unchanged: Sequence[Change], kept_out: set[bytes]) -> list[Step]:
    """Steps for files that only got a new mtime, without which make would rebuild them."""
    steps = []
    for path, base, now, _, _ in unchanged:
        if (
            base
            and now
            and now.source
            and now.mtime_ns != base.mtime_ns
            and not _has_journal(surveyor, path)
        ):
            theirs = surveyor.look(path, base)
            untouched = theirs and theirs.mtime_ns == base.mtime_ns and same(theirs, base)
            if (
                untouched
                and enclosing(path, kept_out) is None
                and not surveyor.is_hidden(path, theirs)
            ):
                steps.append(Step(path, theirs, now, internal=True))
    return steps


def _has_journal(surveyor: Surveyor, path: bytes) -> bool:
    return any(map(surveyor.tree.lstat, members(database_of(path))[1:]))


def _joined(earlier: CommitResult, later: CommitResult) -> CommitResult:
    """`later`, also reporting what an earlier sync did."""
    return later._replace(
        merged=tuple(sorted({*earlier.merged, *later.merged})),
        overridden=tuple(sorted({*earlier.overridden, *later.overridden})),
        fast_forwarded=tuple(sorted({*earlier.fast_forwarded, *later.fast_forwarded})),
        notes=(*earlier.notes, *later.notes),
    )
