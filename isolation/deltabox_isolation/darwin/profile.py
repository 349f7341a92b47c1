"""Render a layout as a Seatbelt profile. Pure, so that it is tested on any platform.

Three traps shape this file. The last matching rule wins, so parents come before what is under
them. A rule for an exact operation outranks any wildcard one, so grants and denials name the same
operations. A rule with no filter matches everything, so an empty list must give no rule.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from deltabox_isolation.confinement import NetworkMode
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.layout import Layout, ancestors, pinned

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
MAX_PATH_BYTES = 1024

_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx")
_SERVICES = (
    "com.apple.FSEvents",
    "com.apple.PowerManagement.control",
    "com.apple.bsd.dirhelper",
    "com.apple.cfprefsd.agent",
    "com.apple.cfprefsd.daemon",
    "com.apple.logd",
    "com.apple.system.logger",
    "com.apple.system.notification_center",
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
)
# Secure Transport needs SecurityServer. That serves a keychain only to one who can read its file.
_TLS_SERVICES = (
    "com.apple.SecurityServer",
    "com.apple.SystemConfiguration.DNSConfiguration",
    "com.apple.SystemConfiguration.configd",
    "com.apple.networkd",
    "com.apple.ocspd",
    "com.apple.trustd.agent",
)
# These read the keychains' files themselves, so file rules do not guard against them.
_KEYCHAIN_SERVICES = (
    "com.apple.secd",
    "com.apple.security.agent",
    "com.apple.security.keychaind",
    "com.apple.securityd.xpc",
)
# Another process's arguments and environment are a sysctl with no name, which no rule can deny.
_SYSCTL_PREFIXES = (
    *("hw.", "machdep.", "vm.", "vfs.", "sysctl.", "net.routetable.", "kern.os", "kern.max"),
    *("kern.proc.pid.", "kern.proc.pgrp.", "kern.sysv.", "kern.ipc.", "kern.tcsm_", "kern.usr"),
)
_SYSCTLS = (
    *("kern.argmax", "kern.bootargs", "kern.boottime", "kern.clockrate", "kern.domainname"),
    *("kern.hostname", "kern.hv_vmm_present", "kern.iossupportversion", "kern.ngroups"),
    *("kern.secure_kernel", "kern.version", "security.mac.lockdown_mode_state"),
)

# The default does not cover `process-info*`. Nothing has the service COMMAND: by asking who may
# look it up, native/launcher/descendants.c finds a command's processes.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(deny process-info*)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow mach-lookup (global-name (param "COMMAND")))
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow ipc-posix-sem ipc-posix-shm* ipc-sysv-sem ipc-sysv-shm)
(allow pseudo-tty)
(allow system-socket (socket-domain AF_UNIX))
(allow file-read* (literal "/") (literal "/dev") (literal "/dev/dtracehelper"))
(allow file-read* (literal "/dev/stdin") (literal "/dev/stdout") (literal "/dev/stderr"))
(allow file-read* file-write-data (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (regex #"^/dev/ttys[0-9]+$"))"""

# F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a read-only descriptor.
_LAST = """\
(deny system-fcntl (fcntl-command 80 110))
(deny file-ioctl (ioctl-command TIOCSTI))"""


class Profile(NamedTuple):
    text: str
    parameters: dict[str, str]  # every path that comes from a user: none is ever quoted into `text`

    def wrapper(self, mark: str = "deltabox") -> tuple[str, ...]:
        """The words that go before a command. `mark` tells its processes from all others."""
        defined = (f"-D{k}={v}" for k, v in {"COMMAND": mark, **self.parameters}.items())
        return (SANDBOX_EXEC, "-p", self.text, *defined, "--")


