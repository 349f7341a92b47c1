"""What a helper does before a command whose view is not at the project's own path."""

import os
import traceback
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

import trio

from deltabox.changes import aliases as records
from deltabox.changes.mentions import find_mentions
from deltabox.policy.host import stamp
from deltabox.state.layout import SessionPaths
from deltabox.state.locks import operation_lock
from deltabox_fs.view import View


class Relocator:
    """Relocates the view at first, and again when it or the watched part of the project changes.

    `aliases` are the present ones, and `record` also has the former.
    """

    def __init__(
        self,
        session: SessionPaths,
        aliases: Mapping[str, str],
        record: records.Record,
        open_view: Callable[[], View],
        *,
        live: bool,
    ) -> None:
        self._session, self._open_view, self._live = session, open_view, live
        self._aliases = records.as_bytes(aliases)
        self._has_former = record.aliases.keys() > aliases.keys()
        self._watched: dict[str, list[int] | None] | None = None
        self._thorough = False
        self.work_trees: list[bytes] = []  # as the last search found them
        self._turn = trio.Lock()

    def look_again(self) -> None:
        """Search the whole project before the next command: the last may have missed something."""
        self._watched, self._thorough = None, True

    async def refresh(self) -> None:
        async with self._turn:
            if (
                self._watched is None
                or os.path.exists(records.due_marker(self._session))
                or any(stamp(path) != seen for path, seen in self._watched.items())
            ):
                # In a thread, because the view asks this very process.
                await trio.to_thread.run_sync(self._relocate, abandon_on_cancel=True)

    def _relocate(self) -> None:
        session = self._session
        with suppress(FileNotFoundError):
            os.unlink(records.due_marker(session))
        found = find_mentions(session.project, self._aliases, thorough=self._thorough)
        self._thorough, self.work_trees = False, found.work_trees
        self._watched = found.watched if self._live else {}
        if not (found.paths or self._has_former or records.load_record(session).originals):
            return
        from deltabox.changes.relocation import RelocatedView

        try:
            with (
                operation_lock(session),
                closing(RelocatedView(self._open_view(), session, self._aliases)) as view,
            ):
                view.relocate(found.paths, live=self._live, inherited=self._has_former)
            self._has_former = False
        except OSError:  # such as a full disk, which a command may be about to clear
            self._watched = None
            traceback.print_exc()
