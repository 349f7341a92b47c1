"""The facilities that this host has. Each is tried, not assumed."""

import os
import platform
import shutil
import subprocess
import tempfile
from typing import Any, NamedTuple

from deltabox._version import __version__
from deltabox.policy.host import git_program
from deltabox.sdk.failures import EXPLAINABLE, explained
from deltabox.session.registry import check_format
from deltabox.state.layout import state_directory
from deltabox.text import format_size
from deltabox_fs.fuse import library
from deltabox_fs.git.directories import top_level
from deltabox_fs.kinds import private_views
from deltabox_isolation.facility import Facility
from deltabox_isolation.probe import probe

_CONFINES_WRITES = ("namespaces", "landlock", "seatbelt")
_ESSENTIAL = ("state", "launcher")


class Diagnosis(NamedTuple):
    version: str
    platform: str
    view: str  # what a new session gets
    facilities: list[Facility]

    @property
    def usable(self) -> bool:
        """Whether a command can run at all."""
        have = {facility.id for facility in self.facilities if facility.available}
        return have.issuperset(_ESSENTIAL) and not have.isdisjoint(_CONFINES_WRITES)

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "facilities": [each.to_json() for each in self.facilities]}


def diagnose() -> Diagnosis:
    facilities = [*map(_with_its_library, probe()), _launcher(), _state(), _git()]
    has_fuse = any(each.id == "fuse" and each.available for each in facilities)
    host = f"{platform.system()} {platform.release()} {platform.machine()}"
    return Diagnosis(
        __version__,
        f"Python {platform.python_version()}, {host}",
        next(private_views(can_mount=has_fuse)).kind,
        facilities,
    )


def _with_its_library(facility: Facility) -> Facility:
    if facility.id != "fuse" or not facility.available:
        return facility
    obstacle = library.obstacle(os.path.join(state_directory(), "servers"), cached=False)
    return facility if obstacle is None else Facility("fuse", False, obstacle, library.REMEDY)


def _launcher() -> Facility:
    from deltabox.client.spawn import LAUNCHER

    if os.access(LAUNCHER, os.X_OK):
        return Facility("launcher", True, LAUNCHER)
    remedy = "Reinstall deltabox with a C compiler on PATH, or run 'make -C native' in a checkout."
    return Facility("launcher", False, f"{LAUNCHER} is missing", remedy)


def _state() -> Facility:
    state = existing = state_directory()
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    try:
        check_format(state)
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"x")
    except EXPLAINABLE as failure:
        error = explained(failure)
        return Facility("state", False, error.message, error.hint or "Set DELTABOX_STATE_DIR.")
    return Facility("state", True, f"{state}, {format_size(shutil.disk_usage(existing).free)} free")


def _git() -> Facility:
    try:
        git = git_program(top_level(os.getcwd()) or os.devnull)
        found = subprocess.run([git, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return Facility("git", False, "not on PATH", "Install git, to work in git repositories.")
    return Facility("git", True, found.stdout.strip())
