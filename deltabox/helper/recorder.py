"""The recorder of commands in the history. The helper sees them all, however they started.

A view that is not served is walked after the command, by when more may have happened. So each
change goes to the command that was running at its ctime.
"""

from __future__ import annotations

import os
import shlex
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from queue import SimpleQueue
from typing import TYPE_CHECKING

from deltabox.client.wire import Ending, split_environment
from deltabox.history import liveness, spool
from deltabox.history.event import (
    AWAITS_OUTPUT,
    AWAITS_PATHS,
    ENDED,
    MAX_TEXT,
    STARTED,
    WALKED,
    bounded,
)
from deltabox.history.output import TAIL_BYTES, Redactor, output_record
from deltabox_fs.git.directories import git_root

if TYPE_CHECKING:
    from deltabox.client.control import RunningCommand
    from deltabox.helper.live_session import LiveSession
    from deltabox.helper.request import Request

# Linux stamps files from CLOCK_REALTIME_COARSE, which lags the true time by up to a tick.
_FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME


def file_time() -> int:
    """The time by the clock that stamps files: no later change gets an earlier ctime."""
    return time.clock_gettime_ns(_FILE_CLOCK)


class Walker:
    """Finds the paths that changed in a view, and when. For one thread at a time.

    `trees` maps each root, `b""` for the project, to its directory.
    """

    def __init__(self, trees: Mapping[bytes, bytes], memory: bytes) -> None:
        from deltabox_fs.watcher import watch

        self._trees = trees
        self._watcher = watch(trees, memory)
        self._changed: dict[bytes, int] = {}

    def look(self, forget_before: int) -> None:
        self._changed |= {path: self._ctime(path) for path in self._watcher.touched()}
        self._changed = {path: at for path, at in self._changed.items() if at >= forget_before}

    def take(self, start: int, end: int) -> list[bytes]:
        """The paths that changed between two times. Each is given out once."""
        paths = [path for path, at in self._changed.items() if start <= at <= end]
        for path in paths:
            del self._changed[path]
        return paths

    def close(self) -> None:
        self._watcher.close()

    def _ctime(self, path: bytes) -> int:
        """The path's ctime or, if it was removed, that of the nearest directory above."""
        root = max(
            (r for r in self._trees if r and (path + b"/").startswith(r + b"/")), default=b""
        )
        host = os.path.join(self._trees[root], path[len(root) :].lstrip(b"/"))
        while host != b"/":
            try:
                return os.lstat(host).st_ctime_ns
            except OSError:
                host = os.path.dirname(host)
        return 0


_ACTOR_VARIABLE = b"\0DELTABOX_ACTOR="
_OUTPUT_GOES_TO = {b"background": "history", b"detached": "log"}
_STATUSES: dict[int | None, str] = {
    Ending.TIMED_OUT: "timed_out",
    Ending.CANCELLED: "cancelled",
    Ending.SESSION_STOPPED: "stopped",
    Ending.HELPER_LOST: "cut_off",
    None: "cut_off",
}
_PARTING_SECONDS = 2.0
_LULL_NS, _MOST_LULLS = 10_000_000, 50
_WALK_SHARE = 10  # while commands follow each other at once, walks take this fraction of the time


class _Running:
    """A running command's record. The command waits while it is made, so most fields are lazy."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.since = file_time()
        self.touched: set[bytes] = set()
        self.on_record = False
        self.overlapped = False

    @cached_property
    def env(self) -> dict[str, str]:
        return split_environment(self.request.explicit)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.env)

    @cached_property
    def actor(self) -> str:
        """Who ran the command. The launcher names nobody, so the command line's default applies."""
        given = (b"\0" + self.request.environ).partition(_ACTOR_VARIABLE)[2].partition(b"\0")[0]
        return bounded(os.fsdecode(self.request.actor or given or b"cli"))


@contextmanager
def _logging_errors() -> Iterator[None]:
    """Log any error and carry on: a failure of the history must not end a command."""
    try:
        yield
    except Exception:
        with suppress(OSError):
            traceback.print_exc()


