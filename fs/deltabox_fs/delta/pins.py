"""What a delta records when it takes a baseline: the epoch, and a pin for each work tree.

A pin holds HEAD, its branch, the index and any unfinished operation. A git directory is frozen only
at the session's first look, and its copy then gets these in place of what git has made of them.
With reftable it holds all refs, since only git can set one.
"""

import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress

from deltabox_fs.content import copy_to
from deltabox_fs.delta.data import Data, remove
from deltabox_fs.delta.tables import Pin
from deltabox_fs.git.directories import GitDirs, work_trees
from deltabox_fs.git.refs import packed_without, ref_value
from deltabox_fs.git.state import busy_since, checkout_state
from deltabox_fs.paths import within

_PATIENCE_NS = 20_000_000  # two ticks of the slowest kernel clock


def new_epoch(directory: bytes) -> int:
    """A time above the ctime of every earlier edit, and not above that of any later one.

    Files are stamped by a clock that lags by up to a tick, so wait until it has caught up. Since
    Linux 6.13 there is no wait: changing a file just after a stat moves that clock to the present.
    """
    epoch = time.time_ns()
    for attempt in range(100):
        os.utime(directory)
        if os.stat(directory).st_ctime_ns >= epoch or time.time_ns() > epoch + _PATIENCE_NS:
            break
        if attempt > 1:
            time.sleep(0.0005)
    return epoch


OPERATIONS = (b"MERGE_HEAD", b"CHERRY_PICK_HEAD", b"REVERT_HEAD", b"rebase-merge", b"rebase-apply")
_STATE = (b"MERGE_MSG", b"MERGE_MODE", b"sequencer", b"BISECT_LOG")
_PINNED = (b"HEAD", b"index", b"reftable", *OPERATIONS, *_STATE)
COMMON_STACK = b"common-reftable"  # in a linked work tree's pin
# A hard link moves the ctime of the person's file, so it is kept for where a copy would be felt.
_LINK_FROM_BYTES = 1 << 20


def take_pins(
    project: bytes, epoch_ns: int, data: Data, new_id: Callable[[], int]
) -> tuple[Pin, ...]:
    """Pin each work tree. Call it after taking the epoch, so that no move falls between the two."""
    pins = []
    for top, dirs in work_trees(project).items():
        with suppress(PermissionError):
            pins.append(_take(top, dirs, epoch_ns, data, new_id()))
    return tuple(pins)


def _take(top: bytes, dirs: GitDirs, epoch_ns: int, data: Data, copy: int) -> Pin:
    while True:
        # What a git that is at work now has written so far is part of its move.
        since = min(epoch_ns, busy_since(dirs.private) or epoch_ns)
        before = checkout_state(dirs)
        data.claim(copy)
        os.mkdir(data.path(copy), 0o700)
        for name in set(os.listdir(dirs.private)).intersection(_PINNED):
            _copy(dirs.private + b"/" + name, data.path(copy) + b"/" + name)
        if dirs.private != dirs.common:
            _copy(dirs.common + b"/reftable", data.path(copy) + b"/" + COMMON_STACK)
        branch, commit = before[:2]
        logged = _size(dirs.private + b"/logs/HEAD")
        stash = ref_value(dirs.common, b"refs/stash") if _size(stash_log(dirs.common)) else None
        if checkout_state(dirs) == before or time.time_ns() > epoch_ns + 10**9:
            return Pin(top, *dirs, copy, since, branch, commit, logged, stash)


def stash_log(common: bytes) -> bytes:
    return common + b"/logs/refs/stash"


def apply_pin(pin: Pin, pinned: bytes, git: bytes, copy: bytes) -> None:
    """Put a pin, whose files are in `pinned`, into `copy`, a fresh copy of the directory `git`."""
    private, common = (copy + path[len(git) :] for path in (pin.private, pin.common))
    if within(pin.private, git) and os.path.isdir(private):
        for name in _PINNED:
            remove(private + b"/" + name)
            _copy(pinned + b"/" + name, private + b"/" + name)
        log = private + b"/logs/HEAD"
        if not os.path.islink(log) and _size(log) > pin.logged:
            os.truncate(log, pin.logged)
    if within(pin.common, git) and os.path.isdir(stack := pinned + b"/" + COMMON_STACK):
        remove(common + b"/reftable")
        _copy(stack, common + b"/reftable")
    if pin.branch and within(pin.common, git) and ref_value(common, pin.branch) != pin.commit:
        _set_ref(common, pin.branch, pin.commit)


def _set_ref(common: bytes, name: bytes, value: bytes | None) -> None:
    path = common
    for part in name.split(b"/")[:-1]:
        path += b"/" + part
        if os.path.islink(path) or not os.path.isdir(path):
            remove(path)
            os.mkdir(path)
    remove(common + b"/" + name)
    if value is not None:
        with open(common + b"/" + name, "xb") as file:
            file.write(value + b"\n")
    elif ref_value(common, name):  # the branch had no commit yet, and has been packed since
        with open(common + b"/packed-refs", "rb") as packed:
            content = packed_without(packed.read(), {name})
        remove(common + b"/packed-refs")
        with open(common + b"/packed-refs", "xb") as file:
            file.write(content)


def _copy(source: bytes, target: bytes) -> None:
    """Copy a file or a tree. A large index or table is linked instead: git never edits one."""
    with suppress(FileNotFoundError):
        st = os.lstat(source)
        if stat.S_ISDIR(st.st_mode):
            os.mkdir(target)
            os.chmod(target, stat.S_IMODE(st.st_mode) | 0o700)  # it will be a change's base
            for name in os.listdir(source):
                if not name.endswith(b".lock"):
                    _copy(source + b"/" + name, target + b"/" + name)
        elif stat.S_ISLNK(st.st_mode):
            os.symlink(os.readlink(source), target)
        elif stat.S_ISREG(st.st_mode):
            if st.st_size >= _LINK_FROM_BYTES and source.endswith((b"/index", b".ref")):
                with suppress(OSError):
                    return os.link(source, target)
            with open(source, "rb", buffering=0) as file:
                st = os.fstat(file.fileno())
                os.close(copy_to(file.fileno(), target))
            os.chmod(target, st.st_mode & 0o777 | 0o400)
            # git compares the index's mtime with its entries' to know which it may trust.
            os.utime(target, ns=(st.st_mtime_ns, st.st_mtime_ns))


def _size(path: bytes) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
