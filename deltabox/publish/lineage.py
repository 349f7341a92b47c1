"""What the log knows of how a path got from a session's base to what the project holds now."""

import os
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from deltabox.publish.log import Log, Publication, Step
from deltabox_fs.version import Stamp, Version, same


class Descent(NamedTuple):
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
                return (
                    kept
                    if kept.source and os.path.exists(kept.source)
                    else kept._replace(source=None)
                )
        return None
