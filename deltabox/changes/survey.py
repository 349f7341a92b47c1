"""The survey: which of a session's changes can land in the project, and which are in conflict."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from deltabox.changes import jj_state
from deltabox.changes import ledger as ledgers
from deltabox.changes.changeset import (
    ChangeSet,
    collect,
    databases_in,
    differ_in_rows,
    identity,
    is_litter,
)
from deltabox.changes.ledger import SIDECAR_SUFFIX
from deltabox.changes.scratch import Scratch
from deltabox.changes.workspace import Workspace
from deltabox.git.jj import directory_of
from deltabox.progress import track
from deltabox.results import HeldBack, Reason
from deltabox.store.log import Log, Publication, Step
from deltabox.store.spelling import Spelling
from deltabox.store.transaction import Reading, reading
from deltabox.text import printable
from deltabox_fs.content import digested
from deltabox_fs.databases import holds_rows, members
from deltabox_fs.paths import above_all, ancestors, enclosing, parent
from deltabox_fs.version import Hold, Kind, Stamp, Version, is_directory, is_file, is_hollow, same
from deltabox_fs.view import Change


class Descent(NamedTuple):
    """How the project's version of a path came from a session's base."""

    sessions: tuple[str, ...]  # who published the path on the way, oldest first
    unbroken: bool  # whether publications account for every difference


class Lineage:
    """The publications above `since`. They are read at the first question, if there is one."""

    def __init__(self, log: Log, since: int) -> None:
        self._log = log
        self.since = since

    @cached_property
    def entries(self) -> list[Publication]:
        return list(self._log.entries(self.since))

    @cached_property
    def steps(self) -> dict[bytes, list[tuple[Publication, Step]]]:
        by_path = defaultdict(list)
        for entry in self.entries:
            for step in entry.steps:
                by_path[step.path].append((entry, step))
        return dict(by_path)

    @cached_property
    def _by_stamp(self) -> defaultdict[Stamp | None, list[Step]]:
        by_stamp: defaultdict[Stamp | None, list[Step]] = defaultdict(list)
        for step in (step for entry in self.entries for step in entry.steps):
            if step.before and step.before.stamp:
                by_stamp[step.before.stamp].append(step)
        return by_stamp

    def descent(self, path: bytes, base: Version | None, now: Version | None) -> Descent:
        sessions: list[str] = []
        unbroken = True
        for entry, step in reversed(self.steps.get(path, ())):
            if same(now, base):
                break
            unbroken = unbroken and same(step.after, now)
            now = step.before
            if not same(step.before, step.after):
                sessions.append(entry.session)
        return Descent(tuple(dict.fromkeys(reversed(sessions))), unbroken and same(now, base))

    def replaced(self, path: bytes, lost: Version) -> Version | None:
        """The kept copy of a file whose bytes the view has lost, if a publication replaced it."""
        # Replacing one name of a hard-linked file moves the ctime of the others.
        for step in (*(step for _, step in self.steps.get(path, ())), *self._by_stamp[lost.stamp]):
            kept = step.before and step.before._replace(mode=lost.mode)
            if kept and same(kept, lost):
                exists = kept.source and os.path.exists(kept.source)
                return kept if exists else kept._replace(source=None)
        return None


# A stamp misses an edit made within the same clock tick. Rereading a small file costs less than
# that doubt, and no large one is written, captured and rewritten in one tick.
_REREAD_BYTES = 1 << 20


class Contest(NamedTuple):
    """A change that cannot land as it is. Unless a sync merges it, it is a conflict."""

    change: Change
    theirs: Version | None  # the project's version; withheld if it is hidden
    reason: Reason
    ancestor: Version | None = None  # what both sides came from, as far as anyone can tell
    others: tuple[bytes, ...] = ()  # the entries, or the directory, that the reason speaks of
    unresolved: bool = False  # an earlier sync has given up on it
    twin: bytes | None = None  # another path, which the project's disk treats as this one
    database: bytes | None = None  # the database that it is part of, if that has a journal


class Survey(NamedTuple):
    """A session's changes, grouped by how they compare with the project."""

    landing: list[tuple[Change, Version | None]]  # each with the version that it replaces
    agreed: list[tuple[Change, Version | None]]  # the project has made the same change
    litter: list[Step]  # removals of the litter in directories that go
    contests: list[Contest]
    held_back: list[HeldBack]


