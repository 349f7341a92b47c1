"""An append-only file of checksummed frames. Appending a frame is the delta's commit point."""

import errno
import marshal
import os
import struct
from binascii import crc32
from contextlib import suppress
from typing import Any

_HEADER = struct.Struct("<III")  # length, its complement, CRC-32 of the body
_MARSHAL_FORMAT = 2  # pinned, so that one Python can read what another wrote


def _frame(value: Any) -> bytes:
    body = marshal.dumps(value, _MARSHAL_FORMAT)
    return _HEADER.pack(len(body), len(body) ^ 0xFFFFFFFF, crc32(body)) + body


def _write_all(fd: int, data: bytes, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(fd, rest, offset)
        rest, offset = rest[written:], offset + written


def replace(path: bytes, value: Any, *, durable: bool) -> None:
    """Make `value` the only frame of the journal at `path`, in one step."""
    temporary = path + b".new"
    fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        _write_all(fd, _frame(value), 0)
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
        self._fd = os.open(path, os.O_RDWR)
        self.size = 0

    def read(self) -> list[Any]:
        """Every frame. A torn last frame is cut off; damage anywhere else raises EUCLEAN."""
        with open(self._fd, "rb", closefd=False) as file:
            data = file.read()
        frames, offset = [], 0
        while offset + _HEADER.size <= len(data):
            length, complement, checksum = _HEADER.unpack_from(data, offset)
            start = offset + _HEADER.size
            if length ^ complement != 0xFFFFFFFF:
                # After a power cut a file can be longer than what was written, and end in zeros.
                if data[start:].strip(b"\0"):
                    raise self._damaged(offset)
                break
            body = data[start : start + length]
            if len(body) < length or crc32(body) != checksum:
                if data[start + length :].strip(b"\0"):
                    raise self._damaged(offset)
                break
            frames.append(marshal.loads(body))
            offset = start + length
        if not frames:
            raise self._damaged(0)
        if offset < len(data):
            os.ftruncate(self._fd, offset)
        self.size = offset
        return frames

    def append(self, value: Any) -> None:
        frame = _frame(value)
        try:
            _write_all(self._fd, frame, self.size)
        except OSError:
            os.ftruncate(self._fd, self.size)
            raise
        self.size += len(frame)

    def compact(self, value: Any) -> None:
        replace(self._path, value, durable=True)
        fd = os.open(self._path, os.O_RDWR)
        os.close(self._fd)
        self._fd, self.size = fd, os.fstat(fd).st_size

    def is_current(self) -> bool:
        """False if another process has written the journal since this one read it."""
        st = os.stat(self._path)
        return st.st_size == self.size and st.st_ino == os.fstat(self._fd).st_ino

    def sync(self) -> None:
        os.fsync(self._fd)

    def close(self) -> None:
        os.close(self._fd)

    def _damaged(self, offset: int) -> OSError:
        why = f"the session's journal is damaged at byte {offset}"
        return OSError(getattr(errno, "EUCLEAN", errno.EIO), why, os.fsdecode(self._path))
