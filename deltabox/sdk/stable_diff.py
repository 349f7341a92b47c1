"""A diff that stays whole while the session's commands rename, remove and rewrite files.

A diff reads content only when it is shown, so each changed file is copied aside as it is digested.
"""

import errno
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar, cast
from weakref import finalize

from deltabox.changes.changeset import Capture, retrying
from deltabox.changes.stable_walk import at_rest
from deltabox.changes.workspace import Workspace
from deltabox.review.model import Diff
from deltabox.sdk.temp_files import TempFiles, pieces
from deltabox_fs.content import digested, with_xattrs
from deltabox_fs.git.frozen import frozen_by
from deltabox_fs.version import Hold, Stale, Version, check_unchanged, open_version
from deltabox_fs.view import Change, View

# The bytes that are copied while a command runs, and in case one starts before the diff is shown.
BUSY_BYTES, IDLE_BYTES = 1 << 30, 1 << 20
_COST_OF_A_FILE = 16 << 10
_EXACT_LISTINGS = 6  # after that many, a file that vanishes before it is read counts as removed

T = TypeVar("T")


def stable_diff(
    workspace: Workspace, make: Callable[[Workspace, Capture], Diff], *, lasting: bool = True
) -> Diff:
    """The diff that `make` returns. Its copies are removed once nothing refers to it.

    One that is not `lasting` is read at once, so it needs copies only while a command runs.
    """
    room = BUSY_BYTES if workspace.running() else IDLE_BYTES if lasting else 0
    with ExitStack() as cleanup:
        diff = _Reader(workspace, cleanup, room).run(make)
        finalize(diff, cleanup.pop_all().close)
        return diff


def read_stable(workspace: Workspace, read: Callable[[Workspace, Capture], T]) -> T:
    """Read the changes as `stable_diff` does, for a caller that needs no content afterwards."""
    with ExitStack() as cleanup:
        return _Reader(workspace, cleanup, 0).run(read)


class _Reader:
    """A wrapper of the view that lists its changes, and captures each file that they name."""

    def __init__(self, workspace: Workspace, cleanup: ExitStack, room: int) -> None:
        self._copies: TempFiles | None = None
        self._workspace, self._cleanup = workspace, cleanup
        self._room = room
        self._outside_roots = workspace.outside_roots
        self._listings = 0
        self._read: dict[object, Version] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._workspace.view, name)

    def run(self, read: Callable[[Workspace, Capture], T]) -> T:
        def attempt(still: Workspace) -> T:
            self._workspace = still
            workspace = still._replace(view=cast(View, self))
            return retrying(lambda: read(workspace, cast(Capture, self._capture)))

        return at_rest(self._workspace, attempt)

    def changes(self, *, seal: bool = False) -> list[Change]:
        """List the changes. Only a retry seals, as that costs each file's next write a copy."""
        view, is_retry = self._workspace.view, self._listings > 0
        self._listings += 1
        if not self._workspace.backend.walked:
            return view.changes(seal=is_retry)
        changes = view.changes()
        return list(map(self._pinned, changes)) if is_retry else changes

    def _pinned(self, change: Change) -> Change:
        """Copy one of git's files as it is now. git renames them into place, so it is whole."""
        now = change.now
        if now is None or now.source is None or not frozen_by(change.path, self._outside_roots):
            return change
        try:
            return change._replace(now=self._copy(now._replace(hold=Hold.STABLE)))
        except Stale:
            return change._replace(now=None)
        except _NoRoom:
            return change

    def _capture(self, change: Change, now: Version) -> Version | None:
        # A rename leaves this key as it is, so each try has less to read than the one before.
        key = now.stamp[:3] if now.stamp else (now.source, now.size, now.mtime_ns)
        try:
            found = self._read.get(key) or self._take(now)
        except Stale:
            if now.hold is Hold.LIVE or self._listings <= _EXACT_LISTINGS:
                raise
            return None
        if found.source == now.source:
            return found
        self._read[key] = found
        xattrs = found.xattrs if now.xattrs is None else now.xattrs
        return found._replace(mode=now.mode, link=now.link, xattrs=xattrs)

    def _take(self, now: Version) -> Version:
        if now.size + _COST_OF_A_FILE <= self._room:
            with suppress(_NoRoom):
                return self._copy(now)
        return digested(now)

    def _copy(self, now: Version) -> Version:
        now = with_xattrs(now)
        with open_version(now) as file:
            try:
                if self._copies is None:
                    self._copies = self._cleanup.enter_context(TempFiles(self._workspace.project))
                copy = self._copies.add(pieces(file, os.fstat(file.fileno()).st_size))
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                    raise
                self._room = 0
                raise _NoRoom from None
            check_unchanged(now, file.fileno())
        self._room -= copy.size + _COST_OF_A_FILE
        return digested(copy._replace(mode=now.mode, mtime_ns=now.mtime_ns, xattrs=now.xattrs))


class _NoRoom(Exception):
    """There is no room for a copy. That must not keep anyone from seeing their changes."""
