"""Landlock: which rights each path gets (pure), and a ruleset descriptor that holds them."""

import ctypes
import functools
import os
import stat
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from landlock import FSAccess, landlock_abi_version
from landlock.plumbing import PathBeneathAttr, get_add_rule

from deltabox_isolation.layout import Grant, Layout, is_within
from deltabox_isolation.linux import syscalls
from deltabox_isolation.linux.host import ABI_IOCTL, ABI_REFER, ABI_SCOPES, ABI_TRUNCATE, ABI_UNIX
from deltabox_isolation.linux.mounts import Operation
from deltabox_isolation.system import LINUX_DEVICES

assert sys.platform == "linux"

# The `landlock` package knows filesystem rights up to ABI 5. These are from linux/landlock.h.
RESOLVE_UNIX = 1 << 16
SCOPE_ABSTRACT_UNIX_SOCKET = 1 << 0
SCOPE_SIGNAL = 1 << 1
_NET_BIND_TCP = 1 << 0
_NET_CONNECT_TCP = 1 << 1
_RULE_PATH_BENEATH = 1
_RULE_NET_PORT = 2

_FIRST_RIGHTS = (1 << 13) - 1
_LATER_RIGHTS = {
    ABI_REFER: int(FSAccess.REFER),
    ABI_TRUNCATE: int(FSAccess.TRUNCATE),
    ABI_IOCTL: int(FSAccess.IOCTL_DEV),
    ABI_UNIX: RESOLVE_UNIX,
}

LIST = int(FSAccess.READ_DIR)
READ = int(FSAccess.EXECUTE | FSAccess.READ_FILE) | LIST
STREAM_READ = int(FSAccess.READ_FILE | FSAccess.IOCTL_DEV)
STREAM_WRITE = int(FSAccess.WRITE_FILE | FSAccess.TRUNCATE | FSAccess.IOCTL_DEV)
DEVICE = READ | STREAM_WRITE
_MAKE_DEVICES = int(FSAccess.MAKE_CHAR | FSAccess.MAKE_BLOCK)
# With RESOLVE_UNIX, or a command could not connect to a socket that another one bound there.
WRITE = (_FIRST_RIGHTS | DEVICE | int(FSAccess.REFER) | RESOLVE_UNIX) & ~_MAKE_DEVICES
FILE_RIGHTS = DEVICE & ~LIST | RESOLVE_UNIX


class Rule(NamedTuple):
    path: str
    rights: int


@functools.cache
def kernel_abi() -> int:
    """The kernel's Landlock ABI, or 0 if it has none."""
    ctypes.set_errno(0)  # the package judges a call by errno alone
    try:
        return int(landlock_abi_version())
    except (OSError, ValueError):  # ValueError: it could not parse the kernel's release
        return 0


def handled_rights(abi: int) -> int:
    return _FIRST_RIGHTS | sum(right for since, right in _LATER_RIGHTS.items() if abi >= since)


def known_scopes(abi: int, scopes: int) -> int:
    return scopes if abi >= ABI_SCOPES else 0


def rules_for_tree(operations: Iterable[Operation], layout: Layout) -> list[Rule]:
    """Rules for inside the new root, where all that can be named may be read."""
    rules = [Rule("/", READ)]
    for operation in operations:
        if operation.kind in ("device", "devpts"):
            rules.append(Rule(operation.path, DEVICE))
        elif operation.writable:
            rules.append(Rule(operation.path, WRITE))
    sockets = (g.path for g in layout.grants if g.access == "socket" or (g.bind and g.bind.sockets))
    return rules + [Rule(path, RESOLVE_UNIX) for path in sockets]


def rules_in_place(layout: Layout, names: Callable[[str], Iterable[str]]) -> list[Rule]:
    """Rules for the host's own tree. `names` lists a directory.

    Landlock can only add rights further down. So a grant with a narrower one under it is given to
    the entries beside the way down, as they are now, and not to the directories on that way.
    """
    usual = [Grant("/proc", "read"), Grant("/dev/shm", "write")]
    grants = {grant.path: grant for grant in (*usual, *layout.grants)}

    def spread(path: str, rights: int, narrower: list[Grant]) -> Iterator[Rule]:
        under = [grant for grant in narrower if is_within(grant.path, path)]
        if not under:
            yield Rule(path, rights)
            return
        shared = rights
        for grant in under:
            listable = grant.access == "secret" or not grant.is_dir
            shared &= _rights(grant) | (LIST if listable else 0)
        yield Rule(path, shared)
        for name in names(path):
            if (child := os.path.join(path, name)) not in grants:
                yield from spread(child, rights, under)

    rules = [Rule(path, DEVICE) for path in (*LINUX_DEVICES, "/dev/ptmx", "/dev/pts")]
    for grant in grants.values():
        if rights := _rights(grant):
            under = (each for each in grants.values() if is_within(each.path, grant.path))
            narrower = [each for each in under if rights & ~_rights(each) & ~RESOLVE_UNIX]
            rules += spread(grant.path, rights, narrower)
    return rules


def _rights(grant: Grant) -> int:
    match grant.access:
        case "write":
            return WRITE
        case "socket":
            return READ | RESOLVE_UNIX
        case "read":
            return READ
    return 0


def create_ruleset(
    abi: int, rules: Iterable[Rule], scopes: int = 0, ports: Iterable[int] | None = None
) -> int:
    """A ruleset's descriptor. With `ports`, TCP can connect to those alone, and bind none."""
    handled = handled_rights(abi)
    network = 0 if ports is None else _NET_BIND_TCP | _NET_CONNECT_TCP
    # Older kernels accept the longer structure as long as the fields they lack are zero.
    attributes = struct.pack("QQQ", handled, network, known_scopes(abi, scopes))
    ruleset = syscalls.syscall("landlock_create_ruleset", attributes, len(attributes), 0)
    try:
        for rule in rules:
            _add_path(ruleset, rule.path, rule.rights & handled)
        for port in ports or ():
            allowed = struct.pack("QQ", _NET_CONNECT_TCP, port)
            syscalls.syscall("landlock_add_rule", ruleset, _RULE_NET_PORT, allowed, 0)
    except BaseException:
        os.close(ruleset)
        raise
    return ruleset


def _add_path(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return  # a rule only ever grants, so leaving one out is safe
    try:
        mode = os.fstat(fd).st_mode
        if not stat.S_ISDIR(mode):
            rights &= FILE_RIGHTS
        if rights and not stat.S_ISLNK(mode):
            ctypes.set_errno(0)
            beneath = PathBeneathAttr(rights, fd)
            get_add_rule()(ruleset, _RULE_PATH_BENEATH, ctypes.byref(beneath), 0)
    finally:
        os.close(fd)
