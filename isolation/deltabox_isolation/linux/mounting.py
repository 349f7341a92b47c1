"""Carry out `tree.py`'s operations inside a new mount namespace, and make the result the root."""

import contextlib
import os
import stat
import sys

from deltabox_isolation.errors import IsolationError
from deltabox_isolation.layout import parent_of
from deltabox_isolation.linux import syscalls
from deltabox_isolation.linux.syscalls import (
    MOUNT_ATTR_NODEV,
    MOUNT_ATTR_NOEXEC,
    MOUNT_ATTR_NOSUID,
    MOUNT_ATTR_RDONLY,
)
from deltabox_isolation.linux.tree import Operation

assert sys.platform == "linux"

_INERT = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV


def new_proc() -> int:
    """Fails where parts of the host's /proc are covered up, as in most containers."""
    return syscalls.fsmount("proc", _INERT | MOUNT_ATTR_NOEXEC)


def become_root(operations: list[Operation], proc: int) -> None:
    # Every source is copied before the new root is attached, so no copy contains it.
    mounts = {}
    for operation in operations:
        if operation.kind != "link":
            with _Explained(operation):
                mounts[operation.path] = _detached(operation, proc)
    root = mounts.pop("/", None)
    read_only = [mounts[each.path] for each in operations if each.kind == "empty"]
    if root is None:
        root = syscalls.fsmount("tmpfs", _INERT, mode="755")
        read_only.append(root)
    old_root = os.open("/", os.O_PATH)
    syscalls.move_mount(root, old_root)

    directories = {"/": root}
    for operation in operations:
        if operation.path != "/":
            with _Explained(operation):
                _attach(operation, mounts.get(operation.path), directories)
    for mount in read_only:
        syscalls.mount_setattr(mount, MOUNT_ATTR_RDONLY, recursive=False)

    os.fchdir(root)
    for fd in {old_root, *mounts.values(), *directories.values()}:
        os.close(fd)
    syscalls.pivot_root(".", ".")
    syscalls.umount2(".", syscalls.MNT_DETACH)
    os.chdir("/")


def _detached(operation: Operation, proc: int) -> int:
    match operation.kind:
        case "empty":
            return syscalls.fsmount("tmpfs", _INERT, mode="755")
        case "shm":
            return syscalls.fsmount("tmpfs", _INERT, mode="1777", size=str(operation.size or "50%"))
        case "devpts":
            return syscalls.fsmount("devpts", MOUNT_ATTR_NOSUID, mode="620", ptmxmode="666")
        case "proc":
            mount, attributes = proc, _INERT
        case "mask":
            mount, attributes = syscalls.open_tree("/dev/null"), _INERT
        case "own":
            mount, attributes = syscalls.open_tree(operation.source), _INERT
        case _:
            mount, attributes = syscalls.open_tree(operation.source), MOUNT_ATTR_NOSUID
    if not operation.writable:
        attributes |= MOUNT_ATTR_RDONLY
    syscalls.mount_setattr(mount, attributes, recursive=True)
    return mount


def _attach(operation: Operation, mount: int | None, directories: dict[str, int]) -> None:
    def directory(path: str) -> int:
        if path not in directories:
            above, name = directory(parent_of(path)), os.path.basename(path)
            directories[path] = _place(above, name, True, operation.clear_way)
        return directories[path]

    parent, name = directory(parent_of(operation.path)), os.path.basename(operation.path)
    if mount is None:
        with contextlib.suppress(FileExistsError):
            os.symlink(operation.source, name, dir_fd=parent)
        return
    place = _place(parent, name, operation.is_dir, operation.clear_way)
    syscalls.move_mount(mount, place)
    os.close(place)
    directories[operation.path] = mount


def _place(parent: int, name: str, is_dir: bool, clear_way: bool) -> int:
    """Open `name`, making it if need be, and never following a link."""
    flags = os.O_PATH | os.O_NOFOLLOW
    with contextlib.suppress(FileNotFoundError):
        fd = os.open(name, flags, dir_fd=parent)
        found = os.fstat(fd)
        if not stat.S_ISLNK(found.st_mode) and stat.S_ISDIR(found.st_mode) == is_dir:
            return fd
        os.close(fd)
        if not clear_way:
            raise IsolationError(f"{name!r} changed while the sandbox was built", "Try again.")
        aside = f"{name[:200]}.displaced-{found.st_ino}"
        os.rename(name, aside, src_dir_fd=parent, dst_dir_fd=parent)
    # A sibling session that shares the private HOME may get there first.
    with contextlib.suppress(FileExistsError):
        if is_dir:
            os.mkdir(name, 0o755, dir_fd=parent)
        else:
            os.mknod(name, stat.S_IFREG | 0o644, dir_fd=parent)
    return os.open(name, flags | (os.O_DIRECTORY if is_dir else 0), dir_fd=parent)


class _Explained:
    def __init__(self, operation: Operation) -> None:
        self._path = operation.path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, OSError):
            raise IsolationError(
                f"cannot put {self._path!r} into the sandbox: {error.strerror}",
                "Check that path, or take it out of the policy. `deltabox doctor` tests this host.",
            ) from error
