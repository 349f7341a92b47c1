"""The project's root directory: where it is, and whether it can be one."""

import os

from deltabox.errors import DeltaboxError, UsageError
from deltabox.policy.host import within
from deltabox_fs.git.directories import top_level


def current_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise DeltaboxError(
            "the current directory no longer exists",
            "Change to the project's directory, or name it with --project.",
        ) from None


def find_root() -> str:
    """The git top level at or above the current directory, else that directory."""
    start = os.path.realpath(current_directory())
    return top_level(start) or start


def require_directory(root: str) -> None:
    if not os.path.isdir(root):
        trouble = "is not a directory" if os.path.lexists(root) else "does not exist"
        raise DeltaboxError(
            f"the project {root} {trouble}",
            "Check the path. If it has moved, move it back: its sessions are kept.",
        )


def require_suitable(root: str, state: str) -> None:
    """Refuse a project in which a command could reach the user's home or deltabox's state."""
    require_directory(root)
    if within(os.path.realpath(os.path.expanduser("~")), root):
        raise UsageError(
            f"{root} cannot be a project: it holds your home directory",
            "Change to the project's own directory, or name it with --project.",
        )
    if within(state, root) or within(root, state):
        raise UsageError(
            f"{root} cannot be a project: it overlaps the state directory {state}",
            "Set DELTABOX_STATE_DIR to a directory outside the project.",
        )
