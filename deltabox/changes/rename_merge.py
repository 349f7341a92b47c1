"""Finding where a file went, when one side renamed it and the other edited it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deltabox.changes.baseline import drop
from deltabox.changes.conflicts import descent_of
from deltabox.changes.renames import find_renames
from deltabox.changes.survey import Contest, Survey, Surveyor
from deltabox.text import printable
from deltabox_fs.version import Version, is_file
from deltabox_fs.view import Edit, Put, Settle


class Followed(NamedTuple):
    """A renamed file, with both versions to merge under its new name."""

    contest: Contest  # at the old name
    new: bytes
    ours: Version
    theirs: Version
    token: int  # the view's for the new name
    unbroken: bool  # whether siblings alone made the project's side

    def describe(self) -> str:
        side = "here" if self.contest.change.now is None else "in the project"
        return f"{printable(self.contest.change.path)} was renamed {side} to {printable(self.new)}"

    def edits(self, merged: Version) -> list[Edit]:
        put, old = Put(self.new, merged, self.token), self.contest.change
        if old.now is None:  # the session renamed it
            return [put, Settle(old.path, self.theirs)]
        return [put, Settle(self.new, self.theirs), *drop(old)]


def follow(surveyor: Surveyor, survey: Survey, contests: Sequence[Contest]) -> Iterator[Followed]:
    # The fuse view renames without copying, so an edit in place may show under the new name.
    added = {change.now.digest for change, _ in survey.landing if change.now and not change.base}
    contests = [
        c._replace(ancestor=c.theirs)
        if c.theirs and c.theirs.digest and c.theirs.digest in added and c.change.now is None
        else c
        for c in contests
    ]
    by_path = {c.change.path: c for c in contests if is_file(c.ancestor)}
    yield from _renamed_by_session(surveyor, survey, by_path)
    yield from _renamed_by_siblings(surveyor, by_path)


def _renamed_by_session(
    surveyor: Surveyor, survey: Survey, contests: dict[bytes, Contest]
) -> Iterator[Followed]:
    deleted = {p: c.ancestor for p, c in contests.items() if c.ancestor and c.change.now is None}
    if not deleted:
        return
    # Uncontested deletions take part, or a file could be paired with another one's new name.
    deleted |= {c.path: c.base for c, _ in survey.landing if c.base and c.now is None}
    added = {change.path: change for change, _ in survey.landing if change.base is None}
    for old, new, _ in find_renames(deleted, {p: c.now for p, c in added.items() if c.now}):
        contest, ours = contests.get(old), added[new].now
        if contest and contest.theirs and ours:
            unbroken = descent_of(surveyor, contest).unbroken
            yield Followed(contest, new, ours, contest.theirs, added[new].token, unbroken)


def _renamed_by_siblings(surveyor: Surveyor, contests: dict[bytes, Contest]) -> Iterator[Followed]:
    """The renames that the log shows. One made outside deltabox reads as a deletion."""
    now_at = {path: path for path, contest in contests.items() if contest.theirs is None}
    vanished = dict(now_at)
    for entry in surveyor.lineage.entries:
        deleted = {s.path: s.before for s in entry.changes if s.before and s.after is None}
        if deleted.keys().isdisjoint(now_at):
            continue
        added = {
            step.path: found
            for step in entry.changes
            if step.before is None and is_file(step.after)
            if (found := surveyor.tree.look(step.path) or step.after)
        }
        for old, new, _ in find_renames(deleted, added):
            if old in now_at:
                now_at[new] = now_at.pop(old)
    touched = {change.path for change in surveyor.workspace.view.changes()} if vanished else set()
    for new, old in now_at.items():
        contest, theirs = contests[old], surveyor.look(new, None)
        if new in touched or not (theirs and contest.change.now) or surveyor.is_hidden(new, theirs):
            continue
        unbroken = descent_of(surveyor, contest).unbroken
        unbroken = unbroken and surveyor.lineage.descent(new, None, theirs).unbroken
        yield Followed(contest, new, contest.change.now, theirs, 0, unbroken)
