"""The trees of the clone and direct views and their stat walk, which follow no symlink.

native/tree walks several times faster, and Python walks whatever that leaves.
"""

import errno
import os
import stat
import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import BinaryIO

from deltabox_fs import xattrs
from deltabox_fs.clone import native
from deltabox_fs.clone.listing import Entry, Listing, Times, is_directory, pack, wrapped
from deltabox_fs.paths import join, within
from deltabox_fs.version import Hold, Version
from deltabox_fs.walker import ABSENT, DIRECTORY, FILE, Walker, chmod_at

# What opening or stat says of a path that is gone, or is now of another type.
GONE = (*ABSENT, errno.ENXIO, errno.ENAMETOOLONG)
MAX_DEPTH = 200  # each level of a walk holds descriptors open
_HEAD = struct.Struct("<Iiqqq")  # path length; size of the records, or -1 if left unread; times


def out_of_reach(error: OSError) -> bool:
    return error.errno in GONE or isinstance(error, PermissionError)


def entry_at(directory: int, name: bytes) -> Entry | None:
    try:
        st = os.lstat(name, dir_fd=directory)
        target = os.readlink(name, dir_fd=directory) if stat.S_ISLNK(st.st_mode) else b""
    except OSError as error:
        if error.errno in GONE or error.errno == errno.EINVAL:
            return None
        raise
    if stat.S_ISDIR(st.st_mode):
        target = xattrs.pack(xattrs.read_at(directory, name) or ())
    return Entry.of(st, target)


class Tree:
    """The project and its outside roots, or a copy of them. `roots` gives each one's directory.

    If `own`, a mode that shuts the owner out is lifted for as long as a call needs.
    """

    def __init__(self, roots: Mapping[bytes, bytes], *, own: bool) -> None:
        self.roots = dict(roots)
        self._lifts = own and os.geteuid() != 0

    def _split(self, path: bytes) -> tuple[bytes, list[bytes]]:
        root = max((root for root in self.roots if within(path, root)), key=len, default=None)
        parts = [part for part in path[len(root or b"") :].split(b"/") if part]
        if root is None or b".." in parts:
            raise FileNotFoundError(errno.ENOENT, "not in the project", path)
        return self.roots[root], parts

    def host(self, path: bytes) -> bytes:
        root, parts = self._split(path)
        return b"/".join((root, *parts))

    @contextmanager
    def directory(self, path: bytes, *, write: bool = False) -> Iterator[int]:
        root, parts = self._split(path)
        with ExitStack() as stack:
            walker = Walker(partial(self._step, stack)) if self._lifts else Walker()
            try:
                fd = walker.directory(root, b"/".join(parts))
                yield self.enter(stack, fd, b".", 0o700) if write and self._lifts else fd
            finally:
                walker.close()

    def enter(self, stack: ExitStack, at: int | None, name: bytes, need: int = 0o500) -> int:
        """Open a directory until `stack` closes."""
        fd = self._step(stack, at, name, need)
        stack.callback(os.close, fd)
        return fd

    def _step(self, stack: ExitStack, at: int | None, name: bytes, need: int = 0o500) -> int:
        """Open a directory for the caller to close. A lifted mode goes back when `stack` closes."""
        mode = self._lift(at, name, stat.S_IFDIR, need)
        fd = os.open(name, DIRECTORY, dir_fd=at)
        if mode is not None:
            stack.callback(os.close, copy := os.dup(fd))
            stack.callback(os.fchmod, copy, mode)
        return fd

    def open_at(self, directory: int, name: bytes) -> int:
        try:
            return os.open(name, FILE, dir_fd=directory)
        except PermissionError:
            if (mode := self._lift(directory, name, stat.S_IFREG, 0o400)) is None:
                raise
        fd = os.open(name, FILE, dir_fd=directory)
        os.fchmod(fd, mode)
        return fd

    def _lift(self, at: int | None, name: bytes, kind: int, need: int) -> int | None:
        """Give the owner the rights in `need`. Returns the mode to put back, if it changed."""
        if not self._lifts:
            return None
        st = os.lstat(name, dir_fd=at)
        if stat.S_IFMT(st.st_mode) != kind or st.st_mode & need == need:
            return None
        if st.st_uid != os.geteuid():
            return None
        chmod_at(at, name, st.st_mode | need)
        return stat.S_IMODE(st.st_mode)

    def open(self, path: bytes) -> BinaryIO | None:
        """Open a regular file. None if there is none, or it may not be read."""
        directory, _, name = path.rpartition(b"/")
        try:
            with self.directory(directory) as at:
                fd = self.open_at(at, name)
        except OSError as error:
            if out_of_reach(error):
                return None
            raise
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            return None
        return open(fd, "rb", buffering=0)

    def entry(self, path: bytes) -> Entry | None:
        if path in self.roots:
            return Entry.of(os.lstat(self.roots[path]))
        directory, _, name = path.rpartition(b"/")
        try:
            with self.directory(directory) as at:
                entry = entry_at(at, name)
                if sys.platform == "darwin" and entry:
                    from deltabox_fs.darwin.libsystem import is_listed

                    # APFS answers to other spellings too, which would hide a case-only rename.
                    return entry if is_listed(at, name) else None
                return entry
        except OSError as error:
            if out_of_reach(error):
                return None
            raise

    def names(self, path: bytes) -> list[bytes]:
        try:
            with self.directory(path) as fd:
                return sorted(map(os.fsencode, os.listdir(fd)))
        except OSError as error:
            if error.errno in GONE:
                return []
            raise

    def version(self, path: bytes, entry: Entry) -> Version:
        """The live version. A reader checks its stamp, so a swapped parent cannot mislead it."""
        version = entry.version()
        if entry.is_file:
            link = entry.ino if entry.linked else 0
            return version._replace(source=self.host(path), hold=Hold.LIVE, link=link)
        if stat.S_ISDIR(entry.mode):
            try:
                return version._replace(mtime_ns=os.lstat(self.host(path)).st_mtime_ns)
            except OSError:
                return version
        return version


