"""What commit, sync, resolve and abort report. Paths are relative to the project."""

import os
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

from deltabox.text import path_json


class GitCommit(NamedTuple):
    """A git commit that the session made."""

    id: str
    subject: str


class GitChange(NamedTuple):
    """One pending change in a repository.

    | kind       | name                | before, after                                   |
    |------------|---------------------|-------------------------------------------------|
    | ref        | the ref, or `HEAD`  | an object id, or `ref: NAME`                    |
    | index      | `index`             | None; a count of the paths staged differently   |
    | config     | the key             | its values                                      |
    | file       | path in the git dir | digests                                         |
    | operation  | `merge`, `rebase`   | None; `unfinished`                              |
    | repository | `.git`              | None if it is absent                            |
    """

    repository: str  # its git directory: relative to the project, or absolute if outside
    kind: str
    name: str
    before: str | None
    after: str | None
    commits: tuple[GitCommit, ...] = ()  # those that the project lacked, newest first
    held_back: str | None = None  # why a plain commit leaves this change pending

    def to_json(self) -> dict[str, Any]:
        where = path_json(self.repository, "repository")
        return {**self._asdict(), **where, "commits": [commit._asdict() for commit in self.commits]}


class Held(NamedTuple):
    """Something in a git directory that was not published, and stays in the session."""

    path: bytes
    reason: str  # "git_hook", "git_config", "git_file" or "git_unsupported"
    detail: str


class ParkedRef(NamedTuple):
    """A ref that the project moved too. The session's value is kept under another name."""

    repository: str
    ref: str
    kept_as: str
    id: str

    def to_json(self) -> dict[str, Any]:
        names = {key: path_json(text, key)[key] for key, text in self._asdict().items()}
        return names | path_json(self.repository, "repository")


class Reason(StrEnum):
    """Why a path is in conflict."""

    BOTH_MODIFIED = "both_modified"
    BOTH_ADDED = "both_added"
    DELETED_IN_PROJECT = "deleted_in_project"
    DELETED_IN_SESSION = "deleted_in_session"
    TYPE_DIFFERS = "type_differs"
    BASE_GONE = "base_gone"
    DIRECTORY_IN_USE = "directory_in_use"  # the session removed it, and the project put more in it
    DIRECTORY_GONE = "directory_gone"  # the project removed it, and the session put more in it
    HIDDEN = "hidden"
    GIT = "git"  # a merge or rebase is unfinished


class Conflict(NamedTuple):
    """A path that the session changed, and whose version in the project is not the base."""

    path: str
    reason: Reason
    detail: str  # the reason as a phrase, for people
    sessions: tuple[str, ...] = ()  # the siblings that published it since, oldest first
    outside_edit: bool = False  # whether something other than deltabox changed it
    unresolved: bool = False  # whether a sync has already failed to merge it
    sidecar: str | None = None  # where the project's version lies in the session

    def to_json(self) -> dict[str, Any]:
        return {
            **path_json(os.fsencode(self.path)),
            "reason": self.reason.value,
            "detail": self.detail,
            "sessions": list(self.sessions),
            "outside_edit": self.outside_edit,
            "unresolved": self.unresolved,
            "sidecar": self.sidecar and _text(self.sidecar),
        }


class HeldBack(NamedTuple):
    """A path, with all below it, that was not published and is still pending."""

    path: str
    reason: str  # "conflict", "view_path", "read_only", or one that starts with "git_"
    detail: str

    def to_json(self) -> dict[str, Any]:
        return {**path_json(os.fsencode(self.path)), "reason": self.reason, "detail": self.detail}


class CommitResult(NamedTuple):
    """The outcome of a commit, a sync or a resolve."""

    committed: bool = False  # whether a publication was made
    seq: int | None = None  # its number
    published: tuple[str, ...] = ()
    conflicts: tuple[Conflict, ...] = ()
    merged: tuple[str, ...] = ()  # both sides' changes are in these
    overridden: tuple[str, ...] = ()  # the session's side displaced some of the project's
    fast_forwarded: tuple[str, ...] = ()
    held_back: tuple[HeldBack, ...] = ()
    rewritten: tuple[str, ...] = ()  # the view's path in these became the project's
    running: tuple[str, ...] = ()  # commands whose later writes stay pending
    notes: tuple[str, ...] = ()
    git: tuple[GitChange, ...] = ()  # what was published in git directories
    parked: tuple[ParkedRef, ...] = ()  # refs that the project had moved too

    def to_json(self) -> dict[str, Any]:
        return {
            "committed": self.committed,
            "seq": self.seq,
            "published": _texts(self.published),
            "conflicts": [conflict.to_json() for conflict in self.conflicts],
            "merged": _texts(self.merged),
            "overridden": _texts(self.overridden),
            "fast_forwarded": _texts(self.fast_forwarded),
            "held_back": [held.to_json() for held in self.held_back],
            "rewritten": _texts(self.rewritten),
            "running": _texts(self.running),
            "notes": _texts(self.notes),
            "git": [change.to_json() for change in self.git],
            "parked": [ref.to_json() for ref in self.parked],
        }


class AbortResult(NamedTuple):
    discarded: tuple[str, ...] = ()
    checkpoint: str | None = None  # restoring it takes the abort back; None if nothing was lost

    def to_json(self) -> dict[str, Any]:
        return {"discarded": _texts(self.discarded), "checkpoint": self.checkpoint}


def names(paths: Iterable[bytes]) -> tuple[str, ...]:
    """Paths as a result holds them."""
    return tuple(map(os.fsdecode, sorted(paths)))


def _text(text: str) -> str:
    return text if text.isascii() else os.fsencode(text).decode(errors="replace")


def _texts(texts: tuple[str, ...]) -> list[str]:
    return [_text(text) for text in texts]
