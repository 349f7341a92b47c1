"""Copying a whole tree, and keeping its bases on the way."""

import os
import stat
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import BinaryIO

from deltabox_fs.clone.clock import file_time_ns, wait_out
from deltabox_fs.clone.files import copy_file, make_special
from deltabox_fs.clone.listing import Entry, Listing, join
from deltabox_fs.clone.store import PACK_BYTES, SMALL_BYTES, Store
from deltabox_fs.clone.tree import GONE, Tree
from deltabox_fs.content import copy_xattrs

Progress = Callable[[int], None]  # hears how many more entries are done


class Keeper:
    """Fills a new store. `policy(directory)`: None keeps nothing there, True everything."""

    def __init__(self, store: Store, policy: Callable[[bytes], bool | None]) -> None:
        self._store, self.policy = store, policy
        self._offsets: dict[tuple[int, ...], int] = {}
        self._pack: BinaryIO = open(store.pack, "xb", buffering=SMALL_BYTES)  # noqa: SIM115
        self._size = 0

    def keep(self, entry: Entry, source: int, must: bool) -> None:
        fits = entry.size <= SMALL_BYTES and self._size + entry.size <= PACK_BYTES
        if fits and not (must and _has_xattrs(source)):
            data = os.pread(source, entry.size, 0)
            if len(data) == entry.size:
                self._offsets[tuple(entry.stamp)] = self._size
                self._size += self._pack.write(data)
        elif must:
            self._store.keep(entry, source)

    def __enter__(self) -> "Keeper":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._pack.close()
        if failure is None:
            self._store.save_offsets(self._offsets)


class Copier:
    """Copies what `listing` names, and corrects the listing to what was really copied.

    What has vanished, may not be read, or is a socket or a device, is dropped from it and noted in
    `skipped`. With no target it only feeds the keeper.
    """

    def __init__(
        self, source: Tree, listing: Listing, keeper: Keeper | None, progress: Progress | None
    ) -> None:
        self._source, self._listing, self._keeper = source, listing, keeper
        self._progress = progress
        self._first_names: dict[tuple[int, int], bytes] = {}
        self._trusted_before = file_time_ns() - 3_000_000_000
        self.skipped: list[bytes] = []

    def run(self, target: Tree | None) -> None:
        self._target = target
        for root in self._source.roots:
            with ExitStack() as stack:
                source = stack.enter_context(self._source.directory(root))
                copy = stack.enter_context(target.directory(root)) if target else None
                self._directory(root, source, copy, os.fstat(source).st_mode)

    def _directory(self, path: bytes, source: int, copy: int | None, mode: int) -> None:
        must = self._keeper.policy(path) if self._keeper else None
        entries = list(self._listing.entries(path).items())
        for name, entry in entries:
            try:
                copied = self._entry(join(path, name), name, entry, source, copy, must)
            except _Unreadable:
                copied = False
            if not copied:
                self._listing.remove(join(path, name))
                self.skipped.append(join(path, name))
        if copy is not None:
            st = os.fstat(source)
            copy_xattrs(source, copy)
            os.fchmod(copy, stat.S_IMODE(mode))
            os.utime(copy, ns=(st.st_atime_ns, st.st_mtime_ns))
        if self._progress:
            self._progress(len(entries))

    def _entry(
        self, path: bytes, name: bytes, entry: Entry, at: int, copy: int | None, must: bool | None
    ) -> bool:
        if entry.is_file:
            return self._file(path, name, entry, at, copy, must)
        if not stat.S_ISDIR(entry.mode):
            if copy is None:
                return stat.S_ISLNK(entry.mode) or stat.S_ISFIFO(entry.mode)
            return make_special(copy, name, entry)
        with ExitStack() as stack:
            try:
                inner = self._source.enter(stack, at, name)
            except OSError as error:
                raise _unreadable(error) from None
            if copy is not None and self._target is not None:
                os.mkdir(name, 0o700, dir_fd=copy)
                copy = self._target.enter(stack, copy, name)
            self._directory(path, inner, copy, entry.mode)
        return True

    def _file(
        self, path: bytes, name: bytes, listed: Entry, at: int, copy: int | None, must: bool | None
    ) -> bool:
        try:
            source = self._source.open_at(at, name)
        except OSError as error:
            raise _unreadable(error) from None
        try:
            st = os.fstat(source)
            entry = Entry.of(st)
            if not entry.is_file:
                return False
            if entry != listed:
                self._listing.set(path, entry)
            if entry.ctime_ns >= self._trusted_before:
                wait_out(entry.ctime_ns)
            if copy is not None and not (entry.linked and self._link(path, st, copy, name)):
                copy_file(source, copy, name, entry.mode, entry.mtime_ns)
            if self._keeper and must is not None:
                self._keeper.keep(entry, source, must)
        finally:
            os.close(source)
        return True

    def _link(self, path: bytes, st: os.stat_result, copy: int, name: bytes) -> bool:
        """Names that share a file inside the tree share one in the copy."""
        first = self._first_names.setdefault((st.st_dev, st.st_ino), path)
        if first == path or self._target is None:
            return False
        try:
            os.link(self._target.host(first), name, dst_dir_fd=copy)
        except OSError:
            return False
        return True


def _has_xattrs(fd: int) -> bool:
    """The pack has no room for them."""
    try:
        if sys.platform == "linux":
            return any(name.startswith("user.") for name in os.listxattr(fd))
        import xattr

        return bool(xattr.xattr(fd).list())
    except OSError:
        return False


class _Unreadable(Exception):
    """The source is gone or closed to us. Any other failure ends the copy."""


def _unreadable(error: OSError) -> Exception:
    return _Unreadable() if error.errno in GONE or isinstance(error, PermissionError) else error
