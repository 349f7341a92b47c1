"""The commands and commits started from the page, and the end of what each has printed."""

import codecs
import os
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any

from deltabox import Session
from deltabox.errors import BusyError, DeltaboxError, NotFoundError
from deltabox.sdk.cancellation import Cancellation

MAX_KEPT_CHARACTERS = 256 << 10
MAX_KEPT_PIECES = 4096
MAX_RUNNING = 32
MAX_REMEMBERED = 100


class Transcript:
    """Output in numbered pieces, so that a reader can resume."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards the rest
        self._pieces: deque[tuple[str, str]] = deque()
        self._first = 0
        self._size = 0
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = defaultdict[str, codecs.IncrementalDecoder](
            lambda: decoder("surrogateescape")
        )

    def add(self, stream: str, data: bytes, final: bool = False) -> None:
        with self._lock:
            if text := self._decoders[stream].decode(data, final):
                self._pieces.append((stream, text))
                self._size += len(text)
            while self._size > MAX_KEPT_CHARACTERS or len(self._pieces) > MAX_KEPT_PIECES:
                self._size -= len(self._pieces.popleft()[1])
                self._first += 1

    def read(self, cursor: int, *, has_ended: bool = False) -> dict[str, Any]:
        for stream in ("stdout", "stderr") if has_ended else ():
            self.add(stream, b"", final=True)
        with self._lock:
            pieces = list(self._pieces)
            return {
                "skipped": cursor < self._first,
                "pieces": pieces[max(cursor - self._first, 0) :],
                "cursor": self._first + len(pieces),
            }


class Run:
    def __init__(self, session: Session, script: str) -> None:
        self.id, self.started, self.script = os.urandom(8).hex(), time.time(), script
        self.owner = owner_of(session)
        self._transcript = Transcript()
        self.process = session.spawn(script, on_output=self._transcript.add, max_output=0)

    def outcome(self) -> dict[str, Any] | None:
        try:
            result = self.process.poll()
        except DeltaboxError as error:
            return {"status": 125, "failure": error.message, "denials": []}
        return result and result.to_json()

    def read(self, cursor: int) -> dict[str, Any]:
        outcome = self.outcome()  # first: once there is one, no more output can come
        return self._transcript.read(cursor, has_ended=bool(outcome)) | {"outcome": outcome}


class Runs:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards the table
        self._runs: dict[str, Run] = {}

    def start(self, session: Session, script: str) -> Run:
        ended = [run for run in self._all() if run.outcome()]
        if len(self._runs) - len(ended) >= MAX_RUNNING:
            raise BusyError(
                f"the console is already running {MAX_RUNNING} commands", "Cancel one, or wait."
            )
        run = Run(session, script)
        with self._lock:
            for old in ended[:-MAX_REMEMBERED]:
                self._runs.pop(old.id, None)
            self._runs[run.id] = run
        return run

    def of(self, session: Session) -> list[Run]:
        return [run for run in self._all() if run.owner == owner_of(session)]

    def named(self, id: str) -> Run:
        if (run := self._runs.get(id)) is None:
            raise NotFoundError("the console no longer has that command", "See the history.")
        return run

    def close(self) -> None:
        for run in self._all():
            run.process.cancel()
        for run in self._all():
            with suppress(DeltaboxError, TimeoutError):
                run.process.wait(5)

    def _all(self) -> list[Run]:
        with self._lock:
            return list(self._runs.values())


class Commits:
    """Each commit's gate output and its way to be cancelled, under an id that the page chose."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # guards the table
        self._commits: dict[str, tuple[Transcript, Cancellation]] = {}
        self._is_closed = False

    def named(self, id: str) -> tuple[Transcript, Cancellation]:
        """Whichever call comes first makes it, as a cancellation may overtake its commit."""
        with self._lock:
            if self._is_closed:
                raise BusyError("the console is ending", "Start it again.")
            if id not in self._commits and len(self._commits) >= MAX_REMEMBERED:
                del self._commits[next(iter(self._commits))]
            return self._commits.setdefault(id, (Transcript(), Cancellation()))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for _, cancellation in self._commits.values():
                cancellation.cancel()


def owner_of(session: Session) -> tuple[str, str]:
    return session.project.root, session.name
