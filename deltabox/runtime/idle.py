"""How long helpers and warm servers stay with nothing to do."""

import os

DEFAULT_SECONDS = 600.0
CHECK_SECONDS = 5.0  # how often one looks whether its directory is still there


def idle_seconds() -> float:
    try:
        seconds = float(os.environ.get("DELTABOX_IDLE_SECONDS", ""))
    except ValueError:
        return DEFAULT_SECONDS
    return seconds if seconds > 0 else DEFAULT_SECONDS
