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
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio

_INVAL_INODE, _INVAL_ENTRY, _DELETE = 2, 3, 6
_INODE = struct.Struct("<IiQQqq")
_ENTRY = struct.Struct("<IiQQII")
_DELETION = struct.Struct("<IiQQQII")
_CLONE_FILES = 0x400
_FUSE_DEV_IOC_CLONE = 0x8004E500
_SIGNALS = signal.valid_signals()

_libc = ctypes.CDLL(None)


class Notifications:
    def __init__(self) -> None:
        self._entries: dict[tuple[int, bytes], int] = {}  # with any node that is gone
        self._inodes: set[int] = set()
        self._sending = trio.Lock()

    @property
    def pending(self) -> bool:
        return bool(self._entries or self._inodes) or self._sending.locked()

    def drop_entry(self, directory_node: int, name: bytes, gone: int = 0) -> None:
        """`gone` is the node that has lost its last name there. Its watchers hear of that."""
        self._entries[directory_node, name] = gone or self._entries.get((directory_node, name), 0)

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
                await apart(os.dup(fuse_fd), partial(_write, messages=messages), _second_handle)

    def _take_messages(self) -> list[bytes]:
        messages = []
        for (node, name), gone in self._entries.items():
            layout, code, nodes = _ENTRY, _INVAL_ENTRY, [node]
            if gone:
                layout, code, nodes = _DELETION, _DELETE, [node, gone]
            header = layout.pack(layout.size + len(name) + 1, code, 0, *nodes, len(name), 0)
            messages.append(header + name + b"\0")
        messages += [_INODE.pack(_INODE.size, _INVAL_INODE, 0, node, 0, 0) for node in self._inodes]
        self._entries, self._inodes = {}, set()
        return messages


async def apart(fd: int, work: Callable[[int], None], swap: Callable[[int], int] = int) -> None:
    """Call `work` in a thread that has no descriptor but `swap(fd)`. This closes `fd`."""
    await trio.to_thread.run_sync(_apart, fd, work, swap, abandon_on_cancel=True)


def _apart(fd: int, work: Callable[[int], None], swap: Callable[[int], int]) -> None:
    def alone() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # their handler writes to a descriptor
        kept = fd
        if _libc.unshare(_CLONE_FILES) == 0:
            kept = swap(fd)
            os.closerange(0, kept)
            with suppress(OSError):
                os.closerange(kept + 1, max(map(int, os.listdir("/proc/thread-self/fd"))) + 1)
        work(kept)

    thread = threading.Thread(target=alone, daemon=True)
    try:
        thread.start()
        thread.join()
    finally:
        os.close(fd)


def _write(fd: int, messages: list[bytes]) -> None:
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
