"""Each Linux facility, used once in the way that a session uses it."""

import contextlib
import errno
import os
import socket
import sys
import tempfile
from collections.abc import Callable

from deltabox_isolation.confinement import Confinement, FuseMount
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.facility import Facility
from deltabox_isolation.linux import bpf, channel, init, ruleset, syscalls
from deltabox_isolation.linux.fuse import HostMount, open_device
from deltabox_isolation.linux.host import ABI_REFER, ABI_SCOPES, GET_LANDLOCK, GET_SECCOMP

assert sys.platform == "linux"

_SWITCHES = (
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts them (Ubuntu 23.10 and later). Give deltabox's Python a profile with "
        "`userns,`, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`.",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "Run `sudo sysctl kernel.unprivileged_userns_clone=1`.",
    ),
    ("user/max_user_namespaces", "0", "Run `sudo sysctl user.max_user_namespaces=15000`."),
)
_IN_A_CONTAINER = (
    "They need Linux 5.12. Start a Docker container with `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
)


def namespaces() -> Facility:
    try:
        _start_sandbox(Confinement("/"), phases=2)
    except IsolationError as error:
        return Facility("namespaces", False, error.message, _namespace_remedy())
    return Facility("namespaces", True, "built a private root in user, mount, PID and IPC ones")


def fuse() -> Facility:
    with tempfile.TemporaryDirectory(prefix="deltabox-probe-") as scratch:
        wish = FuseMount(os.path.join(scratch, "mount"))
        os.mkdir(wish.mountpoint)
        try:
            os.close(open_device())
            with contextlib.suppress(channel.NamespacesRefusedError):
                _start_sandbox(Confinement(scratch, fuse=wish), phases=1)
                return Facility("fuse", True, "mounted in a private namespace")
            mount = HostMount(wish, os.path.join(scratch, "lock"))
        except IsolationError as error:
            return Facility("fuse", False, error.message, error.hint)
        os.close(mount.fd)
        mount.close()
    return Facility("fuse", True, "mounted by fusermount3")


def landlock() -> Facility:
    abi = ruleset.kernel_abi()
    if abi < ABI_REFER:
        detail = "ABI 1 forbids renames between directories" if abi else "not in this kernel"
        return Facility("landlock", False, detail, GET_LANDLOCK)

    def confine() -> None:
        syscalls.syscall("landlock_restrict_self", ruleset.create_ruleset(abi, ()), 0)

    if not _is_refused(confine, lambda: os.listdir("/"), errno.EACCES):
        return Facility("landlock", False, f"ABI {abi}, but a rule did not hold", GET_LANDLOCK)
    remedy = "Linux 6.12 adds scopes for sockets and signals." if abi < ABI_SCOPES else None
    return Facility("landlock", True, f"ABI {abi}", remedy)


def seccomp() -> Facility:
    if not (program := bpf.compile_filter(bpf.Filter())):
        return Facility("seccomp", False, "libseccomp cannot be loaded", GET_SECCOMP)
    # Unfiltered, this call fails with another error, and does nothing.
    if not _is_refused(lambda: syscalls.seccomp(program), lambda: os.chroot(""), errno.EPERM):
        remedy = "Use a kernel built with CONFIG_SECCOMP_FILTER."
        return Facility("seccomp", False, "the kernel did not apply a filter", remedy)
    return Facility("seccomp", True, f"a filter of {len(program) // 8} instructions held")


def _in_child(work: Callable[[], None]) -> None:
    """Raises what `work` raises. The child has one thread, whatever our caller has."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours:
        with theirs:
            if (pid := os.fork()) == 0:
                try:
                    work()
                    channel.send(theirs, [])
                except IsolationError as error:
                    channel.send_error(theirs, error)
                except OSError as error:
                    channel.send_error(theirs, IsolationError(str(error)))
                finally:
                    os._exit(0)
        try:
            channel.receive(ours)
        finally:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def _start_sandbox(confinement: Confinement, phases: int) -> None:
    def start() -> None:
        pid, link = init.start_init(confinement, 0, b"")
        try:
            with link:
                for _ in range(phases):
                    for fd in channel.receive(link):
                        os.close(fd)
        finally:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)

    _in_child(start)


def _is_refused(confine: Callable[[], None], act: Callable[[], object], code: int) -> bool:
    """Whether `act` fails with `code` in a child process, once that is confined."""

    def attempt() -> None:
        syscalls.prctl(syscalls.PR_SET_NO_NEW_PRIVS, 1)
        confine()
        try:
            act()
        except OSError as error:
            if error.errno == code:
                return
        raise IsolationError("it was not refused")

    try:
        _in_child(attempt)
    except IsolationError:
        return False
    return True


def _namespace_remedy() -> str:
    for name, forbidding, remedy in _SWITCHES:
        with contextlib.suppress(OSError), open(f"/proc/sys/{name}") as switch:
            if switch.read().strip() == forbidding:
                return remedy
    return _IN_A_CONTAINER
