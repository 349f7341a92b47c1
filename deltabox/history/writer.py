"""Record operations in the history. A failure to record never fails the operation."""

import time
from collections.abc import Sequence
from typing import Any

from deltabox.errors import ConflictError, DeltaboxError
from deltabox.history import spool
from deltabox.history.event import MAX_PATHS, bounded
from deltabox.results import CommitResult
from deltabox.state.layout import ProjectPaths


def write(project: ProjectPaths, record: spool.Record, paths: Sequence[str] = ()) -> None:
    if spool.append(project, record, paths):
        from deltabox.history.database import ingest_if_free

        ingest_if_free(project)


class Entry:
    """A context manager that records its block, whether that succeeds or raises."""

    def __init__(
        self, project: ProjectPaths, session: str, actor: str, kind: str, summary: str | None = None
    ) -> None:
        self._project = project
        self._record: spool.Record = {"session": session, "actor": bounded(actor), "kind": kind}
        self._began = time.monotonic()
        self.summary = summary
        self.paths: Sequence[str] = ()
        self.details: dict[str, Any] = {}

    def published(self, result: CommitResult) -> CommitResult:
        self.paths = result.published
        self.details["seq"] = result.seq
        return result

    def took_in(self, result: CommitResult) -> CommitResult:
        self.paths = sorted({*result.merged, *result.overridden, *result.fast_forwarded})
        return result

    def __enter__(self) -> "Entry":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        status = "ok"
        if isinstance(error, DeltaboxError):
            status, self.details["error"] = error.kind, bounded(error.message)
        elif error is not None:
            status = "error" if isinstance(error, Exception) else "cancelled"
        if isinstance(error, ConflictError) and error.result is not None:
            self.details["conflicts"] = [bounded(c.path) for c in error.conflicts[:MAX_PATHS]]
            self.took_in(error.result)
        self._record.update(
            status=status,
            summary=bounded(str(self.summary or "")),
            duration=time.monotonic() - self._began,
            details=self.details,
        )
        write(self._project, self._record, self.paths)
