"""Events: hints about changed paths. The flags are those of FSEvents."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

MUST_SCAN_SUBDIRS = 0x1
USER_DROPPED = 0x2
KERNEL_DROPPED = 0x4
IDS_WRAPPED = 0x8
HISTORY_DONE = 0x10
ROOT_CHANGED = 0x20

LOST_TRACK = USER_DROPPED | KERNEL_DROPPED | IDS_WRAPPED | ROOT_CHANGED


class Event(NamedTuple):
    path: bytes  # on the host
    flags: int = 0


class Position(NamedTuple):
    """Where to resume: an event id, and the event database in which it means something."""

    database: bytes  # empty if the volume keeps no history
    event_id: int


class Events(Protocol):
    @property
    def resumed(self) -> bool:
        """Whether it replays all that happened after the position that it was opened with."""

    def drain(self) -> tuple[list[Event], Position]:
        """The events delivered since the last call, and where to resume after them."""

    def close(self) -> None: ...


OpenEvents = Callable[[Sequence[bytes], Position | None], Events]
