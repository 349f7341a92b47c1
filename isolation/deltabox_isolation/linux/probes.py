"""Probes of the Linux facilities: each is used once, in the way that a session uses it."""

import contextlib
import errno
import os
import sys
import tempfile
from collections.abc import Callable

from deltabox_isolation.confinement import Confinement, FuseMount
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.gaps import Facility
from deltabox_isolation.layout import ancestors
from deltabox_isolation.linux import bpf, init, ruleset, syscalls
from deltabox_isolation.linux.fixes import namespace_remedy
from deltabox_isolation.linux.fuse import GET_DEVICE, HostMount
from deltabox_isolation.linux.host import ABI_REFER, ABI_SCOPES, GET_LANDLOCK, GET_SECCOMP

assert sys.platform == "linux"


def namespaces() -> Facility:
    try:
        _start_init(Confinement("/"), build=True)
    except IsolationError as error:
        return Facility("namespaces", False, error.message, namespace_remedy(init.PROGRAM))
    return Facility("namespaces", True, "built a private root in user, mount, PID and IPC ones")


def fuse(directory: str) -> Facility:
    """Mount below `directory`, or as near to it as exists: fusermount3 may be kept to places."""
    try:
        os.close(os.open("/dev/fuse", os.O_RDWR))
    except OSError as error:
        return Facility("fuse", False, f"cannot open /dev/fuse: {error.strerror}", GET_DEVICE)
    near = next(filter(os.path.isdir, (directory, *ancestors(directory))))
    try:
        made = tempfile.TemporaryDirectory(prefix=".deltabox-probe-", dir=near)
    except OSError:  # a session could not start there either, and will say why
        made = tempfile.TemporaryDirectory(prefix="deltabox-probe-")
    with made as scratch:
        wanted = FuseMount(os.path.join(scratch, "mount"))
        os.mkdir(wanted.mountpoint)
        try:
            with contextlib.suppress(init.NamespacesRefusedError):
                _start_init(Confinement(scratch, fuse=wanted), build=False)
                return Facility("fuse", True, "mounted in a private namespace")
            mount = HostMount(wanted, os.path.join(scratch, "lock"))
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


def _start_init(confinement: Confinement, *, build: bool) -> None:
    with contextlib.closing(init.Init(confinement, 0)) as started:
        for fd in started.handles():
            os.close(fd)
        if build:
            started.ask_to_build()
            started.built()


def _is_refused(confine: Callable[[], None], act: Callable[[], object], code: int) -> bool:
    """Whether `act` fails with `code` in a child process, once that is confined."""
    reading, writing = os.pipe()  # our caller may ignore SIGCHLD, which discards exit statuses
    with open(reading, "rb") as told:
        with open(writing, "wb", buffering=0) as telling:
            if (pid := os.fork()) == 0:
                try:
                    syscalls.prctl(syscalls.PR_SET_NO_NEW_PRIVS, 1)
                    confine()
                    try:
                        act()
                    except OSError as error:
                        telling.write(b"%d" % (error.errno or 0))
                finally:
                    os._exit(0)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)
        return told.read() == b"%d" % code
