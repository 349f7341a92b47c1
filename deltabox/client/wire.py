"""Messages on a unix stream socket. native/launcher/wire.c is the other implementation.

A message is a length and then fields, the first of which names its kind. A field is a length, that
many bytes and a NUL. Lengths are 32 bits in the host's order, numbers are decimal text, and a list
is one field of NUL-terminated strings. Descriptors travel with the first byte.
"""

import os
import socket
import struct
from array import array
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

FAILED = 125  # the exit status that says that deltabox failed, not the command
LOCK_HOLDER = "deltabox merge"  # the actor of a command whose caller holds the operation lock


class Ending(IntEnum):
    ENDED_ITSELF = 0
    TIMED_OUT = 1
    CANCELLED = 2
    SESSION_STOPPED = 3
    HELPER_LOST = 4
    NEVER_STARTED = 5


PROTOCOL = b"1"
MAX_MESSAGE_BYTES = 16 << 20

Field = bytes | str | int

_LENGTH = struct.Struct("=I")
_MAX_DESCRIPTORS = 16
_CONTROL_BYTES = socket.CMSG_SPACE(_MAX_DESCRIPTORS * array("i").itemsize)
_NO_SIGNAL: int = getattr(socket, "MSG_NOSIGNAL", 0)
_CLOSE_ON_EXEC: int = getattr(socket, "MSG_CMSG_CLOEXEC", 0)


class Message(NamedTuple):
    kind: str
    fields: list[bytes]
    fds: list[int]  # the receiver's to close


class GarbledError(ConnectionError):
    """The peer does not speak this protocol."""


class TooLargeError(GarbledError):
    """A message is over the limit."""


def pack(*fields: Field) -> bytes:
    encoded = [b"%d" % f if isinstance(f, int) else os.fsencode(f) for f in fields]
    body = b"".join([_LENGTH.pack(len(field)) + field + b"\0" for field in encoded])
    return _LENGTH.pack(len(body)) + body


def take(buffer: bytearray, limit: int = MAX_MESSAGE_BYTES) -> Message | None:
    """Remove the first message from the buffer, if it is all there."""
    if len(buffer) < _LENGTH.size:
        return None
    if len(buffer) < (end := _LENGTH.size + _body_size(buffer, limit)):
        return None
    message = _unpack(bytes(buffer[_LENGTH.size : end]), [])
    del buffer[:end]
    return message


def _body_size(header: bytes | bytearray, limit: int = MAX_MESSAGE_BYTES) -> int:
    size: int = _LENGTH.unpack_from(header)[0]
    if size > limit:
        raise TooLargeError(f"a message of {size} bytes is over the limit")
    return size


def _unpack(body: bytes, fds: list[int]) -> Message:
    fields, end = [], -1
    while (start := end + 1 + _LENGTH.size) < len(body):
        end = start + _LENGTH.unpack_from(body, end + 1)[0]
        fields.append(body[start:end])
    if not fields or end != len(body) - 1:
        raise GarbledError("a message's fields do not add up")
    return Message(fields[0].decode(errors="replace"), fields[1:], fds)


def join(items: Iterable[str | bytes]) -> bytes:
    return b"".join([os.fsencode(item) + b"\0" for item in items])


def split(field: bytes) -> list[str]:
    return os.fsdecode(field).split("\0")[:-1]


def join_environment(environment: Mapping[str, str]) -> bytes:
    return os.fsencode("".join([f"{name}={value}\0" for name, value in environment.items()]))


def split_environment(field: bytes) -> dict[str, str]:
    pairs = (item.partition("=") for item in split(field))
    return {name: value for name, equals, value in pairs if name and equals}


def send_some(sock: socket.socket, data: bytes, fds: Sequence[int] = ()) -> int:
    """Send as much of a packed message as one system call takes. Returns how much."""
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", fds))] if fds else []
    return sock.sendmsg([data], rights, _NO_SIGNAL)


def send(sock: socket.socket, *fields: Field, fds: Sequence[int] = ()) -> None:
    data = pack(*fields)
    if rest := data[send_some(sock, data, fds) :]:
        sock.sendall(rest, _NO_SIGNAL)


def receive(sock: socket.socket) -> Message:
    """Read one message and not a byte more. Raises ConnectionError if the peer is gone."""
    header, control, _, _ = sock.recvmsg(_LENGTH.size, _CONTROL_BYTES, _CLOSE_ON_EXEC)
    fds = [fd for _, _, data in control for fd in array("i", data)]
    try:
        if not _CLOSE_ON_EXEC:
            for fd in fds:
                os.set_inheritable(fd, False)
        header += _read(sock, _LENGTH.size - len(header))
        return _unpack(_read(sock, _body_size(header)), fds)
    except BaseException:
        close_all(fds)
        raise


def _read(sock: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (part := sock.recv(size - len(data))):
            raise ConnectionResetError("the peer closed the connection")
        data += part
    return data


def close_all(fds: Iterable[int]) -> None:
    for fd in fds:
        os.close(fd)
