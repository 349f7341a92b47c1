"""The containers of a project's sessions: recording one, forking it, and removing those left over.

A session with no image imports nothing of the engines.
"""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from deltabox.errors import BusyError, DeltaboxError, UsageError
from deltabox.policy.confinement import container_record
from deltabox.policy.model import Policy
from deltabox.state.files import names_in
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.state.record import load_record
from deltabox_fs.kinds import PACKAGES, backend
from deltabox_isolation.errors import IsolationError

if TYPE_CHECKING:
    from deltabox.images.resolve import Image
    from deltabox_isolation.container.record import Container


def find_image(project: ProjectPaths, policy: Policy, view: str | None) -> "Image":
    from deltabox.images.resolve import resolve
    from deltabox_isolation.container.mounts import require_guest

    if view in PACKAGES and not backend(view).private:
        raise UsageError(
            f"the {view} view would mount the project itself in the container",
            "Leave out --view, or --image.",
        )
    require_guest()
    return resolve(project, policy)


def fuse_obstacle(image: "Image", policy: Policy, state: str) -> str | None:
    """Why the engine cannot put a FUSE mount of the caller's into a container, if so."""
    from deltabox_isolation.linux.fuse import find_fusermount

    engine = image.engine
    if policy.docker:
        return "the users of --docker's containers could not read a FUSE mount"
    if sys.platform != "linux" or not engine.acts_as_caller():
        return f"{engine.name} runs as another user or in a virtual machine, out of a mount's reach"
    try:
        find_fusermount()
    except IsolationError as error:
        return error.message
    if (os.geteuid() or engine.name != "podman") and not _is_shared(state):
        return f"{engine.name} may not see new mounts: the state's filesystem is not a shared mount"
    return None


def _is_shared(path: str) -> bool:
    """Whether mounts made below a path reach other mount namespaces, as under systemd."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    fd = os.open(path, os.O_RDONLY)
    try:
        with open(f"/proc/self/fdinfo/{fd}") as facts:
            id = next(line.split()[1] for line in facts if line.startswith("mnt_id:"))
    finally:
        os.close(fd)
    with open("/proc/self/mountinfo", errors="replace") as table:
        return any(line.startswith(f"{id} ") and " shared:" in line for line in table)


def record(session: SessionPaths, id: str, image: "Image") -> "Container":
    from deltabox_isolation.container.record import Container, Record

    engine = image.engine
    made = Record(session.name, engine.name, engine.program, engine.locators, image.id, image.env)
    container = Container(container_record(session.project, id), made)
    container.save()
    return container


def mend(session: SessionPaths, id: str, policy: Policy) -> bool:
    """Make a lost record anew, and take back the container if it is the session's own."""
    if not policy.image or engine_of(session, id):
        return False
    record(session, id, find_image(session.project, policy, None)).adopt()
    return True


def engine_of(session: SessionPaths, id: str) -> str | None:
    from deltabox_isolation.container.record import Container

    with suppress(IsolationError):
        return Container.load(container_record(session.project, id)).engine.name
    return None


def fork(source: SessionPaths, source_id: str, target: SessionPaths, target_id: str) -> None:
    from deltabox.client.control import stop_helper
    from deltabox_isolation.container.record import Container

    container = Container.load(container_record(source.project, source_id))
    if not container.engine.snapshots_while_running and not stop_helper(source, only_if_idle=True):
        raise BusyError(
            f"{container.engine.name} can copy only a stopped container, "
            f"and session '{source.name}' is running commands",
            "Wait until they have ended.",
        )
    container.fork(container_record(target.project, target_id), target.name)


def remove_spent(project: ProjectPaths) -> list[str]:
    """Remove the containers whose sessions have ended. Returns what kept any from that.

    An ended session that `restore` can still reach keeps its record, and gets a new container.
    """
    troubles = []
    for name in names_in(project.file("containers")):
        from deltabox_isolation.container.record import Container

        id = name.removesuffix(".json")
        try:
            if id != name and os.path.exists(path := container_record(project, id)):
                container = Container.load(path)
                session = project.session(container.record.session)
                if not _may_be(session, id):
                    retired = project.file("retired", f"{session.name}@{id}")
                    container.remove(keep_record=os.path.exists(retired))
        except IsolationError as error:
            troubles.append(f"the container deltabox-{id}: {error.message}")
    return troubles


def _may_be(session: SessionPaths, id: str) -> bool:
    """Whether the session of that name has this id, or may: it is starting or damaged."""
    try:
        return load_record(session).id == id
    except (FileNotFoundError, DeltaboxError):
        return os.path.exists(session.directory)
