"""A work tree's checkout state: HEAD, the index, and whether git is changing them right now."""

import os
import time

from deltabox_fs.git.directories import WHOLE, GitDirs, read_file
from deltabox_fs.git.refs import head_branch, ref_value
from deltabox_fs.syscalls import birth_time_ns

_ABANDONED_LOCK_NS = 600 * 10**9
_WRITTEN_LOCK_NS = 10**9


def checkout_state(dirs: GitDirs) -> tuple[bytes | None, bytes | None, object]:
    """HEAD's branch, its commit, and a value that changes when the index is replaced.

    With reftable the first two say nothing, and the third also changes when any ref does.
    """
    branch = head_branch(dirs.private)
    commit = ref_value(dirs.common, branch) if branch else ref_value(dirs.private, b"HEAD")
    lists = () if branch else table_lists(*(each + b"/reftable" for each in dirs))
    return branch, commit, (index_stamp(dirs.private), lists)


def table_lists(*stacks: bytes) -> tuple[bytes, ...]:
    """The list of tables in each of these `reftable` directories. Any update changes one."""
    return tuple(read_file(stack + b"/tables.list", WHOLE) for stack in stacks)


def index_stamp(private: bytes) -> tuple[int, int, int] | None:
    try:
        st = os.stat(private + b"/index")
    except OSError:
        return None
    return st.st_ino, st.st_size, st.st_mtime_ns


def busy_since(private: bytes) -> int | None:
    """When a git that may be writing the work tree right now took the index's lock.

    git fills the lock file after the work tree. One that stays filled waits for an editor.
    """
    lock = private + b"/index.lock"
    try:
        st = os.lstat(lock)
    except OSError:
        return None
    if time.time_ns() - st.st_mtime_ns > (_WRITTEN_LOCK_NS if st.st_size else _ABANDONED_LOCK_NS):
        return None
    return birth_time_ns(lock) or st.st_mtime_ns
