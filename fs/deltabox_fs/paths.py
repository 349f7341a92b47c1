"""Arithmetic on project paths, whose roots are `b""` and the absolute outside roots."""

from collections.abc import Container, Iterable, Iterator

STAGE_PREFIX = b".deltabox-stage-"  # starts the name of a staging directory inside a project
NAME_MAX = 255


def join(directory: bytes, name: bytes) -> bytes:
    return directory + b"/" + name if directory else name


def parent(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


def basename(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]


def within(path: bytes, top: bytes) -> bool:
    """Whether `path` is `top` or lies below it."""
    if not top:
        return not path.startswith(b"/")
    return path == top or path.startswith(top + b"/")


def enclosing(path: bytes, tops: Container[bytes]) -> bytes | None:
    """The innermost of `tops` that is `path` or lies above it."""
    while path not in tops:
        if not path:
            return None
        path = path.rpartition(b"/")[0]
    return path


def ancestors(path: bytes, roots: Container[bytes] | None = None) -> Iterator[bytes]:
    """The directories above `path`, nearest first.

    With `roots`, the last is the path's root: one of those, or `b""`. Without, `b""` is left out.
    """
    if roots is None:
        while path := path.rpartition(b"/")[0]:
            yield path
    else:
        while path and path not in roots:
            yield (path := path.rpartition(b"/")[0])


def above_all(paths: Iterable[bytes]) -> set[bytes]:
    """The `ancestors` of many paths. Each is made once, however deep the tree."""
    found: set[bytes] = set()
    for path in paths:
        while (path := path.rpartition(b"/")[0]) and path not in found:
            found.add(path)
    return found


def split_root(path: bytes, outside_roots: tuple[bytes, ...]) -> tuple[bytes, bytes]:
    """The root that holds `path`, and the path inside it."""
    if not path.startswith(b"/"):
        return b"", path
    for root in outside_roots:
        if within(path, root):
            return root, path[len(root) + 1 :]
    raise ValueError(f"{path!r} lies under no root of this view")


def check(path: bytes, outside_roots: tuple[bytes, ...]) -> None:
    """Refuse a path that is not in normal form, which could name something outside the view."""
    root, inner = split_root(path, outside_roots)
    if path != root and (b"\0" in inner or not {b"", b".", b".."}.isdisjoint(inner.split(b"/"))):
        raise ValueError(f"{path!r} is not a path inside the view")
