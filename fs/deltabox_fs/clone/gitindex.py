"""Carrying git's stat cache over to a copy.

git trusts a file whose inode number and ctime are those in its index. A copy has others, so git
would read every file again. An entry that describes an original exactly is made to describe its
copy, which changes nothing that the index says of content. Any other entry is left as it is.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from deltabox_fs.clone.listing import Entry, Listing
from deltabox_fs.frozen import frozen_by

MAX_BYTES = 256 << 20
# ctime and mtime in seconds and nanoseconds, device, inode, mode, owner, group, size
_STAT = struct.Struct(">10I")
_EXTENDED = 0x40
_WORD = 0xFFFFFFFF
_SECOND = 1_000_000_000

Copies = dict[tuple[int, int, int, int], Entry]


def is_index(path: bytes, entry: Entry | None, outside_roots: tuple[bytes, ...]) -> bool:
    if not path.endswith(b"/index") or entry is None or not entry.is_file:
        return False
    return entry.size <= MAX_BYTES and frozen_by(path, outside_roots) is not None


def copies(originals: Listing, copied: Listing) -> Copies:
    """Each copy under its original's stamp, cut to the width that git records."""
    found = {}
    for directory in originals.packed():
        twins = copied.entries(directory)
        for name, entry in originals.entries(directory).items():
            twin = twins.get(name)
            if twin and entry.ino and (twin.size, twin.mtime_ns) == (entry.size, entry.mtime_ns):
                found[entry.ino & _WORD, entry.size & _WORD, entry.mtime_ns, entry.ctime_ns] = twin
    return found


def rewrite(index: bytes, copied: Copies) -> bool:
    """Adapt an index file that nobody else has yet. Its mtime stays: git distrusts newer files."""
    with suppress(PermissionError), open(index, "r+b") as file:
        st = os.fstat(file.fileno())
        if new := _carried_over(file.read(), copied):
            file.seek(0)
            file.write(new)
            file.flush()
            os.utime(file.fileno(), ns=(st.st_atime_ns, st.st_mtime_ns))
            return True
    return False


def _carried_over(index: bytes, copied: Copies) -> bytes | None:
    """The index for the copy, or None if it needs no change or cannot be read."""
    import hashlib

    for name, width in ("sha1", 20), ("sha256", 32):
        body, checksum = index[:-width], index[-width:]
        if checksum == hashlib.new(name, body).digest():
            break
    else:
        return None
    new = bytearray(body)
    try:
        _retarget(new, list(_entries(body, width)), copied)
    except (ValueError, IndexError, struct.error):
        return None
    return None if new == body else bytes(new) + hashlib.new(name, new).digest()


def _retarget(body: bytearray, offsets: Iterable[int], copied: Copies) -> None:
    owner = os.geteuid(), os.getegid()
    for at in offsets:
        ctime, c_ns, mtime, m_ns, device, ino, mode, _, _, size = _STAT.unpack_from(body, at)
        if twin := copied.get((ino, size, mtime * _SECOND + m_ns, ctime * _SECOND + c_ns)):
            times = (*divmod(twin.ctime_ns, _SECOND), mtime, m_ns)
            _STAT.pack_into(body, at, *times, device, twin.ino & _WORD, mode, *owner, size)


def _entries(body: bytes, id_bytes: int) -> Iterator[int]:
    signature, version, count = struct.unpack_from(">4sII", body)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index of a known version")
    at = 12
    for _ in range(count):
        yield at
        flags = at + _STAT.size + id_bytes
        name = flags + (4 if body[flags] & _EXTENDED else 2)
        if version < 4:
            at += (body.index(0, name) - at + 8) & ~7
            continue
        while body[name] & 0x80:  # how much of the previous name to drop, seven bits a byte
            name += 1
        at = body.index(0, name + 1) + 1
