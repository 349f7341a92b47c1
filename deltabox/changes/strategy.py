"""How a sync or a commit is to merge, and what becomes of the session's git commits."""

from typing import NamedTuple

from deltabox.changes.workspace import Workspace
from deltabox.errors import UsageError
from deltabox.text import printable
from deltabox_fs.git.directories import git_dirs


class Strategy(NamedTuple):
    merge: bool = True
    ours: bool = False
    keep_branch: bool = False
    rebase: bool = False
    squash: str | None = None  # the message of the one commit that all the work is to become

    @property
    def flags(self) -> str:
        """The flags that ask for it again."""
        if self.squash is not None:
            return "--squash -m TEXT"
        return "--rebase" if self.rebase else "--sync"


def strategy_of(
    workspace: Workspace,
    *,
    merge: bool,
    ours: bool,
    rebase: bool | None,
    squash: bool,
    message: str | None,
    has_paths: bool = False,
) -> Strategy:
    """The strategy for these options. Raises UsageError if they cannot apply."""
    if flag := "--squash" if squash else "--rebase" if rebase else None:
        require_repository(workspace.target, workspace.backend.private, flag)
        if has_paths:
            raise UsageError(f"{flag} takes all of the session's work", "Leave out the paths.")
        if squash and not (message and message.strip()):
            raise UsageError("--squash needs a message for its git commit", "Give one with -m.")
        if squash and "\0" in (message or ""):
            raise UsageError("a git commit's message cannot hold a NUL character", "Take it out.")
    return Strategy(merge, ours, rebase=bool(rebase) or squash, squash=message if squash else None)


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
