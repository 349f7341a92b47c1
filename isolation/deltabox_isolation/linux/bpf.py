"""The seccomp filter: the system calls that commands are refused.

This is a deny list over what Landlock and the namespaces leave open. Few rules look at arguments,
so the kernel's per-call cache admits all other calls without running the filter.
"""

import ctypes.util
import errno
import functools
import importlib
import os
import socket
import sys
import termios
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from deltabox_isolation.linux.syscalls import CLONE_NEWUSER, memfd_create

assert sys.platform == "linux"

Internet = Literal["any", "tcp", "none"]

_REFUSED = (
    # Mounts and namespaces.
    *("mount", "umount", "umount2", "pivot_root", "chroot", "setns", "mount_setattr"),
    *("open_tree", "move_mount", "fsopen", "fsconfig", "fsmount", "fspick"),
    # Opens a file without naming its path.
    "open_by_handle_at",
    # The kernel's keyrings hold the user's credentials, and no namespace hides them.
    *("add_key", "keyctl", "request_key"),
    # The machine itself.
    *("acct", "swapon", "swapoff", "reboot", "syslog", "quotactl", "quotactl_fd", "vhangup"),
    *("init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load"),
    *("iopl", "ioperm", "settimeofday", "clock_settime"),
    # Large parts of the kernel that builds and tests do without.
    *("bpf", "perf_event_open", "userfaultfd"),
)

# A filter cannot see what these are asked to do. ENOSYS makes callers use the older calls.
_ABSENT = ("clone3", "io_uring_setup", "io_uring_enter", "io_uring_register")

_OTHER_ARCHITECTURES = {"x86_64": ("X86",), "aarch64": ("ARM",)}

_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int argument, so a rule must too
_SOCK_TYPE_MASK = 0xF
_BINARY_TREE = 2


class Filter(NamedTuple):
    in_place: bool = False  # no PID namespace keeps other processes out of reach
    internet: Internet = "any"
    unix_sockets: bool = True  # if not, connected pairs still work


class Test(NamedTuple):
    argument: int
    operator: Literal["NE", "GT", "MASKED_EQ"]
    operands: tuple[int, ...]


class Refusal(NamedTuple):
    call: str
    error: int = errno.EPERM
    when: tuple[Test, ...] = ()  # all must hold


def refusals(wanted: Filter) -> Iterator[Refusal]:
    yield from (Refusal(call) for call in _REFUSED)
    yield from (Refusal(call, errno.ENOSYS) for call in _ABSENT)
    for call in ("clone", "unshare"):
        yield Refusal(call, when=(_has(0, CLONE_NEWUSER),))
    for request in (termios.TIOCSTI, termios.TIOCLINUX, termios.TIOCSETD):
        yield Refusal("ioctl", when=(_equals(1, request),))
    if wanted.in_place:
        # Lowering another process's limits kills it as surely as a signal.
        yield Refusal("prlimit64", when=(Test(0, "NE", (0,)), Test(2, "NE", (0,))))
    if not wanted.unix_sockets:
        yield Refusal("socket", errno.EACCES, (_equals(0, socket.AF_UNIX),))
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # these can send to any address
            yield Refusal("socketpair", errno.EACCES, (_of_kind(kind),))
    yield from _socket_refusals(wanted.internet)


def _socket_refusals(internet: Internet) -> Iterator[Refusal]:
    # Some other families, such as vsock, cross network namespaces.
    internet_families = (socket.AF_INET, socket.AF_INET6)
    yield Refusal("socket", errno.EAFNOSUPPORT, (Test(0, "GT", (socket.AF_NETLINK,)),))
    for number in range(socket.AF_UNIX + 1, socket.AF_NETLINK):
        if number not in internet_families:
            yield Refusal("socket", errno.EAFNOSUPPORT, (_equals(0, number),))
    if internet == "any":
        return
    for family in (_equals(0, each) for each in internet_families):
        if internet == "none":
            yield Refusal("socket", errno.EACCES, (family,))
            continue
        # Landlock's port rules hold for plain TCP alone: not for UDP, SCTP or MPTCP.
        for kind in range(socket.SOCK_STREAM + 1, _SOCK_TYPE_MASK + 1):
            yield Refusal("socket", errno.EACCES, (family, _of_kind(kind)))
        yield Refusal("socket", errno.EACCES, (family, Test(2, "GT", (socket.IPPROTO_TCP,))))
    if internet == "tcp":
        # Fast Open connects as it sends, without Landlock's check.
        for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            yield Refusal(call, errno.EOPNOTSUPP, (_has(flags, socket.MSG_FASTOPEN),))


def _equals(argument: int, value: int) -> Test:
    return Test(argument, "MASKED_EQ", (_INT, value))


def _of_kind(kind: int) -> Test:
    return Test(1, "MASKED_EQ", (_SOCK_TYPE_MASK, kind))


def _has(argument: int, flag: int) -> Test:
    return Test(argument, "MASKED_EQ", (flag, flag))


def _import_pyseccomp() -> Any:
    """Import pyseccomp, with libseccomp left for the dynamic linker to find.

    It takes no path, and asks `find_library`, which misses a release bundle's own copy and may
    run a compiler from PATH. If the import fails, the session has the gap "seccomp".
    """
    find_library = ctypes.util.find_library
    ctypes.util.find_library = lambda name: "libseccomp.so.2" if name == "seccomp" else None
    try:
        return importlib.import_module("pyseccomp")
    finally:
        ctypes.util.find_library = find_library


@functools.cache
def compile_filter(wanted: Filter) -> bytes:
    """The BPF program, or nothing if libseccomp is not installed."""
    try:
        pyseccomp = _import_pyseccomp()
    except (ImportError, OSError, RuntimeError):
        return b""
    program = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    program.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.KILL_PROCESS)
    # Each command waits while the kernel loads the filter, and a tree loads in under half the time.
    with suppress(OSError):  # before libseccomp 2.5
        program.set_attr(pyseccomp.Attr.CTL_OPTIMIZE, _BINARY_TREE)
    # 32-bit x86 can pass a socket call's arguments in memory, where no filter sees them. So
    # 32-bit programs run only where the network does not rest on this filter.
    if wanted.internet == "any" and wanted.unix_sockets:
        for name in _OTHER_ARCHITECTURES.get(os.uname().machine, ()):
            program.add_arch(getattr(pyseccomp.Arch, name))
    for refusal in refusals(wanted):
        number = pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, refusal.call)
        if number == -1:
            continue  # newer than this libseccomp; each such call also needs a capability
        tests = (
            pyseccomp.Arg(test.argument, getattr(pyseccomp, test.operator), *test.operands)
            for test in refusal.when
        )
        program.add_rule(pyseccomp.ERRNO(refusal.error), number, *tests)
    with open(memfd_create(b"filter"), "w+b") as file:
        program.export_bpf(file)
        file.seek(0)
        return file.read()
