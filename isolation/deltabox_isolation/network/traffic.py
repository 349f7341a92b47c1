"""The record of what the proxy allowed and refused: a line of JSON for each request.

It is a file, so that any process can read it. It is started afresh at MAX_BYTES, and the last full
one is kept, so a session that asks without end cannot fill the disk.
"""

import contextlib
import json
import os
import time
from typing import NamedTuple

MAX_BYTES = 1 << 20


class Visit(NamedTuple):
    host: str
    port: int
    # Why it was refused: "unlisted", "denied", or "private" for a name that leads to `address`.
    reason: str | None
    time: float  # of the last such request
    address: str | None = None
    requests: int = 1


class Traffic:
    def __init__(self, directory: str) -> None:
        """Use the record in a confinement's directory."""
        self._path = os.path.join(directory, "network.jsonl")

    def record(self, host: str, port: int, reason: str | None, address: str | None = None) -> None:
        line = json.dumps([host, port, reason, time.time(), address])
        # A full disk must not take the network away as well.
        with contextlib.suppress(OSError), open(self._path, "a") as file:
            print(line, file=file)
            if file.tell() > MAX_BYTES:
                os.replace(self._path, f"{self._path}.old")

    def visits(self, since: float = 0) -> list[Visit]:
        """A visit for each host, port and outcome, in the order they were first seen."""
        merged: dict[tuple[str, int, str | None], Visit] = {}
        for path in (f"{self._path}.old", self._path):
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                for line in file:
                    with contextlib.suppress(ValueError, TypeError):  # a torn line
                        visit = Visit(*json.loads(line))
                        if visit.time >= since:
                            key = visit.host, visit.port, visit.reason
                            before = merged[key].requests if key in merged else 0
                            merged[key] = visit._replace(requests=before + 1)
        return list(merged.values())

    def refused_since(self, moment: float) -> list[Visit]:
        return [visit for visit in self.visits(moment) if visit.reason]
