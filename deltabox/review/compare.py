"""Build a diff from each path's versions before and after, finding renames."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence

from deltabox.changes.renames import find_renames
from deltabox.results import GitChange
from deltabox.review.model import ChangeKind, CommittedFile, Diff, FileChange
from deltabox_fs.git.directories import git_root, is_git_path
from deltabox_fs.paths import parent
from deltabox_fs.version import Version, is_directory, same

_ORDINARY_DIRECTORY_MODES = (0o755, 0o775, 0o700, 0o750)  # what the usual umasks give

# Gives the git-ignored directory, if any, at or above a directory.
Ignored = Callable[[bytes], bytes | None]
Pair = tuple[bytes, Version | None, Version | None]  # a path, and its versions before and after


def compare(
    pairs: Iterable[Pair],
    *,
    digest: str | None = None,
    git: Sequence[GitChange] = (),
    ignored: Ignored | None = None,
    held: Mapping[bytes, str] | None = None,
    project: str | bytes | None = None,
    committed: Iterable[CommittedFile] = (),
) -> Diff:
    """The diff of `pairs`. It lists a directory only if the paths in it do not imply it.

    `held` gives the reason for each held-back path. Those are listed even in an ignored directory.
    """
    held = held or {}
    listed: list[Pair] = []
    repositories: list[GitChange] = []
    parents: set[bytes] = set()
    for path, before, after in pairs:
        if same(before, after):
            continue
        parents.add(parent(path))
        if not is_git_path(path):
            listed.append((path, before, after))
        elif after is None and git_root(path) == path:
            repositories.append(GitChange(os.fsdecode(path), "repository", ".git", "present", None))
    listed = [_without_implied(pair) if pair[0] in parents else pair for pair in listed]
    renames = find_renames(
        {path: before for path, before, after in listed if before and not after},
        {path: after for path, before, after in listed if after and not before},
    )
    by_new = {rename.new: rename for rename in renames}
    moved = {rename.old for rename in renames}
    sources = {path: before for path, before, _ in listed if path in moved}

    def folded(path: bytes, version: Version | None) -> bytes | None:
        directory = path if is_directory(version) else parent(path)
        return ignored(directory) if ignored and directory else None

    changes = []
    for path, before, after in sorted(listed, key=lambda pair: pair[0]):
        if path in moved or before is after:
            continue
        kind: ChangeKind = "added" if not before else "modified" if after else "deleted"
        old_path = similarity = None
        directory = folded(path, after or before)
        if rename := by_new.get(path):
            kind, before = "renamed", sources[rename.old]
            old_path, similarity = os.fsdecode(rename.old), rename.similarity
            # Moving a file into an ignored directory must not fold its removal away.
            if folded(rename.old, before) != directory:
                directory = None
        why = held.get(path, held.get(rename.old) if rename else None)
        where = os.fsdecode(directory) if directory and why is None else None
        name = os.fsdecode(path or b".")
        change = FileChange(name, kind, before, after, old_path, similarity, where, why or None)
        changes.append(change)
    return Diff(tuple(changes), (*git, *repositories), digest, project, tuple(committed))


def _without_implied(pair: Pair) -> Pair:
    """Drop the side of a directory's change that the changes below it imply."""
    path, before, after = pair
    if is_directory(before) and not is_directory(after):
        return path, None, after
    if after and is_directory(after) and not is_directory(before):
        return (path, before, None) if after.mode & 0o777 in _ORDINARY_DIRECTORY_MODES else pair
    return pair
