from fnmatch import fnmatchcase

from hypothesis import given
from hypothesis import strategies as st

from deltabox_fs.delta.name_patterns import matcher


@given(st.lists(st.text("ab*?[]", max_size=4), max_size=3), st.text("ab[", max_size=3))
def test_the_shortcuts_agree_with_fnmatch(patterns, name):
    matches = matcher(tuple(pattern.encode() for pattern in patterns))
    assert matches(name.encode()) == any(fnmatchcase(name, pattern) for pattern in patterns)
