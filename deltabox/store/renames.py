"""Finding the directories that a publication can rename, instead of copying what they hold.

The steps stay flat: a removal and an addition for each entry. A rename *carries* the pairs whose
addition is the project's own file, unchanged. The other removals go before it, and the other
additions after it.
"""

import os
from collections import Counter
from collections.abc import Container, Mapping
from typing import NamedTuple

from deltabox.store.log import Step
from deltabox.store.tree import Tree
from deltabox_fs.paths import ancestors, basename, enclosing, join, parent
from deltabox_fs.syscalls import same_mount
from deltabox_fs.version import Hold, Version, is_directory, is_file, same


class Rename(NamedTuple):
    old: bytes
    new: bytes
    ino: int  # of the directory, by which a roll-back knows it


def find_renames(
    tree: Tree, steps: Mapping[bytes, Step], vacated: Container[bytes]
) -> tuple[list[Rename], set[bytes]]:
    """The renames, and the paths of the steps that they carry. `vacated` is from `Spelling`."""
    sources = ((origin_of(tree.root, step.after), step.path) for step in steps.values())
    votes = Counter(_tops(steps, old, new) for old, new in sources if old is not None)
    renames: list[Rename] = []
    carried: set[bytes] = set()
    above: set[bytes] = set()  # the directories that hold one that is renamed
    for old, new in (tops for tops, _ in votes.most_common() if tops is not None):
        is_taken = any(enclosing(top, carried) is not None or top in above for top in (old, new))
        if is_taken or new in vacated or not _can_rename(tree, steps, old, new):
            continue
        if paths := _carried(tree, steps, old, new):
            renames.append(Rename(old, new, os.fstat(tree.directory(old)).st_ino))
            carried |= paths
            above.update(ancestors(old), ancestors(new))
    return renames, carried


def origin_of(project: bytes, version: Version | None) -> bytes | None:
    """The path of the project's file that is this version, if one is."""
    if version is None or version.hold is not Hold.LIVE or version.source is None:
        return None
    return version.source[len(project) + 1 :] if version.source.startswith(project + b"/") else None


def _tops(steps: Mapping[bytes, Step], old: bytes, new: bytes) -> tuple[bytes, bytes] | None:
    """The outermost directories whose rename would take a file from `old` to `new`."""
    tops = None
    while basename(old) == basename(new) and _is_pair(steps, parent(old), parent(new)):
        tops = old, new = parent(old), parent(new)
    return tops


def _is_pair(steps: Mapping[bytes, Step], old: bytes, new: bytes) -> bool:
    """Whether one path is only removed, and the other only added."""
    removal, addition = steps.get(old), steps.get(new)
    if removal is None or addition is None or removal.after or addition.before:
        return False
    return bool(removal.before and addition.after and removal.before.kind is addition.after.kind)


def _can_rename(tree: Tree, steps: Mapping[bytes, Step], old: bytes, new: bytes) -> bool:
    home = steps.get(parent(new))
    if (home and not is_directory(home.before)) or not is_directory(tree.look(old)):
        return False
    here = os.dup(tree.directory(old))
    try:
        return all(same_mount(here, tree.directory(parent(top))) for top in (old, new))
    finally:
        os.close(here)


def _carried(tree: Tree, steps: Mapping[bytes, Step], old: bytes, new: bytes) -> set[bytes]:
    """The paths on both sides that a rename would settle; none if it would do anything else."""
    paths, pending = set(), [(old, new)]
    while pending:
        source, target = pending.pop()
        if source not in steps:
            return set()
        before = steps[source].before
        after = steps[target].after if _is_pair(steps, source, target) else None
        if before is None or after is None:
            continue
        if is_directory(before):
            now = tree.look(source)
            if not (same(now, before) and same(now, after) and before.mode & 0o700 == 0o700):
                return set()
            pending += ((join(source, name), join(target, name)) for name in tree.names(source))
        elif not _is_unchanged(tree, source, before, after):
            continue
        paths |= {source, target}
    return paths


def _is_unchanged(tree: Tree, source: bytes, before: Version, after: Version) -> bool:
    is_the_file = origin_of(tree.root, after) == source and after.stamp == before.stamp
    is_alike = same(before, after) and before.mtime_ns == after.mtime_ns and not after.link
    return is_alike and (is_the_file or not is_file(after))
