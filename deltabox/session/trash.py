"""A project's trash, which removes a directory of the state without a wait.

The directory is renamed into it first, so a crash leaves nothing half there.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from deltabox.state.files import names_in
from deltabox.state.layout import ProjectPaths
from deltabox.state.locks import unranked_lock
from deltabox_fs.walker import discard

# Up to here, deleting is quicker than starting a process to do it.
SMALL_ENTRIES = 100
SMALL_BYTES = 8 << 20

_later: ContextVar[list[str] | None] = ContextVar("trash_later", default=None)


def move_to_trash(project: ProjectPaths, directory: str) -> str:
    with suppress(FileExistsError):
        os.mkdir(project.file("trash"), 0o700)
    target = project.file("trash", os.urandom(6).hex())
    os.rename(directory, target)
    return target


def dispose(project: ProjectPaths, directory: str) -> None:
    """Make a directory vanish now. Whatever is left of it in the trash, `gc` removes."""
    remove_soon(move_to_trash(project, directory))


def remove_soon(target: str) -> None:
    if (later := _later.get()) is not None:
        later.append(target)
    else:
        delete(target)


@contextmanager
def deferring(later: list[str]) -> Iterator[None]:
    """Delete nothing in the block. The caller gives each of `later` to `delete` in its time."""
    token = _later.set(later)
    try:
        yield
    finally:
        _later.reset(token)


def delete(target: str) -> None:
    with suppress(OSError):
        if _is_small(target):
            _remove(target)
        else:
            _remove_in_background(target)


def empty_trash(project: ProjectPaths) -> None:
    for name in names_in(project.file("trash")):
        _remove(project.file("trash", name))


def disk_usage(directory: str) -> int:
    total = 0
    for parent, directories, files in os.walk(directory):
        directories[:] = [name for name in directories if not os.path.ismount(f"{parent}/{name}")]
        for name in files:
            with suppress(OSError):
                st = os.lstat(os.path.join(parent, name))
                total += st.st_blocks * 512 // max(st.st_nlink, 1)
    return total


def _is_small(directory: str) -> bool:
    entries = size = 0
    unvisited = [directory]
    try:
        while unvisited:
            with os.scandir(unvisited.pop()) as listing:
                for entry in listing:
                    entries += 1
                    if entry.is_dir(follow_symlinks=False):
                        unvisited.append(entry.path)
                    else:
                        size += entry.stat(follow_symlinks=False).st_blocks * 512
                    if entries > SMALL_ENTRIES or size > SMALL_BYTES:
                        return False
    except OSError:
        return False
    return True


def _remove(directory: str) -> None:
    try:
        fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return
    with unranked_lock(fd):  # two removers would trip over each other
        discard(os.fsencode(directory))


def _remove_in_background(directory: str) -> None:
    """Start a remover from a shell that exits at once, so that it leaves no zombie here."""
    import subprocess

    remover = [sys.executable, "-E", "-P", "-m", __spec__.name, directory]
    subprocess.run(
        ["/bin/sh", "-c", '"$@" &', "sh", *remover],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )


if __name__ == "__main__":
    os.nice(10)
    _remove(sys.argv[1])
