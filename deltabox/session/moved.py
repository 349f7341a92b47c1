"""Sessions that a moved project left behind: the state knows a project by its path."""

import os
import shlex
from contextlib import suppress

from deltabox.errors import DeltaboxError
from deltabox.session import registry
from deltabox.state.layout import ProjectPaths

_NAMED = 3


def left_behind(project: ProjectPaths, *, likely_only: bool = False) -> str | None:
    """A sentence on the sessions of paths that this project may have had, and how to reach them.

    A path is likely if its directory had this one's inode or name. Failing that, any path that is
    gone will do: a move to another disk keeps neither.
    """
    with suppress(DeltaboxError, OSError):
        here = os.stat(project.root).st_ino
        likely, gone = [], []
        for other in registry.projects(project.state, with_sessions=True):
            if other.root == project.root:
                continue
            was = registry.recorded_inode(other)
            if os.path.isdir(other.root):
                if was == here != os.stat(other.root).st_ino:
                    likely.append(other)
            elif was == here or os.path.basename(other.root) == os.path.basename(project.root):
                likely.append(other)
            elif not likely_only:
                gone.append(other)
        if found := likely or gone:
            places = "; ".join(map(_sessions_of, found[:_NAMED]))
            move = shlex.join(["mv", project.root, found[0].root])
            return (
                f"if this project was moved, its sessions are kept under its old path: {places}. "
                f"Move it back ({move}), with nothing else there, and commit or abort them"
            )
    return None


def _sessions_of(project: ProjectPaths) -> str:
    return f"{project.root} has {', '.join(each.name for each in registry.live_sessions(project))}"
