"""Making a publication's plan, which validates and stages but changes nothing in the project."""

import fcntl
import os
import stat
import struct
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress

from deltabox.errors import BusyError
from deltabox.faults import point
from deltabox.progress import track
from deltabox.store.log import Step
from deltabox.store.moves import CARRIED, Move, Plan
from deltabox.store.renames import find_renames
from deltabox.store.spelling import Spelling
from deltabox.store.stage import Staging, sync_path
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.databases import INDEX, database_of, may_be_database, members
from deltabox_fs.git.directories import is_git_path
from deltabox_fs.version import Kind, Stale, Stamp, Version, is_directory, is_leaf, same
from deltabox_fs.walker import FILE

_ACL = "system.posix_acl_access"


def prepare(tree: Tree, staging: Staging, steps: Sequence[Step], *, durable: bool) -> Plan:
    """Validate and stage the steps. Raises Stale if the project does not hold a `before`."""
    refuse_if_open(tree, steps)
    steps = _with_missing_parents(tree, steps)
    homes: dict[bytes, tuple[bytes, os.stat_result]] = {}
    absent: set[bytes] = set()  # new directories, in which there is nothing to look for
    vacated = Spelling(tree).vacated({step.path: step.after for step in steps})
    renames, origins = find_renames(tree, {step.path: step for step in steps}, vacated)
    plan, tops = Plan([], {}, renames, {}), {path for each in renames for path in each[:2]}
    carried = {*origins, *origins.values()}
    for path, before, after, internal in track(steps, "checking"):
        above = os.path.dirname(path)
        is_free = above in absent or (before is None and path in vacated)
        st = None if is_free else tree.lstat(path)
        guard = before == after
        before = _validated(tree, path, before, st)
        if guard:
            continue
        if above not in homes and (path not in carried or path in tops):
            existing, home = _nearest_directory(tree, above)
            homes[above] = staging.area_for(tree, existing), home
            if home.st_mode & 0o700 != 0o700 and home.st_uid == os.geteuid():
                plan.closed[existing] = stat.S_IMODE(home.st_mode)
        if path in carried:
            if after and after.kind is Kind.FILE:
                after = plan.copies[origins[path]] = staging.held(after)
            after = after and after._replace(stamp=None)
            plan.moves.append(Move(Step(path, before, after, internal), None, CARRIED))
            continue
        area, home = homes[above]
        if st is None and is_directory(after) and path not in vacated:
            absent.add(path)
            homes[path] = area, home
        slot, staged_ino = staging.new_slot(area) if is_leaf(before) else None, 0
        if after and is_leaf(after):
            slot, after = staging.take(after, area)
            point("prepare.dress")
            staged = _set_metadata(slot, after, st, home, os.path.join(tree.root, path), durable)
            after, staged_ino = after._replace(mtime_ns=staged.st_mtime_ns), staged.st_ino
        after = after and after._replace(stamp=None)
        plan.moves.append(Move(Step(path, before, after, internal), slot, staged_ino))
    return plan


def _with_missing_parents(tree: Tree, steps: Sequence[Step]) -> list[Step]:
    planned = {step.path: step.after for step in steps}
    if len(planned) != len(steps):
        raise ValueError("two steps name one path")
    added = []
    seen = set()
    for step in steps:
        above = os.path.dirname(step.path)
        while step.after and above not in seen:
            seen.add(above)
            found = planned[above] if above in planned else tree.look(above)
            if is_directory(found):
                break
            if found or above in planned or not above:
                raise Stale(above)
            mode = stat.S_IMODE(_nearest_directory(tree, above)[1].st_mode) | 0o700
            added.append(Step(above, None, Version(Kind.DIRECTORY, mode), step.internal))
            above = os.path.dirname(above)
    return [*added, *steps]


def _nearest_directory(tree: Tree, path: bytes) -> tuple[bytes, os.stat_result]:
    while path.strip(b"/"):
        with suppress(FileNotFoundError):
            return path, os.fstat(tree.directory(path))
        path = os.path.dirname(path)
    return path, os.fstat(tree.directory(path))


def _validated(
    tree: Tree, path: bytes, before: Version | None, st: os.stat_result | None
) -> Version | None:
    """`before` as the project has it now, with its digest."""
    if before is None or st is None:
        if before or st:
            raise Stale(path)
        return None
    if before.digest and before.stamp == Stamp.of(st) and before.mode == stat.S_IMODE(st.st_mode):
        return before
    found = tree.look(path, digest=True)
    if not same(found, before):
        raise Stale(path)
    return found


def _set_metadata(
    slot: bytes,
    version: Version,
    old: os.stat_result | None,
    home: os.stat_result,
    where: bytes,
    durable: bool,
) -> os.stat_result:
    """Give a staged entry its mode and time, and the owner that editing in place would leave."""
    st = os.lstat(slot)
    uid, gid = st.st_uid, st.st_gid
    if old:
        uid, gid = old.st_uid, old.st_gid
    elif home.st_mode & stat.S_ISGID or sys.platform == "darwin":
        gid = home.st_gid
    if gid != st.st_gid:
        with suppress(PermissionError):
            os.lchown(slot, -1, gid)
    # A session must not be able to make a set-id program that runs as someone else.
    if uid != st.st_uid and not version.mode & stat.S_ISUID:
        with suppress(PermissionError):
            os.lchown(slot, uid, -1)
    if version.mtime_ns and version.mtime_ns != st.st_mtime_ns:
        os.utime(slot, ns=(st.st_atime_ns, version.mtime_ns), follow_symlinks=False)
    if version.kind is Kind.FILE:
        if sys.platform == "linux" and old and stat.S_ISREG(old.st_mode):
            with suppress(OSError):
                os.setxattr(slot, _ACL, os.getxattr(where, _ACL, follow_symlinks=False))
        if durable:
            sync_path(slot)
    if version.kind is not Kind.SYMLINK:
        os.chmod(slot, version.mode)
    return os.lstat(slot)


def refuse_if_open(tree: Tree, steps: Iterable[Step]) -> None:
    """Raise BusyError if one is: a connection would go on writing to the replaced file."""
    paths = (s.path for s in steps if may_be_database(s.before) or database_of(s.path) != s.path)
    for database in sorted({database_of(path) for path in paths if not is_git_path(path)}):
        journals = members(database)[1:]
        if any(map(tree.lstat, journals)) and _is_locked(tree, database, database + INDEX):
            raise BusyError(
                f"a program has the project's database {printable(database)} open",
                "Nothing was changed. Stop that program, and try again.",
            )


def _is_locked(tree: Tree, *paths: bytes) -> bool:
    if sys.platform == "linux":  # the open-file kind also sees this process's own locks
        command, layout, kind = fcntl.F_OFD_GETLK, "hhqqi4x", 0
    else:
        command, layout, kind = fcntl.F_GETLK, "qqihh", 3
    query = [fcntl.F_WRLCK if field == kind else 0 for field in range(5)]
    for path in paths:
        with suppress(OSError):
            directory, name = tree.parent(path)
            fd = os.open(name, FILE, dir_fd=directory)
            with open(fd, "rb", buffering=0):
                answer = fcntl.fcntl(fd, command, struct.pack(layout, *query))
            if struct.unpack(layout, answer)[kind] != fcntl.F_UNLCK:
                return True
    return False
