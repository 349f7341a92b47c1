"""Which paths of a git directory a view freezes, and which stay live.

HEAD, refs and the index mean something only together, so a session holds a copy of them all. Object
stores are large and only ever grow, so they stay live. The functions here judge by path alone.
"""

from collections.abc import Iterable, Sequence

from deltabox_fs.paths import within

GIT = b".git"
_STORES = (b"objects", b"lfs")
_REF_TREES = (b"refs", b"logs")


def git_directory(path: bytes, roots: Sequence[bytes] = ()) -> bytes | None:
    """The outermost git directory at or above `path`. `roots` are those not named `.git`.

    A linked worktree or a submodule has a *file* named `.git`: the caller checks the type.
    """
    if roots and (above := [root for root in roots if within(path, root)]):
        return min(above, key=len)
    if path.startswith(b"/"):
        return None
    start = (b"/" + path + b"/").find(b"/.git/")
    return None if start < 0 else path[: start + len(GIT)]


def is_live(inner: bytes) -> bool:
    """Whether `inner`, relative to a git directory, is an object store or lies in one."""
    parts = inner.split(b"/")
    if parts[0] == b"worktrees":
        parts = parts[2:]
    if parts[:1] != [b"modules"]:
        return bool(parts) and parts[0] in _STORES
    # A submodule's name can hold slashes, and a branch can be called `objects`.
    for part in parts[2:]:
        if part in _REF_TREES:
            return False
        if part in _STORES:
            return True
    return False


def frozen_by(path: bytes, roots: Sequence[bytes] = ()) -> bytes | None:
    """The git directory whose frozen copy holds `path`, or None if the path never freezes."""
    directory = git_directory(path, roots)
    if directory is None or is_live(path[len(directory) + 1 :]):
        return None
    return directory


def tokens(git: bytes, changed: Iterable[tuple[bytes, int]]) -> dict[bytes, int]:
    """Those of the changed paths, given with their tokens, that are `git` or lie in it.

    An object counts by its name: its token can move with the project's copy, its content cannot.
    """
    return {
        path: 0 if is_live(path[len(git) + 1 :]) else token
        for path, token in changed
        if within(path, git)
    }