def walk(tree: Tree, tops: Iterable[bytes] | None = None) -> Listing:
    """List everything below `tops`, by default the roots. What cannot be read looks empty."""
    packed: dict[bytes, bytes] = {}
    times: Times = {}
    for top in tree.roots if tops is None else tops:
        for unread in _walk_natively(tree, top, packed, times):
            try:
                with tree.directory(unread) as fd:
                    _walk(tree, fd, unread, packed, times)
            except OSError as error:
                if unread in tree.roots or not out_of_reach(error):
                    raise
    return Listing(packed, times)


def walk_again(tree: Tree, earlier: Listing, changed: Iterable[bytes], new: Listing) -> Listing:
    """As `walk`, for a tree in which only the `changed` directories have gained or lost entries.

    What they hold is `new`, or else was in the `earlier` walk, and has at most been moved.
    """
    packed, times = dict(earlier.packed()), dict(earlier.times)
    for directory in changed:
        packed.pop(directory, None)
        with suppress(FileNotFoundError), tree.directory(directory) as fd:  # its parent will tell
            entries = _list(fd, directory, packed, times)
            for name in earlier.entries(directory).keys() | entries.keys():
                path = join(directory, name)
                if name in entries and not new.get(path):
                    if path in times:
                        st = os.lstat(name, dir_fd=fd)
                        times[path] = wrapped(st.st_mtime_ns), st.st_ctime_ns, times[path][2]
                    continue
                for gone in (path, *(inner for inner, _ in earlier.below(path))):
                    packed.pop(gone, None)
                    times.pop(gone, None)
                if is_directory(entries.get(name)):
                    _walk_below(tree, fd, name, path, packed, times)
    return Listing(packed, times)


def list_directory(tree: Tree, path: bytes) -> dict[bytes, Entry]:
    try:
        with tree.directory(path) as fd:
            return _entries(fd)
    except OSError as error:
        if not out_of_reach(error):
            raise
        return {}


def _entries(fd: int) -> dict[bytes, Entry]:
    names = map(os.fsencode, os.listdir(fd))
    return {name: entry for name in names if (entry := entry_at(fd, name))}


def _walk_natively(tree: Tree, top: bytes, packed: dict[bytes, bytes], times: Times) -> list[bytes]:
    """Walk in C as far as that goes. Returns the directories that are still to be walked."""
    if top not in tree.roots:
        return [top]
    with tree.directory(top) as fd:
        output = native.walk(fd, MAX_DEPTH // 2)
    if output is None:
        return [top]
    unread = []
    at = 0
    while at < len(output):
        length, size, mtime_ns, ctime_ns, newest_ns = _HEAD.unpack_from(output, at)
        at += _HEAD.size + length
        path = output[at - length : at]
        if top:
            path = top + b"/" + path if path else top
        if size < 0:
            unread.append(path)
            continue
        times[path] = mtime_ns, ctime_ns, newest_ns
        if size:
            packed[path] = output[at : at + size]
            at += size
    return unread


def _list(
    fd: int, directory: bytes, packed: dict[bytes, bytes], times: Times
) -> dict[bytes, Entry]:
    if directory.count(b"/") > MAX_DEPTH:
        message = f"directories nest more than {MAX_DEPTH} deep; flatten or remove them"
        raise OSError(errno.EMLINK, message, os.fsdecode(directory[:80]) + "...")
    st = os.fstat(fd)
    entries = _entries(fd)
    newest_ns = max([0, *(time for entry in entries.values() for time in entry[3:5])])
    times[directory] = wrapped(st.st_mtime_ns), st.st_ctime_ns, newest_ns
    if entries:
        packed[directory] = pack(entries)
    return entries


def _walk(tree: Tree, fd: int, directory: bytes, packed: dict[bytes, bytes], times: Times) -> None:
    for name, entry in _list(fd, directory, packed, times).items():
        if stat.S_ISDIR(entry.mode):
            _walk_below(tree, fd, name, join(directory, name), packed, times)


def _walk_below(
    tree: Tree, fd: int, name: bytes, path: bytes, packed: dict[bytes, bytes], times: Times
) -> None:
    try:
        with ExitStack() as stack:
            _walk(tree, tree.enter(stack, fd, name), path, packed, times)
    except OSError as error:
        if not out_of_reach(error):
            raise
