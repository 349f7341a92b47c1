"""history.db: its tables, its lock and its retention."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from deltabox.errors import StateError
from deltabox.history.event import Event
from deltabox.history.spool import Record
from deltabox.state.layout import ProjectPaths
from deltabox.state.locks import unranked_lock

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
    """The database, for this caller alone. Without `wait`, raises BlockingIOError if it is busy."""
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
        json.dumps(record.get("paths", ())),
        record.get("paths_dropped", 0),
        json.dumps(details),
        details.get("seq"),
    )
    return database.execute("REPLACE INTO events VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)", row).lastrowid


def event_of(row: Any) -> Event:
    *plain, paths, dropped, details, _ = row
    return Event._make((*plain, tuple(json.loads(paths)), dropped, json.loads(details)))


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
