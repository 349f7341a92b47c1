"""The names of things in the state directory. The launcher computes the same ones in C."""

import os
import sys
from typing import NamedTuple

MIGRATION_MARKER = "migrating"  # beside `format`, while some files may have an older one


def state_directory() -> str:
    if chosen := os.environ.get("DELTABOX_STATE_DIR"):
        return os.path.realpath(chosen)
    parent = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(parent):
        home = os.path.expanduser("~")
        # Not a Mac's usual place, whose space would be in every view's path. Format 1 used it.
        parent = f"{home}/Library/Application Support"
        if sys.platform != "darwin" or not os.path.isdir(f"{parent}/deltabox"):
            parent = os.path.join(home, ".local/state")
    return os.path.realpath(os.path.join(parent, "deltabox"))


def project_key(root: str) -> str:
    """FNV-1a, 64 bits, of the project's real path. `project.json` tells a collision apart."""
    value = 0xCBF29CE484222325
    for byte in os.fsencode(root):
        value = ((value ^ byte) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
    return f"{value:016x}"


class ProjectPaths(NamedTuple):
    root: str  # the project itself, with no symlink in it
    state: str  # the state directory of all projects
    directory: str  # this project's part of it

    @staticmethod
    def of(root: str, state: str | None = None) -> "ProjectPaths":
        state = state or state_directory()
        return ProjectPaths(root, state, os.path.join(state, "projects", project_key(root)))

    def file(self, *names: str) -> str:
        return os.path.join(self.directory, *names)

    def session(self, name: str) -> "SessionPaths":
        return SessionPaths(self, name, self.file("sessions", name))


class SessionPaths(NamedTuple):
    project: ProjectPaths
    name: str
    directory: str

    def file(self, *names: str) -> str:
        return os.path.join(self.directory, *names)
