"""System calls that Python lacks, or lacks in some builds.

Those added since Linux 5.1 have one number on every architecture that we run on, and glibc may not
wrap them, so they go through `syscall`. That is variadic: pass numbers as C longs.
"""

import ctypes
import os

CLONE_NEWUSER = 0x10000000
PR_SET_NO_NEW_PRIVS = 38
P_PIDFD = 3

_PR_SET_SECCOMP = 22
_SECCOMP_MODE_FILTER = 2
_MFD_CLOEXEC = 1
_NUMBERS = {
    "pidfd_send_signal": 424,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int, name: str) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def syscall(name: str, *args: object) -> int:
    words = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in (_NUMBERS[name], *args)]
    return _checked(_libc.syscall(*words), name)


def memfd_create(name: bytes) -> int:
    return _checked(_libc.memfd_create(name, _MFD_CLOEXEC), "memfd_create")


def prctl(option: int, value: int, address: int = 0) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, address, 0, 0))), "prctl")


class _SockFprog(ctypes.Structure):
    _fields_ = (("len", ctypes.c_ushort), ("filter", ctypes.c_char_p))


def seccomp(program: bytes) -> None:
    described = _SockFprog(len(program) // 8, program)
    prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(described))
