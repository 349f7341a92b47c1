"""What a session did in git directories, in the terms that a person reviews."""

from typing import Any, NamedTuple

from deltabox.publish.log import Step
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


class GitPlan(NamedTuple):
    """git's part of one commit or sync."""

    steps: tuple[Step, ...] = ()  # all internal, in the order in which they must be applied
    lock_files: tuple[bytes, ...] = ()
    held_back: tuple[Held, ...] = ()
    parked: tuple[ParkedRef, ...] = ()
    notes: tuple[str, ...] = ()
    published: tuple[GitChange, ...] = ()
