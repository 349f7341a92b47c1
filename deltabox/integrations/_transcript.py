"""A command's output for a model: both streams in the order they came, and of a bounded size."""

from deltabox.sdk.results import CommandResult

MAX_BYTES = 60_000


class Transcript:
    """Keeps the start and the end, since the first error and the summary both matter."""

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
        gap = f"\n[{self.dropped:,} bytes left out]\n".encode() if self.dropped else b""
        text = (self._head + gap + self._tail).decode(errors="replace")
        if result is None:
            return text
        remarks = [*result.denials, result.failure, "timed out" if result.timed_out else None]
        return text + "".join(f"\n[deltabox: {remark}]" for remark in remarks if remark)