def render_profile(layout: Layout, network: NetworkMode, ports: Iterable[int] = ()) -> Profile:
    """The profile for an in-place layout. With an allowlist, commands can reach only `ports`."""
    paths = _Parameters()
    lines = [
        _BASE,
        *_rule("allow file-read* file-write-data file-ioctl", _quoted("literal", _DEVICES)),
        *_rule("allow mach-lookup", _quoted("global-name", _SERVICES)),
        *_rule("allow sysctl-read", _quoted("sysctl-name-prefix", _SYSCTL_PREFIXES)),
        *_rule("allow sysctl-read", _quoted("sysctl-name", _SYSCTLS)),
        *_file_rules(layout, paths),
        *_network_rules(network, ports),
        *_rule("deny mach-lookup", _quoted("global-name", _KEYCHAIN_SERVICES)),
        _LAST,
    ]
    return Profile("\n".join(lines) + "\n", {key: path for path, key in paths.keys.items()})


def _file_rules(layout: Layout, paths: "_Parameters") -> Iterable[str]:
    for grant in layout.grants:
        under = paths.filter("subpath", grant.path)
        readable, writable = grant.access not in ("deny", "secret"), grant.access == "write"
        yield f"({_verb(readable)} file-read* {under})"
        yield f"({_verb(writable)} file-write* {under})"
        # Unix sockets count as network.
        yield f"({_verb(writable)} network-bind network-inbound (local unix-socket {under}))"
        reachable = writable or grant.access == "socket"
        yield f"({_verb(reachable)} network-outbound (remote unix-socket {under}))"

    granted = [grant.path for grant in layout.grants if grant.access not in ("deny", "secret")]
    links = [path for path, _ in layout.links]
    on_the_way = {*links, *(above for path in (*granted, *links) for above in ancestors(path))}
    yield from _rule("allow file-read-metadata", paths.literals(on_the_way))
    # bun and others open each directory above the one that they work in. That shows its names.
    views = (grant.path for grant in layout.grants if grant.bind and grant.bind.view)
    above_views = {above for view in views for above in ancestors(view)}
    yield from _rule("allow file-read-data", paths.literals(above_views))
    # A writable root stays too: deltabox would follow a link put in its place.
    roots = {grant.path for grant in layout.grants if grant.access == "write" and grant.is_dir}
    yield from _rule("deny file-write-unlink", paths.literals(roots | pinned(layout)))


def _network_rules(network: NetworkMode, ports: Iterable[int]) -> Iterable[str]:
    if network == "none":
        return
    yield from _rule("allow mach-lookup", _quoted("global-name", _TLS_SERVICES))
    if network == "allowlist":
        # Never `local ip` here: that admits every destination. The proxy resolves the names.
        allowed = _quoted("remote ip", (f"localhost:{port:d}" for port in sorted(ports)))
        yield from _rule("allow network-outbound", allowed)
        return
    yield '(allow network-outbound (remote ip "*:*"))'
    yield '(allow network-bind network-inbound (local ip "*:*"))'
    yield '(allow network-outbound (literal "/private/var/run/mDNSResponder"))'
    yield "(allow system-socket (socket-domain AF_ROUTE))"
    yield "(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))"


def _rule(action: str, filters: list[str]) -> list[str]:
    return [f"({action} {' '.join(filters)})"] if filters else []


def _quoted(kind: str, constants: Iterable[str]) -> list[str]:
    return [f'({kind} "{constant}")' for constant in constants]


def _verb(allowed: bool) -> str:
    return "allow" if allowed else "deny"


class _Parameters:
    def __init__(self) -> None:
        self.keys: dict[str, str] = {}  # by path

    def filter(self, kind: str, path: str) -> str:
        if len(os.fsencode(path)) > MAX_PATH_BYTES:
            raise IsolationError(
                f"Seatbelt takes paths of up to {MAX_PATH_BYTES} bytes, and {path!r} is longer",
                "Move it to a shorter path, or take it out of the policy.",
            )
        key = self.keys.setdefault(path, f"P{len(self.keys)}")
        return f'({kind} (param "{key}"))'

    def literals(self, paths: Iterable[str]) -> list[str]:
        return [self.filter("literal", path) for path in sorted(paths)]
