"""System calls that Python lacks, under their C names.

Those added since Linux 5.1 have one number on every architecture that we run on, and glibc wraps
them only from 2.36, so they go through `syscall`. That is variadic: pass numbers as C longs.
"""

import ctypes
import errno
import os
import signal
import sys

CLONE_NEWNS = 0x00020000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

MS_NOSUID = 0x2
MS_NODEV = 0x4
MS_NOATIME = 0x400
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MNT_DETACH = 0x2

MOUNT_ATTR_RDONLY = 0x1
MOUNT_ATTR_NOSUID = 0x2
MOUNT_ATTR_NODEV = 0x4
MOUNT_ATTR_NOEXEC = 0x8

PR_SET_DUMPABLE = 4
PR_SET_NO_NEW_PRIVS = 38

_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_OPEN_TREE_CLONE = 0x1
_MOVE_MOUNT_F_EMPTY_PATH = 0x4
_MOVE_MOUNT_T_EMPTY_PATH = 0x40
_FSOPEN_CLOEXEC = _FSMOUNT_CLOEXEC = 0x1
_FSCONFIG_SET_STRING = 1
_FSCONFIG_CMD_CREATE = 6
_SECCOMP_SET_MODE_FILTER = 1
_SECCOMP_FILTER_FLAG_SPEC_ALLOW = 0x4
_LINUX_CAPABILITY_VERSION_3 = 0x20080522

_GENERIC = {"clone": 220, "pivot_root": 41, "seccomp": 277}
_NUMBERS = {
    "open_tree": 428,
    "move_mount": 429,
    "fsopen": 430,
    "fsconfig": 431,
    "fsmount": 432,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
    **{
        "x86_64": {"clone": 56, "pivot_root": 155, "seccomp": 317},
        "aarch64": _GENERIC,
        "riscv64": _GENERIC,
        "loongarch64": _GENERIC,
    }.get(os.uname().machine if sys.maxsize > 2**32 else "", {}),
}

_libc = ctypes.CDLL(None, use_errno=True)
_libc_holding_gil = ctypes.PyDLL(None, use_errno=True)


def _checked(result: int, name: str) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def syscall(name: str, *args: object, libc: ctypes.CDLL = _libc) -> int:
    if name not in _NUMBERS:
        raise OSError(errno.ENOSYS, f"{name}: its number on this architecture is not known")
    words = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in (_NUMBERS[name], *args)]
    return _checked(libc.syscall(*words), name)


def clone(flags: int) -> int:
    """`os.fork` straight into new namespaces; `unshare` would need a second fork for a PID 1.

    It bypasses the C library's fork handlers, so no other thread may be at work meanwhile.
    """
    python, pid = ctypes.pythonapi, -1
    python.PyOS_BeforeFork()
    try:
        pid = syscall("clone", flags | signal.SIGCHLD, 0, 0, 0, 0, libc=_libc_holding_gil)
    finally:
        (python.PyOS_AfterFork_Child if pid == 0 else python.PyOS_AfterFork_Parent)()
    return pid


def mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    _checked(_libc.mount(*names, ctypes.c_ulong(flags), os.fsencode(options)), "mount")


def umount2(target: str, flags: int) -> None:
    _checked(_libc.umount2(os.fsencode(target), flags), "umount2")


def pivot_root(new_root: str, put_old: str) -> None:
    syscall("pivot_root", os.fsencode(new_root), os.fsencode(put_old))


def open_tree(path: str) -> int:
    """A detached copy of the mounts at and under `path`."""
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC
    return syscall("open_tree", _AT_FDCWD, os.fsencode(path), flags)


def fsmount(kind: str, attributes: int, **options: str) -> int:
    """A new filesystem as a detached mount."""
    context = syscall("fsopen", kind.encode(), _FSOPEN_CLOEXEC)
    try:
        for key, value in options.items():
            syscall("fsconfig", context, _FSCONFIG_SET_STRING, key.encode(), value.encode(), 0)
        syscall("fsconfig", context, _FSCONFIG_CMD_CREATE, None, None, 0)
        return syscall("fsmount", context, _FSMOUNT_CLOEXEC, attributes)
    finally:
        os.close(context)


def mount_setattr(mount_fd: int, attributes: int, *, recursive: bool) -> None:
    change = (ctypes.c_uint64 * 4)(attributes, 0, 0, 0)
    flags = _AT_EMPTY_PATH | (_AT_RECURSIVE if recursive else 0)
    syscall("mount_setattr", mount_fd, b"", flags, change, ctypes.sizeof(change))


def move_mount(mount_fd: int, onto_fd: int) -> None:
    flags = _MOVE_MOUNT_F_EMPTY_PATH | _MOVE_MOUNT_T_EMPTY_PATH
    syscall("move_mount", mount_fd, b"", onto_fd, b"", flags)


def prctl(option: int, value: int) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))), "prctl")


def drop_capabilities() -> None:
    """For good: with `no_new_privs`, not even root regains them by executing a program."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    header = (ctypes.c_uint32 * 2)(_LINUX_CAPABILITY_VERSION_3, 0)
    _checked(_libc.capset(header, (ctypes.c_uint32 * 6)()), "capset")


class _SockFprog(ctypes.Structure):
    _fields_ = (("len", ctypes.c_ushort), ("filter", ctypes.c_char_p))


def seccomp(program: bytes) -> None:
    described = ctypes.byref(_SockFprog(len(program) // 8, program))
    syscall("seccomp", _SECCOMP_SET_MODE_FILTER, _SECCOMP_FILTER_FLAG_SPEC_ALLOW, described)
