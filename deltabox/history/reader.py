"""Reading the history, brought up to date first."""

import time
from typing import NamedTuple

from deltabox.history.database import event_of, opened, prune
from deltabox.history.event import Event
from deltabox.history.ingest import Folder
from deltabox.state.layout import ProjectPaths

_SETTLING_POLL_SECONDS = 0.005


class Query(NamedTuple):
    session: str | None = None
    command: str | None = None
    after: int | None = None  # the first events above this id; with None, the last ones
    before: int | None = None
    limit: int = 100


def read(project: ProjectPaths, query: Query) -> list[Event]:
    """Oldest first. It waits for the commands that have ended by now to be fully recorded."""
    asked = time.time()
    while True:
        with opened(project) as database:
            Folder(project, database).catch_up()
            # An event from the future is one from before the clock was put back.
            unsettled, since = database.execute(
                "SELECT min(ended), min(ended_at) FROM unfinished WHERE ended_at <= ?",
                [time.time()],
            ).fetchone()
            if unsettled is None or since > asked:
                conditions = [
                    ("session = ?", query.session),
                    ("command = ?", query.command),
                    ("id > ?", query.after or 0),
                    ("id < ?", query.before),
                    ("id < ?", unsettled),
                ]
                tests, values = zip(*(c for c in conditions if c[1] is not None), strict=True)
                order = "DESC" if query.after is None else "ASC"
                rows = database.execute(
                    f"SELECT * FROM events WHERE {' AND '.join(tests)} ORDER BY id {order} LIMIT ?",
                    [*values, query.limit],
                )
                return [event_of(row) for row in sorted(rows)]
        time.sleep(_SETTLING_POLL_SECONDS)


def busy_sessions(project: ProjectPaths) -> list[str]:
    """Those with a command whose end is not on record."""
    with opened(project) as database:
        Folder(project, database).catch_up()
        rows = database.execute("SELECT DISTINCT session FROM unfinished WHERE ended IS NULL")
        return [name for (name,) in rows]


def enforce_retention(project: ProjectPaths) -> int:
    """Returns how many events were dropped."""
    with opened(project) as database:
        Folder(project, database).catch_up()
        with database:
            return prune(database)
