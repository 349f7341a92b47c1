"""The one encoding of what the views store and send: msgpack. Sequences come back as tuples."""

from typing import Any

import msgpack

from deltabox_fs.version import Hold, Kind, Stamp, Version

_KINDS = {kind.value: kind for kind in Kind}
_HOLDS = {hold.value: hold for hold in Hold}
_WIDE_INTEGER = 1  # an extension type: a program can set a time that 64 bits do not hold


def encode(value: Any) -> bytes:
    data: bytes = msgpack.packb(value, default=_extension, unicode_errors="surrogatepass")
    return data


def decode(data: bytes | bytearray | memoryview) -> Any:
    return msgpack.unpackb(
        data,
        use_list=False,
        strict_map_key=False,
        unicode_errors="surrogatepass",
        ext_hook=lambda _, digits: int(digits),
    )


def as_version(fields: tuple[Any, ...] | None) -> Version | None:
    """The version that was encoded as these fields."""
    if fields is None:
        return None
    kind, mode, size, mtime, digest, target, source, hold, plain, link, xattrs = fields
    stamp = plain and Stamp(*plain)
    return Version(
        _KINDS[kind], mode, size, mtime, digest, target, source, _HOLDS[hold], stamp, link, xattrs
    )


def _extension(value: object) -> Any:
    if not isinstance(value, int):
        raise TypeError(f"a {type(value).__name__} cannot be stored")
    return msgpack.ExtType(_WIDE_INTEGER, b"%d" % value)
