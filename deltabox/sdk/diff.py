"""The SDK's public diff classes. They wrap `review.model`, and hide where files are kept."""

import os
from functools import cached_property
from typing import Any, BinaryIO, Literal, NamedTuple

from deltabox.errors import NotFoundError, UsageError
from deltabox.results import GitChange
from deltabox.review import model
from deltabox.review.hunks import CONTEXT, Hunk
from deltabox.review.model import CommittedFile
from deltabox.sdk.failures import explaining
from deltabox_fs.version import Kind, Version, open_version

DiffJson = model.DiffJson  # the shape of `Diff.to_json`


class FileVersion(NamedTuple):
    """One side of a changed path."""

    type: str  # "file", "directory", "symlink" or "fifo"
    mode: int
    size: int  # 0 unless it is a file
    digest: str | None  # `blake3:HEX` of a file, unless an outside edit took its bytes unread
    target: str | None  # of a symlink


class FileChange:
    """One changed path of a `Diff`.

    The methods that read content raise `BusyError` if the file has been rewritten, committed or
    discarded since the diff was made. Make a new diff then.
    """

    __slots__ = ("_found", "_whole")

    def __init__(self, found: model.FileChange, whole: model.Diff) -> None:
        self._found = found
        self._whole = whole  # the copies that a diff reads from last only as long as it does

    @property
    def path(self) -> str:
        return self._found.path

    @property
    def kind(self) -> model.ChangeKind:
        return self._found.kind

    @property
    def old(self) -> FileVersion | None:
        return _described(self._found.before)

    @property
    def new(self) -> FileVersion | None:
        return _described(self._found.after)

    @property
    def old_path(self) -> str | None:
        """The path that a renamed file had."""
        return self._found.old_path

    @property
    def similarity(self) -> int | None:
        """How alike the two sides of a renamed file are, in percent."""
        return self._found.similarity

    @property
    def xattrs(self) -> tuple[str, ...]:
        """The names of the `user.` attributes that are set, changed or removed."""
        return tuple(map(os.fsdecode, self._found.changed_xattrs))

    @property
    def ignored_directory(self) -> str | None:
        """The git-ignored directory that holds the path."""
        return self._found.ignored_directory

    @property
    def held_back(self) -> str | None:
        """Why a commit without `allow_git_hooks` leaves it pending."""
        return self._found.held_back

    @property
    def base_lost(self) -> bool:
        """Whether an outside edit took the old bytes. The new ones then all show as added."""
        return self._found.base_lost and self._found.content_changed

    def open(self, side: Literal["old", "new"] = "new") -> BinaryIO:
        """Open a side for reading. Raises NotFoundError unless it is a file with its bytes kept."""
        if side not in ("old", "new"):
            raise UsageError(f"there is no side '{side}'", "Choose from old, new.")
        version = self._found.before if side == "old" else self._found.after
        if version is None or version.kind is not Kind.FILE or version.source is None:
            raise NotFoundError(f"{self.path} has no {side} content", "It is no file, or is gone.")
        with explaining(), model.reading(self.path):
            return open_version(version)

    def hunks(self, context: int = CONTEXT) -> tuple[Hunk, ...] | None:
        """The changed lines, or None for a binary file."""
        with explaining():
            return self._found.hunks(context)

    def line_counts(self) -> tuple[int, int] | None:
        """Lines added and removed, or None for a binary file."""
        with explaining():
            return self._found.line_counts()

    def to_json(self) -> dict[str, Any]:
        return self._found.to_json()

    def __repr__(self) -> str:
        return f"<FileChange {self.path!r} {self.kind}>"


class Diff:
    """Changed paths in order, and what is pending in git. False if there is neither.

    `str()` gives what `deltabox diff` prints.
    """

    def __init__(self, found: model.Diff) -> None:
        self._found = found

    @cached_property
    def changes(self) -> tuple[FileChange, ...]:
        return tuple(FileChange(each, self._found) for each in self._found.changes)

    @property
    def git(self) -> tuple[GitChange, ...]:
        return self._found.git

    @property
    def committed(self) -> tuple[CommittedFile, ...]:
        """What the session's commits, stashes and index hold beyond `changes`, oldest first."""
        return self._found.committed

    @property
    def digest(self) -> str | None:
        """What `commit(expect=...)` takes. None unless this is a diff of pending work."""
        return self._found.digest

    def patch(self) -> bytes:
        """A patch for `git apply`."""
        from deltabox.review.patch import patch

        with explaining():
            return b"".join(patch(self._found))

    def stat(self) -> str:
        """What `deltabox diff --stat` prints."""
        from deltabox.review.display import stat

        with explaining():
            return "".join(stat(self._found))

    def name_status(self) -> str:
        """What `deltabox diff --name-status` prints."""
        from deltabox.review.display import name_status

        return "".join(name_status(self._found))

    def to_json(self) -> dict[str, Any]:
        return self._found.to_json()

    def __bool__(self) -> bool:
        return bool(self._found)

    def __repr__(self) -> str:
        return repr(self._found)

    def __str__(self) -> str:
        from deltabox.review.display import render

        with explaining():
            return "".join(render(self._found))


def _described(version: Version | None) -> FileVersion | None:
    if version is None:
        return None
    is_file = version.kind is Kind.FILE
    return FileVersion(
        version.kind.value,
        version.mode,
        version.size if is_file else 0,
        f"blake3:{version.digest}" if is_file and version.digest else None,
        None if version.target is None else os.fsdecode(version.target),
    )
