"""Listing a walked view's changes while no command is adding, removing or renaming entries.

A walk can miss what is being renamed, or meet it twice. Either leaves a change below a directory
that was modified during the walk.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from deltabox.changes.workspace import Workspace
from deltabox.faults import point
from deltabox_fs.paths import parent
from deltabox_fs.version import is_directory
from deltabox_fs.view import Change, View

_LOOKS = 3
_TICK_NS = 10_000_000  # how far a file's time can lag behind the clock

T = TypeVar("T")


def at_rest(workspace: Workspace, read: Callable[[Workspace], T]) -> T:
    """Call `read` until it lists the changes undisturbed, at last with the commands paused."""
    still = workspace._replace(pausing=None)
    if workspace.pausing is None or not workspace.running():
        return read(still)
    checked = still._replace(view=cast(View, _CheckedView(workspace.view)))
    for _ in range(_LOOKS):
        with suppress(_Disturbed):
            return read(checked)
        time.sleep(_TICK_NS / 1e9)
    with workspace.pausing():
        point("changes.paused")
        return read(still)


class _Disturbed(Exception):
    """Entries came or went during a walk."""


class _CheckedView:
    """Stands in for a view, and refuses a listing that was disturbed."""

    def __init__(self, view: View) -> None:
        self._view = view

    def __getattr__(self, name: str) -> Any:
        return getattr(self._view, name)

    def changes(self, *, seal: bool = False) -> list[Change]:
        started = time.time_ns() - _TICK_NS
        changes = self._view.changes(seal=seal)
        checked = set()
        for path in (change.path for change in changes):
            while path not in (b"", b"/") and (path := parent(path)) not in checked:
                checked.add(path)
                found = self._view.look(path)
                if found and is_directory(found) and started <= found.mtime_ns <= time.time_ns():
                    raise _Disturbed
        return changes
