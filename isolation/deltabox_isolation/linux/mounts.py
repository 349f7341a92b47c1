"""The root that commands see, as mount steps that native/init/mounting.c carries out. Pure.

The root starts empty and gets only what may be read. Landlock alone would leave modes, times,
xattrs and, on most kernels, unix sockets open; what is not mounted cannot be named at all.
"""

from typing import Literal, NamedTuple

from deltabox_isolation.layout import Grant, Layout, ancestors, enclosing, is_within, pinned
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


_READ_ONLY, _NO_SUID, _NO_DEV = 0x1, 0x2, 0x4
_INERT = _NO_SUID | _NO_DEV


class Step(NamedTuple):
    # "tree" copies mounts of the host, "kept" those of the first root, and "link" makes a link.
    # Any other is a filesystem's type.
    kind: str
    source: str  # a path, or a new filesystem's options
    attributes: int
    # The step for the nearest mount above, and the way down from there. A way from the root could
    # be led astray by a command of another session, which shares the private HOME.
    base: int
    way: str
    is_dir: bool
    clear_way: bool
    seal: bool  # it becomes read-only once the deeper steps are done


def render_steps(operations: list[Operation]) -> dict[str, Step]:
    """Each path's step, in order. The first is the root's."""
    if operations[0].path != "/":
        operations = [Operation("empty", "/"), *operations]
    mounts: dict[str, int] = {}
    steps = {}
    for number, operation in enumerate(operations):
        path = operation.path
        above = next((each for each in ancestors(path) if each in mounts), "/")
        steps[path] = Step(
            *_mount(operation),
            base=mounts.get(above, 0),
            way=path[len(above) :].lstrip("/"),
            is_dir=operation.is_dir,
            clear_way=operation.clear_way,
            seal=operation.kind == "empty",
        )
        if operation.kind != "link":
            mounts[path] = number
    return steps


def _mount(operation: Operation) -> tuple[str, str, int]:
    access = 0 if operation.writable else _READ_ONLY
    match operation.kind:
        case "link":
            return "link", operation.source, 0
        case "empty":
            return "tmpfs", "mode=755", _INERT
        case "shm":
            return "tmpfs", f"mode=1777,size={operation.size or '50%'}", _INERT
        case "devpts":
            return "devpts", "mode=620,ptmxmode=666", _NO_SUID
        case "proc":
            return "proc", "", _INERT | access
        case "mask":
            return "tree", "/dev/null", _INERT | access
        case "own":
            return "tree", operation.source, _INERT | access
    return "tree", operation.source, _NO_SUID | access