class CommandRecorder:
    """Records commands without blocking the event loop: walks and ingests are left to a thread."""

    def __init__(self, live: LiveSession) -> None:
        self._live = live
        self._session = session = live.session
        self._running: dict[str, _Running] = {}
        self._chores: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._token = 0
        self._presence = ExitStack()
        self._walker: Walker | None = None
        self._unwalked: dict[str, int] = {}  # when each began
        self._looked = self._walk_ns = self._last_event = 0
        with _logging_errors():
            self._token = self._presence.enter_context(liveness.announced(session.project))
            if live.record.backend.walked:
                self._walker = Walker(live.trees, os.fsencode(session.file("run", "watch")))

    def started(self, command: RunningCommand, request: Request) -> None:
        """Note a command's start. It waits for this call, so nothing that it does comes before."""
        with _logging_errors():
            running = _Running(request)
            if self._running:
                self._share_out_touched()
                for each in (running, *self._running.values()):
                    each.overlapped = True
            self._running[command.id] = running
            if self._walker:
                self._unwalked[command.id] = running.since
                self._last_event = time.time_ns()
            if request.mode == b"background":  # its caller records output, which must come second
                self.granted(command)

    def granted(self, command: RunningCommand) -> None:
        """Write the record of a command's start, once that no longer holds it up."""
        with _logging_errors():
            running = self._running[command.id]
            if running.on_record:
                return
            running.on_record, request = True, running.request
            output = _OUTPUT_GOES_TO.get(request.mode, "caller")
            argv = [running.redactor.text(word)[:MAX_TEXT] for word in command.argv[:MAX_TEXT]]
            cwd = os.fsdecode(request.directory)[len(self._session.project.root) + 1 :]
            names = [bounded(name) for name in running.env]
            self._write(
                command,
                running,
                kind=STARTED,
                time=command.started,
                status="running",
                summary=bounded(shlex.join(argv)),
                details={"cwd": bounded(cwd or "."), "env": names, "output": output},
                helper=self._token,
                awaits=AWAITS_OUTPUT * (output == "history") | AWAITS_PATHS * bool(self._walker),
            )

    def ended(self, command: RunningCommand, status: int | None, ending: int | None) -> None:
        """Record a command's end. `status` and `ending` are None if its launcher died."""
        now = time.time()
        self.granted(command)  # in case the grant could not be sent
        with _logging_errors():
            self._share_out_touched()
            running = self._running.pop(command.id)
            if command.detached:
                self._record_log(command, running)
            self._write(
                command,
                running,
                running.touched,
                kind=ENDED,
                time=now,
                status=_STATUSES.get(ending) or ("failed" if status else "ok"),
                duration=now - command.started,
                details={"exit_status": status}
                | ({"overlapped": True} if running.overlapped else {}),
            )
            if self._walker:
                until = self._last_event = time.time_ns()
                self._later(lambda: self._walk(command, running, until))

    def close(self) -> None:
        if self._walker:
            self._later(self._walker.close)
        if self._thread is not None:
            self._chores.put(None)
            self._thread.join(_PARTING_SECONDS)
        self._presence.close()

    def _share_out_touched(self) -> None:
        """Credit the latest changes to every running command, since they cannot be told apart."""
        if touched := self._live.touched():
            for running in self._running.values():
                running.touched.update(touched)

    def _walk(self, command: RunningCommand, running: _Running, until: int) -> None:
        assert self._walker is not None
        if self._looked < until:  # else one walk serves a burst of commands
            self._await_lull()
            self._looked = time.time_ns()
            self._walker.look(forget_before=min(self._unwalked.copy().values()))
            self._walk_ns = time.time_ns() - self._looked
        del self._unwalked[command.id]
        self._write(command, running, self._walker.take(running.since, until), kind=WALKED)

    def _await_lull(self) -> None:
        """Keep a long walk out of the way of the next command's start."""
        for _ in range(min(self._walk_ns // _LULL_NS * _WALK_SHARE, _MOST_LULLS)):
            if time.time_ns() - self._last_event >= _LULL_NS:
                break
            time.sleep(_LULL_NS / 1e9)

    def _record_log(self, command: RunningCommand, running: _Running) -> None:
        log, margin = (
            self._session.file("run", f"detached-{command.id}.log"),
            running.redactor.longest,
        )
        with suppress(OSError), open(log, "rb") as file:
            start = max(os.fstat(file.fileno()).st_size - TAIL_BYTES - margin, 0)
            file.seek(start)
            data = running.redactor.whole(file.read(TAIL_BYTES + margin))
            if start:  # it may begin in the middle of a value
                data, start = data[margin:], start + margin
            if text := data.decode(errors="replace"):
                whose = self._session.name, running.actor, command.id
                spool.append(self._session.project, output_record(*whose, "log", text, start))

    def _write(
        self,
        command: RunningCommand,
        running: _Running,
        paths: Iterable[bytes] = (),
        **record: object,
    ) -> None:
        record.update(session=self._session.name, actor=running.actor, command=command.id)
        outermost = {git_root(path) or path for path in paths}
        names = [running.redactor.text(os.fsdecode(path)) for path in sorted(outermost) if path]
        if spool.append(self._session.project, record, names):
            self._later(self._ingest)

    def _ingest(self) -> None:
        from deltabox.history.database import ingest_if_free

        ingest_if_free(self._session.project)

    def _later(self, chore: Callable[[], None]) -> None:
        self._chores.put(chore)
        if self._thread is None:
            self._thread = threading.Thread(target=self._do_chores, daemon=True)
            self._thread.start()

    def _do_chores(self) -> None:
        while chore := self._chores.get():
            with _logging_errors():
                chore()
