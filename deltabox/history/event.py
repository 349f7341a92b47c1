"""One entry of a project's history."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from deltabox.results import ListedPath, record_json

MAX_PATHS = 200
MAX_STORED_PATHS = 20_000  # of one event, to be searched
MAX_TEXT = 4096

STARTED, OUTPUT, ENDED = "command.started", "command.output", "command.ended"
AGENT_PROMPT, AGENT_TOOL, AGENT_DONE = "agent.prompt", "agent.tool", "agent.done"
# Records that complete a command's `ended` event, and the bit that says each is to come.
DRAINED, AWAITS_OUTPUT = "drained", 1
WALKED, AWAITS_PATHS = "walked", 2


class Event(NamedTuple):
    """One thing that happened. A command is several: started, any output, and ended."""

    id: int  # later events have higher ids, with gaps
    time: float  # seconds since the epoch
    session: str  # empty for an undo
    actor: str
    kind: str
    status: str  # "ok", "running", how a command went wrong, or the kind of an error
    summary: str  # the command line, message or label; for output, the text itself
    duration: float | None  # seconds, up to `time`
    command: str | None  # the id that a command's events share
    paths: tuple[ListedPath, ...]  # the first 200 of those that it changed
    paths_dropped: int
    details: Mapping[str, Any]

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


def bounded(text: str) -> str:
    """The text cut to MAX_TEXT characters, as valid Unicode."""
    if not text.isascii():
        try:
            text = os.fsencode(text).decode(errors="replace")
        except UnicodeError:
            text = text.encode(errors="replace").decode()
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..."
