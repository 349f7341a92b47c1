"""Transactions and checkpoints over the tables, kept in the journal.

A frame is `(counters, rows, mark)`. A checkpoint holds only the rows that changed between it and
the next one, as they were before. So taking one costs nothing, and going back to one costs what
has changed since.
"""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

from deltabox_fs.delta import journal, seen_versions
from deltabox_fs.delta.data import Data
from deltabox_fs.delta.pins import new_epoch, take_pins
from deltabox_fs.delta.tables import (
    META,
    Inode,
    Key,
    Meta,
    Row,
    Rows,
    Tables,
    data_of,
    decode,
    encode,
)

COMPACT_AFTER_ROWS = 2000  # of superseded rows, and only once they outnumber the current ones


def create(directory: bytes, baseline: int, project: bytes) -> None:
    data, ids = Data(directory), count(1)
    data.initialise()
    seen_versions.create(directory)
    epoch = new_epoch(directory)
    meta = Meta(baseline, epoch, pins=take_pins(project, epoch, data, ids.__next__))
    frame = ((next(ids), 0, 0, 0), encode({META: meta}), None)
    journal.replace(directory + b"/journal", frame, durable=False)


class Store:
    def __init__(self, directory: bytes, outside_roots: tuple[bytes, ...]) -> None:
        self.tables = Tables(outside_roots)
        self.data = Data(directory)
        self.journal = journal.Journal(directory + b"/journal")
        self.next_id = 1  # inodes, data files and fast-log records draw on this one counter
        self.sealed = 0  # a data file with a lower id is never written again
        self.absorbed = 0  # the last fast-log record that the journal covers
        self.last_call = 0  # lets a client whose helper died tell whether its call took effect
        self.on_commit: Callable[[Rows], None] | None = None  # given the rows as they were
        self.checksums: dict[int, tuple[int, int]] = {}  # by data file: its inode's ctime, a CRC
        self.unchecked: set[int] = set()  # the inodes that may lack one
        self.verified: dict[int, int] = {}  # by data file: its own ctime when it last matched
        self._checkpoints: list[tuple[str, Rows]] = []  # oldest first
        self._before: Rows | None = None
        self._rows_written = 0
        self._unsaved: set[Key] = set()
        try:
            for frame in self.journal.read():
                self._replay(*frame)
        except BaseException:
            self.journal.close()
            raise
        self.data.dead.clear()
        if not os.path.exists(self.data.empty):
            self.data.initialise()
        self._saved = self._counters()

    @property
    def has_saved_the_fast_log(self) -> bool:
        return self._saved[2] == self.absorbed

    @property
    def in_transaction(self) -> bool:
        return self._before is not None

    def new_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1

    def set(self, key: Key, row: Row | None) -> None:
        """Change a row. Only an orphan can be changed outside a transaction."""
        if isinstance(key, int) and key < 0:
            self.data.retain(data_of(row))
            self.data.release(data_of(self.tables.get(key)))
        else:
            assert self._before is not None, "no transaction"
            if key not in self._before:
                self._before[key] = self.tables.get(key)
            if isinstance(key, int) and data_of(row):
                self.unchecked.add(key)
        self.tables.put(key, row)

    def amend(self, inode_id: int, inode: Inode) -> None:
        """Change, in memory only, the size and times of a file that is being written."""
        self.tables.put(inode_id, inode)

    @contextmanager
    def transaction(self, *, recoverable: bool = False) -> Iterator[None]:
        """Journal all of the changes inside, or undo them all. An inner transaction joins in.

        `recoverable` changes are those that a load would work out again. On a full disk they stay
        in memory and join the next frame, so that a diff still works and a removal frees space.
        """
        if self._before is not None:
            yield
            return
        before = self._before = {}
        counters = self._counters()
        try:
            yield
            try:
                if before or self._counters()[1:] != self._saved[1:]:
                    self._append(before, None)
            except OSError as error:
                if not recoverable or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                self._unsaved.update(before)
        except BaseException:
            self._put_all(before)
            _, self.sealed, self.absorbed, self.last_call = counters
            raise
        finally:
            self._before = None
        if self.on_commit is not None and before:
            self.on_commit(before)
        self._account(before)
        self._compact_if_worthwhile()

    def save_checksums(self, rows: list[tuple[int, int, int]]) -> None:
        self._append((), ("checksums", rows))
        self._add_checksums(rows)

    def checkpoint(self, name: str) -> None:
        self.sealed = self.next_id
        self._append((), ("add", name))
        self._add_checkpoint(name)

    def drop_checkpoint(self, name: str) -> None:
        if any(name == other for other, _ in self._checkpoints):
            self._append((), ("drop", name))
            self._drop_checkpoint(name)

    def rows_changed_since(self, name: str) -> Rows:
        """The rows that differ from a checkpoint's, as they were then."""
        return {key: row for key, row in self._rows_at(name).items() if row != self.tables.get(key)}

    def restore(self, name: str) -> list[bytes]:
        """Put a checkpoint's rows back. Returns the paths whose entries that changed."""
        rows = self.rows_changed_since(name)
        for key, row in rows.items():
            self.set(key, row)
        return [key for key in rows if isinstance(key, bytes)]

    @contextmanager
    def preview(self, name: str) -> Iterator[None]:
        """Show a checkpoint in the tables for a moment."""
        before = self._before = {}
        try:
            self.restore(name)
            yield
        finally:
            self._put_all(before)
            self._before = None

    def is_shared(self, blob: int) -> bool:
        """Whether a data file must be copied before it is written: it is sealed, or is a base."""
        return blob < self.sealed or self.data.references.get(blob, 0) > 1

    def is_exclusive(self, inode_id: int) -> bool:
        """Whether no checkpoint and no other row needs this inode's data file."""
        if self._checkpoints and inode_id not in self._checkpoints[-1][1]:
            return False
        return self.data.references[self.tables.inodes[inode_id].blob] == 1

    def fork(self, directory: bytes) -> None:
        """Copy the current rows to a new delta. The caller has sealed the data files."""
        data = Data(directory)
        data.initialise()
        rows = self.tables.stored_rows()
        for data_id in {data_id for row in rows.values() for data_id in data_of(row)}:
            data.claim(data_id)
            self.data.share(data_id, data)
        frame = ((self.next_id, self.next_id, 0, 0), encode(rows), ("checksums", self._checksums()))
        journal.replace(directory + b"/journal", frame, durable=False)

    def mend_journal(self) -> None:
        """Write the journal anew from memory, if it was cut short while this process had it."""
        if self.journal.was_cut():
            self._compact()

    def close(self) -> None:
        self.data.close()
        self.journal.close()

    def _counters(self) -> tuple[int, int, int, int]:
        return self.next_id, self.sealed, self.absorbed, self.last_call

    def _append(self, keys: Iterable[Key], mark: tuple[str, Any] | None) -> None:
        rows = {key: self.tables.get(key) for key in (*keys, *self._unsaved)}
        self.journal.append((self._counters(), encode(rows), mark))
        self._unsaved.clear()
        self._saved = self._counters()
        self._rows_written += len(rows) + 1

    def _replay(self, counters: tuple[int, ...], plain: Any, mark: tuple[str, Any] | None) -> None:
        self.next_id, self.sealed, self.absorbed, self.last_call = counters
        rows = decode(plain)
        before = {key: self.tables.get(key) for key in rows}
        self._put_all(rows)
        self._account(before)
        self._rows_written += len(rows) + 1
        match mark:
            case ("add", name):
                self._add_checkpoint(name)
            case ("drop", name):
                self._drop_checkpoint(name)
            case ("checksums", checksums):
                self._add_checksums(checksums)
            case ("all", checkpoints):
                self._checkpoints = [(name, decode(undo)) for name, undo in checkpoints]
                for _, undo in self._checkpoints:
                    self._rows_written += len(undo) + 1
                    for row in undo.values():
                        self.data.retain(data_of(row))

    def _add_checksums(self, rows: Iterable[tuple[int, int, int]]) -> None:
        self.checksums.update((blob, (ctime_ns, value)) for blob, ctime_ns, value in rows)

    def _checksums(self) -> list[tuple[int, int, int]]:
        """Those of the data files that are still needed."""
        return [(b, *row) for b, row in self.checksums.items() if b in self.data.references]

    def _put_all(self, rows: Rows) -> None:
        for key, row in rows.items():
            self.tables.put(key, row)

    def _account(self, before: Rows) -> None:
        """Hand each superseded row to the newest checkpoint, or let go of its data."""
        undo = self._checkpoints[-1][1] if self._checkpoints else None
        for key, old in before.items():
            self.data.retain(data_of(self.tables.get(key)))
            if undo is not None and key not in undo:
                undo[key] = old
            elif old is not None:
                self.data.release(data_of(old))
            if undo is not None and undo[key] is None and self.tables.get(key) is None:
                del undo[key]

    def _add_checkpoint(self, name: str) -> None:
        self._drop_checkpoint(name)
        self._checkpoints.append((name, {}))

    def _drop_checkpoint(self, name: str) -> None:
        for index, (other, undo) in enumerate(self._checkpoints):
            if other == name:
                del self._checkpoints[index]
                for key, row in undo.items():
                    if index and key not in self._checkpoints[index - 1][1]:
                        self._checkpoints[index - 1][1][key] = row
                    else:
                        self.data.release(data_of(row))
                return

    def _rows_at(self, name: str) -> Rows:
        rows: Rows = {}
        for other, undo in reversed(self._checkpoints):
            rows.update(undo)
            if other == name:
                return rows
        raise KeyError(name)

    def _compact_if_worthwhile(self) -> None:
        current = len(self.tables.entries) + len(self.tables.inodes)
        if self._rows_written - current < COMPACT_AFTER_ROWS:
            return
        current += sum(len(undo) + 1 for _, undo in self._checkpoints)
        if self._rows_written - current < max(COMPACT_AFTER_ROWS, current):
            return
        with suppress(OSError):  # on a full disk the long journal serves just as well
            self._compact()
        self._rows_written = current

    def _compact(self) -> None:
        checkpoints = [(name, encode(undo)) for name, undo in self._checkpoints]
        frame = (self._counters(), encode(self.tables.stored_rows()), ("all", checkpoints))
        self.journal.compact(frame)
        checksums, self.checksums, self.verified = self._checksums(), {}, {}
        self.save_checksums(checksums)
