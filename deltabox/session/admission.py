"""Admit a new session to a project, if its name is free and no other session excludes it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from deltabox.errors import BusyError, UsageError
from deltabox.policy.host import within
from deltabox.session import registry
from deltabox.session.names import require_valid
from deltabox.session.project_root import require_suitable
from deltabox.session.trash import dispose
from deltabox.state import reserve
from deltabox.state.files import save
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.state.locks import admission_lock, registry_lock, session_lock, unranked_lock
from deltabox_fs.kinds import Backend

# Marks a session whose view is not private, from its admission, long before it has a record.
EXCLUSIVE_MARK = "direct"


class NameTakenError(UsageError):
    """Another session has the name, or is being started under it."""


class ExcludedError(BusyError):
    """The sessions `by` must end before this one can start."""

    def __init__(self, message: str, hint: str, by: Sequence[SessionPaths] = ()) -> None:
        super().__init__(message, hint)
        self.by = by


@contextmanager
def admitted(session: SessionPaths, view: Backend) -> Iterator[None]:
    """Give the body a new, empty directory for the session, and the session's lock.

    Others may be admitted while the body runs. If it fails, the directory goes.
    """
    require_valid(session.name)
    project = session.project
    require_suitable(project.root, project.state)
    registry.register(project)
    reserve.replenish(project.state)
    with ExitStack() as held:
        with admission_lock(project):
            with _room_for(session, view):
                os.makedirs(session.directory, 0o700)
            if not view.private:
                save(session.file(EXCLUSIVE_MARK), b"")
            # Outside the lock order, so that a fork can hold its source's lock as well. That
            # cannot deadlock: whoever waits for a session lock holds no other lock.
            lock = os.open(session.file("session.lock"), os.O_RDWR | os.O_CREAT, 0o600)
            held.enter_context(unranked_lock(lock))
        try:
            yield
        except BaseException:
            with suppress(OSError):
                dispose(project, session.directory)
            raise


def readmit(directory: str, session: SessionPaths, view: Backend) -> None:
    """Make a session that is stored in `directory` live again, in one step."""
    require_suitable(session.project.root, session.project.state)
    with admission_lock(session.project), _room_for(session, view):
        os.rename(directory, session.directory)


def clear_if_abandoned(session: SessionPaths) -> bool:
    """Remove what a killed start left. Returns whether the name is free. Hold admission."""
    if registry.exists(session):
        return False
    try:
        with session_lock(session, shared=False, wait=False):
            if registry.exists(session):
                return False
            dispose(session.project, session.directory)
    except BusyError:
        return False
    except FileNotFoundError:
        pass
    return True


@contextmanager
def _room_for(session: SessionPaths, view: Backend) -> Iterator[None]:
    if not clear_if_abandoned(session):
        raise NameTakenError(
            f"a session named '{session.name}' already exists",
            f"Choose another name, or end it with 'deltabox session stop {session.name}'.",
        )
    _require_no_exclusion(session, view)
    with registry_lock(session.project.state):
        _require_no_overlap(session.project)
        yield


def _require_no_exclusion(session: SessionPaths, view: Backend) -> None:
    for other in registry.session_directories(session.project):
        other_is_exclusive = os.path.exists(other.file(EXCLUSIVE_MARK))
        if other == session or (view.private and not other_is_exclusive):
            continue
        if not clear_if_abandoned(other):
            raise ExcludedError(
                f"session '{other.name}' works directly in the project, which excludes all others"
                if other_is_exclusive
                else f"a {view.kind} session needs the project to itself, "
                f"and '{other.name}' is live",
                f"Commit or abort its work, then run 'deltabox session stop {other.name}'.",
                registry.session_directories(session.project),
            )


def _require_no_overlap(project: ProjectPaths) -> None:
    """Refuse nested projects: two logs cannot account for one file. Hold the registry lock."""
    for other in registry.projects(project.state, with_sessions=True):
        nested = within(project.root, other.root) or within(other.root, project.root)
        if nested and other.root != project.root:
            sessions = registry.session_directories(other)
            names = ", ".join(session.name for session in sessions)
            raise ExcludedError(
                f"{project.root} overlaps the project {other.root}, which has sessions: {names}",
                f"Work in that project, with --project {other.root}, or stop its sessions first.",
                sessions,
            )
