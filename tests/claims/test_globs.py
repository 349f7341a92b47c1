import itertools
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltabox.claims.globs import normalised, overlap, split_patterns
from deltabox.errors import UsageError


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("src/**", "src/a/b.py", True),
        ("src", "./src/a.py", True),
        ("packages/*", "packages/api/a.py", True),
        ("**/*.py", "docs/**", True),
        ("src/a*.py", "src/*b.py", True),
        ("src/[a-c].py", "src/b.py", True),
        (".", "anything.txt", True),
        ("src/**", "docs/**", False),
        ("src", "src2", False),
        ("**/*.py", "**/*.md", False),
        ("*.py", "src/a.py", False),
        ("src/[!b].py", "src/b.py", False),
        ("Makefile", "**/*.py", False),
    ],
)
def test_patterns_overlap_if_one_path_can_match_both(tmp_path, first, second, expected):
    (tmp_path / "Makefile").touch()
    first, second = (normalised(pattern, str(tmp_path)) for pattern in (first, second))
    assert overlap(first, second) == overlap(second, first) == expected


_NAMES = ["".join(name) for size in range(7) for name in itertools.product("ab", repeat=size)]
_GLOB = st.text("ab*?", min_size=1, max_size=3).filter(lambda glob: glob != "**")


@given(_GLOB, _GLOB)
def test_overlap_agrees_with_trying_every_name(first, second):
    both = any(fnmatchcase(name, first) and fnmatchcase(name, second) for name in _NAMES)
    assert overlap(first, second) == both


@pytest.mark.parametrize("text", ["", " , ", "src/{a,b}", "../x", "/etc", "!src", "a" * 600])
def test_a_pattern_that_would_claim_nothing_is_refused(text):
    with pytest.raises(UsageError):
        [normalised(pattern, "/made-up") for pattern in split_patterns(text)]
