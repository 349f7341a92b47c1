"""The state directory's format, and the projects and sessions that it holds."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress

from deltabox.errors import DeltaboxError, StateError
from deltabox.state.files import damaged, load_json, names_in, save, save_json
from deltabox.state.layout import MIGRATION_MARKER, ProjectPaths, SessionPaths, project_key
from deltabox.state.record import was_used

FORMAT = 2  # also in native/launcher/state.c
_MOVED_NAMED = 3


def check_format(state: str) -> bool:
    """Whether there is any state yet, migrated if need be. Raises unless it can be used."""
    if _needs_migration(state, found := _stored_format(state)):
        from deltabox.session.migration import migrate

        migrate(state)
    return found is not None


def end_older_release(state: str) -> bool:
    """End the processes that keep the state from being migrated. False if it needs no migration."""
    from deltabox.client.control import stop_all

    if needed := _needs_migration(state, _stored_format(state)):
        stop_all(state)
    return needed


def mend_format(state: str) -> bool:
    """Write the format's number anew if it is lost. Returns whether it was."""
    path = os.path.join(state, "format")
    with suppress(FileNotFoundError), open(path, "rb") as file:
        if file.read(64).strip().isdigit():
            return False
    if not names_in(os.path.join(state, "projects")) and not os.path.exists(path):
        return False
    save(os.path.join(state, MIGRATION_MARKER), b"", durable=True)  # it may have been an older one
    save(path, b"%d\n" % FORMAT, durable=True)
    return True


def _needs_migration(state: str, found: int | None) -> bool:
    return found == 1 or os.access(os.path.join(state, MIGRATION_MARKER), os.F_OK)


def _stored_format(state: str) -> int | None:
    path = os.path.join(state, "format")
    try:
        with open(path, "rb") as file:
            text = file.read(64).strip()
            owner = os.fstat(file.fileno()).st_uid
    except FileNotFoundError:
        return FORMAT if mend_format(state) else None
    if owner != os.geteuid():
        raise StateError(
            f"the state directory {state} belongs to another user",
            "Run deltabox as that user, or set DELTABOX_STATE_DIR to a directory of your own.",
        )
    if not text.isdigit():
        raise damaged(path, "it does not hold a number")
    if not 1 <= int(text) <= FORMAT:
        raise StateError(
            f"the state in {state} has format {int(text)}, and this release knows format {FORMAT}",
            "Nothing was changed. Upgrade deltabox, or set DELTABOX_STATE_DIR to a new directory.",
        )
    return int(text)


def has_state(project: ProjectPaths) -> bool:
    """Whether the project has state. Raises StateError if this release cannot use it."""
    if _is_registered(project):
        return True
    if found := os.path.isdir(project.file("sessions")):
        with suppress(OSError):
            register(project)
    return found


def _is_registered(project: ProjectPaths) -> bool:
    """Whether the project has a sound record. A damaged one can be written anew."""
    if not check_format(project.state):
        return False
    root = _recorded_root(project.directory)
    if root not in (None, project.root):
        raise StateError(
            f"the state in {project.directory} belongs to another project, {root}",
            "Set DELTABOX_STATE_DIR to another directory for this project.",
        )
    return root is not None


def register(project: ProjectPaths) -> None:
    """Make the project's part of the state. Every racer writes the same, so it needs no lock."""
    if _is_registered(project):
        return
    if not check_format(project.state):
        os.makedirs(project.state, 0o700, exist_ok=True)
        os.chmod(project.state, 0o700)
        save(os.path.join(project.state, "format"), b"%d\n" % FORMAT, durable=True)
    os.makedirs(project.file("sessions"), 0o700, exist_ok=True)
    record = {"root": project.root, "inode": os.stat(project.root).st_ino}
    save_json(project.file("project.json"), record, durable=True)


def projects(state: str, *, with_sessions: bool = False) -> Iterator[ProjectPaths]:
    """The registered projects. One whose record is damaged is listed again once it is used."""
    if not check_format(state):
        return
    parent = os.path.join(state, "projects")
    for key in names_in(parent):
        directory = os.path.join(parent, key)
        if with_sessions and not names_in(os.path.join(directory, "sessions")):
            continue
        if (root := _recorded_root(directory)) is not None:
            yield ProjectPaths(root, state, directory)


def session_directories(project: ProjectPaths) -> list[SessionPaths]:
    """The project's sessions, and also those that are being started or failed to."""
    return [project.session(name) for name in names_in(project.file("sessions"))]


def exists(session: SessionPaths) -> bool:
    return os.path.exists(session.file("session.json")) or was_used(session)


def live_sessions(project: ProjectPaths) -> list[SessionPaths]:
    return [session for session in session_directories(project) if exists(session)]


def _recorded_root(directory: str) -> str | None:
    try:
        root = load_json(os.path.join(directory, "project.json")).get("root")
    except (FileNotFoundError, NotADirectoryError, StateError):
        return None
    is_sound = isinstance(root, str) and project_key(root) == os.path.basename(directory)
    return root if is_sound else None


def left_behind(project: ProjectPaths, *, likely_only: bool = False) -> str | None:
    """A sentence on the sessions of paths that this project may have had, and how to reach them.

    The state knows a project by its path. An old one is likely if its directory had this one's
    inode or name. Failing that, any path that is gone will do: another disk keeps neither.
    """
    with suppress(DeltaboxError, OSError):
        here = os.stat(project.root).st_ino
        likely, gone = [], []
        for other in projects(project.state, with_sessions=True):
            if other.root == project.root:
                continue
            was = load_json(other.file("project.json")).get("inode")  # format 1 has none
            if os.path.isdir(other.root):
                if was == here != os.stat(other.root).st_ino:
                    likely.append(other)
            elif was == here or os.path.basename(other.root) == os.path.basename(project.root):
                likely.append(other)
            elif not likely_only:
                gone.append(other)
        if found := likely or gone:
            places = "; ".join(
                f"{old.root} has {', '.join(each.name for each in live_sessions(old))}"
                for old in found[:_MOVED_NAMED]
            )
            move = shlex.join(["mv", project.root, found[0].root])
            return (
                f"if this project was moved, its sessions are kept under its old path: {places}. "
                f"Move it back ({move}), with nothing else there, and commit or abort them"
            )
    return None
