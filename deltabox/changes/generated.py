"""Paths that are regenerated, not merged: which rule covers them, and clearing their conflicts.

The ledger lists those whose script has yet to run, so that no crash lets one land stale.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from deltabox.changes import ledger as ledgers
from deltabox.changes.abort import reverting
from deltabox.changes.baseline import finish_interrupted
from deltabox.changes.changeset import retrying
from deltabox.changes.conflicts import descent_of
from deltabox.changes.manifests import merge_entries
from deltabox.changes.merge import FileMerger, Unmergeable
from deltabox.changes.survey import Contest, Surveyor, surveying
from deltabox.changes.workspace import Workspace
from deltabox.git.ignore import IgnoredDirectories
from deltabox.policy.landing import Rule
from deltabox.results import Reason
from deltabox_fs.blobs import is_lost, text_of
from deltabox_fs.git.ignore import IgnoreFile
from deltabox_fs.paths import ancestors, basename, enclosing, join, parent
from deltabox_fs.version import Version, is_directory, is_file
from deltabox_fs.view import Edit, Put, Settle


class Job(NamedTuple):
    """One run of a rule's script."""

    rule: Rule
    directory: bytes


class Cover(NamedTuple):
    """What a rule says of a path."""

    job: Job
    top: bytes | None  # the generated file or directory that holds it; None for the manifest


