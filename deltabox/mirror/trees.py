"""A session's trees, reached by descriptors and by the view's paths. No link is followed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from deltabox.policy.host import read_regular
from deltabox_fs.git import MAX_CONFIG_BYTES
from deltabox_fs.paths import split_root
from deltabox_fs.walker import DIRECTORY, Walker

_PASS_THROUGH = DIRECTORY | getattr(os, "O_PATH", 0)  # which spares a `fuse` view two requests


class Trees:
    """`roots` has a descriptor for the project, under the empty path, and for each outside root."""

    def __init__(self, roots: Mapping[bytes, int]) -> None:
        self.roots = roots
        self._outside = tuple(root for root in roots if root)

    @contextmanager
    def locate(self, path: bytes) -> Iterator[tuple[int, bytes]]:
        """The directory that holds a path, and its name there."""
        with closing(Walker(self._enter)) as walker:
            yield walker.locate(*self._split(path))

    def lstat(self, path: bytes) -> os.stat_result | None:
        with suppress(OSError), self.locate(path) as (at, name):
            return os.lstat(name, dir_fd=at)
        return None

    def read(self, path: bytes) -> bytes | None:
        with suppress(OSError), self.locate(path) as (at, name):
            return read_regular(name, MAX_CONFIG_BYTES + 1, dir_fd=at)
        return None

    def readlink(self, path: bytes) -> bytes:
        with self.locate(path) as (at, name):
            return os.readlink(name, dir_fd=at)

    def names(self, path: bytes) -> list[bytes]:
        with closing(Walker(self._enter)) as walker:
            return walker.names(*self._split(path))

    def _split(self, path: bytes) -> tuple[bytes, bytes]:
        root, inner = split_root(path, self._outside)
        return root or b".", inner

    def _enter(self, at: int | None, name: bytes) -> int:
        if at is None:
            return os.dup(self.roots[b"" if name == b"." else name])
        return os.open(name, _PASS_THROUGH, dir_fd=at)
