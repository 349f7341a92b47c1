"""Keeping the values given with `--env` out of the history, wherever they turn up verbatim."""

import os
import re
from collections.abc import Mapping

# Blanking out every "1" or "on" would hide the text, and keep no secret.
MIN_BYTES = 4
_OWN = ("DELTABOX_CONFLICTS", "DELTABOX_CONFLICTS_JSON")  # the landing loop's


class Redactor:
    def __init__(self, env: Mapping[str, str]) -> None:
        named = {
            os.fsencode(value): b"${%s}" % os.fsencode(name)
            for name, value in env.items()
            if name not in _OWN
        }
        self._names = {value: name for value, name in named.items() if len(value) >= MIN_BYTES}
        values = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, values))) if values else None
        self.longest = len(values[0]) if values else 0

    def whole(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda m: self._names[m[0]], data) if self._pattern else data

    def text(self, text: str) -> str:
        return os.fsdecode(self.whole(os.fsencode(text))) if self._pattern else text

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """For a stream: what is safe to keep, and an end that may be the start of a value."""
        if self._pattern is None:
            return data, b""
        cut = len(data)
        for value in self._names:
            start = max(len(data) - len(value) + 1, 0)
            while (start := data.find(value[:1], start, cut)) >= 0:
                if value.startswith(data[start:]):
                    cut = start
                start += 1
        for match in self._pattern.finditer(data):
            if match.start() < cut < match.end():
                cut = match.start()
        return self.whole(data[:cut]), data[cut:]
