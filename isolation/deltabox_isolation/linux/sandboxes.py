"""The two Linux sandboxes: in namespaces, and in the host's own tree where those are refused."""

import os
import pwd
import resource
import socket
import sys
from typing import Self

import trio

from deltabox_isolation import system
from deltabox_isolation.confinement import TMP, Bind, Confinement
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.layout import in_place, is_within, lay_out
from deltabox_isolation.linux import bpf, fuse, init, ruleset, socket_relay
from deltabox_isolation.linux.host import (
    ABI_REFER,
    ABI_TCP,
    ABI_UNIX,
    GET_LANDLOCK,
    GET_NAMESPACES,
    GET_SECCOMP,
    Host,
    find_gaps,
    process_limit_obstacle,
)
from deltabox_isolation.process import Entry
from deltabox_isolation.sandbox import Sandbox

assert sys.platform == "linux"

_PASSWD = "/etc/passwd"
_VAR_TMP = "/var/tmp"
_SHARED = ("/proc", "/dev/pts", "/dev/shm")
# Root's files appear as nobody's, and ssh will not start if its settings include such a file.
_SSH_INCLUDES = "/etc/ssh/ssh_config.d"


class _LinuxSandbox(Sandbox):
    def __init__(self, confinement: Confinement, abi: int, wanted: bpf.Filter) -> None:
        super().__init__(confinement)
        self._abi = abi
        self._filter_by(wanted)

    def _filter_by(self, wanted: bpf.Filter) -> None:
        self._seccomp = bpf.compile_filter(wanted)
        self._host = Host(
            namespaces=not wanted.in_place,
            # ABI 1 forbids every rename between directories, which no toolchain survives.
            landlock=self._abi if self._abi >= ABI_REFER else 0,
            seccomp=bool(self._seccomp),
            root=os.getuid() == 0,
            shuts_unix_sockets=bool(self._seccomp) and not wanted.unix_sockets,
            counts_processes=_kernel_version() >= (5, 14),
        )
        self.gaps = find_gaps(self.confinement, self._host)

    def _own(self, fd: int) -> int:
        self._cleanup.callback(os.close, fd)
        return fd

    def _entry_with(self, namespaces: tuple[int, ...], ruleset_fd: int | None) -> Entry:
        host, limits = self._host, self.confinement.limits
        rlimits = {
            resource.RLIMIT_NOFILE: limits.max_open_files,
            # Not RLIMIT_AS: V8, Go and the JVM reserve far more address space than they use.
            resource.RLIMIT_DATA: limits.max_memory_bytes,
            resource.RLIMIT_NPROC: None if process_limit_obstacle(host) else limits.max_processes,
        }
        handled = ruleset.handled_rights(host.landlock)
        return Entry(
            namespaces=namespaces,
            ruleset=ruleset_fd,
            stream_read=ruleset.STREAM_READ & handled,
            stream_write=ruleset.STREAM_WRITE & handled,
            seccomp=self._seccomp,
            rlimits=tuple((kind, value) for kind, value in rlimits.items() if value is not None),
            # tar restores owners when it runs as root, which a root with no capabilities cannot.
            env=(("TAR_OPTIONS", "--no-same-owner"),) if host.root else (),
        )


class NamespaceSandbox(_LinuxSandbox):
    """Commands get a root, a process list and, unless it is open, a network of their own."""

    own_root = True
    visible_to_host = False

    def __init__(self, confinement: Confinement, abi: int) -> None:
        super().__init__(confinement, abi, bpf.Filter())
        self.own_loopback = confinement.network.mode != "open"
        self._relays = socket_relay.Relays(confinement.directory, self._cleanup)

    def _open(self) -> None:
        confinement = _with_system_files(self.confinement)
        if confinement.fuse:
            fuse.clear_mountpoint(confinement.fuse.mountpoint)
        self._init = init.Init(confinement, self._host.landlock, self._relays.stand_in)
        self._cleanup.callback(self._init.close)
        namespaces = self._init.handles()
        self.fuse_fd = namespaces.pop() if confinement.fuse else None
        self._namespaces = tuple(map(self._own, namespaces))

    def open(self) -> Self:
        super().open()
        self._init.ask_to_build()  # last: it answers nothing else until the view is served
        return self

    def _socket_now(self, family: int) -> socket.socket:
        self._init.ask_for_socket(family)
        return self._init.new_socket()

    async def _build(self) -> Entry:
        await trio.lowlevel.wait_readable(self._init)
        rules = self._init.built()
        return self._entry_with(self._namespaces, None if rules is None else self._own(rules))

    async def _rebuild(self) -> Entry:
        """Give later commands a new root, which shares the first one's view, /proc and /dev."""
        confinement = _with_system_files(self.confinement)
        kept = [*_SHARED, *(os.path.realpath(b.target) for b in confinement.binds if b.view)]
        plan = init.plan(confinement, self._host.landlock, self._relays.stand_in, kept)
        user, first_root, *others = self._namespaces
        # In a thread, because it looks into the view.
        built = await trio.to_thread.run_sync(init.build_another_root, plan, user, first_root)
        root, *rules = map(self._own, built)
        return self._entry_with((user, root, *others), next(iter(rules), None))

    async def _watch(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._relays.serve)
            # No process can start in a PID namespace whose init has died.
            await trio.lowlevel.wait_readable(self._init.pidfd)
            nursery.cancel_scope.cancel()
        raise IsolationError("the sandbox's init was killed", "Run the command again.")

    async def open_view(self, source: str, target: str) -> int:
        if not self.confinement.fuse:
            return await super().open_view(source, target)
        async with self._changing:
            with trio.CancelScope(shield=True):
                self._init.ask_to_open(os.path.realpath(target))
                await trio.lowlevel.wait_readable(self._init)
            return self._init.opened()

    async def _guest_socket(self, family: int) -> socket.socket:
        async with self._changing:
            with trio.CancelScope(shield=True):  # an answer left unread would go to the next asker
                self._init.ask_for_socket(family)
                await trio.lowlevel.wait_readable(self._init)
            try:
                return self._init.new_socket()
            except IsolationError:
                raise ConnectionError("the sandbox made no socket") from None


