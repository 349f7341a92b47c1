"""The part of a diff that lies only in git: in the session's commits, stashes and index."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from deltabox.results import GitCommit
from deltabox.review.hunks import Hunk, hunks
from deltabox.store.blobs import is_binary
from deltabox.text import path_json, printable

if TYPE_CHECKING:
    from deltabox.git.diff import Stored


class CommittedFile(NamedTuple):
    """A change that the session's commits or its index hold, and its changed files do not show."""

    repository: str
    commit: GitCommit | None  # None if it is only staged
    path: str  # relative to the repository's work tree
    kind: str  # "added", "modified" or "deleted"
    old_mode: str | None  # as git writes it, such as "100644"
    new_mode: str | None
    hunks: tuple[Hunk, ...] | None  # None if it is binary, or too large to show

    def to_json(self) -> dict[str, Any]:
        return {
            **self._asdict(),
            **path_json(self.repository, "repository"),
            **path_json(self.path),
            "commit": self.commit and self.commit._asdict(),
            "hunks": None if self.hunks is None else [hunk.to_json() for hunk in self.hunks],
        }


def committed_files(stored: "Sequence[Stored]") -> Iterator[CommittedFile]:
    for commit, path, before, after, repository, texts in stored:
        kind = "added" if before is None else "deleted" if after is None else "modified"
        old, new = (blob and f"{blob.mode:06o}" for blob in (before, after))
        lines = None if texts is None or any(map(is_binary, texts)) else tuple(hunks(*texts))
        yield CommittedFile(repository, commit, os.fsdecode(path), kind, old, new, lines)


def title_of(file: CommittedFile) -> str:
    """One printable line that says where the change lies and what it is."""
    where = f"commit {file.commit.id[:10]}" if file.commit else "the index"
    if file.repository != ".git":
        where += f" of {printable(file.repository)}"
    title = f"only in {where}: {file.kind} {printable(file.path)}"
    if file.new_mode and file.new_mode != (file.old_mode or "100644"):
        title += f" (mode {file.new_mode})"
    return title + (" (binary, or too large to show)" if file.hunks is None else "")
