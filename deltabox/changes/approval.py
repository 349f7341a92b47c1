"""The checks that a commit or an abort acts only on what was reviewed, as `--expect` names it."""

import re
from collections.abc import Collection, Sequence

from deltabox.changes.changeset import ChangeSet, collect, identity
from deltabox.changes.workspace import Workspace
from deltabox.errors import NotReviewedError, PolicyError, UsageError
from deltabox.policy.landing import PROJECT_FILE
from deltabox.results import CommitResult, GitChange
from deltabox.text import printable
from deltabox_fs.version import is_directory
from deltabox_fs.view import Edit, Put

_PREFIX = "blake3:"


class Approval:
    """Checks the first look against the digest, and each later one against the first."""

    def __init__(self, workspace: Workspace, expect: str | None, done: str = "committed") -> None:
        self._workspace, self._done = workspace, done
        self._expect = None if expect is None else _digest_in(expect)
        self._approved: dict[bytes, bytes] | None = None
        self._fingerprints: list[bytes] = []
        self._synced: set[bytes] = set()
        self._git: set[GitChange] = set()
        self._tips: set[str] = set()  # of a replay since the last look

    def check(self, changes: ChangeSet) -> None:
        if self._workspace.is_unattended:
            _refuse_project_file(self._workspace, changes)
        if self._expect is None:
            return
        found = {change.path: identity(change.now) for change in changes.changes}
        fingerprints = changes.git.fingerprints()
        if self._approved is None:
            if changes.digest() != self._expect and not self._is_part_of_expected(changes):
                raise self.refusal()
            self._approved, self._fingerprints = found, fingerprints
            self._git = set(changes.git.changes())
            return
        new = set(changes.git.changes()) - self._git if self._tips else set()
        if self._tips and all(each.kind == "index" or each.after in self._tips for each in new):
            self._fingerprints, self._tips = fingerprints, set()
        # A sync may empty a change, and may find that the project lacks a directory.
        implied = {c.path for c in changes.changes if c.base is None and is_directory(c.now)}
        if (
            fingerprints != self._fingerprints
            or self._approved.keys() - found.keys() - self._synced
            or any(self._approved.get(path) != found[path] for path in found.keys() - implied)
        ):
            raise self.refusal()

    def allow(self, edits: Sequence[Edit], tips: Collection[bytes] = ()) -> None:
        """Extend the approval to what the commit's own sync has done, and to its replay's tips."""
        self._tips = {tip.decode() for tip in tips}
        if self._approved is not None:
            self._synced |= {edit.path for edit in edits}
            self._approved |= {e.path: identity(e.version) for e in edits if isinstance(e, Put)}

    def refusal(self) -> NotReviewedError:
        return NotReviewedError(
            f"nothing was {self._done}: the session's changes are not the ones that --expect names",
            "Review `deltabox diff` again, and give the digest that it shows now.",
            CommitResult(),
        )

    def _is_part_of_expected(self, changes: ChangeSet) -> bool:
        """Whether `changes` are some paths of a reviewed change set that is still the same."""
        if changes.whole:
            return False
        with collect(self._workspace) as whole:
            reviewed = {change.path: identity(change.now) for change in whole.changes}
            return (
                whole.digest() == self._expect
                and all(reviewed.get(c.path) == identity(c.now) for c in changes.changes)
                and set(changes.git.fingerprints()) <= set(whole.git.fingerprints())
            )


def require_digest(workspace: Workspace, expect: str | None, done: str) -> None:
    """Raise ConflictError, which says that nothing was `done`, unless the diff has this digest."""
    if expect is not None:
        with collect(workspace) as changes:
            Approval(workspace, expect, done).check(changes)


def _refuse_project_file(workspace: Workspace, changes: ChangeSet) -> None:
    """Or a session could publish its way out of the project's gate and policy."""
    if any(change.path.lower() == PROJECT_FILE.encode() for change in changes.changes):
        raise PolicyError(
            f"nothing was committed: only the session's owner can publish {PROJECT_FILE}",
            f"Put it back as it was, or have them run 'deltabox commit {workspace.paths.name}'.",
        )


def _digest_in(expect: str) -> str:
    digits = expect.strip().lower().removeprefix(_PREFIX)
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise UsageError(
            f"'{printable(expect[:80])}' is not a change set's digest",
            "Give the whole `digest` that `deltabox diff --json` prints.",
        )
    return _PREFIX + digits
