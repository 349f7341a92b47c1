"""Temporary forks, such as a gate's. They hold nobody's work, and go once their maker dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from deltabox.errors import DeltaboxError
from deltabox.session import names, registry, start, stop
from deltabox.state.layout import ProjectPaths, SessionPaths

_MARK = "throwaway"


@contextmanager
def throwaway_fork(source: SessionPaths, source_id: str | None) -> Iterator[SessionPaths]:
    fork = source.project.session(names.fresh("gate"))
    id = start.fork(source, source_id, fork).id
    with open(fork.file(f"{_MARK}.new"), "wb") as mark:
        try:
            fcntl.flock(mark, fcntl.LOCK_EX)
            os.rename(mark.name, fork.file(_MARK))
            yield fork
        finally:
            with suppress(names.NoSessionError):
                stop.stop(fork, id, force=True)


def remove_abandoned(project: ProjectPaths) -> list[str]:
    """Remove the forks whose maker has died. Returns their names."""
    removed = []
    for session in registry.live_sessions(project):
        with suppress(OSError, DeltaboxError), open(session.file(_MARK), "rb") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stop.stop(session, None, force=True)
            removed.append(session.name)
    return removed
