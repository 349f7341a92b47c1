import os
import re
from fnmatch import fnmatchcase

from hypothesis import given
from hypothesis import strategies as st

from deltabox_fs.fuse.patterns import compile_patterns


def matches(pattern, name):
    """What the fast path makes of a compiled pattern."""
    compiled, parts = compile_patterns((os.fsencode(pattern),)), []
    for start in range(1, len(compiled), 32):
        members = int.from_bytes(compiled[start : start + 32], "little")
        inside = b"".join(b"\\x%02x" % byte for byte in range(256) if members >> byte & 1)
        parts.append(b"[%s]" % inside if members else b".*")
    return re.fullmatch(b"".join(parts), os.fsencode(name), re.DOTALL) is not None


@given(st.text("ab.*?[]!-é", max_size=6), st.lists(st.text("ab.[]!-é", max_size=3), min_size=20))
def test_no_name_that_the_pattern_matches_is_missed(pattern, names):
    assert all(matches(pattern, name) for name in names if fnmatchcase(name, pattern))


def test_ordinary_names_do_not_match():
    assert matches("*.[pP][a-f]m", "key.Pem")
    assert not matches("*.[pP][a-f]m", "key.py")
    assert not matches(".env.*", "env.py")
