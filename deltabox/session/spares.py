"""Spares: the views of ended sessions, from which a new one takes what is still a true copy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from deltabox.errors import DeltaboxError
from deltabox.policy.model import session_policy
from deltabox.session.trash import dispose, move_to_trash, remove_soon
from deltabox.state import reserve
from deltabox.state.files import names_in
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.state.locks import unranked_lock
from deltabox.state.record import load_record
from deltabox_fs.kinds import SPARE_SUFFIX, Backend

MAX_SPARES = 2  # one for the next session, and one for its gate


def dispose_but_spare(session: SessionPaths) -> None:
    """Remove a session whose commands have ended, and keep its view if that is of use."""
    project = session.project
    if not _is_worth_keeping(session):
        return dispose(project, session.directory)
    # Whoever empties the trash waits for this lock, so no view is kept that is being deleted.
    with unranked_lock(os.open(session.directory, os.O_RDONLY)):
        ended = move_to_trash(project, session.directory)
        with suppress(OSError):
            os.makedirs(project.file("spares"), 0o700, exist_ok=True)
            os.rename(f"{ended}/view", project.file("spares", os.path.basename(ended)))
    return remove_soon(ended)


def _is_worth_keeping(session: SessionPaths) -> bool:
    with suppress(DeltaboxError, OSError):
        return (
            load_record(session).backend.can_be_spare(os.fsencode(session.file("view")))
            and len(names_in(session.project.file("spares"))) < MAX_SPARES
            and not session_policy(session).image  # its container ends only later
            and not reserve.is_nearly_full(session.project.state)
        )
    return False


@contextmanager
def offered(session: SessionPaths, view: Backend) -> Iterator[None]:
    """Lay a spare, if there is one, beside the view that the block makes. Its rest is removed."""
    project, beside = session.project, session.file("view") + os.fsdecode(SPARE_SUFFIX)
    for name in names_in(project.file("spares")) if view.takes_spares else ():
        with suppress(FileNotFoundError):  # another session took it
            os.rename(project.file("spares", name), beside)
            break
    else:
        yield
        return
    yield
    dispose(project, beside)


def discard_all(project: ProjectPaths) -> None:
    for name in names_in(project.file("spares")):
        with suppress(FileNotFoundError):
            move_to_trash(project, project.file("spares", name))
