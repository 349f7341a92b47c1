"""A file's bytes as the page shows them: pages of coloured lines, or an image."""

from collections.abc import Sequence
from typing import TypeAlias

from deltabox.console.highlighter import Colours, Highlighter

PAGE_LINES = 1000
MAX_LINE_CHARACTERS = 5000
MAX_IMAGE_BYTES = 32 << 20
MAGIC_BYTES = 16  # enough for `image_type`

# Formats that hold only pixels. SVG can hold a script, so it is shown as the text that it is.
_IMAGES = {
    (0, b"\x89PNG\r\n\x1a\n"): "image/png",
    (0, b"\xff\xd8\xff"): "image/jpeg",
    (0, b"GIF8"): "image/gif",
    (8, b"WEBPVP8"): "image/webp",
    (4, b"ftypavif"): "image/avif",
    (0, b"\0\0\1\0"): "image/x-icon",
}

Spans: TypeAlias = list[tuple[str, str]]  # text, and its class


def image_type(start: bytes, size: int) -> str | None:
    found = (kind for (at, magic), kind in _IMAGES.items() if start.startswith(magic, at))
    return next(found, None) if size <= MAX_IMAGE_BYTES else None


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


class Painter:
    """Colours the lines of one text."""

    def __init__(self, highlighter: Highlighter, path: str, text: str) -> None:
        self._colours: Colours = highlighter.colours(path, text)

    def spans(self, number: int, line: str) -> Spans:
        """The line, counted from 1, in full unless a last span says how much was cut."""
        runs: Sequence[tuple[int, str]] = ()
        if number <= len(self._colours):
            runs = self._colours[number - 1]
        shown, spans, at = line[:MAX_LINE_CHARACTERS], [], 0
        for length, style in (*runs, (len(shown), "")):
            if part := shown[at : at + length]:
                spans.append((part, style))
            at += length
        if cut := len(line) - len(shown):
            spans.append((f"{cut:,} more characters", "cut"))
        return spans
