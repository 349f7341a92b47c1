"""The server of a delta: FUSE requests from the kernel, and `View` calls from a socket."""

import fcntl
import os
import socket
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import pyfuse3
import trio

from deltabox_fs.delta.delta import Delta
from deltabox_fs.encoding import decode
from deltabox_fs.fuse import protocol
from deltabox_fs.fuse.events import poke
from deltabox_fs.fuse.fast_path import FastPath, load_library
from deltabox_fs.fuse.mount import Mount
from deltabox_fs.fuse.notifications import apart
from deltabox_fs.fuse.operations import Operations
from deltabox_fs.fuse.watches import Watches
from deltabox_fs.version import Stale
from deltabox_fs.view import Edit, OpenWatched, ViewConfig

_EVENT_BATCH_SECONDS = 0.02  # a busy host must not cost one turn per event
_REAP_PER_STEP = 100
_CHECKSUM_PAUSE_SECONDS = 0.05  # between steps, each of which holds up the commands
_GIT_POLL_SECONDS = 0.1


def warm() -> None:
    """Do once, in a process that forks servers, what each of them would do at its start."""
    import blake3  # noqa: F401

    load_library()


class Server:
    """Serves one delta on a FUSE descriptor. pyfuse3 allows one server per process.

    Mount with `default_permissions`, where this process does not see the mount over the project.

    Files are shown as this process's own, since a user namespace maps no other owner. With
    `real_owners`, for a mount that root makes for all users, they are shown and set as they are.
    """

    def __init__(self, config: ViewConfig, *, real_owners: bool = False) -> None:
        self._config = config
        self._real_owners = real_owners
        self._mount: Mount | None = None
        self._fast_path: FastPath | None = None
        self._fuse_fd = -1
        self.open_watched: OpenWatched | None = None

    async def serve(
        self, fuse_fd: int, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        """Serve until the filesystem is unmounted. The descriptor stays the caller's."""
        with ExitStack() as stack:
            lock = protocol.open_lock(self._config.directory)
            stack.callback(os.close, lock)
            await _acquire(lock)
            listener = stack.enter_context(listen(lock))
            self._fuse_fd = os.dup(fuse_fd)
            stack.callback(os.close, self._fuse_fd)
            mount, fast_path = self._load(stack)
            self._start_pyfuse3(mount, fast_path, stack)
            async with trio.open_nursery() as nursery:
                self._mount, self._fast_path = mount, fast_path
                stack.callback(self._detach)
                nursery.start_soon(self._accept, mount, listener, nursery)
                nursery.start_soon(self._follow_outside_edits, mount)
                nursery.start_soon(self._do_chores, mount)
                nursery.start_soon(self._record_checksums, mount)
                if fast_path is not None:
                    nursery.start_soon(
                        self._absorb_when_quiet, mount, fast_path, nursery.cancel_scope
                    )
                task_status.started()
                await pyfuse3.main(max_tasks=1)
                nursery.cancel_scope.cancel()

    async def refresh(self) -> None:
        """Make every outside edit so far show through."""
        if self._mount is not None:
            self._mount.forget_ignore_rules()
            self._mount.take_in_outside_edits(poll=True)
            await self._mount.bindings.notifications.send(self._fuse_fd)

    async def reveal(self, paths: Sequence[bytes]) -> None:
        if (mount := self._mount) is not None:
            under = mount.bindings.cached_under
            mount.turn(lambda: mount.bindings.recheck({*paths}.union(*map(under, paths))))
            await mount.bindings.notifications.send(self._fuse_fd)

    def touched(self) -> list[bytes]:
        """The paths that commands have changed since the last call."""
        return [] if self._mount is None else self._mount.touched()

    def stepped(self, checkpoint: str | None) -> list[bytes] | None:
        return [] if self._mount is None else self._mount.stepped(checkpoint)

    def request_counts(self) -> tuple[int, int] | None:
        """How many requests the fast path has answered and passed on; None if it is off."""
        fast_path = self._fast_path
        return (
            None if fast_path is None else (fast_path.shared.answered, fast_path.shared.forwarded)
        )

    def _detach(self) -> None:
        self._mount = self._fast_path = None

    def _load(self, stack: ExitStack) -> tuple[Mount, FastPath | None]:
        config = self._config
        delta = Delta(config)
        stack.callback(delta.close)
        delta.store.data.sweep()
        with delta.store.transaction():
            pass  # the fast path starts a new log, so the journal must hold all of the old one
        roots = (b"", *config.outside_roots)
        watches = Watches(config.source, roots)
        stack.callback(watches.close)
        fast_path = FastPath.load(delta.config, roots, watches.fd, real_owners=self._real_owners)
        mount = Mount(delta, roots, watches, fast_path)
        if fast_path is not None:
            stack.callback(fast_path.call, "destroy")
        stack.callback(_prepare_to_stop, mount)
        return mount, fast_path

    def _start_pyfuse3(self, mount: Mount, fast_path: FastPath | None, stack: ExitStack) -> None:
        if fast_path is None:
            requests = os.dup(self._fuse_fd)
            os.set_blocking(requests, True)
        else:
            requests = fast_path.start(self._fuse_fd)
            stack.callback(fast_path.call, "stop")
        operations = Operations(mount, real_owners=self._real_owners)
        pyfuse3.init(operations, f"/dev/fd/{requests}", set())
        stack.callback(pyfuse3.close, unmount=False)  # which closes `requests`

    async def _accept(
        self, mount: Mount, listener: trio.socket.SocketType, nursery: trio.Nursery
    ) -> None:
        while True:
            socket, _ = await listener.accept()
            nursery.start_soon(Connection(mount, self._fuse_fd, socket).serve)

    async def _follow_outside_edits(self, mount: Mount) -> None:
        while mount.watches.fd >= 0:
            await trio.lowlevel.wait_readable(mount.watches.fd)
            await trio.sleep(_EVENT_BATCH_SECONDS)
            with suppress(OSError):  # the next refresh tries again, and reports it
                mount.take_in_outside_edits(poll=False)

    async def _do_chores(self, mount: Mount) -> None:
        while True:
            await mount.has_chores.wait()
            mount.has_chores = trio.Event()
            news, mount.bindings.news = mount.bindings.news, set()
            await mount.bindings.notifications.send(self._fuse_fd)
            with suppress(OSError):
                await self._tell_watchers(mount, news)
            while mount.reap(_REAP_PER_STEP):
                await trio.lowlevel.checkpoint()
            if mount.delta.snapshot.moves.provisional:  # no event says when git has finished
                await trio.sleep(_GIT_POLL_SECONDS)
                with suppress(OSError):
                    mount.take_in_outside_edits(poll=False)

    async def _tell_watchers(self, mount: Mount, news: set[bytes]) -> None:
        if news and self.open_watched and (root := await self.open_watched()) is not None:
            try:
                places = mount.turn(lambda: mount.watched_places(news))
                await apart(os.dup(root), partial(poke, paths=places))
            finally:
                os.close(root)

    async def _record_checksums(self, mount: Mount) -> None:
        while True:
            await mount.has_unchecked.wait()
            mount.has_unchecked = trio.Event()
            await trio.sleep(_CHECKSUM_PAUSE_SECONDS)
            with suppress(OSError):
                if mount.record_checksums():
                    mount.has_unchecked.set()

    async def _absorb_when_quiet(
        self, mount: Mount, fast_path: FastPath, serving: trio.CancelScope
    ) -> None:
        while not fast_path.shared.ended:
            await trio.lowlevel.wait_readable(fast_path.quiet_fd)
            os.read(fast_path.quiet_fd, 8)
            with suppress(OSError):  # the records stay in the fast log
                mount.turn(lambda: None)
        serving.cancel()


def _prepare_to_stop(mount: Mount) -> None:
    """Record checksums and mend the journal, to spare the next load a recovery. It may fail."""
    with suppress(OSError):
        mount.record_checksums()
        mount.turn(mount.delta.store.mend_journal)


async def _acquire(lock: int) -> None:
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await trio.sleep(0.002)


def listen(directory_fd: int) -> trio.socket.SocketType:
    with suppress(FileNotFoundError):
        os.unlink(b"control", dir_fd=directory_fd)
    listener = socket.socket(socket.AF_UNIX)  # trio's would start a thread to bind
    listener.bind(protocol.socket_address(directory_fd))
    listener.listen(128)
    return trio.socket.from_stdlib_socket(listener)


class Connection:
    """One client of the control socket."""

    def __init__(self, mount: Mount, fuse_fd: int, peer: trio.socket.SocketType) -> None:
        self._mount = mount
        self._fuse_fd = fuse_fd
        self._socket = peer
        self._has_sealed = False

    async def serve(self) -> None:
        try:
            with self._socket, suppress(ConnectionError):
                while True:
                    length = int.from_bytes(await self._receive(protocol.LENGTH_BYTES))
                    answer = self._answer(*decode(await self._receive(length)))
                    await self._mount.bindings.notifications.send(self._fuse_fd)
                    rest = memoryview(protocol.message(answer))
                    while rest:
                        rest = rest[await self._socket.send(rest) :]
        finally:
            if self._has_sealed:
                self._mount.sealers -= 1
                self._mount.has_chores.set()

    def _answer(self, method: str, arguments: dict[str, Any]) -> tuple[bool, Any]:
        mount = self._mount
        if arguments.get("seal") and not self._has_sealed:
            self._has_sealed = True
            mount.sealers += 1
        edits: list[Edit] = []
        if method == "update":
            edits = arguments["edits"] = protocol.unpack_edits(arguments["edits"])
        try:
            work = partial(protocol.invoke, mount.delta, method, arguments)
            return True, mount.control(work, edits)
        except Exception as error:
            if not isinstance(error, OSError | Stale | KeyError | ValueError):
                traceback.print_exc()
            return False, protocol.pack_error(error)

    async def _receive(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            chunk = await self._socket.recv(min(size - len(data), 1 << 20))
            if not chunk:
                raise ConnectionResetError
            data += chunk
        return data
