import os
import re
from fnmatch import fnmatchcase

from hypothesis import given
from hypothesis import strategies as st

from deltabox_fs.delta.name_patterns import compile_patterns, matcher


def fast_path_matches(pattern, name):
    """What the fast path makes of a compiled pattern."""
    compiled, parts = compile_patterns((os.fsencode(pattern),)), []
    for start in range(1, len(compiled), 32):
        members = int.from_bytes(compiled[start : start + 32], "little")
        inside = b"".join(b"\\x%02x" % byte for byte in range(256) if members >> byte & 1)
        parts.append(b"[%s]" % inside if members else b".*")
    return re.fullmatch(b"".join(parts), os.fsencode(name), re.DOTALL) is not None


@given(st.text("ab.*?[]!-é", max_size=6), st.lists(st.text("ab.[]!-é", max_size=3), min_size=20))
def test_no_name_that_the_pattern_matches_is_missed(pattern, names):
    assert all(fast_path_matches(pattern, name) for name in names if fnmatchcase(name, pattern))


def test_ordinary_names_do_not_match():
    assert fast_path_matches("*.[pP][a-f]m", "key.Pem")
    assert not fast_path_matches("*.[pP][a-f]m", "key.py")
    assert not fast_path_matches(".env.*", "env.py")


@given(st.lists(st.text("ab*?[]", max_size=4), max_size=3), st.text("ab[", max_size=3))
def test_the_shortcuts_agree_with_fnmatch(patterns, name):
    matches = matcher(tuple(pattern.encode() for pattern in patterns))
    assert matches(name.encode()) == any(fnmatchcase(name, pattern) for pattern in patterns)
