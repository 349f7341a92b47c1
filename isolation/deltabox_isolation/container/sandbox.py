"""The sandbox that is a container. Its PID 1 is native/guest, which runs every command.

The engine is called only to start and to stop it. It lasts as long as the engine's command line
stays attached, and that ends with the process that opened the sandbox.
"""

import functools
import os
import socket
import subprocess
import sys
import zlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

import trio

from deltabox_isolation.confinement import TMP, Confinement, Publish
from deltabox_isolation.container import mounts
from deltabox_isolation.container.engines import Specification
from deltabox_isolation.container.lanes import GuestLostError, Kind, Lane, Lanes
from deltabox_isolation.container.record import Container
from deltabox_isolation.errors import FuseUnavailableError, IsolationError
from deltabox_isolation.gaps import Gap
from deltabox_isolation.network import ports, streams
from deltabox_isolation.network.rules import is_loopback
from deltabox_isolation.network.upstream import named_proxy
from deltabox_isolation.process import Command, Entry, Launcher, Process
from deltabox_isolation.sandbox import Sandbox
from deltabox_isolation.socket_address import short_address

# What a package manager needs.
CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETUID", "SYS_CHROOT"),
)
SUDO_DIRECTORY = "/.deltabox-sudo"

_TO_CHANGE_USER = {"CHOWN", "DAC_OVERRIDE", "KILL", "SETGID", "SETUID"}
_FIRST_PROXY_PORT = 61080  # above those that Linux hands out
_RLIMIT_DATA, _RLIMIT_NOFILE = 2, 7  # Linux's, whatever the host
_START_SECONDS = 180
_STOP_SECONDS = 10
_STREAMS = 4  # of a command, as native/launcher/relay.h lists them
_NEVER, _AFTER_SUDO, _AT_THE_END, _ALWAYS = range(4)  # `enum reclaim` in native/guest/person.h

Service = Callable[[Lane], Awaitable[None]]


