"""What a host can do, and the gaps that follow for a session. Pure."""

from collections.abc import Iterator
from typing import NamedTuple

from deltabox_isolation.confinement import Confinement
from deltabox_isolation.gaps import Gap

# The first Landlock ABI with each feature.
ABI_REFER = 2
ABI_TRUNCATE = 3
ABI_TCP = 4
ABI_IOCTL = 5
ABI_SCOPES = 6
ABI_UNIX = 9

GET_NAMESPACES = "Allow unprivileged user namespaces: `deltabox doctor` says how."
GET_LANDLOCK = "Use Linux 5.19 or later, with `landlock` in the kernel's `lsm=` list."
GET_SECCOMP = "Install libseccomp (Debian and Ubuntu: libseccomp2)."


class Host(NamedTuple):
    namespaces: bool
    landlock: int  # the ABI in use; 0 for none
    seccomp: bool
    root: bool
    shuts_unix_sockets: bool  # seccomp refuses them all
    counts_processes: bool  # RLIMIT_NPROC counts for each user namespace, from Linux 5.14


def find_gaps(confinement: Confinement, host: Host) -> tuple[Gap, ...]:
    gaps = [] if host.namespaces else list(_without_namespaces(confinement, host))
    if not host.landlock:
        gaps.append(Gap("landlock", "only the mount tree confines file access", GET_LANDLOCK))
    if not host.seccomp:
        message = "commands can type into the terminal and read the kernel's keyrings"
        gaps.append(Gap("seccomp", message, GET_SECCOMP))
    own_network = host.namespaces and confinement.network.mode != "open"
    if host.landlock < ABI_SCOPES and not own_network:
        message = "commands can reach the host's abstract unix sockets, such as an X server's"
        remedy = "Use Linux 6.12 or later, or user namespaces with a network other than `open`."
        gaps.append(Gap("abstract-sockets", message, remedy))
    if confinement.limits.max_processes is not None and (remedy := process_limit_obstacle(host)):
        gaps.append(Gap("process-limit", "max_processes is not enforced", remedy))
    return tuple(gaps)


def process_limit_obstacle(host: Host) -> str:
    """How to get a process limit for the session alone, or nothing if there is one."""
    if host.root:
        return "Run as an ordinary user: the kernel exempts root from process limits."
    if not host.namespaces:
        return GET_NAMESPACES
    return "" if host.counts_processes else "Use Linux 5.14 or later."


def _without_namespaces(confinement: Confinement, host: Host) -> Iterator[Gap]:
    lacking = {
        "namespaces": "the view is not at the project's own path, and /tmp cannot be used",
        "metadata": "commands can change modes, times and xattrs of your files outside the view",
        "shared-memory": "shared memory is the host's",
        "terminals": "commands can open your other terminals",
    }
    if host.landlock < ABI_TRUNCATE:
        lacking["truncate"] = "commands can empty your files outside the view"
    if host.landlock < ABI_SCOPES:
        lacking["signals"] = "commands can signal your other processes"
    if host.landlock < ABI_UNIX and not host.shuts_unix_sockets:
        lacking["unix-sockets"] = (
            "commands can reach the host's unix sockets, and services such as Docker or "
            'systemd run programs for whoever connects; `require = ["unix-sockets"]` shuts them all'
        )
    if confinement.network.mode != "open":
        lacking["loopback"] = "the session has no loopback, so it cannot run local servers"
    if confinement.network.mode == "allowlist":
        lacking["network-addresses"] = (
            "a program that ignores the proxy can reach any address on the proxy's port number "
            "or a listed loopback port's"
        )
    return (Gap(name, message, GET_NAMESPACES) for name, message in lacking.items())
