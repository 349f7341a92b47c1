"""Versions as plain tuples, which can be stored and sent."""

from typing import Any

from deltabox_fs.version import Hold, Kind, Stamp, Version

Packed = tuple[Any, ...]

_KINDS = {kind.value: kind for kind in Kind}
_HOLDS = {hold.value: hold for hold in Hold}
_PLAIN = {member: text for table in (_KINDS, _HOLDS) for text, member in table.items()}


def pack(version: Version | None) -> Packed | None:
    if version is None:
        return None
    kind, mode, size, mtime, digest, target, source, hold, stamp, link, xattrs = version
    plain = stamp and tuple(stamp)
    return (
        _PLAIN[kind],
        mode,
        size,
        mtime,
        digest,
        target,
        source,
        _PLAIN[hold],
        plain,
        link,
        xattrs,
    )


def unpack(packed: Packed | None) -> Version | None:
    if packed is None:
        return None
    kind, mode, size, mtime, digest, target, source, hold, plain, link, xattrs = packed
    stamp = plain and Stamp(*plain)
    return Version(
        _KINDS[kind], mode, size, mtime, digest, target, source, _HOLDS[hold], stamp, link, xattrs
    )
