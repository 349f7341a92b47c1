"""The interface of a sandbox, and the parts that every kind shares."""

import abc
import contextlib
import os
import socket
import stat
import zlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Self

import trio

from deltabox_isolation.confinement import TMP, Bind, Confinement
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.gaps import Gap, refuse_required
from deltabox_isolation.layout import is_within
from deltabox_isolation.network import ports, proxy_settings
from deltabox_isolation.network.boundary import Boundary
from deltabox_isolation.network.rules import is_loopback, parse_host
from deltabox_isolation.network.traffic import Traffic
from deltabox_isolation.network.upstream import has_password
from deltabox_isolation.process import Command, Entry, Launcher, Process

if TYPE_CHECKING:
    from deltabox_isolation.network.outbound import Resolver


class Sandbox(abc.ABC):
    """One session's sandbox. It lasts until it is closed or the process that opened it dies.

    It is made in two phases, because building it looks into the FUSE mount: `open` gives
    `gaps` and `fuse_fd`, and once that is being served, `build` makes it ready to `spawn`.
    A new kind states the attributes below, writes `_open` and `_build`, and joins `factory.py`.
    """

    own_root = False  # a bind appears at its target; if not, commands use its source
    own_loopback = False  # ports that commands listen on are not the host's
    visible_to_host = True  # it has mounts or files that the host sees until `close`
    image_environment: dict[str, str] | None = None  # if its programs are not the host's
    gaps: tuple[Gap, ...]

    def __init__(self, confinement: Confinement) -> None:
        os.makedirs(confinement.directory, 0o700, exist_ok=True)
        self.fuse_fd: int | None = None
        self.traffic = Traffic(confinement.directory)
        self._cleanup = contextlib.ExitStack()
        self._boundary = Boundary(confinement.network, self.traffic, self._cleanup)
        self._places: dict[str, str] = {}
        self._own_binds: dict[str, Bind] = {}  # the proxy's files
        self._short_tmp: tuple[str, ...] = ()
        self._sockets: list[object] = []  # which files the allowed sockets were, when last built
        self._changing = trio.Lock()
        self._adopt(confinement)

    def open(self) -> Self:
        """Do the first phase, or refuse a host that lacks a required protection."""
        try:
            self._open()
            refuse_required(self.gaps, self.confinement.require)
            self._listen()
            self._shorten_tmp()
        except BaseException:
            self.close()
            raise
        return self

    async def build(self) -> Entry:
        """Do the second phase, after which commands can be spawned."""
        return await self._enter_by(self._build)

    async def widen(self, confinement: Confinement) -> None:
        """Take a wider confinement: its hosts and ports at once, its paths from the next command.

        If this raises, the caller goes back by passing the former one.
        """
        async with self._changing:
            self._adopt(confinement)
            self._reconsider()
            refuse_required(self.gaps, confinement.require)
            self._listen()
            self._boundary.follow(confinement.network, self._boundary.caller)
            await self._enter_by(self._rebuild)

    async def prepare(self, caller: Mapping[str, str]) -> None:
        """Get ready for a command. `caller` has the proxy, authorities and keys to use outside."""
        if caller != self._boundary.caller:
            self._boundary.follow(self._wanted.network, caller)
            if self._boundary.as_server:
                self._trust()
        if (self._needs_proxy() and not self._proxy_port) or self._sockets != self._find_sockets():
            await self.widen(self._wanted)

    def locate(self, path: str) -> str:
        """Where commands find `path`, which may lie under the target of a bind."""
        targets = [target for target in self._places if is_within(path, target)]
        if self.own_root or not targets:
            return path
        deepest = max(targets, key=len)
        return self._places[deepest] + path[len(deepest) :]

    @property
    def variables(self) -> tuple[tuple[str, str], ...]:
        return self._entry.env

    def environment(self, wanted: dict[str, str]) -> dict[str, str]:
        """A command's environment, with the variables that this sandbox needs."""
        environment = dict(wanted)
        for name, value in self.variables:
            is_list = name.endswith("_OPTIONS") and wanted.get(name)  # of flags
            environment[name] = f"{value} {wanted[name]}" if is_list else value
        return environment

    def take_notices(self) -> list[str]:
        """What a person should hear of it, once."""
        return []

    async def open_view(self, source: str, target: str) -> int:
        """A descriptor of the directory that a view's bind shows, also if the host has no path."""
        return await trio.to_thread.run_sync(os.open, source, os.O_RDONLY | os.O_DIRECTORY)

    def spawn(self, command: Command, launcher: Launcher) -> Process:
        """Start a command on the launcher's streams, without blocking. `wait` must follow."""
        return Process(self._entry, command, launcher)

    async def serve(self, resolve: "Resolver | None" = None) -> None:
        """Run the proxy and the port forwards until cancelled. Raises if the sandbox is lost."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._boundary.serve, resolve)
            await self._watch()

    def close(self) -> None:
        """Release all that it holds. With a PID namespace, that kills every process in it."""
        fuse_fd, self.fuse_fd = self.fuse_fd, None
        if fuse_fd is not None:
            os.close(fuse_fd)
        self._cleanup.close()

    @abc.abstractmethod
    def _open(self) -> None:
        """Take what the sandbox needs from the host, and register its release in `_cleanup`."""

    @abc.abstractmethod
    async def _build(self) -> Entry:
        """Work out how a command enters. It may look into the view."""

    def _reconsider(self) -> None:
        """Work out `gaps` for a confinement that has changed, or refuse it."""
        return

    async def _rebuild(self) -> Entry:
        """As `_build`, for a confinement that has changed. Running commands must go on."""
        return await self._build()

    async def _watch(self) -> None:
        """Raise when the sandbox is lost."""
        await trio.sleep_forever()

    def _socket_now(self, family: int) -> socket.socket:
        """A new socket in the network that commands use."""
        return socket.socket(family)

    async def _guest_socket(self, family: int) -> socket.socket:
        """As `_socket_now`, for each connection to a published port."""
        return socket.socket(family)

    @property
    def _proxy_port(self) -> int | None:
        return self._boundary.proxy_port

    def _allowed_ports(self) -> set[int] | None:
        """With an allowlist, the ports of the host's loopback that commands may connect to."""
        if self.confinement.network.mode != "allowlist" or not self._proxy_port:
            return None
        forwarded = ports.forwarded_ports(self.confinement.network)
        return {self._proxy_port, *(port for _, port in forwarded)}

    def _needs_proxy(self) -> bool:
        if (network := self._wanted.network).mode == "open":
            return bool(network.keys) or has_password(self._boundary.caller)
        return network.mode == "allowlist"

    def _adopt(self, wanted: Confinement) -> None:
        """Make `confinement` the wanted one, with the sandbox's own files."""
        self._wanted, own = wanted, self._own_binds
        if self._needs_proxy() and proxy_settings.NODE_HOOK not in own:
            own[proxy_settings.NODE_HOOK] = proxy_settings.install_node_hook(wanted.directory)
        hosts = {key.host for key in wanted.network.keys if key.intercept}
        if hosts and self._boundary.as_server is None:
            from deltabox_isolation.network.certificates import issue

            self._authority, self._boundary.as_server = issue(hosts, wanted.directory)
            own[proxy_settings.AUTHORITIES] = self._trust()
        binds = [b for b in wanted.binds if b.target != TMP or TMP not in wanted.write]
        binds = [b for b in (*binds, *own.values()) if self.own_root or not b.only_with_own_root]
        self._places = {bind.target: self._places.get(bind.target, bind.source) for bind in binds}
        read = (*wanted.read, *self._short_tmp)
        self.confinement = wanted._replace(binds=tuple(binds), read=read)

    def _trust(self) -> Bind:
        """Write the authorities that commands trust: the proxy's, the system's, the caller's."""
        from deltabox_isolation.network.certificates import trusted

        with open(path := os.path.join(self._wanted.directory, "authorities.pem"), "wb") as file:
            file.write(self._authority + trusted(self._boundary.caller))
        return Bind(path, proxy_settings.AUTHORITIES, writable=False)

    def _find_sockets(self) -> list[object]:
        """What tells each allowed socket from the one that its server makes after a restart."""
        found: list[object] = []
        for path in self.confinement.sockets:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                is_dir = stat.S_ISDIR(status.st_mode)
                found.append((path, status.st_ino, None if is_dir else status.st_mtime_ns))
        return found

    def _listen(self) -> None:
        network = self.confinement.network
        if network.mode == "allowlist" and self.own_loopback:
            self._boundary.forward(network, self._socket_now)
        if self._needs_proxy():  # after those, so that it takes none of their ports
            self._boundary.open_proxy(self._socket_now)
        for pair in network.publish:
            if pair.host != pair.guest or self.own_loopback:
                self._boundary.publish(pair, self._guest_socket)

    async def _enter_by(self, build: Callable[[], Awaitable[Entry]]) -> Entry:
        sockets = self._find_sockets()
        try:
            entry = await build()
        except OSError as error:
            message = f"cannot build the sandbox: {error}"
            raise IsolationError(message, "`deltabox doctor` tests this host.") from error
        if self._proxy_port and self.confinement.network.mode != "none":
            entry = entry._replace(
                env=(*entry.env, *self._proxy_settings(self._proxy_port).items())
            )
        self._entry, self._sockets = entry, sockets
        return entry

    def _proxy_settings(self, port: int) -> dict[str, str]:
        keys = self.confinement.network.keys
        # A key's host on the loopback is met by the proxy, unless a forwarded port meets it.
        unmet = (key for key in keys if key.intercept and not (self.own_loopback and key.port))
        for_loopback = any(is_loopback(parse_host(key.host)) for key in unmet)
        hook, trust = map(self.locate, (proxy_settings.NODE_HOOK, proxy_settings.AUTHORITIES))
        general = proxy_settings.proxy_environment(port, hook, for_loopback=for_loopback)
        return general | proxy_settings.key_environment(keys, port, trust)

    def _shorten_tmp(self) -> None:
        if not self.own_root and TMP in self._places:
            self._places[TMP] = self._cleanup.enter_context(_short_link(self._places[TMP]))
            self._short_tmp = (self._places[TMP],)
            self._adopt(self._wanted)


@contextlib.contextmanager
def _short_link(directory: str) -> Iterator[str]:
    """Yield a short link to `directory`, the same each time; or `directory` if it is not ours.

    Programs bind unix sockets under TMPDIR, and such an address holds about 104 bytes. A path in
    the state directory leaves too few of them, even for Python's `multiprocessing`.
    """
    link = f"{TMP}/deltabox-{zlib.crc32(os.fsencode(directory)):08x}"
    try:
        with contextlib.suppress(FileExistsError):  # a killed helper's
            os.symlink(directory, link)
        ours = os.lstat(link).st_uid == os.geteuid() and os.readlink(link) == directory
    except OSError:
        ours = False
    try:
        yield link if ours else directory
    finally:
        if ours:
            with contextlib.suppress(OSError):
                os.unlink(link)
