"""The spool: the file in which records wait for the database, as a line of JSON each.

A writer shares the file's lock for one append, and never waits for it. A reader renames the file
aside and takes the lock to itself, so a writer that comes too late starts a new spool.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from deltabox.history.event import MAX_STORED_PATHS
from deltabox.state.layout import ProjectPaths

INGEST_BYTES = 256 << 10
MAX_BYTES = 64 << 20  # reached only if the database cannot be written

Record = dict[str, Any]

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def append(project: ProjectPaths, record: Record, paths: Sequence[str] = ()) -> bool:
    """Add a record, or lose it if it cannot be written. Returns whether an ingest is due."""
    record.setdefault("time", time.time())
    if paths:
        record.update(paths=paths[:MAX_STORED_PATHS], paths_dropped=len(paths[MAX_STORED_PATHS:]))
    # The first newline sets this record apart from one that a full disk tore.
    line = f"\n{_encode(record)}\n".encode()
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
    with suppress(OSError):
        for _ in range(4):
            fd = os.open(project.directory + "/history.spool", flags, 0o600)
            try:
                fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
                status = os.fstat(fd)
                if status.st_nlink:
                    if status.st_size < MAX_BYTES:
                        os.write(fd, line)
                    fcntl.flock(fd, fcntl.LOCK_UN)  # another thread may have forked meanwhile
                    return status.st_size % INGEST_BYTES + len(line) >= INGEST_BYTES
            except BlockingIOError:
                pass
            finally:
                os.close(fd)
    return False


def is_left_over(project: ProjectPaths) -> bool:
    """Whether a reader died while ingesting a batch. That batch comes before the spool."""
    return os.path.exists(project.file("history.batch"))


@contextmanager
def batch(project: ProjectPaths) -> Iterator[bytes]:
    """The oldest waiting records, which are removed if the block succeeds. One reader at a time."""
    path = project.file("history.batch")
    if not is_left_over(project):
        try:
            os.rename(project.file("history.spool"), path)
        except FileNotFoundError:
            yield b""
            return
    with open(path, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file.read()
        os.unlink(path)


def records(data: bytes) -> Iterator[Record]:
    for line in filter(None, data.split(b"\n")):
        with suppress(ValueError):
            if isinstance(record := json.loads(line), dict) and "kind" in record:
                yield record
