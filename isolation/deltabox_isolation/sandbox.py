"""The interface of a sandbox, and the parts that every kind shares."""

import abc
import contextlib
import os
import socket
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import trio

from deltabox_isolation.confinement import TMP, Confinement
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.gaps import Gap, refuse_required
from deltabox_isolation.layout import is_within
from deltabox_isolation.network import ports, proxy_settings
from deltabox_isolation.network.traffic import Traffic
from deltabox_isolation.process import Command, Entry, Launcher, Process

if TYPE_CHECKING:
    from deltabox_isolation.network.proxy import Resolver


class Sandbox(abc.ABC):
    """One session's sandbox. It lasts until it is closed or the process that opened it dies.

    It is made in two phases, because building it looks into the FUSE mount: `open` gives
    `gaps` and `fuse_fd`, and once that is being served, `build` makes it ready to `spawn`.
    A new kind states the attributes below, writes `_open` and `_build`, and joins `factory.py`.
    """

    own_root = False  # a bind appears at its target; if not, commands use its source
    own_loopback = False  # ports that commands listen on are not the host's
    visible_to_host = True  # it has mounts or files that the host sees until `close`
    gaps: tuple[Gap, ...]

    def __init__(self, confinement: Confinement) -> None:
        os.makedirs(confinement.directory, 0o700, exist_ok=True)
        binds = [b for b in confinement.binds if b.target != TMP or TMP not in confinement.write]
        if confinement.network.mode == "allowlist":
            binds.append(proxy_settings.install_node_hook(confinement.directory))
        self.confinement = confinement._replace(binds=tuple(binds))
        self._places = {bind.target: bind.source for bind in binds}
        self.fuse_fd: int | None = None
        self.traffic = Traffic(confinement.directory)
        self._cleanup = contextlib.ExitStack()
        self._listeners: list[socket.socket] = []  # the proxy's, then one for each forwarded port
        self._published: list[tuple[socket.socket, int]] = []  # with the session's port

    def open(self) -> Self:
        """Do the first phase, or refuse a host that lacks a required protection."""
        try:
            self._open()
            if self.confinement.network.mode == "allowlist" and not self.own_loopback:
                self._listeners = [self._cleanup.enter_context(ports.open_proxy_listener())]
            refuse_required(self.gaps, self.confinement.require)
            self._publish()
            self._shorten_tmp()
        except BaseException:
            self.close()
            raise
        return self

    async def build(self) -> Entry:
        """Do the second phase, after which commands can be spawned."""
        try:
            entry = await self._build()
        except OSError as error:
            message = f"cannot build the sandbox: {error}"
            raise IsolationError(message, "`deltabox doctor` tests this host.") from error
        if self._proxy_port:
            env = proxy_settings.proxy_environment(
                self._proxy_port, self.locate(proxy_settings.NODE_HOOK)
            )
            entry = entry._replace(env=(*entry.env, *env.items()))
        self._entry = entry
        return entry

    def locate(self, path: str) -> str:
        """Where commands find `path`, which may lie under the target of a bind."""
        targets = [target for target in self._places if is_within(path, target)]
        if self.own_root or not targets:
            return path
        deepest = max(targets, key=len)
        return self._places[deepest] + path[len(deepest) :]

    def environment(self, wanted: dict[str, str]) -> dict[str, str]:
        """A command's environment, with the variables that this sandbox needs."""
        environment = dict(wanted)
        for name, value in self._entry.env:
            is_list = name.endswith("_OPTIONS") and wanted.get(name)  # of flags
            environment[name] = f"{value} {wanted[name]}" if is_list else value
        return environment

    def spawn(self, command: Command, launcher: Launcher) -> Process:
        """Start a command on the launcher's streams, without blocking. `wait` must follow."""
        return Process(self._entry, command, launcher)

    async def serve(self, resolve: "Resolver | None" = None) -> None:
        """Run the proxy and the port forwards until cancelled. Raises if the sandbox is lost."""
        async with trio.open_nursery() as nursery:
            if self._listeners or self._published:
                from deltabox_isolation.network.proxy import Gateway

                gateway = Gateway(self.confinement.network, self.traffic, resolve)
                sockets = self._listeners, self._published, self._guest_socket
                nursery.start_soon(gateway.serve, *sockets)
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

    async def _watch(self) -> None:
        """Raise when the sandbox is lost."""
        await trio.sleep_forever()

    async def _guest_socket(self, family: int) -> socket.socket:
        """A new socket in the network that commands use."""
        return socket.socket(family)

    @property
    def _proxy_port(self) -> int | None:
        return self._listeners[0].getsockname()[1] if self._listeners else None

    def _allowed_ports(self) -> set[int] | None:
        """With an allowlist, the ports of the host's loopback that commands may connect to."""
        if not self._proxy_port:
            return None
        forwarded = ports.forwarded_ports(self.confinement.network)
        return {self._proxy_port, *(port for _, port in forwarded)}

    def _shorten_tmp(self) -> None:
        if not self.own_root and TMP in self._places:
            short = self._cleanup.enter_context(_short_link(self._places[TMP]))
            self._places[TMP] = short
            self.confinement = self.confinement._replace(read=(*self.confinement.read, short))

    def _publish(self) -> None:
        for host, guest in self.confinement.network.publish:
            if host != guest or self.own_loopback:
                listener = self._cleanup.enter_context(ports.open_published(host))
                self._published.append((listener, guest))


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
