"""The data of a diff. A file's content is read only when it is asked for."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NotRequired, TypedDict

from deltabox.errors import BusyError
from deltabox.lines import differences
from deltabox.results import Exact, ExactBytes, GitChange, GitCommit, Mode, record_json
from deltabox.review.hunks import CONTEXT, Hunk, hunks
from deltabox.text import printable
from deltabox_fs.blobs import is_binary, is_lost, split, text_of
from deltabox_fs.git.directories import git_dirs, object_format
from deltabox_fs.version import Stale, Version
from deltabox_fs.xattrs import differing

if TYPE_CHECKING:
    from deltabox.git.diff import StoredChange


class CommittedFile(NamedTuple):
    """A change that lies only in the session's git commits or index, not in its files."""

    repository: Exact
    commit: GitCommit | None  # None if it is only staged
    path: Exact  # relative to the repository's work tree
    kind: str  # "added", "modified" or "deleted"
    old_mode: str | None  # as git writes it, such as "100644"
    new_mode: str | None
    hunks: tuple[Hunk, ...] | None  # None if it is binary, or too large to show

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


def committed_files(stored: "Sequence[StoredChange]") -> Iterator[CommittedFile]:
    for commit, path, before, after, repository, texts in stored:
        kind = "added" if before is None else "deleted" if after is None else "modified"
        old, new = (blob and f"{blob.mode:06o}" for blob in (before, after))
        lines = None if texts is None or any(map(is_binary, texts)) else tuple(hunks(*texts))
        yield CommittedFile(repository, commit, os.fsdecode(path), kind, old, new, lines)


ChangeKind = Literal["added", "modified", "deleted", "renamed"]


class OutdatedDiffError(BusyError, Stale):
    """A file no longer holds what the diff found."""


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except Stale:
        message = f"{printable(path)} has changed since this diff was made"
        raise OutdatedDiffError(message, "Make a new diff.") from None


class VersionJson(TypedDict):
    """One side of a changed path. A file has `size` and `digest`, and a symlink `target`."""

    type: str
    mode: Mode
    target: NotRequired[ExactBytes]
    size: NotRequired[int]
    digest: NotRequired[str | None]


class ChangeJson(TypedDict):
    """One changed path of a diff."""

    path: Exact
    kind: ChangeKind
    old_path: NotRequired[Exact]
    ignored_directory: NotRequired[Exact]
    similarity: NotRequired[int]
    held_back: NotRequired[str]
    xattrs: NotRequired[list[str]]
    old: VersionJson | None
    new: VersionJson | None


class DiffJson(TypedDict):
    """Changed paths in order, and what is pending in git."""

    digest: str | None
    changes: list[ChangeJson]
    git: tuple[GitChange, ...]
    committed: tuple[CommittedFile, ...]


class FileChange(NamedTuple):
    """One changed path.

    The methods that read content raise `BusyError` if the file has been rewritten, committed or
    discarded since the diff was made. Make a new diff then.
    """

    path: str
    kind: ChangeKind
    before: Version | None
    after: Version | None
    old_path: str | None = None  # of a renamed file
    similarity: int | None = None  # of a renamed file, in percent
    ignored_directory: str | None = None  # the git-ignored directory that holds the path
    held_back: str | None = None  # why a plain commit leaves it pending: git would run it

    @property
    def content_changed(self) -> bool:
        """Whether more than the name or the mode changed."""
        before, after = self.before, self.after
        if before is None or after is None or before.kind is not after.kind:
            return True
        if self.similarity == 100:
            return False
        if before.target is not None or not (before.size or after.size):
            return before.target != after.target
        return before.digest is None or before.digest != after.digest

    @property
    def changed_xattrs(self) -> list[bytes]:
        """The names of the `user.` attributes that are set, changed or removed."""
        before = self.before.xattrs if self.before else ()
        return differing(before, self.after.xattrs) if self.after else []

    @property
    def base_lost(self) -> bool:
        """Whether an outside edit took the old bytes. The new ones then all show as added."""
        return is_lost(self.before)

    def texts(self) -> tuple[bytes, bytes] | None:
        """Both sides' bytes, or None if either is binary or over 16 MiB."""
        with reading(self.path):
            after = text_of(self.after)
            before = None if after is None else b"" if self.base_lost else text_of(self.before)
        return None if before is None or after is None else (before, after)

    def hunks(self, context: int = CONTEXT) -> tuple[Hunk, ...] | None:
        """The changed lines, or None for a binary file."""
        if not self.content_changed:
            return ()
        texts = self.texts()
        return None if texts is None else tuple(hunks(*texts, max(context, 0)))

    def line_counts(self) -> tuple[int, int] | None:
        """Lines added and removed, or None for a binary file."""
        if not self.content_changed:
            return 0, 0
        if (texts := self.texts()) is None:
            return None
        found = differences(*map(split, texts))
        added = sum(region.new_end - region.new_start for region in found)
        return added, sum(region.old_end - region.old_start for region in found)

    def to_json(self) -> dict[str, Any]:
        return record_json(self.described(), ChangeJson)

    def described(self) -> ChangeJson:
        old, new = _described(self.before), _described(self.after)
        entry: ChangeJson = {"path": self.path, "kind": self.kind, "old": old, "new": new}
        for name in ("old_path", "ignored_directory", "similarity", "held_back"):
            if (value := getattr(self, name)) is not None:
                entry[name] = value
        if names := self.changed_xattrs:
            entry["xattrs"] = list(map(printable, names))
        return entry


class Diff:
    """Changed paths in order, and what is pending in git. False if there is neither."""

    def __init__(
        self,
        changes: tuple[FileChange, ...] = (),
        git: tuple[GitChange, ...] = (),
        digest: str | None = None,
        project: str | bytes | None = None,
        committed: tuple[CommittedFile, ...] = (),
    ) -> None:
        self.changes, self.git, self.committed = changes, git, committed
        self.digest = digest  # what `commit --expect` takes; None unless this is pending work
        self._project = project

    @property
    def object_format(self) -> str:
        """The hash that names blobs in the patch: the one that the project's repository uses."""
        dirs = git_dirs(os.fsencode(self._project)) if self._project else None
        return object_format(dirs.common) if dirs else "sha1"

    def __bool__(self) -> bool:
        return bool(self.changes or self.git)

    def __repr__(self) -> str:
        return f"<Diff of {len(self.changes)} paths and {len(self.git)} git changes>"

    def to_json(self) -> dict[str, Any]:
        changes = [change.described() for change in self.changes]
        diff = DiffJson(digest=self.digest, changes=changes, git=self.git, committed=self.committed)
        return record_json(diff, DiffJson)


def _described(version: Version | None) -> VersionJson | None:
    if version is None:
        return None
    entry: VersionJson = {"type": version.kind.value, "mode": version.mode}
    if version.target is not None:
        entry["target"] = version.target
    elif version.kind == "file":
        entry |= {"size": version.size, "digest": version.digest and f"blake3:{version.digest}"}
    return entry
