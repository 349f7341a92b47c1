"""Unix sockets at paths of any length, and who is at the other end."""

import os
import socket
import struct
import sys
from contextlib import AbstractContextManager, suppress
from functools import cache

from deltabox.state.locks import unranked_lock
from deltabox_isolation.socket_address import short_address


def connect(path: str, *, any_owner: bool = False) -> socket.socket | None:
    """Connect if a process of this user listens there. `any_owner` is for root, to stop it."""
    sock = socket.socket(socket.AF_UNIX)
    try:
        sock.setblocking(True)  # whatever default timeout the host program has set
        with suppress(FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            with short_address(path) as address:
                sock.connect(address)
            if any_owner or _peer(sock)[1] == os.geteuid():
                return sock
    except BaseException:
        sock.close()
        raise
    sock.close()
    return None


def listen(path: str) -> socket.socket:
    """Listen at a path. The caller has made sure that no one else is listening there."""
    with suppress(FileNotFoundError):
        os.unlink(path)
    sock = socket.socket(socket.AF_UNIX)
    with short_address(path) as address:
        sock.bind(address)
    sock.listen(socket.SOMAXCONN)
    return sock


def starting_lock(directory: str) -> AbstractContextManager[None]:
    """The lock under which a directory's listener is started, or its socket removed."""
    return unranked_lock(os.open(directory, os.O_RDONLY))


def peer_pid(sock: socket.socket) -> int:
    """The peer's process id, or 0 if it is outside this process's PID namespace."""
    return _peer(sock)[0]


if sys.platform == "linux":

    def _peer(sock: socket.socket) -> tuple[int, int]:
        credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("iII", credentials)
        return pid, uid

    def is_trusted(sock: socket.socket) -> bool:
        """Whether the peer is this user or root, and is not a confined command.

        With no mount namespace and an older Landlock, a command can connect to any socket by its
        path. What it cannot shed is its seccomp filter.
        """
        pid, uid = _peer(sock)
        try:
            return uid in (0, os.geteuid()) and (not pid or _filters(str(pid)) <= _own_filters())
        except OSError:
            return False

    @cache
    def _own_filters() -> int:
        return _filters("self")

    def _filters(process: str) -> int:
        with open(f"/proc/{process}/status", "rb", buffering=0) as file:
            status = file.readall()
        _, found, rest = status.rpartition(b"\nSeccomp_filters:")
        return int(rest.split(None, 1)[0]) if found else 0

else:

    def _peer(sock: socket.socket) -> tuple[int, int]:
        sol_local, local_peercred, local_peerpid, xucred_bytes = 0, 1, 2, 76
        _, uid = struct.unpack_from("II", sock.getsockopt(sol_local, local_peercred, xucred_bytes))
        try:
            return sock.getsockopt(sol_local, local_peerpid), uid
        except OSError:  # it has hung up already
            return 0, uid

    def is_trusted(sock: socket.socket) -> bool:
        """Whether the peer is this user or root. Seatbelt keeps commands from connecting."""
        return _peer(sock)[1] in (0, os.geteuid())
