"""Questions about project paths that their spelling alone answers."""

from collections.abc import Container, Iterator

SIDECAR_SUFFIX = b".deltabox-theirs"


def parent(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


def child(directory: bytes, name: bytes) -> bytes:
    return directory + b"/" + name if directory else name


def ancestors(path: bytes) -> Iterator[bytes]:
    """The directories above a path, innermost first, without the project itself."""
    while path := parent(path):
        yield path


def enclosing(path: bytes, roots: Container[bytes]) -> bytes | None:
    """The innermost of `roots` that is the path or lies above it."""
    while path not in roots:
        if not path:
            return None
        path = parent(path)
    return path


def is_sidecar(path: bytes) -> bool:
    return path.endswith(SIDECAR_SUFFIX)
