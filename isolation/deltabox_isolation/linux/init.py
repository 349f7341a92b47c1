"""PID 1 of a session. It builds the sandbox, then keeps it alive and reaps its orphans.

It sends two messages: the namespaces, FUSE device and listeners as soon as they exist, and the
Landlock ruleset once the root is built, which waits for FUSE to be served. It ends when the
helper's end of the channel closes, and the kernel then kills every process of the session.
"""

import contextlib
import errno
import fcntl
import gc
import os
import signal
import socket
import struct
import sys
from typing import NoReturn

from deltabox_isolation import system
from deltabox_isolation.confinement import Confinement
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.layout import lay_out
from deltabox_isolation.linux import channel, fuse, mounting, ruleset, syscalls
from deltabox_isolation.linux.channel import NamespacesRefusedError
from deltabox_isolation.linux.tree import render_tree
from deltabox_isolation.network.ports import open_listeners

assert sys.platform == "linux"

_NAMESPACES = {
    "user": syscalls.CLONE_NEWUSER,
    "mnt": syscalls.CLONE_NEWNS,
    "ipc": syscalls.CLONE_NEWIPC,
    "pid": syscalls.CLONE_NEWPID,
}
_ALL_SIGNALS = range(1, 32)
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 0x1


def namespaces_for(confinement: Confinement) -> dict[str, int]:
    if confinement.network.mode == "open":
        return _NAMESPACES
    return {**_NAMESPACES, "net": syscalls.CLONE_NEWNET}


def start_init(confinement: Confinement, abi: int, seccomp: bytes) -> tuple[int, socket.socket]:
    """The init's process id, and the helper's end of the channel."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    user, group = os.geteuid(), os.getegid()
    with theirs:
        try:
            pid = syscalls.clone(sum(namespaces_for(confinement).values()))
        except OSError as error:
            ours.close()
            raise _refusal(error, "cannot create them") from None
        if pid == 0:
            try:
                _live(_leave_helper(theirs), confinement, (user, group), abi, seccomp)
            finally:
                os._exit(1)
    return pid, ours


def _refusal(error: OSError, what: str) -> IsolationError:
    """A passing shortage is an error. It must not give a session the weaker sandbox."""
    if error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE):
        hint = "This host is short of processes, memory or descriptors. Free some, and try again."
        return IsolationError(f"cannot start the sandbox: {error.strerror}", hint)
    cause = (
        "the limit on their number is reached" if error.errno == errno.ENOSPC else error.strerror
    )
    return NamespacesRefusedError(f"{what}: {cause}")


def _leave_helper(helper: socket.socket) -> socket.socket:
    """Let go of the helper's locks, sockets and terminal. The channel becomes descriptor 0."""
    gc.disable()  # a finalizer would close a descriptor whose number has been reused
    signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps orphans for us
    os.setsid()
    os.dup2(helper.fileno(), 0)
    os.set_inheritable(0, True)
    null = os.open("/dev/null", os.O_WRONLY)
    for fd in (1, 2):
        os.dup2(null, fd)
    os.closerange(3, 2**31 - 1)
    return socket.socket(fileno=0)


def _live(
    helper: socket.socket,
    confinement: Confinement,
    identity: tuple[int, int],
    abi: int,
    seccomp: bytes,
) -> NoReturn:
    try:
        proc = _claim_namespaces(*identity)
        _send(helper, _open_handles(confinement))
        _send(helper, _build(confinement, proc, abi))
        syscalls.drop_capabilities()
        if seccomp:
            syscalls.seccomp(seccomp)
    except IsolationError as error:
        channel.send_error(helper, error)
    except Exception as error:
        message = f"cannot build the sandbox: {error}"
        channel.send_error(helper, IsolationError(message, "`deltabox doctor` tests this host."))
    else:
        _wait(helper, makes_sockets=bool(confinement.network.publish))
    os._exit(0)


def _send(helper: socket.socket, fds: list[int]) -> None:
    channel.send(helper, fds)
    for fd in fds:
        os.close(fd)


def _claim_namespaces(user: int, group: int) -> int:
    """Some hosts create namespaces but grant no rights in them. That shows here."""
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    try:
        syscalls.prctl(syscalls.PR_SET_DUMPABLE, 1)  # or the files below belong to root
        for name, text in maps.items():
            fd = os.open(f"/proc/self/{name}", os.O_WRONLY)
            os.write(fd, text.encode())
            os.close(fd)
        # Private: a mount that the host made later would arrive here writable.
        syscalls.mount("", "/", "", syscalls.MS_REC | syscalls.MS_PRIVATE)
        proc = mounting.new_proc()
        syscalls.mount_setattr(proc, syscalls.MOUNT_ATTR_NOSUID, recursive=False)
    except OSError as error:
        raise _refusal(error, "they come with no rights") from None
    return proc


def _open_handles(confinement: Confinement) -> list[int]:
    fds = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in namespaces_for(confinement)]
    if confinement.fuse:
        fds.append(fuse.mount_here(confinement.fuse))
    if confinement.network.mode != "open":
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        fds += (listener.detach() for listener in open_listeners(confinement.network))
    return fds


def _build(confinement: Confinement, proc: int, abi: int) -> list[int]:
    layout = lay_out(confinement, system.LINUX_READ, system.linux_secrets())
    memory = confinement.limits.max_memory_bytes
    operations = render_tree(layout, as_root=os.geteuid() == 0, shm_bytes=memory)
    os.umask(0o022)
    mounting.become_root(operations, proc)
    # Until it executes another program, this process holds a copy of the helper's memory.
    syscalls.prctl(syscalls.PR_SET_DUMPABLE, 0)
    if not abi:
        return []
    # Each command is a Landlock domain of its own, so a scope also parts it from the session's
    # other commands. Scopes are therefore used only where no namespace does their work.
    scopes = ruleset.SCOPE_ABSTRACT_UNIX_SOCKET if confinement.network.mode == "open" else 0
    return [ruleset.create_ruleset(abi, ruleset.rules_for_tree(operations, layout), scopes)]


def _wait(helper: socket.socket, makes_sockets: bool) -> None:
    if not makes_sockets:
        # All that is left is to wait for the end of input, which `cat` does in far less memory.
        with contextlib.suppress(OSError):
            os.execve("/bin/cat", ["cat"], {})
    # Only a process in the network namespace can make a socket that belongs to it.
    while family := helper.recv(1):
        try:
            _send(helper, [socket.socket(family[0]).detach()])
        except OSError:
            _send(helper, [])
