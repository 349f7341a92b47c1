"""The history's database: its tables, its queries, and the ingest of the spool.

A command's record has three writers: the helper, its walk for changed paths, and the process that
carries the output. So its `ended` event is unsettled until all have reported, and readers stop
short of it. Until then it can still gain paths, or move behind late output.
"""

import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from deltabox.errors import StateError
from deltabox.history import liveness, spool
from deltabox.history.event import (
    AWAITS_OUTPUT,
    AWAITS_PATHS,
    DRAINED,
    ENDED,
    MAX_PATHS,
    MAX_STORED_PATHS,
    OUTPUT,
    STARTED,
    WALKED,
    Event,
    bounded,
)
from deltabox.history.spool import Record
from deltabox.state.layout import ProjectPaths
from deltabox.state.locks import unranked_lock
from deltabox.store.log import Log

KEEP_SECONDS = 30 * 86400
KEEP_EVENTS = 200_000
KEEP_BYTES = 256 << 20

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, session TEXT NOT NULL,
    actor TEXT NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL, summary TEXT NOT NULL,
    duration REAL, command TEXT, paths TEXT NOT NULL, paths_dropped INTEGER NOT NULL,
    details TEXT NOT NULL, seq INTEGER
);
CREATE INDEX by_session ON events (session, id);
CREATE INDEX by_command ON events (command, id) WHERE command IS NOT NULL;
CREATE INDEX by_seq ON events (seq) WHERE seq IS NOT NULL;
-- Commands whose record is not complete. `awaits` has a bit for each part that is still to come.
CREATE TABLE unfinished (
    command TEXT PRIMARY KEY, helper INTEGER NOT NULL, awaits INTEGER NOT NULL,
    session TEXT NOT NULL, actor TEXT NOT NULL, summary TEXT NOT NULL, ended INTEGER, ended_at REAL
);
-- The checksum of the last batch from the spool, and the last publication that is accounted for.
CREATE TABLE progress (batch TEXT NOT NULL, seq INTEGER NOT NULL);
INSERT INTO progress VALUES ('', 0);
PRAGMA user_version = 1;
COMMIT;
"""


@contextmanager
def opened(project: ProjectPaths, *, wait: bool = True) -> Iterator[sqlite3.Connection]:
    """Lock and open the database. Without `wait`, raises BlockingIOError if it is busy."""
    path = project.file("history.db")
    lock = os.open(project.file("history.lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        with unranked_lock(lock, wait=wait), closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA synchronous = NORMAL")
            if not database.execute("PRAGMA user_version").fetchone()[0]:
                database.executescript(_SCHEMA)
            yield database
    except sqlite3.DatabaseError as error:
        raise StateError(
            f"the history in {path} cannot be used: {error}",
            "No work depends on it. If the disk is not full, delete that file to start anew.",
        ) from error


def insert(database: sqlite3.Connection, record: Record, id: int | None = None) -> int | None:
    """Add an event, or with `id` replace one. Returns its id."""
    details = record.get("details", {})
    row = (
        id,
        record["time"],
        *(record.get(key, "") for key in ("session", "actor", "kind", "status", "summary")),
        record.get("duration"),
        record.get("command"),
        *_path_columns(record),
        json.dumps(details),
        details.get("seq"),
    )
    return database.execute("REPLACE INTO events VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)", row).lastrowid


def _path_columns(record: Record) -> tuple[str, int]:
    return json.dumps(record.get("paths", ())), record.get("paths_dropped", 0)


def event_of(row: Any, most_paths: int = MAX_STORED_PATHS) -> Event:
    *plain, paths, dropped, details, _ = row
    paths = json.loads(paths)
    dropped += len(paths[most_paths:])
    return Event._make((*plain, tuple(paths[:most_paths]), dropped, json.loads(details)))


def prune(database: sqlite3.Connection) -> int:
    """Drop the oldest events until every limit is kept. Returns how many."""

    def value(query: str, *parameters: object) -> int:
        row = database.execute(query, parameters).fetchone()
        return int(row[0]) if row else 0

    def drop(condition: str, bound: float) -> int:
        return database.execute(f"DELETE FROM events WHERE {condition}", [bound]).rowcount

    dropped = drop("time < ?", time.time() - KEEP_SECONDS)
    beyond = value("SELECT id FROM events ORDER BY id DESC LIMIT 1 OFFSET ?", KEEP_EVENTS)
    dropped += drop("id <= ?", beyond)
    most_pages = KEEP_BYTES // value("PRAGMA page_size")
    while value("PRAGMA page_count") - value("PRAGMA freelist_count") > most_pages:
        if not (more := drop("id IN (SELECT id FROM events ORDER BY id LIMIT ?)", 100)):
            break
        dropped += more
    return dropped


# How long a writer has to report, before its part is taken to be lost.
PATIENCE_SECONDS = 3.0
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, sqlite3.ProgrammingError)
_PRUNE_EVERY = 4096  # events
_MOST_RECOVERED = 1000  # publications


def ingest_if_free(project: ProjectPaths) -> None:
    """Ingest the spool, unless someone else has the database. It neither waits nor fails."""
    with suppress(Exception), opened(project, wait=False) as database:
        Ingester(project, database).take_spool()


class Ingester:
    """Turns the spool's records into the database's events."""

    def __init__(self, project: ProjectPaths, database: sqlite3.Connection) -> None:
        self._project = project
        self._database = database
        self._sql = database.execute
        self._batch, self._seq = self._sql("SELECT batch, seq FROM progress").fetchone()

    def catch_up(self) -> None:
        """Ingest the spool, then add the events that a crash kept out of it."""
        deadline = time.time() - PATIENCE_SECONDS
        self.take_spool()
        helpers = {helper for (helper,) in self._sql("SELECT helper FROM unfinished")}
        gone = [helper for helper in helpers if not liveness.is_present(self._project, helper)]
        if gone:
            self.take_spool()  # what they wrote just before they died
        with self._database:
            for helper in gone:
                self._cut_off(helper)
            self._sql("DELETE FROM unfinished WHERE ended_at < ?", [deadline])
            self._recover_publications(Log(self._project).head, before=deadline)

    def take_spool(self) -> None:
        for _ in range(1 + spool.is_left_over(self._project)):
            with spool.batch(self._project) as data, self._database:
                checksum = f"{len(data)}:{zlib.crc32(data)}"
                if data and checksum != self._batch:
                    first = self._last_id()
                    for record in spool.records(data):
                        with suppress(*_MALFORMED):  # or it would block all later ones
                            self._take(record)
                    self._sql("UPDATE progress SET batch = ?", [checksum])
                    if self._last_id() // _PRUNE_EVERY > first // _PRUNE_EVERY:
                        prune(self._database)

    def _last_id(self) -> int:
        return self._sql("SELECT max(id) FROM events").fetchone()[0] or 0

    def _take(self, record: Record) -> None:
        if "command" in record:
            self._take_from_command(record, record["command"], record["kind"])
        elif seq := record.get("details", {}).get("seq"):
            self._recover_publications(seq - 1)
            known = self._sql("SELECT id FROM events WHERE seq = ?", [seq]).fetchone()
            insert(self._database, record, known and known[0])
            self._account_for(seq)
        else:
            insert(self._database, record)

    def _take_from_command(self, record: Record, command: str, kind: str) -> None:
        if kind == STARTED:
            fields = [record[key] for key in ("helper", "awaits", "session", "actor", "summary")]
            self._sql("REPLACE INTO unfinished VALUES (?,?,?,?,?,?,NULL,NULL)", [command, *fields])
            insert(self._database, record)
            return
        query = "SELECT awaits, ended, ended_at, summary FROM unfinished WHERE command = ?"
        row = self._sql(query, [command]).fetchone()
        awaits, ended, ended_at, summary = row or (0, None, None, "")
        if kind == ENDED:
            ended = insert(self._database, {"summary": summary, **record})
            ended_at = record["time"]
        elif kind == OUTPUT:
            insert(self._database, record)
            ended = ended and self._move_to_end(ended)
        elif kind == DRAINED:
            awaits &= ~AWAITS_OUTPUT
        elif kind == WALKED:
            awaits &= ~AWAITS_PATHS
            update = "UPDATE events SET paths = ?, paths_dropped = ? WHERE command = ? AND kind = ?"
            self._sql(update, [*_path_columns(record), command, ENDED])
        if ended and not awaits:
            self._sql("DELETE FROM unfinished WHERE command = ?", [command])
        else:
            update = "UPDATE unfinished SET awaits = ?, ended = ?, ended_at = ? WHERE command = ?"
            self._sql(update, [awaits, ended, ended_at, command])

    def _move_to_end(self, id: int) -> int | None:
        row = self._sql("SELECT * FROM events WHERE id = ?", [id]).fetchone()
        self._sql("DELETE FROM events WHERE id = ?", [id])
        return insert(self._database, event_of(row)._asdict()) if row else id

    def _cut_off(self, helper: int) -> None:
        mine = "FROM unfinished WHERE helper = ? AND ended IS NULL"
        for row in self._sql(
            f"SELECT command, session, actor, summary {mine}", [helper]
        ).fetchall():
            record = dict(zip(("command", "session", "actor", "summary"), row, strict=True))
            record.update(time=time.time(), kind=ENDED, status="cut_off")
            insert(self._database, {**record, "details": {"exit_status": None}})
        self._sql(f"DELETE {mine}", [helper])

    def _recover_publications(self, up_to: int, before: float = float("inf")) -> None:
        """Add events for publications whose publisher died before it could record them."""
        if up_to <= self._seq:
            return
        log = Log(self._project)
        for seq in range(max(self._seq, up_to - _MOST_RECOVERED) + 1, up_to + 1):
            entry = log.entry(seq)
            if entry is not None and entry.time >= before:
                return
            if entry is not None and entry.changes:
                paths = [os.fsdecode(step.path or b".") for step in entry.changes]
                record = {
                    "time": entry.time,
                    "session": "" if entry.undoes else entry.session,
                    "kind": "undo" if entry.undoes else "commit",
                    "status": "ok",
                    "summary": bounded(entry.message),
                    "paths": paths[:MAX_STORED_PATHS],
                    "paths_dropped": len(paths[MAX_STORED_PATHS:]),
                    "details": {"seq": seq},
                }
                insert(self._database, record)
            self._account_for(seq)

    def _account_for(self, seq: int) -> None:
        self._seq = max(self._seq, seq)
        self._sql("UPDATE progress SET seq = ?", [self._seq])


_SETTLING_POLL_SECONDS = 0.005


class Query(NamedTuple):
    session: str | None = None
    command: str | None = None
    after: int | None = None  # the first events above this id; with None, the last ones
    before: int | None = None
    limit: int = 100
    paths: Sequence[bytes] = ()  # only events that changed something at or below one of these
    most_paths: int = MAX_PATHS


# `paths` is searched as text: SQLite's own JSON reader would spoil names that are not UTF-8.
_HAS_ANY = "EXISTS (SELECT 1 FROM json_each(?) WHERE instr(' ' || substr(paths, 2), value))"


def _needles(paths: Sequence[bytes]) -> str | None:
    """How these paths, and those below them, begin in a JSON list."""
    starts = (" " + json.dumps(os.fsdecode(path))[:-1] for path in paths)
    found = [start + end for start in starts for end in ([""] if start == ' "' else '"/')]
    return json.dumps(found) if found else None


def read(project: ProjectPaths, query: Query) -> list[Event]:
    """The events that match, oldest first, once ended commands are fully recorded."""
    asked = time.time()
    while True:
        with opened(project) as database:
            Ingester(project, database).catch_up()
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
                    (_HAS_ANY, _needles(query.paths)),
                ]
                tests, values = zip(*(c for c in conditions if c[1] is not None), strict=True)
                order = "DESC" if query.after is None else "ASC"
                rows = database.execute(
                    f"SELECT * FROM events WHERE {' AND '.join(tests)} ORDER BY id {order} LIMIT ?",
                    [*values, query.limit],
                )
                return [event_of(row, query.most_paths) for row in sorted(rows)]
        time.sleep(_SETTLING_POLL_SECONDS)


def busy_sessions(project: ProjectPaths) -> list[str]:
    """The sessions with a command whose end is not on record."""
    with opened(project) as database:
        Ingester(project, database).catch_up()
        rows = database.execute("SELECT DISTINCT session FROM unfinished WHERE ended IS NULL")
        return [name for (name,) in rows]


def enforce_retention(project: ProjectPaths) -> int:
    """Drop old events, and return how many."""
    with opened(project) as database:
        Ingester(project, database).catch_up()
        with database:
            return prune(database)
