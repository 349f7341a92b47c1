"""Where a work tree's git directories are, and what they say of themselves. git is never run."""

import os
import stat
from contextlib import suppress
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


def work_trees(project: bytes) -> dict[bytes, GitDirs]:
    """The project's work tree, as `b""`, and the submodules and linked work trees inside it."""
    dirs = git_dirs(project)
    if dirs is None:
        return {}
    found = {b"": dirs}
    pending = [dirs.private + b"/modules", dirs.common + b"/worktrees"]
    while pending:
        directory = pending.pop()
        if not os.path.lexists(directory + b"/HEAD"):  # a submodule's name can hold slashes
            with suppress(OSError), os.scandir(directory) as entries:
                pending += (each.path for each in entries if each.is_dir(follow_symlinks=False))
            continue
        written = os.path.dirname(read_pointer(directory + b"/gitdir"))
        written = written or read_pointer(directory + b"/config").partition(b"worktree = ")[2]
        top = os.path.realpath(os.path.join(directory, written.partition(b"\n")[0].strip(b'"')))
        inner = git_dirs(top) if top.startswith(project + b"/") else None
        if inner is not None and inner.private == directory:
            found[top[len(project) + 1 :]] = inner
            pending.append(directory + b"/modules")
    return found


def head_branch(private: bytes) -> bytes | None:
    """The ref that HEAD names; None if it is detached."""
    kind, _, name = read_pointer(private + b"/HEAD").strip().partition(b" ")
    is_ref = kind == b"ref:" and name.startswith(b"refs/") and b".." not in name
    return name if is_ref and b"\0" not in name else None


def ref_value(common: bytes, name: bytes) -> bytes | None:
    """A ref's value, loose or packed."""
    if loose := read_pointer(common + b"/" + name).strip():
        return loose
    with suppress(OSError), open(common + b"/packed-refs", "rb") as file:
        packed = file.read()
        if (end := packed.find(b" %s\n" % name)) > 0:
            return packed[packed.rfind(b"\n", 0, end) + 1 : end]
    return None
