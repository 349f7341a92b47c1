"""The workspace: a session's view, rules and paths, as the operations on its changes get them.

Their caller holds the session lock, shared, and for an operation that changes anything the
operation lock too. They take the publish lock themselves.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, cast

from deltabox.policy.model import RunConfined
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox_fs.kinds import Backend
from deltabox_fs.view import Change, Rules, View


class PublishRules(Rules, Protocol):
    def disposable(self, path: bytes, is_dir: bool) -> bool:
        """Whether the path is, or lies below, something that is never published."""

    def absent(self, path: bytes, is_dir: bool) -> bool:
        """Whether the project's entry is hidden, or lies below a hidden directory."""


# Hears of the contested and the stale paths before anything is done about them. It may raise.
OnContests = Callable[["Workspace", Sequence[bytes]], None]


class Workspace(NamedTuple):
    paths: SessionPaths
    session_id: str
    backend: Backend
    view: View
    rules: PublishRules
    source: bytes  # the tree that the view reads
    outside_roots: tuple[bytes, ...] = ()
    # Where commands see, or saw, something at another path: (that path, its own). The latest last.
    aliases: tuple[tuple[bytes, bytes], ...] = ()
    running: Callable[[], Sequence[str]] = tuple  # describes the commands that are running now
    home: str = ""  # the private HOME
    # Keeps the commands paused. None if the view lists its changes at one instant anyway.
    pausing: Callable[[], AbstractContextManager[None]] | None = None
    run_confined: RunConfined | None = None
    on_contests: OnContests | None = None
    is_unattended: bool = False  # the session's own commands asked for this, not its owner

    @property
    def project(self) -> ProjectPaths:
        return self.paths.project

    @property
    def target(self) -> bytes:
        """The project that the session publishes to."""
        return os.fsencode(self.paths.project.root)

    def outlined(self) -> "Workspace":
        """For callers to whom an added or removed directory says enough about its entries."""
        return self._replace(view=cast(View, _Outline(self.view)))


class _Outline:
    def __init__(self, view: View) -> None:
        self._view = view

    def __getattr__(self, name: str) -> Any:
        return getattr(self._view, name)

    def changes(self, *, seal: bool = False) -> list[Change]:
        return self._view.changes(seal=seal, outline=True)
