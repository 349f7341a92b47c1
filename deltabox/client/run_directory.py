"""A session's run/ directory: the helper's socket, lock and markers, and how long it may idle."""

import os
from contextlib import suppress
from typing import NamedTuple

from deltabox.errors import StateError
from deltabox.state.files import load_json, save_json
from deltabox.state.layout import SessionPaths


class SandboxRecord(NamedTuple):
    """The gaps of the latest helper's sandbox, and where it showed the view."""

    gaps: list[str]
    moved: dict[
        str, str
    ]  # root ("" for the project) or store -> where commands see it, if elsewhere

    def aliases(self, project: str) -> dict[str, str]:
        """The real path of all that commands see elsewhere, by where they see it."""
        return {seen: own or project for own, seen in self.moved.items()}


def socket_path(session: SessionPaths) -> str:
    return session.file("run", "helper.sock")


def lock_path(session: SessionPaths) -> str:
    """The lock that a helper holds from before it listens until it has exited."""
    return session.file("run", "helper.lock")


def mountpoint(session: SessionPaths) -> str:
    return session.file("mount")


def log_path(session: SessionPaths) -> str:
    return session.file("run", "helper.log")


def browser_url_path(session: SessionPaths) -> str:
    """The file with the URL of the latest helper's browser."""
    return session.file("run", "browser.url")


def paused_marker(session: SessionPaths) -> str:
    return session.file("run", "paused")


def active_marker(session: SessionPaths) -> str:
    """The file touched as each command ends, in a session that has a time-to-live."""
    return session.file("run", "active")


def login_marker(session: SessionPaths) -> str:
    """It exists if the helper passes on an agent's refreshed login as each command ends."""
    return session.file("run", "login")


def shown_marker(session: SessionPaths) -> str:
    """It exists while the host is to see the session's tree."""
    return session.file("run", "shown")


def touch(marker: str) -> None:
    fd = os.open(marker, os.O_WRONLY | os.O_CREAT, 0o600)
    os.utime(fd)
    os.close(fd)


def make_run_directory(session: SessionPaths) -> str:
    directory = session.file("run")
    if not os.path.isdir(directory):
        with suppress(FileExistsError):
            os.mkdir(directory, 0o700)
    return directory


def load_sandbox_record(session: SessionPaths) -> SandboxRecord:
    try:
        return SandboxRecord(**load_json(session.file("run", "sandbox.json")))
    except (FileNotFoundError, StateError, TypeError):  # the next helper writes it anew
        return SandboxRecord([], {})


def save_sandbox_record(session: SessionPaths, record: SandboxRecord) -> None:
    if record != load_sandbox_record(session):
        save_json(session.file("run", "sandbox.json"), record._asdict())


DEFAULT_SECONDS = 600.0
CHECK_SECONDS = 5.0  # how often a helper or server checks that its socket is still there


def identity(path: str) -> tuple[int, int] | None:
    """What tells a file from a later one at the same path. None if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def idle_seconds() -> float:
    try:
        seconds = float(os.environ.get("DELTABOX_IDLE_SECONDS", ""))
    except ValueError:
        return DEFAULT_SECONDS
    return seconds if seconds > 0 else DEFAULT_SECONDS
