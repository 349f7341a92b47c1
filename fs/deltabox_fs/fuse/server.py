"""Serving a delta on a FUSE descriptor. pyfuse3 allows one server per process."""

import fcntl
import os
from contextlib import ExitStack, suppress

import pyfuse3
import trio

from deltabox_fs.delta.delta import Delta
from deltabox_fs.fuse import control, protocol
from deltabox_fs.fuse.front import Front, load_library
from deltabox_fs.fuse.mount import Mount
from deltabox_fs.fuse.operations import Operations
from deltabox_fs.fuse.watches import Watches
from deltabox_fs.view import ViewConfig

_EVENT_BATCH_SECONDS = 0.02  # a busy host must not cost one turn per event
_REAP_PER_STEP = 100
_CHECKSUM_PAUSE_SECONDS = 0.05  # between steps, each of which holds up the commands
_GIT_POLL_SECONDS = 0.1


def warm() -> None:
    """Do once, in a process that forks servers, what each of them would do at its start."""
    import blake3  # noqa: F401

    from deltabox_fs.delta import frozen_copy  # noqa: F401

    load_library()


class Server:
    """Mount with `default_permissions`, where this process does not see the mount over the project.

    Files are shown as this process's own, since a user namespace maps no other owner. With
    `real_owners`, for a mount that root makes for all users, they are shown and set as they are.
    """

    def __init__(self, config: ViewConfig, *, real_owners: bool = False) -> None:
        self._config = config
        self._real_owners = real_owners
        self._mount: Mount | None = None
        self._front: Front | None = None
        self._fuse_fd = -1

    async def serve(
        self, fuse_fd: int, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        """Returns when the filesystem is unmounted. The descriptor stays the caller's."""
        with ExitStack() as stack:
            lock = protocol.open_lock(self._config.directory)
            stack.callback(os.close, lock)
            await _acquire(lock)
            listener = stack.enter_context(control.listen(lock))
            self._fuse_fd = os.dup(fuse_fd)
            stack.callback(os.close, self._fuse_fd)
            mount, front = self._load(stack)
            self._start_pyfuse3(mount, front, stack)
            async with trio.open_nursery() as nursery:
                self._mount, self._front = mount, front
                stack.callback(self._detach)
                nursery.start_soon(self._accept, mount, listener, nursery)
                nursery.start_soon(self._follow_outside_edits, mount)
                nursery.start_soon(self._do_chores, mount)
                nursery.start_soon(self._record_checksums, mount)
                if front is not None:
                    nursery.start_soon(self._absorb_when_quiet, mount, front, nursery.cancel_scope)
                task_status.started()
                await pyfuse3.main(max_tasks=1)
                nursery.cancel_scope.cancel()

    async def refresh(self) -> None:
        """Make every outside edit so far show through."""
        if self._mount is not None:
            self._mount.delta.borrowing.forget()
            self._mount.take_in_outside_edits(poll=True)
            await self._mount.bindings.notices.send(self._fuse_fd)

    def touched(self) -> list[bytes]:
        """The paths that commands have changed since the last call."""
        return [] if self._mount is None else self._mount.touched()

    def request_counts(self) -> tuple[int, int] | None:
        """How many requests the fast path has answered and passed on; None if it is off."""
        front = self._front
        return None if front is None else (front.shared.answered, front.shared.forwarded)

    def _detach(self) -> None:
        self._mount = self._front = None

    def _load(self, stack: ExitStack) -> tuple[Mount, Front | None]:
        config = self._config
        delta = Delta(config)
        stack.callback(delta.close)
        delta.store.data.sweep()
        with delta.store.transaction():
            pass  # the fast path starts a new log, so the journal must hold all of the old one
        roots = (b"", *config.outside_roots)
        watches = Watches(config.project, roots)
        stack.callback(watches.close)
        front = Front.load(delta.config, roots, watches.fd, real_owners=self._real_owners)
        mount = Mount(delta, roots, watches, front)
        if front is not None:
            stack.callback(front.close)
        stack.callback(_put_in_order, mount)
        return mount, front

    def _start_pyfuse3(self, mount: Mount, front: Front | None, stack: ExitStack) -> None:
        if front is None:
            requests = os.dup(self._fuse_fd)
            os.set_blocking(requests, True)
        else:
            requests = front.start(self._fuse_fd)
            stack.callback(front.stop)
        operations = Operations(mount, real_owners=self._real_owners)
        pyfuse3.init(operations, f"/dev/fd/{requests}", set())
        stack.callback(pyfuse3.close, unmount=False)  # which closes `requests`

    async def _accept(
        self, mount: Mount, listener: trio.socket.SocketType, nursery: trio.Nursery
    ) -> None:
        while True:
            socket, _ = await listener.accept()
            nursery.start_soon(control.Connection(mount, self._fuse_fd, socket).serve)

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
            await mount.bindings.notices.send(self._fuse_fd)
            while mount.reap(_REAP_PER_STEP):
                await trio.lowlevel.checkpoint()
            if mount.delta.snapshot.moves.provisional:  # no event says when git has finished
                await trio.sleep(_GIT_POLL_SECONDS)
                with suppress(OSError):
                    mount.take_in_outside_edits(poll=False)

    async def _record_checksums(self, mount: Mount) -> None:
        while True:
            await mount.has_unchecked.wait()
            mount.has_unchecked = trio.Event()
            await trio.sleep(_CHECKSUM_PAUSE_SECONDS)
            with suppress(OSError):
                if mount.record_checksums():
                    mount.has_unchecked.set()

    async def _absorb_when_quiet(
        self, mount: Mount, front: Front, serving: trio.CancelScope
    ) -> None:
        while not front.shared.ended:
            await trio.lowlevel.wait_readable(front.quiet_fd)
            os.read(front.quiet_fd, 8)
            with suppress(OSError):  # the records stay in the fast log
                mount.turn(lambda: None)
        serving.cancel()


def _put_in_order(mount: Mount) -> None:
    """Spare the next load a recovery. It does no harm if this fails."""
    with suppress(OSError):
        mount.record_checksums()
        mount.turn(mount.delta.store.mend_journal)


async def _acquire(lock: int) -> None:
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await trio.sleep(0.002)
