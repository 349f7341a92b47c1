"""Naming a blob, and finding out whether a repository has it.

The `fuse` view asks while a command waits for a file, and dulwich's reader of packs takes 41 ms to
import. Ids are in hex. No object is ever opened.
"""

import hashlib
import mmap
import os
import struct
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress

_PACK_INDEX_HEADER = b"\xfftOc\0\0\0\2"
_IDS_AT = len(_PACK_INDEX_HEADER) + 256 * 4  # after the fan-out table, which ends with the count


def blob_id(chunks: Iterable[bytes], size: int, object_format: str) -> bytes:
    """The id of the blob that holds these chunks, of `size` bytes in all."""
    digest = hashlib.new(object_format, b"blob %d\0" % size, usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest().encode()


def loose_object(stores: Sequence[bytes], object_id: bytes) -> bytes | None:
    """The path of the object's own file, if it has one."""
    paths = (b"/".join((store, object_id[:2], object_id[2:])) for store in stores)
    return next(filter(os.path.exists, paths), None)


def is_packed(stores: Sequence[bytes], object_id: bytes) -> bool:
    binary = bytes.fromhex(object_id.decode())
    for store in stores:
        with suppress(OSError), os.scandir(store + b"/pack") as files:
            if any(f.name.endswith(b".idx") and _lists(f.path, binary) for f in files):
                return True
    return False


def _lists(pack_index: bytes, object_id: bytes) -> bool:
    with (
        suppress(OSError, ValueError, struct.error),  # git is repacking, or the file is damaged
        open(pack_index, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if data[: len(_PACK_INDEX_HEADER)] == _PACK_INDEX_HEADER:
            (count,), width = struct.unpack_from(">I", data, _IDS_AT - 4), len(object_id)

            def id_at(number: int) -> bytes:
                return data[_IDS_AT + number * width : _IDS_AT + (number + 1) * width]

            return id_at(bisect_left(range(count), object_id, key=id_at)) == object_id
    return False
