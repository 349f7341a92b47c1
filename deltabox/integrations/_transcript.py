"""A command's output for a model: both streams in the order they came, and of a bounded size."""

from codecs import utf_8_decode

from deltabox.sdk.results import CommandResult

MAX_BYTES = 60_000
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_NOT_UTF8 = (
    "\n[deltabox: this is not UTF-8. Each byte that does not decode is shown as \\xNN, so writing "
    "this text to a file would damage it. Edit the text around such bytes, or use a command.]"
)


def spelled(data: bytes) -> str:
    """Decode bytes for a model, with a warning at the end if they are not UTF-8."""
    text = data.decode(errors="backslashreplace")
    return text if text.encode() == data else text + _NOT_UTF8


def whole_characters(start: bytes) -> bytes:
    """The bytes without an incomplete character at their end."""
    return start[: utf_8_decode(start, "ignore", False)[1]]


class Transcript:
    """The start and the end of an output, as the first error and the summary both matter."""

    def __init__(self) -> None:
        self._head = self._tail = b""
        self.dropped = 0

    def add(self, _stream: str, data: bytes) -> None:
        half = MAX_BYTES // 2
        room = half - len(self._head)
        self._head, tail = self._head + data[:room], self._tail + data[room:]
        self._tail = tail[-half:]
        self.dropped += len(tail) - len(self._tail)

    def text(self, result: CommandResult | None = None) -> str:
        head, tail = self._head, self._tail
        if self.dropped:
            head = whole_characters(head) + f"\n[{self.dropped:,} bytes left out]\n".encode()
            tail = tail[:3].lstrip(_CONTINUATION_BYTES) + tail[3:]
        text = spelled(head + tail)
        if result is None:
            return text
        remarks = [*result.denials, result.failure, "timed out" if result.timed_out else None]
        return text + "".join(f"\n[deltabox: {remark}]" for remark in remarks if remark)