class InPlaceSandbox(_LinuxSandbox):
    """Commands stay in the host's tree and network, confined by Landlock and seccomp alone."""

    def __init__(self, confinement: Confinement, abi: int, refusal: str) -> None:
        super().__init__(confinement, abi, _filter_in_place(confinement, abi))
        self._refusal = refusal

    def _reconsider(self) -> None:
        self._filter_by(_filter_in_place(self.confinement, self._abi))
        self._refuse_the_impossible()

    def _open(self) -> None:
        self._refuse_the_impossible()
        if wanted := self.confinement.fuse:
            fuse.clear_mountpoint(wanted.mountpoint)
            mount = fuse.HostMount(wanted, os.path.join(self.confinement.directory, "mount.lock"))
            self._cleanup.callback(mount.close)
            self.fuse_fd = mount.fd

    def _refuse_the_impossible(self) -> None:
        host, network = self._host, self.confinement.network
        if not host.landlock:
            problem, remedy = "writes cannot be confined without Landlock", GET_LANDLOCK
        elif network.mode != "open" and not host.seccomp:
            problem, remedy = "the network cannot be restricted without seccomp", GET_SECCOMP
        elif network.mode == "allowlist" and host.landlock < ABI_TCP:
            problem, remedy = "an allowlist needs Landlock's port rules", "Use Linux 6.7 or later."
        elif network.mode != "open" and network.publish:
            problem, remedy = "the session has no loopback to publish from", "Use `--network open`."
        else:
            return
        raise IsolationError(
            f"user namespaces are refused here ({self._refusal}), and {problem}",
            f"{remedy} Or: {GET_NAMESPACES}",
        )

    async def _build(self) -> Entry:
        # In a thread: opening the view's root waits for the FUSE server, which may share our loop.
        return self._entry_with((), self._own(await trio.to_thread.run_sync(self._ruleset)))

    def _ruleset(self) -> int:
        readable = (*system.LINUX_READ, *system.LINUX_RESOLVER_DIRECTORIES)
        layout = in_place(lay_out(self.confinement, readable, system.linux_secrets()))
        scopes = ruleset.SCOPE_ABSTRACT_UNIX_SOCKET | ruleset.SCOPE_SIGNAL
        rules = ruleset.rules_in_place(layout, _names)
        return ruleset.create_ruleset(self._host.landlock, rules, scopes, self._allowed_ports())


def _filter_in_place(confinement: Confinement, abi: int) -> bpf.Filter:
    internet: dict[str, bpf.Internet] = {"open": "any", "allowlist": "tcp", "none": "none"}
    # An older Landlock cannot tell the host's sockets from the session's. Doing without both
    # breaks ordinary programs, so it is for a policy that insists.
    shut = "unix-sockets" in confinement.require and abi < ABI_UNIX and not confinement.sockets
    return bpf.Filter(True, internet[confinement.network.mode], unix_sockets=not shut)


def _with_system_files(confinement: Confinement) -> Confinement:
    """Add what ordinary programs would miss in a new root and user namespace."""
    return confinement._replace(
        binds=(*_var_tmp(confinement), *_account(confinement), *confinement.binds),
        deny=(*confinement.deny, _SSH_INCLUDES) if os.geteuid() else confinement.deny,
    )


def _var_tmp(confinement: Confinement) -> list[Bind]:
    """Bind the private /tmp at /var/tmp too, unless the host's is asked for."""
    if any(is_within(_VAR_TMP, path) for path in (*confinement.read, *confinement.write)):
        return []
    return [bind._replace(target=_VAR_TMP) for bind in confinement.binds if bind.target == TMP]


def _account(confinement: Confinement) -> list[Bind]:
    """A copy of /etc/passwd with the user added, if only a directory service knows the user.

    LDAP, SSSD and systemd-homed answer on host sockets, which commands cannot reach. With no entry,
    `whoami`, ssh and many build tools fail.
    """
    uid = os.geteuid()
    try:
        with open(_PASSWD, "rb") as file:
            lines = file.read().splitlines()
        if any(line.split(b":")[2:3] == [b"%d" % uid] for line in lines):
            return []
        user = pwd.getpwuid(uid)
    except (OSError, KeyError):
        return []
    entry = f"{user.pw_name}:x:{uid}:{user.pw_gid}::{user.pw_dir}:{user.pw_shell}\n"
    copy = os.path.join(confinement.directory, "passwd")
    with open(copy, "wb") as out:
        out.write(b"\n".join((*lines, os.fsencode(entry))))
    return [Bind(copy, _PASSWD, writable=False)]


def _names(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []


def _kernel_version() -> tuple[int, ...]:
    numbers = os.uname().release.replace("-", ".").split(".")[:2]
    return tuple(int(number) for number in numbers if number.isdigit())
