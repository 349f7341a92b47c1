"""The host's directories, as the fuse view reads them: no symlink is followed."""

import errno
import os
import sys
from contextlib import suppress

from deltabox_fs.casefold import Folding, folding_of
from deltabox_fs.walker import ABSENT, DIRECTORY, Walker

_STEP = DIRECTORY
if sys.platform == "linux":
    _STEP |= os.O_PATH  # which needs no permission to read
_REMEMBERED_LISTINGS = 32


class Host(Walker):
    """A walker that minds case. Close it between operations, as someone may move a directory."""

    def __init__(self, project: bytes) -> None:
        """In `project`, a name finds an entry only as it is listed, even if the disk is lax."""
        self.folding = Folding()
        with suppress(OSError):
            self.folding = folding_of(project)
        super().__init__(self._enter_listed if self.folding else _enter)
        self._lax_root = project if self.folding else None
        self._listings: dict[tuple[int, int], frozenset[str]] = {}  # by inode and ctime

    def locate(self, root: bytes, inner: bytes) -> tuple[int, bytes]:
        at, name = Walker.locate(self, root, inner)
        if inner and root == self._lax_root:
            self._require_listed(at, name)
        return at, name

    def _enter_listed(self, at: int | None, name: bytes) -> int:
        if at is not None and self._root == self._lax_root:
            self._require_listed(at, name)
        return _enter(at, name)

    def _require_listed(self, directory: int, name: bytes) -> None:
        os.lstat(name, dir_fd=directory)
        st = os.fstat(directory)
        key = st.st_ino, st.st_ctime_ns
        if os.fsdecode(name) in self._listings.get(key, ()):
            return
        if len(self._listings) >= _REMEMBERED_LISTINGS:
            self._listings.clear()
        self._listings[key] = frozenset(os.listdir(f"/proc/self/fd/{directory}"))
        if os.fsdecode(name) not in self._listings[key]:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), name)


def _enter(at: int | None, name: bytes) -> int:
    return os.open(name, _STEP, dir_fd=at)


def read_xattrs(where: bytes) -> tuple[tuple[bytes, bytes], ...]:
    """A file's `user.` attributes, read without opening it."""
    if sys.platform != "linux":
        raise NotImplementedError("the fuse view runs on Linux only")
    try:
        names = map(os.fsencode, os.listxattr(where, follow_symlinks=False))
        return tuple(
            (name, os.getxattr(where, name, follow_symlinks=False))
            for name in sorted(names)
            if name.startswith(b"user.")
        )
    except OSError as error:
        if error.errno not in (*ABSENT, errno.EOPNOTSUPP, errno.ENODATA, errno.EACCES):
            raise
        return ()