class Surveyor:
    """Compares a session with the project, under the publish lock. Looks may raise Stale."""

    def __init__(self, workspace: Workspace, held: Reading, scratch: Scratch) -> None:
        self.workspace = workspace
        self.tree = held.tree
        self.spelling = Spelling(held.tree)
        self.log = held.log
        self.scratch = scratch
        self.baseline = workspace.view.baseline
        self.ledger = ledgers.load(workspace.paths)
        since = self.baseline if self.ledger.since is None else self.ledger.since
        self.lineage = Lineage(held.log, min(since, self.baseline))

    def survey(self, changes: Sequence[Change], *, hold_back: bool = True) -> Survey:
        """Group the changes. `hold_back` leaves out an ignored directory that has a contest."""
        held_back: list[HeldBack] = []
        if hold_back and self.workspace.rules.restricts_writes:
            changes = self.without_read_only(changes, held_back)
        if hold_back and (jj := jj_state.if_overtaken(self.workspace, self.tree, changes)):
            held_back += jj
            changes = [change for change in changes if not directory_of(change.path)]
        survey = self._compare(changes, held_back)
        if self.workspace.on_contests and (survey.contests or self.ledger.stale):
            paths = [*self.ledger.stale, *(contest.change.path for contest in survey.contests)]
            self.workspace.on_contests(self.workspace, paths)
        if hold_back and survey.contests and (ignored := self._ignored(survey.contests)):
            held_back += ignored.values()
            survey = self._compare(
                [c for c in changes if enclosing(c.path, ignored) is None], held_back
            )
        return survey

    def contests(self, changes: Sequence[Change]) -> list[Contest]:
        """Every contest. During a sync with a branch, those are the ones that it has left."""
        if not self.ledger.files_at:
            return self.survey(changes, hold_back=False).contests
        records = ((change, self.ledger.unresolved.get(change.path)) for change in changes)
        return [
            Contest(change, record.theirs, record.reason, change.base, unresolved=True)
            for change, record in records
            if record and not is_settled_by_edit(self.workspace, change, record)
        ]

    def look(self, path: bytes, likely: Version | None) -> Version | None:
        """The project's version with its digest, which `likely` may save reading for."""
        if likely and likely.digest and (likely.hold is Hold.LIVE or likely.size > _REREAD_BYTES):
            found = self.tree.look(path)
            if found and found.stamp == likely.stamp:
                return found._replace(digest=likely.digest)
        return self.tree.look(path, digest=True)

    def is_hidden(self, path: bytes, theirs: Version | None) -> bool:
        return theirs is not None and self.workspace.rules.absent(path, is_directory(theirs))

    def record_of(self, change: Change) -> ledgers.Unresolved | None:
        record = self.ledger.unresolved.get(change.path)
        return record if record and record.base == identity(change.base) else None

    def _compare(self, changes: Sequence[Change], held_back: list[HeldBack]) -> Survey:
        survey = Survey([], [], [], [], held_back)
        listed = {change.path for change in changes}
        directories = {b"", *(change.path for change in changes if is_directory(change.now))}
        absent: set[bytes] = set()  # new directories, in which there is nothing to look for
        results = {change.path: change.now for change in changes}
        twins = self.spelling.twins(results)
        vacated = self.spelling.vacated({path: results[path] for path in twins})
        for change in track(changes, "checking"):
            record = self.record_of(change) if self.ledger.unresolved else None
            if record and is_settled_by_edit(self.workspace, change, record):
                change, record = change._replace(base=record.theirs, base_gone=False), None
            is_free = parent(change.path) in absent or (change.path in vacated and not change.base)
            theirs = None if is_free else self.look(change.path, change.base)
            rivals = [path for path in twins.get(change.path, ()) if results[path]]
            if theirs is None and is_directory(change.now):
                absent.add(change.path)
            if self.is_hidden(change.path, theirs):
                survey.contests.append(Contest(change, None, Reason.HIDDEN))
            elif change.now and (twin := rivals[0] if rivals else self._taken_by(change, theirs)):
                survey.contests.append(Contest(change, theirs, Reason.BOTH_ADDED, twin=twin))
            elif same(theirs, change.now):
                survey.agreed.append((change, theirs))
            elif is_hollow(change.now):
                survey.contests.append(
                    Contest(change, theirs, Reason.BASE_GONE, None, (), bool(record))
                )
            elif contest := (
                self._on_own_path(change, theirs)
                or self._on_parent(change, directories, record)
                or self._on_entries(change, theirs, listed, survey.litter)
            ):
                survey.contests.append(contest._replace(unresolved=record is not None))
            else:
                survey.landing.append((change, theirs))
        self._contest_databases(changes, survey)
        _contest_what_is_in_the_way(survey)
        return survey

    def _contest_databases(self, changes: Sequence[Change], survey: Survey) -> None:
        """Contest all files of a database that both sides changed, in whichever of them."""
        databases = databases_in(changes, self.workspace.view.look)
        agreed = {change.path for change, _ in survey.agreed} if databases else set()
        pending = {c.path: c for c in changes if c.path not in agreed} if databases else {}
        contests = {contest.change.path: contest for contest in survey.contests}
        joined: dict[bytes, Contest] = {}
        for database in databases:
            paths = members(database)
            ours = [pending[path] for path in paths if path in pending]
            if not ours or not any(path in pending or self.tree.lstat(path) for path in paths[1:]):
                continue  # with no journal on either side, it is a file like any other
            has_rows = any(differ_in_rows(c.path, c.base, c.now) for c in ours)
            others = [path for path in paths if path not in pending and path not in agreed]
            moved = [change for path in others if has_rows and (change := self._if_moved(path))]
            if moved or any(path in contests for path in paths):
                for change in (*ours, *moved):
                    joined[change.path] = self._as_member(change, database, contests)
        if joined:
            survey.landing[:] = [pair for pair in survey.landing if pair[0].path not in joined]
            survey.contests[:] = (contests | joined).values()

    def _if_moved(self, path: bytes) -> Change | None:
        """A database's file that the session has not changed, if the project has."""
        shown = self.workspace.view.look(path)
        theirs = self.look(path, None)
        if not holds_rows(path, shown) and not holds_rows(path, theirs):
            return None
        shown = shown and digested(shown)
        return Change(path, shown, shown, 0) if differ_in_rows(path, shown, theirs) else None

    def _as_member(self, change: Change, database: bytes, own: dict[bytes, Contest]) -> Contest:
        if (contest := own.get(change.path)) is None:
            theirs, known = self.look(change.path, None), self.record_of(change) is not None
            contest = Contest(change, theirs, Reason.BOTH_MODIFIED, change.base, unresolved=known)
            if self.is_hidden(change.path, theirs):
                contest = Contest(change, None, Reason.HIDDEN)
        return contest._replace(database=database)

    def _taken_by(self, change: Change, theirs: Version | None) -> bytes | None:
        """The project's entry that an addition finds, if that is spelled otherwise."""
        if (
            change.base
            or not theirs
            or (listed := self.spelling.listed(change.path)) == change.path
        ):
            return None
        # Some disks list a name otherwise than it was written, and the log knows how it was.
        steps = self.lineage.steps.get(change.path)
        return None if steps and steps[-1][1].after else listed

    def _on_own_path(self, change: Change, theirs: Version | None) -> Contest | None:
        path, base, now = change[:3]
        # A directory's stamp moves with its entries, and those answer for themselves.
        gone = change.base_gone and not is_directory(base) and not is_directory(now)
        if not gone and same(theirs, base):
            return None
        if base is None and theirs and theirs.kind is Kind.SOCKET:
            return None
        if base and not gone and is_file(base) and base.source is None:
            base = self.lineage.replaced(path, base) or base
            gone = base.digest is None
            if same(theirs, base):
                return None
        if gone:
            base = self._stand_in(path)
            if base is None:
                return Contest(change, theirs, Reason.BASE_GONE)
            if same(theirs, base):
                return None
        return Contest(change, theirs, reason_of(base, now, theirs), base)

    def _on_parent(
        self, change: Change, directories: set[bytes], record: ledgers.Unresolved | None
    ) -> Contest | None:
        """Contest an addition if the project has removed the directory that it lies in."""
        if change.base is not None:
            return None
        # Once the baseline has passed the removal, the view lists the directory as added.
        known = record is not None and record.reason is Reason.DIRECTORY_GONE
        if not known and parent(change.path) in directories:
            return None
        lost = [up for up in ancestors(change.path) if not is_directory(self.tree.look(up))]
        if lost:
            return Contest(change, None, Reason.DIRECTORY_GONE, others=(lost[-1],))
        directories.add(parent(change.path))
        return None

    def _on_entries(
        self, change: Change, theirs: Version | None, listed: set[bytes], litter: list[Step]
    ) -> Contest | None:
        """Contest a directory's removal if it has entries that the session did not remove."""
        if not is_directory(theirs) or is_directory(change.now):
            return None
        top = change.path
        found = list(
            self.tree.below(top, lambda p: p in listed and parent(p) == top, self.is_hidden)
        )
        others = sorted(
            path
            for path, entry in found
            if self.is_hidden(path, entry) or not is_litter(self.workspace, path, entry)
        )
        if others:
            return Contest(change, theirs, Reason.DIRECTORY_IN_USE, change.base, tuple(others))
        litter += [Step(path, entry, None, internal=True) for path, entry in found]
        return None

    def _stand_in(self, path: bytes) -> Version | None:
        from deltabox.git.merge_base import base_from_git

        since_ns = ledgers.synced_ns(self.workspace.paths, self.ledger)
        project, run = self.workspace.project, self.workspace.run_confined
        return base_from_git(project, path, since_ns, self.scratch.directory, run)

    def _ignored(self, contests: list[Contest]) -> dict[bytes, HeldBack]:
        if all(b"/" not in c.change.path and is_file(c.change.now) for c in contests):
            return {}
        from deltabox.git.ignore import IgnoredDirectories

        ignored = IgnoredDirectories(self.workspace.view, self.workspace.source)
        held: dict[bytes, HeldBack] = {}
        for contest in contests:
            if (directory := ignored.of(contest.change.path)) and directory not in held:
                where = printable(contest.change.path)
                detail = f"git ignores it, and the project has changed {where} too"
                held[directory] = HeldBack(os.fsdecode(directory), "conflict", detail)
        return held

    def without_read_only(self, changes: Sequence[Change], held: list[HeldBack]) -> list[Change]:
        """Hold back what the policy makes read-only, since not every view can refuse a write."""
        rules = self.workspace.rules
        barred = {c.path for c in changes if rules.read_only(c.path, is_directory(c.now or c.base))}
        if barred:  # a writable path needs its directories
            barred -= above_all(c.path for c in changes if c.now and c.path not in barred)
        held += [
            HeldBack(os.fsdecode(path), "read_only", "the policy makes it read-only")
            for path in sorted(barred)
            if parent(path) not in barred
        ]
        return [change for change in changes if change.path not in barred]


