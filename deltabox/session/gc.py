"""Garbage collection: spent sessions, old checkpoints, kept versions and history."""

import os
import time
from contextlib import suppress
from typing import Any, NamedTuple

from deltabox.errors import DeltaboxError
from deltabox.failures import explained
from deltabox.session import checkpoints, containers, names, registry, spares, trash
from deltabox.session.access import holding, working
from deltabox.session.admission import clear_if_abandoned
from deltabox.session.start import remove_abandoned
from deltabox.session.stop import end_if_over, retired
from deltabox.state.files import names_in
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.state.locks import admission_lock
from deltabox.state.reserve import is_full, is_nearly_full, with_room
from deltabox.store.kept import KEEP_SECONDS, prune
from deltabox.store.transaction import publishing

_CONVERSATION_SECONDS = 30 * 24 * 3600
_ABANDONED_SECONDS = 86400


class GcResult(NamedTuple):
    """What `gc` removed."""

    ended: tuple[str, ...] = ()  # sessions that had nothing pending, and had run their time
    checkpoints: int = 0  # dropped: ways back, agents' old steps, and ended sessions'
    publications: int = 0  # that can no longer be undone
    freed_bytes: int = 0
    skipped: tuple[str, ...] = ()  # what could not be looked at, and why
    events: int = 0  # dropped from the history

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "ended": list(self.ended), "skipped": list(self.skipped)}


def collect(project: ProjectPaths) -> GcResult:
    if not registry.has_state(project):
        return GcResult()
    size = trash.disk_usage(project.directory)
    return with_room(project.state, lambda: _collect(project, size))


def _collect(project: ProjectPaths, size: int) -> GcResult:
    from deltabox.history.database import enforce_retention

    spares.discard_all(project)
    trash.empty_trash(project)  # first, as it needs no free space and the rest may
    ended, skipped, dropped, pruned, events = remove_abandoned(project), [], 0, 0, 0
    for session in registry.live_sessions(project):
        try:
            dropped += _drop_ways_back(session)
            if end_if_over(session):
                ended.append(session.name)
        except names.NoSessionError:
            continue
        except (DeltaboxError, OSError) as error:
            if is_full(error):
                raise
            skipped.append(f"session '{session.name}': {explained(error).message}")
    with admission_lock(project):
        for session in registry.session_directories(project):
            clear_if_abandoned(session)
        _remove_dead_links(project)
        for session in retired(project):
            with suppress(DeltaboxError):
                dropped += len(checkpoints.listed(session))
            trash.move_to_trash(project, session.directory)
    skipped += containers.remove_spent(project)
    for name in set(names_in(project.file("conversations"))) - {names.DEFAULT}:
        with suppress(FileNotFoundError):
            idle = time.time() - os.stat(project.file("conversations", name)).st_mtime
            if idle > _CONVERSATION_SECONDS and not registry.exists(project.session(name)):
                trash.move_to_trash(project, project.file("conversations", name))
    for name in names_in(project.file("incoming")):
        with suppress(FileNotFoundError):
            if time.time() - os.stat(project.file("incoming", name)).st_mtime > _ABANDONED_SECONDS:
                trash.move_to_trash(project, project.file("incoming", name))
    spares.discard_all(project)
    trash.empty_trash(project)
    try:
        with publishing(project):
            pruned = prune(project).publications
    except DeltaboxError as error:
        skipped.append(f"kept versions: {error.message}")
    try:
        events = enforce_retention(project)
    except DeltaboxError as error:
        skipped.append(f"history: {error.message}")
    freed = max(size - trash.disk_usage(project.directory), 0)
    return GcResult(tuple(ended), dropped, pruned, freed, tuple(skipped), events)


def _remove_dead_links(project: ProjectPaths) -> None:
    """Remove killed helpers' links to their TMPDIR. Hold admission, or one may come into use."""
    from deltabox_isolation.confinement import TMP

    with suppress(OSError):
        for link in (f"{TMP}/{name}" for name in os.listdir(TMP) if name.startswith("deltabox-")):
            with suppress(OSError):
                session = os.path.dirname(os.readlink(link))
                is_ours = os.path.dirname(session) == project.file("sessions")
                if is_ours and not os.path.lexists(session):
                    os.unlink(link)


def _drop_ways_back(session: SessionPaths) -> int:
    oldest = time.time() - (0 if is_nearly_full(session.project.state) else KEEP_SECONDS)
    unwanted = {
        each.id
        for each in checkpoints.listed(session)
        if each.reason in ("abort", "restore")
        or (each.reason in checkpoints.AUTOMATIC and each.time < oldest)
    }
    if unwanted:
        with holding(session) as held, working(held, changing=True) as workspace:
            unwanted &= {each.id for each in checkpoints.listed(session)}
            checkpoints.drop(workspace, unwanted)
    return len(unwanted)
