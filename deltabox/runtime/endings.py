"""How a command came to its end. native/launcher/supervisor.h has the same list."""

from enum import IntEnum

FAILED = 125  # the exit status that says that deltabox failed, not the command


class Ending(IntEnum):
    ENDED_ITSELF = 0
    TIMED_OUT = 1
    CANCELLED = 2
    SESSION_STOPPED = 3
    HELPER_LOST = 4
    NEVER_STARTED = 5