@contextmanager
def surveying(workspace: Workspace) -> Iterator[tuple[Surveyor, ChangeSet]]:
    """Collect all of the session's changes, then share the publish lock to survey them."""
    with (
        Scratch(workspace.paths) as scratch,
        collect(workspace) as changes,
        reading(workspace.project) as held,
    ):
        yield Surveyor(workspace, held, scratch), changes


def is_settled_by_edit(workspace: Workspace, change: Change, record: ledgers.Unresolved) -> bool:
    """Whether the file has been edited and its sidecar removed. A chmod is no edit."""
    now = change.now
    return (
        record.sidecar
        and now is not None
        and not is_directory(now)
        and not record.ours.endswith(b" " + (now.target or (now.digest or "").encode()))
        and workspace.view.look(change.path + SIDECAR_SUFFIX) is None
    )


def _contest_what_is_in_the_way(survey: Survey) -> None:
    """Contest a file that replaces a directory, if any entry of that directory is contested."""
    inside: dict[bytes, list[bytes]] = {}
    for contest in survey.contests:
        for directory in ancestors(contest.change.path):
            inside.setdefault(directory, []).append(contest.change.path)
    for change, theirs in survey.landing[:] if inside else ():
        if change.path in inside and change.now and not is_directory(change.now):
            survey.landing.remove((change, theirs))
            entries = tuple(inside[change.path])
            survey.contests.append(Contest(change, theirs, Reason.DIRECTORY_IN_USE, None, entries))
    survey.contests.sort(key=lambda contest: contest.change.path)


def reason_of(base: Version | None, ours: Version | None, theirs: Version | None) -> Reason:
    if ours is None:
        return Reason.DELETED_IN_SESSION
    if theirs is None:
        return Reason.DELETED_IN_PROJECT
    if ours.kind is not theirs.kind:
        return Reason.TYPE_DIFFERS
    return Reason.BOTH_ADDED if base is None else Reason.BOTH_MODIFIED