class Covers:
    """Finds the rule that covers a path."""

    def __init__(self, workspace: Workspace, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._look = cache(workspace.view.look)
        self._ignored = cache(lambda: IgnoredDirectories(workspace.view, workspace.source))
        self._patterns = {
            rule: IgnoreFile(b"", os.fsencode("\n".join(rule.paths))) for rule in rules
        }
        self._of_top = cache(self._generating)

    def of(self, path: bytes) -> Cover | None:
        for top in (*sorted(filter(None, ancestors(path))), path):
            if job := self._of_top(top):
                return Cover(job, top)
        name = os.fsdecode(basename(path))
        jobs = (self._job(rule, path) for rule in self._rules if rule.manifest == name)
        return next((Cover(job, None) for job in jobs if job), None)

    def _generating(self, path: bytes) -> Job | None:
        for rule in self._rules:
            if not self._patterns[rule].verdict(path) or not (job := self._job(rule, path)):
                continue
            # Further down, a directory of that name may be a test's data.
            if not rule.lock_file or job.directory == parent(path) or self._ignored().of(path):
                return job
        return None

    def _job(self, rule: Rule, path: bytes) -> Job | None:
        """The rule's job in the nearest directory above the path that has its tool's files."""
        if rule.lock_file is None:
            return Job(rule, b"")
        names = [os.fsencode(name) for name in (rule.lock_file, rule.manifest) if name]
        for directory in sorted({b"", *ancestors(path)}, reverse=True):
            if all(is_file(self._look(join(directory, name))) for name in names):
                return Job(rule, directory)
        return None


def is_due(
    workspace: Workspace, rules: Sequence[Rule], paths: Sequence[bytes], *, only_named: bool
) -> bool:
    """Whether a rule covers one of these contested paths."""
    if only_named and not ledgers.load(workspace.paths).stale:
        rules = [rule for rule in rules if rule.is_named]
    return bool(rules) and any(map(Covers(workspace, rules).of, paths))


def not_generated(workspace: Workspace, rules: Sequence[Rule], paths: list[bytes]) -> list[bytes]:
    """The paths that no rule's script is expected to write."""
    covers = Covers(workspace, rules)
    return [path for path in paths if covers.of(path) is None]


class Cleared(NamedTuple):
    """What `clear` did."""

    jobs: dict[Job, list[bytes]]  # each with the paths that it is owed for
    merged: list[bytes]
    overridden: list[bytes]


def clear(
    workspace: Workspace, rules: Sequence[Rule], checkpoint: Callable[[], object], *, ours: bool
) -> Cleared:
    """Merge the manifests that are in conflict, and take the project's side in what is generated.

    A generated file that does merge is kept as the script's starting point, with the versions that
    the session chose. The session must then sync, and run the jobs.
    """
    finish_interrupted(workspace)

    def attempt() -> Cleared:
        with surveying(workspace) as (surveyor, changes):
            contests = surveyor.survey(changes.changes, hold_back=False).contests
            return _Clearing(surveyor, Covers(workspace, rules), ours).run(contests, checkpoint)

    return retrying(attempt)


def note_regenerated(workspace: Workspace, paths: Iterable[bytes]) -> None:
    ledger = ledgers.load(workspace.paths)
    ledgers.save(workspace.paths, ledger._replace(stale=tuple(set(ledger.stale) - set(paths))))


class _Clearing:
    def __init__(self, surveyor: Surveyor, covers: Covers, ours: bool) -> None:
        self._surveyor, self._covers, self._ours = surveyor, covers, ours
        self._merger = FileMerger(surveyor.workspace, surveyor.scratch)
        self._stale = set(surveyor.ledger.stale)
        self._result = Cleared({}, [], [])

    def run(self, contests: Sequence[Contest], checkpoint: Callable[[], object]) -> Cleared:
        surveyor, result = self._surveyor, self._result
        workspace, ledger = surveyor.workspace, surveyor.ledger
        edits: list[Edit] = []
        dropped: set[bytes] = set()
        for contest in contests:
            change = contest.change
            if contest.reason is Reason.HIDDEN or not (cover := self._covers.of(change.path)):
                continue
            if cover.top in (None, change.path) and (merged := self._merge(contest, cover)):
                edits += Put(change.path, merged, change.token), Settle(change.path, contest.theirs)
            elif cover.top is not None:
                dropped.add(cover.top)
            else:  # the sync will report it
                self._stale.add(change.path)
        self._stale |= dropped
        for path in sorted(self._stale):
            if cover := self._covers.of(path):
                result.jobs.setdefault(cover.job, []).append(path)
        decided = {*dropped, *(edit.path for edit in edits)}
        settled = {path for path in ledger.unresolved if enclosing(path, decided) is not None}
        if result.jobs:
            checkpoint()
        ledger = ledger._replace(stale=tuple(p for paths in result.jobs.values() for p in paths))
        ledger = ledgers.with_decided(ledger, decided, remade=True)
        ledgers.save(workspace.paths, ledger)
        edits += ledgers.remove_sidecars(workspace.view, settled)
        workspace.view.update([*edits, *reverting(workspace, dropped)])
        ledgers.forget(workspace.paths, ledger, settled)
        return result

    def _merge(self, contest: Contest, cover: Cover) -> Version | None:
        """Merge by lines, else by entries. A tool's own rule needs no script after the first."""
        path, base, ours, theirs = (
            contest.change.path,
            contest.ancestor,
            contest.change.now,
            contest.theirs,
        )
        if not ours or not theirs or is_directory(ours):
            return None
        try:
            merged = self._merger.merge(path, base, ours, theirs, prefer_ours=False).version
            if cover.job.rule.is_named:
                self._stale.add(path)
        except Unmergeable:
            if (text := self._by_entries(contest, is_manifest=cover.top is None)) is None:
                return None
            merged = self._surveyor.scratch.holding(text, like=ours)
            self._stale.add(path)
        self._result.merged.append(path)
        return merged

    def _by_entries(self, contest: Contest, *, is_manifest: bool) -> bytes | None:
        path, sides = contest.change.path, (contest.ancestor, contest.change.now, contest.theirs)
        if not all(is_file(side) and not is_lost(side) for side in sides):
            return None
        base, ours, theirs = map(text_of, sides)
        if base is None or ours is None or theirs is None:
            return None
        with suppress(Unmergeable):
            if not is_manifest:  # where both locked a package, the project's version stays
                return merge_entries(path, base, theirs, ours, prefer_ours=True)
            return merge_entries(path, base, ours, theirs, prefer_ours=False)
        if is_manifest and self._ours and descent_of(self._surveyor, contest).unbroken:
            with suppress(Unmergeable):
                text = merge_entries(path, base, ours, theirs, prefer_ours=True)
                self._result.overridden.append(path)
                return text
        return None
