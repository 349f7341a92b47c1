"""How a sync or a commit is to merge, and what becomes of the session's git commits."""

import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from deltabox.changes.workspace import Workspace
from deltabox.errors import UsageError
from deltabox.results import CommitResult
from deltabox.text import printable
from deltabox_fs.git.directories import git_dirs
from deltabox_fs.git.refs import is_name
from deltabox_fs.view import Edit

MAX_REF_BYTES = 1000
_MAX_PART_BYTES = 250  # of a file's name, less `.lock`
_HEADS = b"refs/heads/"


class Strategy(NamedTuple):
    merge: bool = True
    ours: bool = False
    keep_branch: bool = False
    rebase: bool = False
    squash: str | None = None  # the message of the one commit that all the work is to become
    branch: bytes | None = None  # the full name of the one to publish to, in place of the checkout

    @property
    def flags(self) -> str:
        """The flags that ask for it again."""
        way = "--squash -m TEXT" if self.squash else "--rebase" if self.rebase else "--sync"
        if self.branch is None:
            return way
        name = os.fsdecode(self.branch.removeprefix(_HEADS))
        return f"--branch {printable(shlex.quote(name))} {way}"


class Replayed(NamedTuple):
    """The outcome of a sync that was to replay the session's commits."""

    result: CommitResult
    # The commits that it has moved a HEAD to. None while a file is in conflict, or is yet to be
    # regenerated: the commits wait for that.
    tips: set[bytes] | None
    edits: Sequence[Edit] = ()  # to the files
    is_apart: bool = False  # it was with a branch that the project has not checked out


def strategy_of(
    workspace: Workspace,
    *,
    merge: bool,
    ours: bool,
    rebase: bool | None,
    squash: bool,
    message: str | None,
    branch: str | None,
    has_paths: bool = False,
) -> Strategy:
    """The strategy for these options. Raises UsageError if they cannot apply."""
    asked = {"--branch": branch is not None, "--squash": squash, "--rebase": rebase}
    if flag := next((flag for flag, is_given in asked.items() if is_given), None):
        require_repository(workspace.target, workspace.backend.private, flag)
        if has_paths:
            raise UsageError(f"{flag} takes all of the session's work", "Leave out the paths.")
    check_terms(squash, message, branch)
    name = None if branch is None else _HEADS + os.fsencode(branch).removeprefix(_HEADS)
    return Strategy(merge, ours, False, bool(rebase) or squash, message if squash else None, name)


def check_terms(squash: bool, message: str | None, branch: str | None) -> None:
    """Refuse what no session could commit with."""
    if squash and not (message and message.strip()):
        raise UsageError("--squash needs a message for its git commit", "Give one with -m.")
    if (squash or branch) and "\0" in (message or ""):
        raise UsageError("a git commit's message cannot hold a NUL character", "Take it out.")
    if branch is None:
        return
    name = os.fsencode(branch).removeprefix(_HEADS)
    is_long = len(name) > MAX_REF_BYTES or max(map(len, name.split(b"/"))) > _MAX_PART_BYTES
    if is_long or name in (b"HEAD", b"@") or name.startswith(b"-") or not is_name(_HEADS + name):
        raise UsageError(
            f"'{printable(branch[:80])}' is not a name that a git branch can have",
            "Use letters, digits, '-', '_' and '/', such as fix/parser.",
        )


def require_repository(project: bytes, is_private: bool, flag: str) -> None:
    if not is_private:
        raise UsageError(
            f"{flag} does not work in a direct session, whose git is the project's own",
            "Use git itself, or a session with another view.",
        )
    if git_dirs(project) is None:
        raise UsageError(
            f"{flag} needs git, and {printable(project)} is not the top of a git work tree",
            f"Nothing was changed. Leave out {flag}, or run `git init` there.",
        )
