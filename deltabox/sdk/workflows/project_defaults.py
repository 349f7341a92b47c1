"""The project's defaults for landing, as they apply to one commit."""

import os
from collections.abc import Sequence
from typing import Any

from deltabox.changes.workspace import OnContests, Workspace
from deltabox.errors import ConflictError
from deltabox.policy.landing import Defaults
from deltabox.policy.loader import load_defaults
from deltabox.sdk.handle import Handle
from deltabox.sdk.operations import Commit, Land
from deltabox.state.layout import ProjectPaths
from deltabox_fs.git.directories import git_dirs

_NO_GATE = "the project's gate did not run, as a direct session's changes are already in place"


class RegenerationDue(ConflictError):
    """A commit or a sync has stopped, with nothing changed, at a path that a rule covers."""


class Applied:
    """The defaults, less those that the caller has turned off or that the session cannot have."""

    def __init__(self, handle: Handle, given: Commit | Land, *, is_whole: bool = True) -> None:
        found = load_defaults(handle.paths.project)
        gate = found.gate if given.default_gate else None
        is_private = not gate or handle.is_private()
        self.gate = gate if is_private else None
        self.notes = (_NO_GATE,) if gate and not is_private else ()
        self.rules = found.rules if is_whole and given.regenerate and given.merge else ()
        self.rebase = rebases(handle, given.rebase, found) if is_whole else given.rebase
        self.commit_options: dict[str, Any] = given.of(Commit) | {"rebase": self.rebase}
        for name in ("paths", "default_gate", "regenerate"):
            self.commit_options.pop(name, None)

    def watch(self, *, only_named: bool = False) -> OnContests:
        """What raises RegenerationDue. `only_named` leaves out the rules that are built in."""

        def look(workspace: Workspace, paths: Sequence[bytes]) -> None:
            from deltabox.changes.generated import is_due

            if is_due(workspace, self.rules, paths, only_named=only_named):
                raise RegenerationDue("generated paths are in conflict", "They are made again.")

        return look


def rebases(handle: Handle, asked: bool | None, found: Defaults | None = None) -> bool:
    """What was asked, or else the project's default, where a rebase can be had."""
    if asked is not None:
        return asked
    project = handle.paths.project
    if not (found or load_defaults(project)).rebase:
        return False
    return git_dirs(os.fsencode(project.root)) is not None and handle.is_private()


def defaults_of(root: str) -> Defaults:
    return load_defaults(ProjectPaths.of(root))
