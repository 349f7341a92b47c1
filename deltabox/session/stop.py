"""The end of a session. Only `stop(force=True)` ever drops pending work.

`default` is asked after every command. So one pending path is remembered as a witness, and is
looked at first. It is only a hint: it is checked each time, and may be lost or stale.
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from deltabox.changes.changeset import touched
from deltabox.changes.pending import differs
from deltabox.client.control import has_helper, last_active, running, stop_helper
from deltabox.client.run_directory import shown_marker, touch
from deltabox.errors import BusyError, DeltaboxError, StateError
from deltabox.faults import point
from deltabox.session import checkpoints, containers, names, registry
from deltabox.session.access import Held, holding, record_if_any, working
from deltabox.session.admission import clear_if_abandoned
from deltabox.session.spares import dispose_but_spare
from deltabox.session.trash import dispose
from deltabox.state.files import names_in, save
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.state.locks import admission_lock, session_lock
from deltabox_fs.version import Stale
from deltabox_fs.view import Change

KEEP_ENDED_RUNS = 3  # ended sessions that are kept only for their agents' steps


class PendingWork(NamedTuple):
    pending: bool
    held_back: tuple[str, ...] = ()  # if not: git's hooks and config, which keep no session alive


def pending_work(held: Held) -> PendingWork:
    file = held.paths.file("witness")
    with working(held, changing=False) as workspace:
        with suppress(OSError, ValueError, Stale), open(file, "rb") as witness:
            path, look = witness.read(), workspace.view.look
            if path and differs(workspace, Change(path, look(path, base=True), look(path), 0)):
                return PendingWork(True)
        with touched(workspace.outlined()) as git:
            for change in git.files:
                if differs(workspace, change):
                    with suppress(OSError):
                        save(file, change.path)
                    return PendingWork(True)
            if git.pending:
                return PendingWork(True)
            return PendingWork(False, tuple(each.name for each in git.changes() if each.held_back))


def retire(held: Held) -> None:
    """End a session but keep its checkpoints. Hold its lock exclusively, its helper stopped."""
    project = held.paths.project
    os.makedirs(project.file("retired"), 0o700, exist_ok=True)
    os.rename(held.paths.directory, project.file("retired", f"{held.paths.name}@{held.record.id}"))


def retired(project: ProjectPaths, name: str | None = None) -> list[SessionPaths]:
    found = [
        SessionPaths(project, entry.partition("@")[0], project.file("retired", entry))
        for entry in names_in(project.file("retired"))
    ]
    return [session for session in found if name in (None, session.name)]


OnLoss = Callable[[Sequence[str]], None]


def stop(session: SessionPaths, id: str | None, *, force: bool, expect: str | None = None) -> None:
    """End the session and its commands. With `force` and no `expect`, a damaged one ends too."""

    def check(held: Held) -> None:
        if expect is not None:
            from deltabox.changes.approval import require_digest

            with working(held, changing=False) as workspace:
                require_digest(workspace, expect, "dropped")
        if not force:
            _require_nothing_pending(held)

    try:
        with holding(session, id=id, exclusive=True) as held:
            was_running = (not force or expect is not None) and bool(running(session))
            check(held)
            stop_helper(session)
            if was_running:  # they could write until just now
                check(held)
            point("stop.remove")
            dispose_but_spare(session)
    except StateError:
        if not force or expect is not None:
            raise
        with session_lock(session, shared=False):
            stop_helper(session)
            dispose(session.project, session.directory)
    point("stop.container")
    containers.remove_spent(session.project)


def end_commands(session: SessionPaths, id: str | None) -> None:
    with holding(session, id=id, exclusive=True):
        stop_helper(session)


def keep(session: SessionPaths) -> None:
    """Keep `default` going until its next commit or abort, though nothing is pending."""
    if session.name == names.DEFAULT:
        touch(session.file("kept"))


def end_if_spent(
    session: SessionPaths,
    id: str | None = None,
    *,
    decided: bool = False,
    on_loss: OnLoss | None = None,
) -> bool:
    """End a session that has nothing pending and nothing running. Returns whether it is gone.

    A checkpoint that someone asked for, or `keep`, keeps it going, unless its work was just
    `decided` by a commit or an abort.
    Checkpoints outlive it until `gc`. `on_loss` hears of the git hooks and
    config that go with it, since those keep no session alive.
    """
    try:
        with holding(session, id=id, exclusive=True) as held:
            saved = checkpoints.listed(session)
            is_wanted = any(each.reason in ("manual", "review") for each in saved)
            if not decided and (is_wanted or os.path.exists(session.file("kept"))):
                return False
            if os.path.exists(shown_marker(session)) and has_helper(session):
                return False  # the person's editor may be working there
            if running(session) or (left := pending_work(held)).pending:
                return False
            if not stop_helper(session, only_if_idle=True):
                return False
            if on_loss and left.held_back and not decided:
                on_loss(left.held_back)
            point("end.remove")
            if any(each.reason != "prompt" for each in saved):
                retire(held)
                _forget_old_steps(session.project)
            else:
                dispose_but_spare(session)
        containers.remove_spent(session.project)
    except names.NoSessionError:
        pass
    return True


def _forget_old_steps(project: ProjectPaths) -> None:
    """Every agent's run leaves steps, and in the `clone` view a whole tree with them."""
    only_steps = []
    for session in retired(project):
        with suppress(StateError):
            if (saved := checkpoints.listed(session)) and saved == checkpoints.automatic(session):
                only_steps.append((saved[-1].time, session))
    for _, session in sorted(only_steps)[:-KEEP_ENDED_RUNS]:
        with suppress(FileNotFoundError):  # another session has ended at the same time
            dispose_but_spare(session)


def end_if_expired(session: SessionPaths) -> bool:
    """End a session that has been idle for its time-to-live, unless it has pending work."""
    with suppress(DeltaboxError, OSError):  # whoever uses it next hears of the trouble
        record = record_if_any(session)
        if record is not None and record.ttl is not None:
            used = max(os.stat(session.file("session.json")).st_mtime, last_active(session) or 0)
            return time.time() - used >= record.ttl and end_if_spent(session, record.id)
    return False


def end_if_over(session: SessionPaths) -> bool:
    """End a session that has expired, or what a killed start or a killed run left behind."""
    if not registry.exists(session):
        with admission_lock(session.project):
            return clear_if_abandoned(session)
    if session.name != names.DEFAULT:
        return end_if_expired(session)
    with suppress(DeltaboxError):
        return end_if_spent(session)
    return False


def note_use(held: Held) -> None:
    """Start the session's time-to-live anew."""
    if held.record.ttl is not None:
        os.utime(held.paths.file("session.json"))


def _require_nothing_pending(held: Held) -> None:
    if pending_work(held).pending:
        name = held.paths.name
        forced = "drops them" if held.record.backend.private else "leaves them in the project"
        raise BusyError(
            f"session '{name}' has pending changes",
            f"See them with 'deltabox diff {name}', then commit or abort. --force {forced}.",
        )
