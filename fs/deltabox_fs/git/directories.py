"""Where a project's git directories are, and which paths count as git's. git is never run."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from deltabox_fs.git import MAX_CONFIG_BYTES, Unsupported
from deltabox_fs.paths import within
from deltabox_fs.walker import exists

MAX_POINTER_BYTES = 8192  # of a file that holds one path, or one ref
WHOLE = 1 << 30  # the limit for an index, a reflog or packed-refs
# HFS+ skips these code points when it compares names, so they can disguise `.git`.
_INVISIBLE = dict.fromkeys(
    [*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF]
)
# git takes a name to end where its UTF-8 is malformed.
_ON_HFS = re.compile(r"\.git(\Z|[\udc80-\udcff\ufffe\uffff])", re.IGNORECASE | re.ASCII)
# NTFS has a short name for it, drops dots and spaces at the end, and reads `:` as a stream's name.
_ON_NTFS = re.compile(rb"(\A|\\)(\.git|git~1)[. ]*(\Z|[\\:])", re.IGNORECASE)


class GitDirs(NamedTuple):
    """A work tree's git directories, as real paths. They differ only for a linked worktree."""

    private: bytes  # HEAD and the index
    common: bytes  # objects, refs and config


def git_dirs(worktree: bytes) -> GitDirs | None:
    """Where the `.git` at the top of a real work tree leads, if that is a git directory."""
    private = os.path.join(worktree, b".git")
    if not exists(private):
        return None
    if not os.path.isdir(private):
        target = gitfile_target(read_file(private))
        if target is None:
            return None
        private = os.path.join(worktree, target)
    private = os.path.realpath(private)
    common = private
    if shared := read_file(private + b"/commondir").rstrip(b"\r\n"):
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
        for line in read_file(store + b"/info/alternates").splitlines():
            other = os.path.realpath(os.path.join(store, line))
            if not line.startswith(b"#") and other not in stores and os.path.isdir(other):
                stores.append(other)
    return stores


def object_format(common: bytes) -> str:
    """The hash by which a repository names objects, `sha1` unless its config says otherwise."""
    return "sha256" if _setting(common, b"extensions.objectformat").lower() == b"sha256" else "sha1"


def _setting(git: bytes, key: bytes) -> bytes:
    """A key's last value in a git directory's config. Empty if it has none, or cannot be read."""
    content = read_file(git + b"/config", MAX_CONFIG_BYTES)
    if key.rpartition(b".")[2] not in content.lower():  # a name cannot be quoted or escaped
        return b""
    from deltabox_fs.git.config import Config

    try:
        return Config(content).last(key)
    except Unsupported:
        return b""


def read_file(path: bytes, limit: int = MAX_POINTER_BYTES, offset: int = 0) -> bytes:
    """Up to `limit` bytes of a regular file. Empty for anything else, and no FIFO blocks it."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        st = os.fstat(fd)
        return os.pread(fd, min(limit, st.st_size), offset) if stat.S_ISREG(st.st_mode) else b""
    finally:
        os.close(fd)


def work_trees(project: bytes) -> dict[bytes, GitDirs]:
    """The project's work tree, as `b""`, and the submodules and linked work trees inside it."""
    dirs = git_dirs(project)
    if dirs is None:
        return {}
    found = {b"": dirs}
    pending = list(registered_work_trees(dirs.private + b"/modules", dirs.common + b"/worktrees"))
    for top, private in pending:
        inner = git_dirs(top) if top.startswith(project + b"/") else None
        if inner is not None and inner.private == private:
            found[top[len(project) + 1 :]] = inner
            pending += registered_work_trees(private + b"/modules")
    return found


def registered_work_trees(*folders: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The top and the private directory of each work tree in these `modules` or `worktrees`."""
    pending = list(folders)
    while pending:
        directory = pending.pop()
        if not os.path.lexists(directory + b"/HEAD"):  # a submodule's name can hold slashes
            with suppress(OSError), os.scandir(directory) as entries:
                pending += (each.path for each in entries if each.is_dir(follow_symlinks=False))
            continue
        gitfile = read_file(directory + b"/gitdir").partition(b"\0")[0]
        written = os.path.dirname(gitfile) or _setting(directory, b"core.worktree")
        yield os.path.realpath(os.path.join(directory, written)), directory


def top_level(start: str) -> str | None:
    """The nearest work tree at or above the real path `start`."""
    while git_dirs(os.fsencode(start)) is None:
        parent = os.path.dirname(start)
        if parent == start:
            return None
        start = parent
    return start


def outside_roots(project: bytes) -> tuple[bytes, ...]:
    """The git directories outside the project that a view must cover. None lies in another."""
    roots = _roots(project)
    return tuple(root for root in roots if not within(root, project) and not within(project, root))


def inside_roots(project: bytes, top: bytes = b"") -> tuple[bytes, ...]:
    """The git directories of the work tree `top` that lie in the project under another name.

    They are relative to the project, and none lies in another.
    """
    roots = _roots(os.path.join(project, top))
    inside = (root[len(project) + 1 :] for root in roots if within(root, project))
    return tuple(root for root in inside if root and git_root(root) is None)


def _roots(worktree: bytes) -> tuple[bytes, ...]:
    if (dirs := git_dirs(worktree)) is None:
        return ()
    return (dirs.common,) if within(dirs.private, dirs.common) else (dirs.common, dirs.private)


def borrowed_stores(project: bytes) -> tuple[bytes, ...]:
    """The other object stores that git must be able to read for the project's repository."""
    dirs = git_dirs(project)
    return tuple(object_stores(dirs.common)[1:]) if dirs else ()


def is_dot_git(name: bytes) -> bool:
    """Whether some filesystem takes this name for `.git`, by the rules that git has for them."""
    if _ON_NTFS.search(name):
        return True
    text = "" if name.isascii() else name.decode(errors="surrogateescape").translate(_INVISIBLE)
    return bool(_ON_HFS.match(text))


def git_root(path: bytes) -> bytes | None:
    """The first `.git` on a project path: `a/.git` for `a/.git/HEAD`."""
    if path.isascii() and b"git" not in path.lower():
        return None
    parts = path.split(b"/")
    for depth, part in enumerate(parts, 1):
        if is_dot_git(part):
            return b"/".join(parts[:depth])
    return None


def is_git_path(path: bytes, inside: Collection[bytes] = ()) -> bool:
    """Whether a view's path is or lies in a `.git`, an outside root or an `inside` one."""
    if path.startswith(b"/") or git_root(path) is not None:
        return True
    return bool(inside) and any(within(path, root) for root in inside)
