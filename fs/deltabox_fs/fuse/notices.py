"""Telling the kernel to drop what it has cached."""

import os
import struct

import trio

_INVAL_INODE, _INVAL_ENTRY = 2, 3
_INODE = struct.Struct("<IiQQqq")
_ENTRY = struct.Struct("<IiQQII")


class Notices:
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
        """Its attributes, and its pages or listing."""
        self._inodes.add(node_id)

    async def send(self, fuse_fd: int) -> None:
        """Returns once the kernel has acted on every notice given so far."""
        if not self.pending:
            return
        async with self._sending:
            entries, self._entries = self._entries, set()
            inodes, self._inodes = self._inodes, set()
            # The kernel may wait here for a request that the event loop has yet to answer.
            await trio.to_thread.run_sync(
                _write, os.dup(fuse_fd), entries, inodes, abandon_on_cancel=True
            )


def _write(fd: int, entries: set[tuple[int, bytes]], inodes: set[int]) -> None:
    messages = [
        _ENTRY.pack(_ENTRY.size + len(name) + 1, _INVAL_ENTRY, 0, node, len(name), 0) + name + b"\0"
        for node, name in entries
    ]
    messages += [_INODE.pack(_INODE.size, _INVAL_INODE, 0, node, 0, 0) for node in inodes]
    for message in messages:
        try:  # noqa: SIM105
            os.write(fd, message)
        except OSError:  # the kernel has forgotten it already, or the mount is gone
            pass
    os.close(fd)