class ContainerSandbox(Sandbox):
    own_root = True
    own_loopback = True

    def __init__(self, confinement: Confinement) -> None:
        assert confinement.container
        self._options = confinement.container
        self._container = Container.load(self._options.record)
        self._engine = self._container.engine
        super().__init__(confinement)
        limits = self._options.cpus, self._options.memory_bytes, confinement.limits.max_processes
        self._enforced = self._engine.abilities().limits if any(limits) else frozenset()
        self.gaps = tuple(self._lacking())
        self._services: dict[tuple[str, int], Service] = {}  # by where the guest listens
        self._set_up: list[tuple[str, str, int | str]] = []  # what it has yet to be told
        self._published: set[Publish] = set()
        self._slots = trio.CapacityLimiter(streams.MAX_CONNECTIONS)

    def take_notices(self) -> list[str]:
        notices, self._container.notices = self._container.notices, []
        return notices

    def spawn(self, command: Command, launcher: Launcher) -> Process:
        with suppress(OSError):  # on a full disk, commands must still run
            mounts.mirror_inside(self.confinement)
        pairs = [socket.socketpair() for _ in range(_STREAMS)]
        ours, theirs = zip(*pairs, strict=True)
        self._lanes.start_soon(functools.partial(self._carry, ours))
        try:
            return Process(self._entry, command, launcher, relay=[end.fileno() for end in theirs])
        finally:
            for end in theirs:
                end.close()

    async def _carry(self, ends: tuple[socket.socket, ...]) -> None:
        """Join a launcher to the guest. Its first byte says what the command's streams are."""
        try:
            await trio.lowlevel.wait_readable(ends[0])
            with suppress(ConnectionError):
                if shape := ends[0].recv(1):
                    lanes = self._lanes.open(Kind.COMMAND, shape, _STREAMS)
                    async with trio.open_nursery() as nursery:
                        for lane, end in zip(lanes, ends, strict=True):
                            nursery.start_soon(lane.join, end)
        finally:
            for end in ends:
                end.close()

    def _open(self) -> None:
        self._specification = self._specify()
        if TMP in self._places:  # package managers drop to users of their own
            os.chmod(self._places[TMP], 0o1777)
        if (wanted := self.confinement.fuse) and sys.platform == "linux":
            from deltabox_isolation.linux import fuse

            fuse.clear_mountpoint(wanted.mountpoint)
            mount = fuse.HostMount(wanted, os.path.join(self.confinement.directory, "mount.lock"))
            self._cleanup.callback(mount.close)
            self.fuse_fd = mount.fd
        elif wanted:
            raise FuseUnavailableError("the fuse view needs Linux", "Use `--view clone`.")
        self._channel, self._engines_end = map(self._cleanup.enter_context, socket.socketpair())
        self._lanes = Lanes(self._channel)

    def _specify(self) -> Specification:
        options, confinement = self._options, self.confinement
        added, dropped = set(options.cap_add), set(options.cap_drop)
        if options.docker:
            added.add("ALL")
        kept = (added if "ALL" in dropped else {*CAPABILITIES, *added}) - (dropped - {"ALL"})
        # A guest that cannot become the person must start as them.
        as_root = "ALL" in kept or kept >= _TO_CHANGE_USER
        as_root = as_root or self._engine.in_virtual_machine or self._engine.acts_as_caller()
        privileged = options.docker and self._engine.shares_a_kernel
        return Specification(
            program=mounts.GUEST,
            user="0:0" if as_root else f"{os.geteuid()}:{os.getegid()}",
            mounts=mounts.find_mounts(confinement),
            tmpfs=(mounts.LIVE, *options.tmpfs),
            volumes=["/var/lib/docker"] * privileged,
            networked=confinement.network.mode == "open",
            read_only=options.read_only,
            privileged=privileged,
            capabilities=[] if privileged else ["ALL"] if "ALL" in kept else sorted(kept),
            dropped=[] if privileged else sorted(dropped - {"ALL"}) if "ALL" in kept else ["ALL"],
            platform=options.platform,
            cpus=options.cpus if "cpu" in self._enforced else None,
            memory_bytes=options.memory_bytes if "memory" in self._enforced else None,
            processes=confinement.limits.max_processes if "pids" in self._enforced else None,
        )

    def _lacking(self) -> Iterator[Gap]:
        options, engine = self._options, self._engine
        delegate = "Use an engine that has cgroups v2 with the cpu, memory and pids controllers."
        for id, controller, flag, wanted in (
            ("cpu-limit", "cpu", "--cpus", options.cpus),
            ("total-memory-limit", "memory", "--memory", options.memory_bytes),
            ("process-limit", "pids", "max_processes", self.confinement.limits.max_processes),
        ):
            if wanted and controller not in self._enforced:
                yield Gap(id, f"{engine.name} does not enforce {flag} here", delegate)
        if options.cpus and options.cpus < 1 and not engine.shares_a_kernel:
            yield Gap("cpu-limit", "a virtual machine has at least one whole CPU", delegate)
        powerful = options.docker or not {"ALL", "SYS_ADMIN"}.isdisjoint(options.cap_add)
        if powerful and engine.shares_a_kernel:
            yield Gap(
                "unprivileged",
                "the container is privileged, so its root can do all that the engine's user can",
                "Leave out --docker and --cap-add, or use Apple's container.",
            )
        # A container does not need these, so they are gaps only for a policy that insists.
        unused = {"landlock", *["seccomp"] * (options.docker or not engine.shares_a_kernel)}
        for id in sorted(unused.intersection(self.confinement.require)):
            yield Gap(id, f"this container does not use {id}", "Leave out --image.")

    def _reconsider(self) -> None:
        if self._specify() != self._specification:
            raise IsolationError(
                "a container cannot get new mounts while commands run in it",
                "End them, and try again.",
            )

    def _needs_proxy(self) -> bool:
        """Also for an open network, if the caller's own proxy is on the host's loopback."""
        named = (named_proxy(self._boundary.caller, scheme) for scheme in ("http", "https"))
        out_of_reach = any(proxy and is_loopback(proxy.host) for proxy in named)
        return super()._needs_proxy() or (out_of_reach and self._wanted.network.mode == "open")

    def _listen(self) -> None:
        network = self.confinement.network
        forwarded = ports.forwarded_ports(network) if network.mode == "allowlist" else []
        for address in forwarded:
            self._offer(address, functools.partial(self._to_gateway, address))
        if self._needs_proxy() and not self._proxy_port:
            taken = {port for _, port in forwarded}
            port = next(port for port in range(_FIRST_PROXY_PORT, 1 << 16) if port not in taken)
            self._boundary.proxy_port = port
            self._offer(
                ("127.0.0.1", port), functools.partial(self._to_gateway, ("127.0.0.1", port))
            )
        if inside := mounts.inside_directory(self.confinement):
            to_helper = functools.partial(_to_socket, os.path.join(inside.source, "socket"))
            self._offer((mounts.INSIDE_SOCKET, 0), to_helper)
        for path in self.confinement.sockets:
            # By a link, since the path may lie in the private HOME, which siblings share.
            stand_in = f"{mounts.LIVE}/{zlib.crc32(os.fsencode(path)):08x}"
            self._offer((stand_in, 0), functools.partial(_to_socket, path))
            self._set_up.append(("link", path, stand_in))
        for pair in set(network.publish) - self._published:
            listener = self._cleanup.enter_context(ports.open_published(pair.host))
            self._published.add(pair)
            self._lanes.start_soon(functools.partial(self._publish, listener, pair.guest))

    def _offer(self, address: tuple[str, int], service: Service) -> None:
        if address not in self._services:
            self._set_up.append((str(len(self._services)), *address))
            self._services[address] = service

    async def _build(self) -> Entry:
        self._set_up[:0] = [("home", self._options.home, ""), *self._to_reclaim()]
        mounts.make_mount_points(list(self._specification.mounts), self.confinement)
        self._send_set_up()
        log = os.path.join(self.confinement.directory, "engine.log")
        # In a thread, because the engine looks into the view, which this process may be serving.
        line = await trio.to_thread.run_sync(self._container.attach_line, self._specification)
        with open(log, "wb") as errors, self._engines_end as streams:
            streams.setblocking(True)
            attached = subprocess.Popen(
                line,
                stdin=streams.fileno(),
                stdout=streams.fileno(),
                stderr=errors,
                env=self._engine.environment,
                cwd="/",
                start_new_session=True,
            )
        self._cleanup.callback(self._stop, attached)
        try:
            with trio.fail_after(_START_SECONDS):
                answer = await self._lanes.first_answer()
        except (GuestLostError, trio.TooSlowError) as error:
            with open(log, errors="replace") as said:
                cause = said.read(1 << 16) or str(error) or f"no answer in {_START_SECONDS} s"
            raise self._engine.failure("could not start the container", cause) from None
        return self._entry_for(answer)

    async def _rebuild(self) -> Entry:
        self._send_set_up()
        with trio.fail_after(_STOP_SECONDS):
            return self._entry_for(await self._lanes.answers.receive())

    def _send_set_up(self) -> None:
        mounts.install_tools(self.confinement)
        words = "".join(f"{word}\0" for step in self._set_up for word in step)
        self._lanes.send(0, Kind.SETUP, os.fsencode(words))
        self._set_up.clear()

    def _to_reclaim(self) -> Iterator[tuple[str, str, int]]:
        """The mounts in which a file of another user's would be out of the person's reach."""
        view = _NEVER if self.confinement.fuse else _ALWAYS if self._options.docker else _AT_THE_END
        when = {b.target: view if b.view else _AFTER_SUDO for b in self.confinement.binds}
        when[TMP] = _AT_THE_END
        for mount in self._specification.mounts:
            yield "mount", mount.target, when.get(mount.target, _NEVER)

    def _entry_for(self, answer: bytes) -> Entry:
        trouble, *variables = os.fsdecode(answer).split("\0")
        if trouble:
            raise IsolationError(
                f"cannot {trouble}",
                "Free that place in the container, or take it out of the policy.",
            )
        pairs = (each.partition("=") for each in variables if each)
        image = self._container.environment({name: value for name, _, value in pairs})
        if not image.get("SHELL") and self.image_environment is None:
            self._container.notices.append(
                "the image has no /bin/sh: programs run, but --shell, scripts and gates do not"
            )
        image["PATH"] = f"{SUDO_DIRECTORY}:{image.get('PATH') or os.defpath}"
        self.image_environment = image
        limits = self.confinement.limits
        rlimits = (_RLIMIT_NOFILE, limits.max_open_files), (_RLIMIT_DATA, limits.max_memory_bytes)
        return Entry(
            rlimits=tuple((kind, value) for kind, value in rlimits if value is not None),
            # As root, tar would give files to users that the person is not.
            env=(("TAR_OPTIONS", "--no-same-owner"),),
        )

    async def _watch(self) -> None:
        await self._lanes.serve(self._accept)

    async def _accept(self, listener: int, lane: Lane) -> None:
        try:
            with suppress(IndexError, *streams.BROKEN):
                await list(self._services.values())[listener](lane)
        finally:
            lane.close()

    async def _to_gateway(self, address: tuple[str, int], lane: Lane) -> None:
        ours, gateways = socket.socketpair()
        client = trio.SocketStream(trio.socket.from_stdlib_socket(gateways))
        self._boundary.take(client, address)
        await lane.join(ours)

    async def _publish(self, listener: socket.socket, port: int) -> None:
        async def to_guest(client: trio.SocketStream) -> None:
            (lane,) = self._lanes.open(Kind.CONNECT, b"%d" % port)
            await lane.join(socket.socket(fileno=client.socket.detach()))

        await streams.accept_forever(listener, to_guest, self._slots)

    def _stop(self, attached: "subprocess.Popen[bytes]") -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)
        self._channel.settimeout(_STOP_SECONDS)
        try:
            with suppress(ConnectionError):
                while self._channel.recv(1 << 16):
                    pass
        except TimeoutError:
            with suppress(IsolationError):
                if found := self._container.find():
                    self._engine.stop(found.id)
            attached.kill()
        attached.wait()


async def _to_socket(path: str, lane: Lane) -> None:
    with socket.socket(socket.AF_UNIX) as server:
        server.setblocking(False)
        with short_address(path) as address:
            server.connect(address)
        await lane.join(server)
