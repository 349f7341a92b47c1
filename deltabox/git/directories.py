"""Finding a project's git directories, without running git."""

import os
import re
from collections.abc import Collection

from deltabox_fs.git.directories import MAX_POINTER_BYTES as MAX_POINTER_BYTES
from deltabox_fs.git.directories import GitDirs as GitDirs
from deltabox_fs.git.directories import git_dirs as git_dirs
from deltabox_fs.git.directories import gitfile_target as gitfile_target
from deltabox_fs.git.directories import hash_name, object_stores
from deltabox_fs.paths import within

# HFS+ skips these code points when it compares names, so they can disguise `.git`.
_INVISIBLE = dict.fromkeys(
    [*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF]
)
# git takes a name to end where its UTF-8 is malformed.
_ON_HFS = re.compile(r"\.git(\Z|[\udc80-\udcff\ufffe\uffff])", re.IGNORECASE | re.ASCII)
# NTFS has a short name for it, drops dots and spaces at the end, and reads `:` as a stream's name.
_ON_NTFS = re.compile(rb"(\A|\\)(\.git|git~1)[. ]*(\Z|[\\:])", re.IGNORECASE)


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
    dirs = git_dirs(project)
    if dirs is None:
        return ()
    roots = [dirs.common] if within(dirs.private, dirs.common) else [dirs.common, dirs.private]
    return tuple(root for root in roots if not within(root, project) and not within(project, root))


def inside_roots(project: bytes, top: bytes = b"") -> tuple[bytes, ...]:
    """The git directories of the work tree `top` that lie in the project under another name.

    They are relative to the project, and none lies in another.
    """
    dirs = git_dirs(os.path.join(project, top))
    if dirs is None:
        return ()
    roots = [dirs.common] if within(dirs.private, dirs.common) else [dirs.common, dirs.private]
    inside = (root[len(project) + 1 :] for root in roots if within(root, project))
    return tuple(root for root in inside if root and git_root(root) is None)


def borrowed_stores(project: bytes) -> tuple[bytes, ...]:
    """The other object stores that git must be able to read for the project's repository."""
    dirs = git_dirs(project)
    return tuple(object_stores(dirs.common)[1:]) if dirs else ()


def object_format(project: bytes) -> str:
    """The hash by which the project's repository names objects, `sha1` if there is none."""
    dirs = git_dirs(project)
    return hash_name(dirs.common) if dirs else "sha1"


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
