"""Pages of a project's history, and a stream of its new events."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

from deltabox.client import control
from deltabox.errors import DeltaboxError, UsageError
from deltabox.history.database import Query, busy_sessions, read
from deltabox.history.event import MAX_STORED_PATHS, Event
from deltabox.sdk import cancellation
from deltabox.sdk.failures import explaining
from deltabox.session import names, project_root, registry
from deltabox.state.layout import ProjectPaths

MAX_PAGE = 10_000
POLL_SECONDS = 0.1


class HasProjectPaths(Protocol):
    _paths: ProjectPaths


def page(project: ProjectPaths, query: Query) -> list[Event]:
    if not 0 <= query.limit <= MAX_PAGE:
        raise UsageError(
            f"a page holds 0 to {MAX_PAGE:,} events", "Read more with after or before."
        )
    if not all(0 <= (id or 0) < 1 << 63 for id in (query.after, query.before)):
        raise UsageError("that is not an event's id", "Ids count from 1.")
    if query.session:
        names.require_valid(query.session)
    if not (query.command or "").isascii():
        raise UsageError("that is not a command's id", "Take it from an event's `command`.")
    with explaining():
        if not registry.has_state(project):
            project_root.require_directory(project.root)
            return []
        # A command's caller does not wait for its helper, which answers this only once it has
        # recorded every end that it was told of.
        for name in busy_sessions(project):
            if query.session in (None, name):
                with suppress(DeltaboxError, OSError):
                    control.running(project.session(name))
        return read(project, query)


def stored_paths(project: HasProjectPaths, id: int) -> tuple[str, ...]:
    """All the paths that the history has for an event, of which an `Event` lists the first."""
    query = Query(after=max(id - 1, 0), before=id + 1, most_paths=MAX_STORED_PATHS)
    return next((event.paths for event in page(project._paths, query)), ())


def last_id(project: ProjectPaths) -> int:
    return max((event.id for event in page(project, Query(limit=1))), default=0)


def next_page(project: ProjectPaths, session: str | None, after: int) -> list[Event]:
    """The events after an id. It waits until there is at least one."""
    while not (events := page(project, Query(session, after=after, limit=1000))):
        cancellation.sleep(POLL_SECONDS)
    return events


def follow(project: ProjectPaths, session: str | None, after: int) -> Iterator[Event]:
    while True:
        cancellation.check()
        for event in next_page(project, session, after):
            after = event.id
            yield event
