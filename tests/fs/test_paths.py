import pytest

from deltabox_fs.paths import ancestors, enclosing


@pytest.mark.parametrize(
    ("path", "roots", "above"),
    [
        (b"a/b/c", None, [b"a/b", b"a"]),
        (b"a/b/c", (), [b"a/b", b"a", b""]),
        (b"/x/git/refs/heads", {b"", b"/x/git"}, [b"/x/git/refs", b"/x/git"]),
        (b"", (), []),
    ],
)
def test_ancestors_end_with_a_root_only_if_roots_are_given(path, roots, above):
    assert list(ancestors(path, roots)) == above


def test_the_innermost_top_encloses_a_path():
    assert enclosing(b"a/b/c", {b"a", b"a/b"}) == b"a/b"
    assert enclosing(b"a/bb", {b"", b"a/b"}) == b""
    assert enclosing(b"a/bb", {b"a/b"}) is None
