"""Keys that stay outside: put one into a request's head, and keep it out of the reply."""

import base64
import binascii
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote_from_bytes

# A server may store or show any other header or parameter, where the session could read it back.
_CARRIER = rb"[\w-]*(?:auth|key|token|secret|credential|pass|cookie)[\w-]*"
_HEADER = re.compile(rb"(?im)^%s:.*$" % _CARRIER)
_PARAMETER = re.compile(rb"(?i)[?&]%s=[^&\s]*" % _CARRIER)
_BASIC = re.compile(rb"(?i)(?<=basic )[A-Za-z0-9+/=]+")
_ENCODING = re.compile(rb"(?i)\r\naccept-encoding:[^\r]*")


class Exchange:
    """One request and its reply. `values` has the real key for each placeholder."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = {os.fsencode(mark): os.fsencode(value) for mark, value in values.items()}
        self._hidden = set(self._values.values())
        self.held = b""  # the end of the reply so far, if a key may begin there

    def request(self, head: bytes) -> bytes:
        """The head with the keys in it. It asks for no compression, which would hide an echo."""
        first, _, headers = _ENCODING.sub(b"", head).partition(b"\r\n")
        first = _PARAMETER.sub(lambda found: self._filled(found[0], in_url=True), first)
        headers = _HEADER.sub(
            lambda found: _BASIC.sub(self._basic, self._filled(found[0])), headers
        )
        return first + b"\r\nAccept-Encoding: identity\r\n" + headers

    def reply(self, data: bytes) -> bytes:
        """The next piece of the reply, with stars for a key, so that its length stays the same."""
        data = self.held + data
        for key in self._hidden:
            data = data.replace(key, b"*" * len(key))
        starts = (n for key in self._hidden for n in range(len(key)) if data.endswith(key[:n]))
        end = len(data) - max(starts, default=0)
        self.held = data[end:]
        return data[:end]

    def _filled(self, text: bytes, *, in_url: bool = False) -> bytes:
        for mark, value in self._values.items():
            self._hidden.add(key := quote_from_bytes(value, "").encode() if in_url else value)
            text = text.replace(mark, key)
        return text

    def _basic(self, found: re.Match[bytes]) -> bytes:
        with suppress(binascii.Error):
            if (filled := self._filled(plain := base64.b64decode(found[0]))) != plain:
                self._hidden.add(encoded := base64.b64encode(filled))
                return encoded
        return found[0]
