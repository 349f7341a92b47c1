"""The checkpoints of a live session's steps, and the paths that each step changed."""

import os
from typing import NamedTuple

import trio

from deltabox.helper.live_session import LiveSession
from deltabox.session import checkpoints
from deltabox.session.access import holding, working
from deltabox.session.checkpoints import Checkpoint
from deltabox_fs.git.directories import git_root
from deltabox_fs.watcher import Watcher


class Step(NamedTuple):
    before: str | None  # the ids of two checkpoints, the same one if nothing changed
    after: str | None
    paths: list[str]


class Steps:
    def __init__(self, live: LiveSession) -> None:
        self._live = live
        self._turn = trio.Lock()
        self._last: Checkpoint | None = None
        self._watcher: Watcher | None = None

    async def take(self, reason: checkpoints.Reason, label: str) -> Step:
        """End a step, with a checkpoint if it changed anything. A prompt always gets one."""
        async with self._turn:
            before, server = self._last and self._last.id, self._live.server
            if server is None:
                paths = await trio.to_thread.run_sync(self._walk, abandon_on_cancel=True)
            else:
                paths = server.stepped(before)
            if paths is not None or reason == "prompt":
                # In a thread, because of the locks, and because the view asks this very process.
                self._last = await trio.to_thread.run_sync(
                    self._checkpoint, reason, label, abandon_on_cancel=True
                )
            outermost = {git_root(path) or path for path in paths or () if path}
            # The history keeps only so many, and the deepest are the likeliest to be a tool's own.
            ordered = sorted(outermost, key=lambda path: (path.count(b"/"), path))
            return Step(before, self._last and self._last.id, list(map(os.fsdecode, ordered)))

    def _walk(self) -> list[bytes] | None:
        """As `Server.stepped`, for a real tree."""
        if self._watcher is None:
            self._watcher = Watcher(self._live.trees)  # always a walk: events can come late
            return []
        is_kept = self._last in checkpoints.listed(self._live.session)
        return self._watcher.touched() or (None if is_kept else [])

    def _checkpoint(self, reason: checkpoints.Reason, label: str) -> Checkpoint | None:
        live = self._live
        with holding(live.session, id=live.record.id) as held, working(held, changing=True) as work:
            return checkpoints.take_automatic(work, reason, label)
