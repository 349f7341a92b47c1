"""A command's output in the history: its start and its end, without the values of `--env`."""

import os
import re
from codecs import getincrementaldecoder
from collections.abc import Mapping

from deltabox.history import spool
from deltabox.history.event import DRAINED, OUTPUT, bounded
from deltabox.history.writer import write
from deltabox.state.layout import SessionPaths

# Blanking out every "1" or "on" would hide the text, and keep no secret.
MIN_BYTES = 4
_OWN = ("DELTABOX_CONFLICTS", "DELTABOX_CONFLICTS_JSON")  # the landing loop's


class Redactor:
    """Replaces the values of `--env` with `${NAME}`."""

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
        """Split a stream's data into the redacted part, and an end that may begin a value."""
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


# For each stream of a command.
HEAD_BYTES = 16 << 10
HEAD_EVENTS = 32
TAIL_BYTES = 16 << 10


def output_record(
    session: str, actor: str, command: str, stream: str, text: str, dropped: int
) -> spool.Record:
    return {
        "kind": OUTPUT,
        "session": session,
        "actor": bounded(actor),
        "command": command,
        "status": "running",
        "summary": text,
        "details": {"stream": stream, "dropped": dropped},
    }


class _Stream:
    def __init__(self) -> None:
        self.undecided = b""  # may be the start of a value that must not be stored
        self.room, self.events = HEAD_BYTES, HEAD_EVENTS
        self.tail = b""
        self.dropped = 0
        self.decoder = getincrementaldecoder("utf-8")("replace")


class OutputRecorder:
    """Records the head and the tail of a command's stdout and stderr."""

    def __init__(self, session: SessionPaths, actor: str, command: str, redactor: Redactor) -> None:
        self._session, self._actor, self._command = session, actor, command
        self._redactor = redactor
        self._streams = {"stdout": _Stream(), "stderr": _Stream()}

    def add(self, name: str, data: bytes) -> None:
        stream = self._streams[name]
        data, stream.undecided = self._redactor.split(stream.undecided + data)
        if data and stream.room and stream.events:
            head, data = data[: stream.room], data[stream.room :]
            stream.room, stream.events = stream.room - len(head), stream.events - 1
            self._write(name, stream.decoder.decode(head), 0)
        self._keep(stream, data)

    def close(self) -> None:
        for name, stream in self._streams.items():
            self._keep(stream, self._redactor.whole(stream.undecided))
            if stream.dropped:
                stream.decoder.reset()
            self._write(name, stream.decoder.decode(stream.tail, final=True), stream.dropped)
        write(self._session.project, {"kind": DRAINED, "command": self._command})

    def _keep(self, stream: _Stream, data: bytes) -> None:
        stream.dropped += max(len(stream.tail) + len(data) - TAIL_BYTES, 0)
        stream.tail = (stream.tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]

    def _write(self, name: str, text: str, dropped: int) -> None:
        if text:
            whose = self._session.name, self._actor, self._command
            write(self._session.project, output_record(*whose, name, text, dropped))
