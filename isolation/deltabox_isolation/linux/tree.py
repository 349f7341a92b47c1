"""The root that commands see, as a list of operations. Pure: `mounting.py` carries them out.

The root starts empty and gets only what may be read. Landlock alone would leave modes, times,
xattrs and, on most kernels, unix sockets open; what is not mounted cannot be named at all.
"""

from typing import Literal, NamedTuple

from deltabox_isolation.layout import Grant, Layout, enclosing, is_within, pinned
from deltabox_isolation.system import LINUX_DEVICES

Kind = Literal[
    "host",  # a file or tree of the host, at its own path
    "own",  # one of deltabox's, from `source`
    "device",
    "empty",  # an empty directory that can hold deeper operations, and is then made read-only
    "mask",  # a file that cannot be opened
    "shm",  # of `size` bytes, if that is given
    "proc",
    "devpts",
    "link",  # a symbolic link to `source`
]


class Operation(NamedTuple):
    kind: Kind
    path: str
    source: str = ""
    writable: bool = False
    is_dir: bool = True
    # The way to `path` leads through a directory that commands write, such as the private HOME.
    # What one of them left in the way, such as a link, is moved aside and never followed.
    clear_way: bool = False
    size: int | None = None


_DEV_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
    # /dev/pts is the session's own, so the caller's terminal is not in it. glibc's ttyname then
    # searches /dev, following links but skipping the three above, and finds one of these.
    "/dev/terminal0": "/proc/self/fd/0",
    "/dev/terminal1": "/proc/self/fd/1",
    "/dev/terminal2": "/proc/self/fd/2",
}


def render_tree(layout: Layout, *, as_root: bool, shm_bytes: int | None) -> list[Operation]:
    """Operations in the order to apply them, each after those for the paths above it."""
    fixed = [
        Operation("empty", "/dev"),
        Operation("devpts", "/dev/pts", writable=True),
        Operation("shm", "/dev/shm", writable=True, size=shm_bytes),
        # Root owns /proc/sys and /proc/sysrq-trigger, and needs no capability to write them.
        Operation("proc", "/proc", writable=not as_root),
        *(Operation("device", path, path, is_dir=False) for path in LINUX_DEVICES),
        *(Operation("link", path, target) for path, target in _DEV_LINKS.items()),
    ]
    operations = {operation.path: operation for operation in fixed}
    grants = {
        grant.path: grant for grant in layout.grants if not is_within(grant.path, "/proc")
    } | {path: Grant(path, "deny") for path in operations}

    for path, grant in grants.items():
        if path not in operations and (operation := _render(grant, enclosing(path, grants))):
            operations[path] = operation
    for path in pinned(layout):  # a mount point cannot be renamed
        operations.setdefault(path, Operation("host", path, path, writable=True))
    for path, target in layout.links:
        above = enclosing(path, grants)
        if not _shows_host(above) and not is_within(path, "/proc"):
            operations.setdefault(path, Operation("link", path, target, clear_way=_is_own(above)))
    return [operations[path] for path in sorted(operations)]


def _render(grant: Grant, above: Grant | None) -> Operation | None:
    path, is_dir = grant.path, grant.is_dir
    if grant.bind:
        return Operation(
            "own", path, grant.bind.source, grant.bind.writable, is_dir, _is_own(above)
        )
    if grant.access in ("deny", "secret"):
        if not _shows_host(above):
            return None
        return Operation("empty" if is_dir else "mask", path, is_dir=is_dir)
    if above and above.access == grant.access:
        return None
    return Operation("host", path, path, grant.access == "write", is_dir, _is_own(above))


def _shows_host(grant: Grant | None) -> bool:
    return grant is not None and grant.access in ("read", "write", "socket")


def _is_own(grant: Grant | None) -> bool:
    return bool(grant and grant.bind and not grant.bind.view)
