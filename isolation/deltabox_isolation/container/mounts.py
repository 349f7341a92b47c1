"""What of the host a container is given: its mounts, and the directory with the guest in it."""

import os
import shutil
from contextlib import suppress

from deltabox_isolation import system
from deltabox_isolation.confinement import Bind, Confinement
from deltabox_isolation.container.engines import Mount
from deltabox_isolation.errors import IsolationError
from deltabox_isolation.layout import is_within, lay_out

BUILT_GUEST = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_native", "guest")
TOOLS = "/run/deltabox"
GUEST = f"{TOOLS}/guest"
LIVE = "/run/deltabox-live"  # a tmpfs, for sockets
INSIDE_SOCKET = f"{LIVE}/socket"


def find_mounts(confinement: Confinement) -> list[Mount]:
    """The container's mounts, each after those above it."""
    own = [bind for bind in confinement.binds if not is_within(bind.target, TOOLS)]
    mounts = {bind.target: Mount(bind.source, bind.target, bind.writable) for bind in own}
    mounts[TOOLS] = Mount(_tools(confinement), TOOLS, False)
    listed = confinement._replace(binds=(), deny=(), sockets=())
    safe = {grant.path for grant in lay_out(listed, (), ()).grants}
    closed = [
        *confinement.deny,
        *system.linux_secrets(),
        *(bind.target for bind in own if bind.view),
    ]
    for path in (*confinement.read, *confinement.write):
        if (real := os.path.realpath(path)) not in safe:
            continue
        if held := next((each for each in closed if is_within(os.path.realpath(each), real)), None):
            raise IsolationError(
                f"a container cannot be given {path}, because that holds {held}",
                "Name the directories in it that the session needs.",
            )
        if not any(bind.view and is_within(path, bind.target) for bind in own):
            mounts[path] = Mount(real, path, path in confinement.write)
    return [mounts[target] for target in sorted(mounts)]


def make_mount_points(mounts: list[Mount], confinement: Confinement) -> None:
    """Make those that lie in the private HOME or /tmp, or a rootful engine would, as root."""
    private = {bind.target for bind in confinement.binds if not bind.view}
    for number, mount in enumerate(mounts):
        above = [each for each in mounts[:number] if is_within(mount.target, each.target)]
        if above and above[-1].target in private:
            names = os.path.relpath(mount.target, above[-1].target).split("/")
            fuse = confinement.fuse and is_within(mount.source, confinement.fuse.mountpoint)
            _make_way(above[-1].source, names, is_dir=bool(fuse) or os.path.isdir(mount.source))


def _make_way(top: str, names: list[str], *, is_dir: bool) -> None:
    """Commands write here, so follow no link, and move aside what they have left in the way."""
    parent = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for left, name in zip(range(len(names), 0, -1), names, strict=True):
            wants_file = left == 1 and not is_dir
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            flags |= os.O_CREAT if wants_file else os.O_DIRECTORY
            for last_try in (False, True):
                with suppress(FileExistsError):
                    if not wants_file:
                        os.mkdir(name, 0o755, dir_fd=parent)
                try:
                    below = os.open(name, flags, 0o644, dir_fd=parent)
                    break
                except OSError:
                    if last_try:
                        raise
                    aside = f"{name[:200]}.displaced-{os.urandom(4).hex()}"
                    os.rename(name, aside, src_dir_fd=parent, dst_dir_fd=parent)
            os.close(parent)
            parent = below
    finally:
        os.close(parent)


def install_tools(confinement: Confinement) -> None:
    """Gather deltabox's own files in one directory, since not every engine can mount a file."""
    os.makedirs(tools := _tools(confinement), 0o755, exist_ok=True)
    _install_guest(os.path.join(tools, "guest"))
    for bind in confinement.binds:
        if is_within(bind.target, TOOLS) and not bind.sockets:
            _share(bind.source, tools + bind.target.removeprefix(TOOLS))


def inside_directory(confinement: Confinement) -> Bind | None:
    """The directory of the verbs inside a session."""
    return next((b for b in confinement.binds if b.sockets and is_within(b.target, TOOLS)), None)


def mirror_inside(confinement: Confinement) -> None:
    """Bring the container's copy of that directory up to date.

    Its own program may be a Mac's, and no socket crosses into a virtual machine. So the guest takes
    the place of both.
    """
    if (bind := inside_directory(confinement)) is None:
        return
    links = {"deltabox": GUEST, "socket": INSIDE_SOCKET}
    top = _tools(confinement) + bind.target.removeprefix(TOOLS)
    for directory, _, names in os.walk(bind.source):
        os.makedirs(copy := top + directory.removeprefix(bind.source), 0o755, exist_ok=True)
        for name in set(names) - links.keys():
            _share(os.path.join(directory, name), os.path.join(copy, name))
    for name, target in links.items():
        with suppress(FileExistsError):
            os.symlink(target, os.path.join(top, name))


def _share(source: str, place: str) -> None:
    """By a hard link if possible, so that what is written to the file later shows."""
    with suppress(FileNotFoundError):
        if os.path.samefile(source, place):
            return
        os.unlink(place)
    try:
        os.link(source, place)
    except OSError:
        shutil.copy(source, place)


def _install_guest(place: str) -> None:
    require_guest()
    with suppress(FileNotFoundError):
        if os.stat(place).st_mtime_ns == os.stat(BUILT_GUEST).st_mtime_ns:
            return
    os.rename(shutil.copy2(BUILT_GUEST, f"{place}.new"), place)


def require_guest() -> None:
    if not os.path.exists(BUILT_GUEST):
        raise IsolationError(
            f"deltabox was built without the program that runs in a container, {BUILT_GUEST}",
            "Install a static C library (glibc-static), or zig on a Mac, and then deltabox again.",
        )


def _tools(confinement: Confinement) -> str:
    return os.path.join(confinement.directory, "tools")
