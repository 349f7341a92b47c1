"""The server's side of the control socket."""

import marshal
import os
import socket
import traceback
from contextlib import suppress
from typing import Any

import trio

from deltabox_fs.fuse import protocol
from deltabox_fs.fuse.mount import Mount
from deltabox_fs.version import Stale
from deltabox_fs.view import Edit


def listen(directory_fd: int) -> trio.socket.SocketType:
    with suppress(FileNotFoundError):
        os.unlink(b"control", dir_fd=directory_fd)
    listener = socket.socket(socket.AF_UNIX)  # trio's would start a thread to bind
    listener.bind(protocol.socket_address(directory_fd))
    listener.listen(128)
    return trio.socket.from_stdlib_socket(listener)


class Connection:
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
                    answer = self._answer(*marshal.loads(await self._receive(length)))
                    await self._mount.bindings.notices.send(self._fuse_fd)
                    rest = memoryview(protocol.message(answer))
                    while rest:
                        rest = rest[await self._socket.send(rest) :]
        finally:
            if self._has_sealed:
                self._mount.sealers -= 1
                self._mount.has_chores.set()

    def _answer(self, method: str, arguments: dict[str, Any], call: int) -> tuple[bool, Any]:
        mount = self._mount
        if arguments.get("seal") and not self._has_sealed:
            self._has_sealed = True
            mount.sealers += 1
        edits: list[Edit] = []
        if method == "update":
            edits = arguments["edits"] = protocol.unpack_edits(arguments["edits"])

        def work() -> Any:
            with mount.delta.store.once(call) as needed:
                return protocol.invoke(mount.delta, method, arguments) if needed else None

        try:
            return True, protocol.pack_result(method, mount.control(work, edits))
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
