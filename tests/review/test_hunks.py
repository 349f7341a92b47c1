import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltabox.lines import Region, differences
from deltabox.review.hunks import hunks

few_lines = st.lists(st.sampled_from([b"%d" % n for n in range(6)]), max_size=40)


def rebuilt(old, new, found):
    result, at = [], 0
    for region in found:
        result += old[at : region.old_start] + new[region.new_start : region.new_end]
        at = region.old_end
    return result + old[at:]


def size(found):
    return sum(g.old_end - g.old_start + g.new_end - g.new_start for g in found)


@given(few_lines, few_lines)
def test_the_regions_turn_the_old_lines_into_the_new(old, new):
    found = differences(old, new)
    assert rebuilt(old, new, found) == new
    assert all(a.old_end < b.old_start for a, b in zip(found, found[1:]))  # noqa: B905, RUF007


def test_scattered_edits_among_repeated_lines_stay_small():
    generator = random.Random(1)
    old = [b"%d" % generator.randrange(20) for _ in range(20_000)]
    new = [line for number, line in enumerate(old) if number % 100 != 50]
    found = differences(old, new)
    assert rebuilt(old, new, found) == new
    assert size(found) < 300


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 5), st.integers(0, 5)), max_size=8))
def test_edits_to_distinct_lines_give_the_smallest_diff(edits):
    old = [b"%d" % n for n in range(300)]
    new = list(old)
    for number, (at, removed, added) in enumerate(edits):
        new[at : at + removed] = [b"new %d %d" % (number, n) for n in range(added)]
    found = differences(old, new)
    assert rebuilt(old, new, found) == new
    assert size(found) == len(set(old) ^ set(new))


def test_one_changed_line_is_one_region():
    old = [b"%d" % n for n in range(1000)]
    assert differences(old, [*old[:500], b"x", *old[501:]]) == [Region(500, 501, 500, 501)]


class Counted(bytes):
    """A line that counts how often it is hashed or compared."""

    uses = 0

    def __hash__(self):
        Counted.uses += 1
        return bytes.__hash__(self)

    def __eq__(self, other):
        Counted.uses += 1
        return bytes.__eq__(self, other)


def noise(n):
    generator = random.Random(2)
    return ([generator.randrange(2) for _ in range(n)] for _ in range(2))


def one_anchor_at_a_time(n):
    """Each line becomes unique only once the one before it has been matched."""
    old = [x for i in range(n // 3) for x in (i + 1, i, -1)]
    return old, [x for i in range(n // 3) for x in (i + 1, -2, i)]


@pytest.mark.parametrize("shape", [noise, one_anchor_at_a_time])
def test_hard_input_costs_a_bounded_amount_of_work_per_line(shape):
    old, new = ([Counted(b"%d" % n) for n in side] for side in shape(15_000))
    Counted.uses = 0
    found = differences(old, new)
    assert Counted.uses < 200 * (len(old) + len(new))
    assert rebuilt(old, new, found) == new


def test_hunks_have_three_lines_of_context_and_name_their_function():
    old = b"def f():\n" + b"".join(b"    %d\n" % n for n in range(20))
    first, second = hunks(old, old.replace(b" 5\n", b" five\n").removesuffix(b"\n"))
    assert first.header() == b"@@ -4,7 +4,7 @@ def f():\n"
    assert first.lines[3:5] == (b"-    5\n", b"+    five\n")
    assert second.body().endswith(b"-    19\n+    19\n\\ No newline at end of file\n")
