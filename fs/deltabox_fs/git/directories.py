"""Where a work tree's git directories are, and what they say of themselves. git is never run."""

import os
import stat
from typing import NamedTuple

MAX_POINTER_BYTES = 8192


class GitDirs(NamedTuple):
    """Absolute, with no symlink in them. The two differ only for a linked worktree."""

    private: bytes  # HEAD and the index
    common: bytes  # objects, refs and config


def git_dirs(worktree: bytes) -> GitDirs | None:
    """Where the `.git` at the top of a real work tree leads, if that is a git directory."""
    private = os.path.join(worktree, b".git")
    if not os.path.isdir(private):
        target = gitfile_target(read_pointer(private))
        if target is None:
            return None
        private = os.path.join(worktree, target)
    private = os.path.realpath(private)
    common = private
    if shared := read_pointer(private + b"/commondir").rstrip(b"\r\n"):
        common = os.path.realpath(os.path.join(private, shared))
    if os.path.lexists(private + b"/HEAD") and os.path.isdir(common + b"/objects"):
        return GitDirs(private, common)
    return None


def gitfile_target(content: bytes) -> bytes | None:
    """The path in a `.git` file."""
    target = content.removeprefix(b"gitdir: ").rstrip(b"\r\n")
    return target if content.startswith(b"gitdir: ") and target and b"\0" not in target else None


def object_stores(common: bytes) -> list[bytes]:
    """A repository's own object store, then those that it borrows from."""
    stores = [common + b"/objects"]
    for store in stores:
        for line in read_pointer(store + b"/info/alternates").splitlines():
            other = os.path.realpath(os.path.join(store, line))
            if not line.startswith(b"#") and other not in stores and os.path.isdir(other):
                stores.append(other)
    return stores


def hash_name(common: bytes) -> str:
    """The hash by which a repository names objects."""
    config = read_pointer(common + b"/config").lower()
    return "sha256" if b"objectformat=sha256" in b"".join(config.split()) else "sha1"


def read_pointer(path: bytes) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        return os.read(fd, MAX_POINTER_BYTES) if stat.S_ISREG(os.fstat(fd).st_mode) else b""
    finally:
        os.close(fd)
