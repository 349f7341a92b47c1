"""`tree.py`'s operations as the steps that native/init/mounting.c carries out. Pure."""

from typing import NamedTuple

from deltabox_isolation.layout import ancestors
from deltabox_isolation.linux.tree import Operation

_READ_ONLY, _NO_SUID, _NO_DEV = 0x1, 0x2, 0x4
_INERT = _NO_SUID | _NO_DEV


class Step(NamedTuple):
    kind: str  # "tree" copies mounts, "link" makes one, and any other is a filesystem's type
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
