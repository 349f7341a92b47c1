"""How the views store plain data: as msgpack, in which every sequence comes back as a tuple."""

from typing import Any

import msgpack

_WIDE_INTEGER = 1  # an extension type: a program can set a time that 64 bits do not hold


def encode(value: Any) -> bytes:
    data: bytes = msgpack.packb(value, default=_extension, unicode_errors="surrogatepass")
    return data


def decode(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(
        data,
        use_list=False,
        strict_map_key=False,
        unicode_errors="surrogatepass",
        ext_hook=lambda _, digits: int(digits),
    )


def _extension(value: object) -> Any:
    if not isinstance(value, int):
        raise TypeError(f"a {type(value).__name__} cannot be stored")
    return msgpack.ExtType(_WIDE_INTEGER, b"%d" % value)
