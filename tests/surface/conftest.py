"""Compares what is public with the stored listings, from which no line is ever taken.

When a call or a record gains something, its earlier line stays, above the wider one.
"""

import re
from difflib import unified_diff
from pathlib import Path

import pytest


def placed(lines):
    """Each line with the name of the heading that it is indented under."""
    heading = None
    for line in lines:
        if line.startswith(" "):
            yield heading, line
        else:
            heading = line.partition("(")[0]
            yield None, line


def widens(new, old):
    """Whether `new` is about the same thing as `old`, and has all its words, in order."""
    subjects = {(heading, re.split("[(:]", line)[0]) for heading, line in (new, old)}
    new_words, old_words = (iter(re.findall(r"\w+|\S", line)) for _, line in (new, old))
    return len(subjects) == 1 and all(word in new_words for word in old_words)


def grown(promised, found):
    """The lines found, each below the promised ones that it widens."""
    present = set(placed(found))
    earlier = [each for each in placed(promised) if each not in present]
    for new in placed(found):
        yield from (old[1] for old in earlier if widens(new, old))
        yield new[1]


@pytest.fixture
def pinned(tmp_path):
    """Compare lines with the listing of that name in this directory."""

    def compare(name, lines):
        listing, found = Path(__file__).with_name(name), tmp_path / name
        promised = listing.read_text().splitlines()
        lines = list(grown(promised, "\n".join(lines).splitlines()))
        found.write_text("".join(f"{line}\n" for line in lines))
        if changes := "\n".join(unified_diff(promised, lines, "promised", "found", lineterm="")):
            pytest.fail(
                f"{changes}\n\nNothing in {name} may be removed or changed. To promise an addition "
                f"for good:\n  cp {found} {listing}",
                pytrace=False,
            )

    return compare
