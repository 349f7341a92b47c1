"""From the spool's records to the database's events.

A command's record has three writers: the helper, its walk for changed paths, and the process that
carries the output. So its `ended` event is unsettled until all have reported, and readers stop
short of it. Until then it can still gain paths, or move behind late output.
"""

import json
import os
import sqlite3
import time
import zlib
from contextlib import suppress

from deltabox.history import liveness, spool
from deltabox.history.database import event_of, insert, opened, prune
from deltabox.history.event import ENDED, MAX_PATHS, OUTPUT, STARTED, bounded
from deltabox.history.spool import Record
from deltabox.history.writer import AWAITS_OUTPUT, AWAITS_PATHS, DRAINED, WALKED
from deltabox.state.layout import ProjectPaths
from deltabox.store.log import Log

# How long a writer has to report, before its part is taken to be lost.
PATIENCE_SECONDS = 3.0
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, sqlite3.ProgrammingError)
_PRUNE_EVERY = 4096  # events
_MOST_RECOVERED = 1000  # publications


def fold_if_free(project: ProjectPaths) -> None:
    """What a writer does when the spool has grown. It neither waits nor fails."""
    with suppress(Exception), opened(project, wait=False) as database:
        Folder(project, database).take_spool()


class Folder:
    def __init__(self, project: ProjectPaths, database: sqlite3.Connection) -> None:
        self._project = project
        self._database = database
        self._sql = database.execute
        self._batch, self._seq = self._sql("SELECT batch, seq FROM progress").fetchone()

    def catch_up(self) -> None:
        """Take in the spool, and then account for what a crash kept out of it."""
        deadline = time.time() - PATIENCE_SECONDS
        self.take_spool()
        helpers = {helper for (helper,) in self._sql("SELECT helper FROM unfinished")}
        gone = [helper for helper in helpers if not liveness.is_present(self._project, helper)]
        if gone:
            self.take_spool()  # their last words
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
            self._sql(
                "UPDATE events SET paths = ?, paths_dropped = ? WHERE command = ? AND kind = ?",
                [
                    json.dumps(record.get("paths", ())),
                    record.get("paths_dropped", 0),
                    command,
                    ENDED,
                ],
            )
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
        """The publish log is the authority: a publisher may have died before it could record."""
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
                    "paths": paths[:MAX_PATHS],
                    "paths_dropped": len(paths[MAX_PATHS:]),
                    "details": {"seq": seq},
                }
                insert(self._database, record)
            self._account_for(seq)

    def _account_for(self, seq: int) -> None:
        self._seq = max(self._seq, seq)
        self._sql("UPDATE progress SET seq = ?", [self._seq])
