"""Pairing deleted files with added ones.

Equal content is always found. Similar content is found through an index of lines, so the cost
follows the bytes read and not the number of pairs; those bytes are limited.
"""

import os
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from deltabox_fs.blobs import is_blob, is_lost, size_of, split, text_of
from deltabox_fs.content import digested
from deltabox_fs.version import Kind, Stale, Version

MIN_SIMILARITY = 50
MAX_FILE_BYTES = 1 << 20
MAX_SIDE_BYTES = 8 << 20  # read from the deleted files, and again from the added ones
_COST_OF_OPENING = 2048  # in bytes, so that very many tiny files meet the limit too
_MAX_HOLDERS = 8  # a line in more deleted files than this points at none of them
_CANDIDATES = 4

Files = Mapping[bytes, Version]


class Rename(NamedTuple):
    old: bytes
    new: bytes
    similarity: int  # percent; 100 only for equal content


def find_renames(deleted: Files, added: Files) -> list[Rename]:
    if not deleted or not added:
        return []
    # One empty file is as like another as can be, which says nothing.
    deleted, added = (
        {path: version for path, version in side.items() if is_blob(version) and size_of(version)}
        for side in (deleted, added)
    )
    exact = list(_exact(deleted, added))
    for rename in exact:
        del deleted[rename.old], added[rename.new]
    return exact + list(_similar(deleted, added))


def _exact(deleted: Files, added: Files) -> Iterator[Rename]:
    sizes = {size_of(v) for v in deleted.values()} & {size_of(v) for v in added.values()}
    sources, targets = _by_content(deleted, sizes), _by_content(added, sizes)
    for content, news in targets.items():
        olds = sources.get(content, [])
        # Among equal files, those that keep their last name pair up first.
        by_name: defaultdict[bytes, list[bytes]] = defaultdict(list)
        for old in reversed(olds):
            by_name[os.path.basename(old)].append(old)
        unpaired = []
        for new in news:
            if namesakes := by_name.get(os.path.basename(new)):
                yield Rename(namesakes.pop(), new, 100)
            else:
                unpaired.append(new)
        rest = sorted(old for group in by_name.values() for old in group)
        yield from (Rename(old, new, 100) for old, new in zip(rest, unpaired, strict=False))


def _by_content(files: Files, sizes: set[int]) -> dict[str | bytes, list[bytes]]:
    groups: defaultdict[str | bytes, list[bytes]] = defaultdict(list)
    for path, version in files.items():
        if size_of(version) in sizes:
            with suppress(Stale):
                groups[version.target or digested(version).digest or ""].append(path)
    return groups


def _similar(deleted: Files, added: Files) -> Iterator[Rename]:
    sources = dict(_line_counts(deleted, added))
    holders: defaultdict[bytes, list[bytes]] = defaultdict(list)
    for old, lines in sources.items():
        for line in lines:
            holders[line].append(old)
    namesake = {os.path.basename(old): old for old in sources}
    scored = []
    for new, lines in _line_counts(added, {old: deleted[old] for old in sources}):
        votes: Counter[bytes] = Counter()
        for line in lines:
            if len(olds := holders.get(line, [])) <= _MAX_HOLDERS:
                votes.update(olds)
        likely = {old for old, _ in votes.most_common(_CANDIDATES)}
        same_name = namesake.get(os.path.basename(new))
        for old in likely | ({same_name} if same_name else set()):
            shared = sum(len(line) * times for line, times in (lines & sources[old]).items())
            score = min(99, 100 * shared // max(deleted[old].size, added[new].size))
            if score >= MIN_SIMILARITY:
                scored.append((-score, old != same_name, old, new))
    taken: set[bytes] = set()
    for score, _, old, new in sorted(scored):
        if old not in taken and new not in taken:
            taken |= {old, new}
            yield Rename(old, new, -score)


def _line_counts(files: Files, others: Files) -> Iterator[tuple[bytes, Counter[bytes]]]:
    """The lines of each text file whose size is near that of one of `others`, likeliest first."""
    sizes = sorted(version.size for version in others.values())
    names = {os.path.basename(path) for path in others}
    left = MAX_SIDE_BYTES
    for path in sorted(files, key=lambda p: (os.path.basename(p) not in names, p.count(b"/"))):
        version = files[path]
        nearest = bisect_left(sizes, version.size * MIN_SIMILARITY // 100)
        if nearest == len(sizes) or sizes[nearest] * MIN_SIMILARITY > version.size * 100:
            continue
        if version.kind is not Kind.FILE or version.size > MAX_FILE_BYTES or is_lost(version):
            continue
        left -= version.size + _COST_OF_OPENING
        if left < 0:
            return
        try:
            text = text_of(version)
        except Stale:
            continue
        if text:
            yield path, Counter(split(text))
