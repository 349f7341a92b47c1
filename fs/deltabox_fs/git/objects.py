"""Naming a blob, and finding out whether a repository has it. No object is ever opened."""

import hashlib
import mmap
import os
import struct
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress

_PACK_INDEX_HEADER = b"\xfftOc\0\0\0\2"
_IDS_AT = len(_PACK_INDEX_HEADER) + 256 * 4  # after the fan-out table, which ends with the count


def blob_id(content: bytes, hash_name: str) -> bytes:
    digest = hashlib.new(hash_name, b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.digest()


def loose_object(stores: Sequence[bytes], object_id: bytes) -> bytes | None:
    """The path of the object's own file, if it has one."""
    name = object_id.hex().encode()
    return next(filter(os.path.exists, (b"/".join((s, name[:2], name[2:])) for s in stores)), None)


def is_packed(stores: Sequence[bytes], object_id: bytes) -> bool:
    for store in stores:
        with suppress(OSError), os.scandir(store + b"/pack") as files:
            if any(f.name.endswith(b".idx") and _lists(f.path, object_id) for f in files):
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
