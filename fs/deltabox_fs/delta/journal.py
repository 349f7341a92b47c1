"""An append-only file of checksummed frames. Appending a frame is the delta's commit point.

The file starts with an end mark, which is moved after each append. So a crash can tear only what
lies beyond the mark, and a fault before it, or a file that does not reach it, is damage.
"""

import os
import struct
from binascii import crc32
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from deltabox_fs.damage import damaged
from deltabox_fs.encoding import decode, encode

MAGIC = b"deltabox journal 2\n"
_MARK = struct.Struct("<QQ")  # the end of the last frame, and its complement
_START = len(MAGIC) + _MARK.size
_HEADER = struct.Struct("<III")  # of a frame: length, its complement, CRC-32 of the body


class Scan(NamedTuple):
    bodies: list[bytes]  # of the frames up to the first that is not whole
    end: int


def scan(data: bytes, offset: int = _START) -> Scan:
    bodies = []
    while offset + _HEADER.size <= len(data):
        length, complement, checksum = _HEADER.unpack_from(data, offset)
        if length ^ complement != 0xFFFFFFFF:
            break
        body = data[offset + _HEADER.size : offset + _HEADER.size + length]
        if len(body) < length or crc32(body) != checksum:
            break
        bodies.append(body)
        offset += _HEADER.size + length
    return Scan(bodies, offset)


def sound_frames(path: bytes) -> Iterator[Any]:
    """Each whole frame of a damaged journal, also those that follow the damage."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        data, offset = file.read(), _START
        while offset < len(data):
            bodies, end = scan(data, offset)
            yield from map(decode, filter(None, bodies))
            offset = end + 1


def image(values: Iterable[Any], rest: bytes = b"") -> bytes:
    """The bytes of a journal that holds these frames."""
    frames = b"".join(map(_frame, values)) + rest
    return _head(_START + len(frames)) + frames


def replace(path: bytes, value: Any, *, durable: bool) -> None:
    """Make `value` the only frame of the journal at `path`, in one step."""
    temporary = path + b".new"
    fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        _write_all(fd, image([value]), 0)
        if durable:
            os.fsync(fd)
        os.rename(temporary, path)
    except OSError:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    finally:
        os.close(fd)


class Journal:
    def __init__(self, path: bytes) -> None:
        self._path = path
        try:
            self._fd = os.open(path, os.O_RDWR)
        except FileNotFoundError:
            raise damaged(path, "it is missing") from None
        self.size = 0

    def read(self) -> list[Any]:
        """Every frame. A torn one beyond the end mark is cut off."""
        with open(self._fd, "rb", closefd=False) as file:
            data = file.read()
        mark = int.from_bytes(data[len(MAGIC) : len(MAGIC) + 8], "little")
        if not data.startswith(_head(mark)):
            raise damaged(self._path, "its header is unreadable" if data else "it is empty")
        if len(data) < mark:
            raise damaged(self._path, f"it is cut short, to {len(data)} of {mark} bytes")
        bodies, self.size = scan(data)
        if self.size < mark or not bodies:
            raise damaged(self._path, f"the record at byte {self.size} fails its checksum")
        if self.size < len(data):
            os.ftruncate(self._fd, self.size)
        return list(map(decode, bodies))

    def append(self, value: Any) -> None:
        frame = _frame(value)
        try:
            _write_all(self._fd, frame, self.size)
        except OSError:
            os.ftruncate(self._fd, self.size)
            raise
        self.size += len(frame)
        with suppress(OSError):  # a whole frame counts, also beyond the mark
            os.pwrite(self._fd, _head(self.size), 0)

    def compact(self, value: Any) -> None:
        replace(self._path, value, durable=True)
        fd = os.open(self._path, os.O_RDWR)
        os.close(self._fd)
        self._fd, self.size = fd, os.fstat(fd).st_size

    def is_current(self) -> bool:
        """Whether no other process has written the journal since this one read it."""
        st = os.stat(self._path)
        return st.st_size == self.size and st.st_ino == os.fstat(self._fd).st_ino

    def was_cut(self) -> bool:
        """Whether the file has become shorter than this process made it."""
        st = os.fstat(self._fd)
        return st.st_size < self.size and os.path.samestat(st, os.stat(self._path))

    def sync(self) -> None:
        os.fsync(self._fd)

    def close(self) -> None:
        os.close(self._fd)


def _head(end: int) -> bytes:
    return MAGIC + _MARK.pack(end, end ^ 0xFFFFFFFFFFFFFFFF)


def _frame(value: Any) -> bytes:
    body = encode(value)
    return _HEADER.pack(len(body), len(body) ^ 0xFFFFFFFF, crc32(body)) + body


def _write_all(fd: int, data: bytes, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(fd, rest, offset)
        rest, offset = rest[written:], offset + written
