"""Temporary files in the state directory, which no policy can open to a session."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from deltabox.session import registry
from deltabox.state.files import save
from deltabox.state.layout import ProjectPaths, state_directory
from deltabox.store.stage import remove_flat
from deltabox_fs.content import CHUNK
from deltabox_fs.version import Kind, Version


class TempFiles:
    """A temporary directory for bytes on their way into a session, or into a diff.

    They are gathered before any lock is taken, since their sender may be slow or may never finish.
    `gc` removes what a killed process leaves.
    """

    def __init__(self, project: ProjectPaths) -> None:
        registry.register(project)
        self._directory = os.fsencode(project.file("incoming", os.urandom(6).hex()))
        self._count = 0
        os.makedirs(self._directory, 0o700)

    def add(self, chunks: Iterable[bytes], mode: int = 0o644) -> Version:
        self._count += 1
        source = b"%s/%d" % (self._directory, self._count)
        with open(source, "xb") as file:
            size = sum(map(file.write, chunks))
        return Version(Kind.FILE, mode, size, time.time_ns(), source=source, xattrs=())

    def __enter__(self) -> "TempFiles":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(FileNotFoundError):
            remove_flat(self._directory)


@contextmanager
def private_file(directory: str, name: str, content: bytes) -> Iterator[str]:
    """Yield the path of a file that no session can read, and remove it afterwards."""
    registry.check_format(state := state_directory())
    os.makedirs(state, 0o700, exist_ok=True)
    os.makedirs(os.path.join(state, directory), 0o700, exist_ok=True)
    save(path := os.path.join(state, directory, name), content)
    try:
        yield path
    finally:
        with suppress(FileNotFoundError):
            os.unlink(path)


def pieces(file: IO[bytes], at_most: int = sys.maxsize) -> Iterator[bytes]:
    while piece := file.read(min(CHUNK, at_most)):
        at_most -= len(piece)
        yield piece
