"""Sessions that ended by themselves while they held checkpoints. They are kept whole until `gc`."""

import os

from deltabox.session.access import Held
from deltabox.state.files import names_in
from deltabox.state.layout import ProjectPaths, SessionPaths


def retire(held: Held) -> None:
    """The caller holds the session lock exclusively, and has stopped the helper."""
    project = held.paths.project
    os.makedirs(project.file("retired"), 0o700, exist_ok=True)
    os.rename(held.paths.directory, project.file("retired", f"{held.paths.name}@{held.record.id}"))


def retired(project: ProjectPaths, name: str | None = None) -> list[SessionPaths]:
    found = [
        SessionPaths(project, entry.partition("@")[0], project.file("retired", entry))
        for entry in names_in(project.file("retired"))
    ]
    return [session for session in found if name in (None, session.name)]
