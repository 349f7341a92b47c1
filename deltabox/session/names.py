"""Sessions' names."""

import os

from deltabox.errors import NotFoundError, UsageError
from deltabox.session.registry import left_behind, live_sessions
from deltabox.state.layout import ProjectPaths

DEFAULT = "default"
MAX_LENGTH = 64
_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")


class NoSessionError(NotFoundError):
    """There is no session of that name."""


def is_valid(name: str) -> bool:
    """Whether a name suits both a directory and the git ref `refs/deltabox/NAME/`."""
    return (
        0 < len(name) <= MAX_LENGTH
        and _CHARACTERS.issuperset(name)
        and name[0] not in ".-"
        and ".." not in name
        and not name.endswith((".", ".lock"))
    )


def require_valid(name: str) -> None:
    if not is_valid(name):
        raise UsageError(
            f"'{name[: 2 * MAX_LENGTH]}' cannot be a session's name",
            f"Use up to {MAX_LENGTH} letters, digits, '_', '-' and single dots, starting with a "
            "letter or digit and not ending in '.' or '.lock'.",
        )


def fresh(prefix: str) -> str:
    return f"{prefix[: MAX_LENGTH - 7]}-{os.urandom(3).hex()}"


def unknown(project: ProjectPaths, name: str) -> NoSessionError:
    from difflib import get_close_matches

    known = [session.name for session in live_sessions(project)]
    if close := get_close_matches(name, known, n=1):
        hint = f"Did you mean '{close[0]}'?"
    elif known:
        hint = f"This project's sessions: {', '.join(known[:8])}{', ...' if known[8:] else ''}."
    else:
        hint = f"{project.root} has no sessions. Start one with 'deltabox run -s NAME'."
    if name != DEFAULT and (moved := left_behind(project, likely_only=bool(known))):
        hint += f" But {moved}."
    return NoSessionError(f"there is no session named '{name}'", hint)
