"""The lines in which two files differ, found in time close to linear whatever the input.

Lines that occur once on each side anchor the alignment (patience diff), and Myers' search fills
the regions that have no such line. Both draw on one budget. A region that outlasts it counts as
wholly replaced: the diff is then longer than it need be, and still exact.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, count
from operator import ne
from typing import NamedTuple

_BASE_STEPS = 200_000
_STEPS_PER_LINE = 12
_NEIGHBOURS = 8
_SEARCH_DEPTH = 64  # edits that one search looks ahead, before it settles for its best path


class Region(NamedTuple):
    """A stretch that differs: `old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def differences(old: Sequence[bytes], new: Sequence[bytes]) -> list[Region]:
    """The regions that differ, in order. At least one equal line lies between two of them."""
    budget = _BASE_STEPS + _STEPS_PER_LINE * (len(old) + len(new))
    found: list[Region] = []
    todo = [Region(0, len(old), 0, len(new))]
    while todo:
        region = _trimmed(old, new, todo.pop())
        a, b = old[region.old_start : region.old_end], new[region.new_start : region.new_end]
        if budget > 0 and (middle := _middle_anchor(a, b)):
            budget -= (len(a) + len(b)) // 16
            todo += reversed(_between(region, [middle]))
            continue
        budget -= len(a) + len(b)
        if budget < 0 or not a or not b or set(a).isdisjoint(b):
            _extend(found, region)
        elif anchors := _anchors(a, b):
            todo += reversed(_between(region, anchors))
        else:
            matches, budget = _search(a, b, budget)
            for part in _between(region, matches):
                _extend(found, part)
    return found


def _trimmed(old: Sequence[bytes], new: Sequence[bytes], region: Region) -> Region:
    a, b = old[region.old_start : region.old_end], new[region.new_start : region.new_end]
    shorter = min(len(a), len(b))
    head = _agreeing(a, b, shorter)
    tail = min(_agreeing(reversed(a), reversed(b), shorter), shorter - head)
    old_start, old_end, new_start, new_end = region
    return Region(old_start + head, old_end - tail, new_start + head, new_end - tail)


def _agreeing(a: Iterable[bytes], b: Iterable[bytes], length: int) -> int:
    return next(compress(count(), map(ne, a, b)), length)


def _extend(found: list[Region], region: Region) -> None:
    if region.old_start == region.old_end and region.new_start == region.new_end:
        return
    if found and found[-1].old_end == region.old_start:
        found[-1] = found[-1]._replace(old_end=region.old_end, new_end=region.new_end)
    else:
        found.append(region)


def _between(region: Region, matches: list[tuple[int, int]]) -> list[Region]:
    """What remains of a region around matched lines, which are numbered from its start."""
    x, y = region.old_start, region.new_start
    parts = []
    i = j = 0
    for next_i, next_j in [*matches, (region.old_end - x, region.new_end - y)]:
        if next_i > i or next_j > j:
            parts.append(Region(x + i, x + next_i, y + j, y + next_j))
        i, j = next_i + 1, next_j + 1
    return parts


def _middle_anchor(a: Sequence[bytes], b: Sequence[bytes]) -> tuple[int, int] | None:
    """The two positions of a unique line near the middle that has not moved, if there is one.

    Most files have a few edits far apart. Splitting them here leaves halves that trimming finishes,
    at a fraction of the cost of counting every line.
    """
    if min(len(a), len(b)) < 4 * _NEIGHBOURS:
        return None
    growth = len(b) - len(a)
    for i in range(len(a) // 2, len(a) // 2 + _NEIGHBOURS):
        if a.count(a[i]) == 1 and b.count(a[i]) == 1:
            j = b.index(a[i])
            in_place = min(growth, 0) - _NEIGHBOURS <= j - i <= max(growth, 0) + _NEIGHBOURS
            if in_place and a[i - 2 : i + 3] == b[j - 2 : j + 3]:
                return i, j
    return None


def _anchors(a: Sequence[bytes], b: Sequence[bytes]) -> list[tuple[int, int]]:
    """The longest run, in order on both sides, of lines that each side has exactly once."""
    in_a, in_b = Counter(a), Counter(b)
    place = {line: j for j, line in enumerate(b) if in_b[line] == 1}
    pairs = [(i, place[line]) for i, line in enumerate(a) if line in place and in_a[line] == 1]
    ends: list[int] = []  # the lowest `j` at which a run of each length ends
    last: list[int] = []  # the pair that ends that run
    previous: list[int] = []
    for number, (_, j) in enumerate(pairs):
        length = bisect_left(ends, j)
        previous.append(last[length - 1] if length else -1)
        ends[length : length + 1] = (j,)
        last[length : length + 1] = (number,)
    run = []
    number = last[-1] if last else -1
    while number >= 0:
        run.append(pairs[number])
        number = previous[number]
    return run[::-1]


# A path of the search: where it ends, the length of its last run of matches, and the path before.
_Path = tuple[int, int, int, "_Path | None"]


def _search(
    a: Sequence[bytes], b: Sequence[bytes], budget: int
) -> tuple[list[tuple[int, int]], int]:
    """Myers' greedy search, restarted from its furthest point every `_SEARCH_DEPTH` edits."""
    n, m = len(a), len(b)
    best: _Path = (0, 0, 0, None)
    while best[0] < n and best[1] < m and budget > 0:
        front = [best]
        for _ in range(_SEARCH_DEPTH):
            starts: dict[int, tuple[int, _Path]] = {}
            for path in front:
                for x, y in (path[0] + 1, path[1]), (path[0], path[1] + 1):
                    if x <= n and y <= m and (x - y not in starts or starts[x - y][0] < x):
                        starts[x - y] = (x, path)
            front = []
            for diagonal, (start, path) in starts.items():
                x, y = start, start - diagonal
                while x < n and y < m and a[x] == b[y]:
                    x += 1
                    y += 1
                budget -= 1 + x - start
                front.append((x, y, x - start, path))
                if x + y > best[0] + best[1]:
                    best = front[-1]
            if best[:2] == (n, m) or budget <= 0:
                break
    matches: list[tuple[int, int]] = []
    step: _Path | None = best
    while step is not None:
        x, y, length, step = step
        matches += [(x - back, y - back) for back in range(1, length + 1)]
    return matches[::-1], budget
