"""Finding the directories that a publication can rename, instead of replacing what they hold.

The steps stay flat: a removal and an addition for each entry. A rename *carries* the pairs that
agree in all, even their times. The other removals go before it, and the other additions after it.
"""

import os
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from deltabox.store.log import Step
from deltabox.store.tree import Tree
from deltabox_fs.paths import ancestors, basename, enclosing, join, parent
from deltabox_fs.syscalls import same_mount
from deltabox_fs.version import Version, is_directory, same


class Rename(NamedTuple):
    old: bytes
    new: bytes
    ino: int  # of the directory, by which a roll-back knows it


def find_renames(
    tree: Tree, steps: Mapping[bytes, Step], vacated: Container[bytes]
) -> tuple[list[Rename], dict[bytes, bytes]]:
    """The renames, and the old path of each entry that they carry, by its new one.

    `vacated` are the paths that the disk takes for others, which are being removed.
    """
    renames: list[Rename] = []
    origins: dict[bytes, bytes] = {}
    tops: set[bytes] = set()
    above: set[bytes] = set()  # the directories that hold one of those
    for (old, new), _ in Counter(_candidates(steps)).most_common():
        is_taken = any(enclosing(top, tops) is not None or top in above for top in (old, new))
        if is_taken or new in vacated or not _can_rename(tree, steps, old, new):
            continue
        if carried := _carried(tree, steps, old, new):
            renames.append(Rename(old, new, os.fstat(tree.directory(old)).st_ino))
            origins |= carried
            tops |= {old, new}
            above.update(ancestors(old), ancestors(new))
    return renames, origins


def _candidates(steps: Mapping[bytes, Step]) -> Iterator[tuple[bytes, bytes]]:
    """For each file that may have moved, the outermost directories whose rename would move it."""

    def key(path: bytes, file: Version) -> tuple[object, ...]:
        return basename(path), file.digest, file.mtime_ns

    removed = {key(p, v): p for p, v, after, _ in steps.values() if v and v.digest and not after}
    for new, before, after, _ in steps.values() if removed else ():
        old = removed.get(key(new, after)) if after and not before else None
        tops = None
        while old and basename(old) == basename(new) and _is_pair(steps, parent(old), parent(new)):
            tops = old, new = parent(old), parent(new)
        if tops:
            yield tops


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


def _carried(tree: Tree, steps: Mapping[bytes, Step], old: bytes, new: bytes) -> dict[bytes, bytes]:
    """What one rename would carry; nothing, if it would also do what no step says."""
    origins, pending = {}, [(old, new)]
    while pending:
        source, target = pending.pop()
        if source not in steps:
            return {}
        before = steps[source].before
        after = steps[target].after if _is_pair(steps, source, target) else None
        if before is None or after is None:
            continue
        if is_directory(before):
            now = tree.look(source)
            if not (same(now, before) and same(now, after) and before.mode & 0o700 == 0o700):
                return {}
            pending += ((join(source, name), join(target, name)) for name in tree.names(source))
        elif not same(before, after) or before.mtime_ns != after.mtime_ns or after.link:
            continue
        origins[target] = source
    return origins
