"""The hook through which a helper tells of its commands."""

from typing import NamedTuple, Protocol

from deltabox.runtime.control import RunningCommand
from deltabox.runtime.endings import Ending
from deltabox.runtime.grants import Request


class Ended(NamedTuple):
    time: float
    # Both None if the launcher died before it could tell.
    status: int | None
    ending: Ending | None


class Observer(Protocol):
    """Called in the helper's event loop, which also serves the view, so it must not block.

    `Enclosure.touched` has the paths that commands changed, and
    `Enclosure.sandbox.traffic` the hosts that they were refused.
    """

    def started(self, command: RunningCommand, request: Request) -> None:
        """The command waits for this call, so nothing that it does can come before."""

    def granted(self, command: RunningCommand) -> None:
        """The command is on its way, and no longer waits."""

    def ended(self, command: RunningCommand, ended: Ended) -> None: ...

    def close(self) -> None:
        """The helper is leaving, and the session's directory may be about to go."""
