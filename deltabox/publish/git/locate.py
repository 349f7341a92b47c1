"""Finding a project's git directories, without running git."""

import os
import stat
from typing import NamedTuple

from deltabox_fs.delta.paths import within

MAX_POINTER_BYTES = 8192
# HFS+ skips these code points when it compares names, so they can disguise `.git`.
_INVISIBLE = dict.fromkeys(
    [*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF]
)


class GitDirs(NamedTuple):
    """Absolute, with no symlink in them. The two differ only for a linked worktree."""

    private: bytes  # HEAD and the index
    common: bytes  # objects, refs and config


def top_level(start: str) -> str | None:
    """The nearest work tree at or above the real path `start`."""
    while git_dirs(os.fsencode(start)) is None:
        parent = os.path.dirname(start)
        if parent == start:
            return None
        start = parent
    return start


def git_dirs(worktree: bytes) -> GitDirs | None:
    """Where the `.git` at the top of a real work tree leads, if that is a git directory."""
    private = os.path.join(worktree, b".git")
    if not os.path.isdir(private):
        target = gitfile_target(_read_pointer(private))
        if target is None:
            return None
        private = os.path.join(worktree, target)
    private = os.path.realpath(private)
    common = private
    if shared := _read_pointer(private + b"/commondir").rstrip(b"\r\n"):
        common = os.path.realpath(os.path.join(private, shared))
    if os.path.lexists(private + b"/HEAD") and os.path.isdir(common + b"/objects"):
        return GitDirs(private, common)
    return None


def outside_roots(project: bytes) -> tuple[bytes, ...]:
    """The git directories outside the project that a view must cover. None lies in another."""
    dirs = git_dirs(project)
    if dirs is None:
        return ()
    roots = [dirs.common] if within(dirs.private, dirs.common) else [dirs.common, dirs.private]
    return tuple(root for root in roots if not within(root, project) and not within(project, root))


def borrowed_stores(project: bytes) -> tuple[bytes, ...]:
    """The other object stores that git must be able to read for the project's repository."""
    dirs = git_dirs(project)
    stores = [dirs.common + b"/objects"] if dirs else []
    for store in stores:
        for line in _read_pointer(store + b"/info/alternates").splitlines():
            other = os.path.realpath(os.path.join(store, line))
            if not line.startswith(b"#") and other not in stores and os.path.isdir(other):
                stores.append(other)
    return tuple(stores[1:])


def object_format(project: bytes) -> str:
    """The hash by which the project's repository names objects, `sha1` if there is none."""
    dirs = git_dirs(project)
    config = _read_pointer(dirs.common + b"/config").lower() if dirs else b""
    return "sha256" if b"objectformat=sha256" in b"".join(config.split()) else "sha1"


def gitfile_target(content: bytes) -> bytes | None:
    """The path in a `.git` file."""
    target = content.removeprefix(b"gitdir: ").rstrip(b"\r\n")
    return target if content.startswith(b"gitdir: ") and target and b"\0" not in target else None


def is_dot_git(name: bytes) -> bool:
    """Whether some filesystem takes this name for `.git`."""
    if not name.isascii():
        name = os.fsencode(os.fsdecode(name).translate(_INVISIBLE))
    return name.lower() == b".git"


def git_root(path: bytes) -> bytes | None:
    """The first `.git` on a project path: `a/.git` for `a/.git/HEAD`."""
    if path.isascii() and b".git" not in path.lower():
        return None
    parts = path.split(b"/")
    for depth, part in enumerate(parts, 1):
        if is_dot_git(part):
            return b"/".join(parts[:depth])
    return None


def is_git_path(path: bytes) -> bool:
    """Whether a view's path is a `.git`, lies in one, or lies in an outside root."""
    return path.startswith(b"/") or git_root(path) is not None


def _read_pointer(path: bytes) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        return os.read(fd, MAX_POINTER_BYTES) if stat.S_ISREG(os.fstat(fd).st_mode) else b""
    finally:
        os.close(fd)
