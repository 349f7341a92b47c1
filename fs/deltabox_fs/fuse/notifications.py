"""FUSE notifications, which tell the kernel to drop what it has cached.

Writing one can wait, unkillably, for a lock that a command holds until its own request is
answered. If the helper is killed then, only the closing of its FUSE descriptor ends that request,
and a thread that cannot die keeps all of its descriptors open. So they are written by a thread
that has a descriptor table of its own, holding nothing but a second handle on the connection.
"""

import ctypes
import fcntl
import os
import signal
import struct
import threading
from contextlib import suppress

import trio

_INVAL_INODE, _INVAL_ENTRY = 2, 3
_INODE = struct.Struct("<IiQQqq")
_ENTRY = struct.Struct("<IiQQII")
_CLONE_FILES = 0x400
_FUSE_DEV_IOC_CLONE = 0x8004E500
_SIGNALS = signal.valid_signals()

_libc = ctypes.CDLL(None)


class Notifications:
    def __init__(self) -> None:
        self._entries: set[tuple[int, bytes]] = set()
        self._inodes: set[int] = set()
        self._sending = trio.Lock()

    @property
    def pending(self) -> bool:
        return bool(self._entries or self._inodes) or self._sending.locked()

    def drop_entry(self, directory_node: int, name: bytes) -> None:
        self._entries.add((directory_node, name))

    def drop_inode(self, node_id: int) -> None:
        """Drop a node's attributes, and its pages or listing."""
        self._inodes.add(node_id)

    async def send(self, fuse_fd: int) -> None:
        """Send what is queued, and return once the kernel has acted on all of it."""
        if not self.pending:
            return
        async with self._sending:
            if messages := self._take_messages():
                # The kernel may wait here for a request that the event loop has yet to answer.
                await trio.to_thread.run_sync(
                    _write, os.dup(fuse_fd), messages, abandon_on_cancel=True
                )

    def _take_messages(self) -> list[bytes]:
        messages = [
            _ENTRY.pack(_ENTRY.size + len(name) + 1, _INVAL_ENTRY, 0, node, len(name), 0)
            + name
            + b"\0"
            for node, name in self._entries
        ]
        messages += [_INODE.pack(_INODE.size, _INVAL_INODE, 0, node, 0, 0) for node in self._inodes]
        self._entries, self._inodes = set(), set()
        return messages


def _write(fd: int, messages: list[bytes]) -> None:
    thread = threading.Thread(target=_write_apart, args=[fd, messages], daemon=True)
    try:
        thread.start()
        thread.join()
    finally:
        os.close(fd)


def _write_apart(fd: int, messages: list[bytes]) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # their handler writes to a descriptor
    if _libc.unshare(_CLONE_FILES) == 0:
        fd = _second_handle(fd)
        os.closerange(0, fd)
        with suppress(OSError):
            os.closerange(fd + 1, max(map(int, os.listdir("/proc/thread-self/fd"))) + 1)
    for message in messages:
        try:  # noqa: SIM105
            os.write(fd, message)
        except OSError:  # the kernel has forgotten it already, or the mount is gone
            pass


def _second_handle(fd: int) -> int:
    """A second handle on the connection, or `fd`: older kernels give none across namespaces."""
    with suppress(OSError):
        other = os.open("/dev/fuse", os.O_RDWR)
        fcntl.ioctl(other, _FUSE_DEV_IOC_CLONE, struct.pack("I", fd))
        return other
    return fd
