"""A diff: what changed, with each file's content read only when someone asks for it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from deltabox.errors import BusyError
from deltabox.results import GitChange
from deltabox.review import hunks
from deltabox.review.committed import CommittedFile
from deltabox.store.blobs import is_lost, text_of
from deltabox.text import path_json, printable
from deltabox_fs.git.directories import object_format
from deltabox_fs.version import Stale, Version
from deltabox_fs.xattrs import differing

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


class Pair(NamedTuple):
    path: bytes
    before: Version | None
    after: Version | None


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
        """False if only the name or the mode did."""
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

    def hunks(self, context: int = hunks.CONTEXT) -> "tuple[hunks.Hunk, ...] | None":
        """The changed lines, or None for a binary file."""
        if not self.content_changed:
            return ()
        texts = self.texts()
        return None if texts is None else tuple(hunks.hunks(*texts, max(context, 0)))

    def line_counts(self) -> tuple[int, int] | None:
        """Lines added and removed, or None for a binary file."""
        if not self.content_changed:
            return 0, 0
        texts = self.texts()
        return None if texts is None else hunks.count_lines(*texts)

    def to_json(self) -> dict[str, Any]:
        entry: dict[str, Any] = {**path_json(self.path), "kind": self.kind}
        for key, path in ("old_path", self.old_path), ("ignored_directory", self.ignored_directory):
            if path is not None:
                entry |= path_json(path, key)
        if self.similarity is not None:
            entry["similarity"] = self.similarity
        if self.held_back is not None:
            entry["held_back"] = self.held_back
        if names := self.changed_xattrs:
            entry["xattrs"] = list(map(printable, names))
        return entry | {"old": _version_json(self.before), "new": _version_json(self.after)}


class Diff:
    """Changed paths in order, and what is pending in git. False if there is neither."""

    __slots__ = ("_changes", "_committed", "_digest", "_git", "_project")

    def __init__(
        self,
        changes: tuple[FileChange, ...] = (),
        git: tuple[GitChange, ...] = (),
        digest: str | None = None,
        project: str | bytes | None = None,
        committed: tuple[CommittedFile, ...] = (),
    ) -> None:
        self._project, self._committed = project, committed
        self._changes, self._git, self._digest = changes, git, digest

    @property
    def changes(self) -> tuple[FileChange, ...]:
        return self._changes

    @property
    def git(self) -> tuple[GitChange, ...]:
        return self._git

    @property
    def committed(self) -> tuple[CommittedFile, ...]:
        return self._committed

    @property
    def digest(self) -> str | None:
        """What `commit --expect` takes. None unless this is a diff of pending work."""
        return self._digest

    @property
    def object_format(self) -> str:
        """The hash that names blobs in the patch: the one that the project's repository uses."""
        return object_format(os.fsencode(self._project)) if self._project else "sha1"

    def __bool__(self) -> bool:
        return bool(self._changes or self._git)

    def __repr__(self) -> str:
        return f"<Diff of {len(self._changes)} paths and {len(self._git)} git changes>"

    def __str__(self) -> str:
        from deltabox.review.terminal import render

        return "".join(render(self))

    def to_json(self) -> dict[str, Any]:
        return {
            "digest": self._digest,
            "changes": [change.to_json() for change in self._changes],
            "git": [change.to_json() for change in self._git],
            "committed": [file.to_json() for file in self._committed],
        }

    def patch(self) -> bytes:
        """A patch for `git apply`."""
        from deltabox.review.patch import patch

        return b"".join(patch(self))

    def stat(self) -> str:
        from deltabox.review.summary import stat

        return "".join(stat(self))

    def name_status(self) -> str:
        from deltabox.review.summary import name_status

        return "".join(name_status(self))


def _version_json(version: Version | None) -> dict[str, Any] | None:
    if version is None:
        return None
    entry: dict[str, Any] = {"type": version.kind.value, "mode": f"{version.mode:04o}"}
    if version.target is not None:
        entry |= path_json(version.target, "target")
    elif version.kind == "file":
        entry |= {"size": version.size, "digest": version.digest and f"blake3:{version.digest}"}
    return entry
