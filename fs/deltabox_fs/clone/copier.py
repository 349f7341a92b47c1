"""The copier of a whole tree, which keeps bases on the way."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from deltabox_fs.clone import native
from deltabox_fs.clone.clock import file_time_ns, wait_out
from deltabox_fs.clone.files import copy_file, make_special
from deltabox_fs.clone.listing import Entry, Listing
from deltabox_fs.clone.native import LEFT, Job, Keep
from deltabox_fs.clone.store import Store
from deltabox_fs.clone.tree import Tree, out_of_reach
from deltabox_fs.content import copy_xattrs
from deltabox_fs.paths import basename, enclosing, join, parent
from deltabox_fs.view import Progress
from deltabox_fs.walker import discard

_BATCH = 500  # directories between two chances to show progress or take a Ctrl-C


class Keeper(NamedTuple):
    store: Store
    policy: Callable[[bytes], Keep]  # what to keep of each directory


class Copier:
    """Copies what `listing` names, and corrects the listing to what was really copied.

    What has vanished, may not be read, or is a socket or a device, is dropped from it and noted in
    `skipped`. With no target it only feeds the keeper.
    """

    def __init__(
        self, source: Tree, target: Tree | None, listing: Listing, keeper: Keeper | None = None
    ) -> None:
        self._source, self._target, self._listing, self._keeper = source, target, listing, keeper
        self._first_names: dict[tuple[int, int], bytes] = {}
        self._recent = file_time_ns() - 3_000_000_000
        self.skipped: list[bytes] = []

    def run(self, progress: Progress | None = None, tops: dict[bytes, int] | None = None) -> None:
        """`tops` are existing directories to fill, with their modes. By default the roots."""
        roots = self._source.roots
        tops = tops or {root: os.stat(host).st_mode for root, host in roots.items()}
        try:
            self._copy_levels(tops, progress)
        finally:
            if self._keeper:
                self._keeper.store.packs.finish()

    def _copy_levels(self, tops: dict[bytes, int], progress: Progress | None) -> None:
        """Copy a level at a time, so that each directory exists before it is filled."""
        for root in self._source.roots:
            level = [top for top in tops.items() if enclosing(top[0], self._source.roots) == root]
            while level:
                for start in range(0, len(level), _BATCH):
                    done = self._batch(root, level[start : start + _BATCH])
                    if progress:
                        progress(done)
                level = [
                    (join(directory, name), entry.mode)
                    for directory, _ in level
                    for name, entry in self._listing.entries(directory).items()
                    if stat.S_ISDIR(entry.mode)
                ]

    def _batch(self, root: bytes, directories: list[tuple[bytes, int]]) -> int:
        listing, keeper = self._listing, self._keeper
        packed, jobs, contents = listing.packed(), [], []
        for path, mode in directories:
            contents.append(entries := sorted(listing.entries(path).items()))
            keep = keeper.policy(path) if keeper else Keep.NONE
            inner = path[len(root) :].lstrip(b"/")
            jobs.append(Job(inner, packed.get(path, b""), len(entries), mode, keep))
        recent = (e.ctime_ns for each in contents for _, e in each if e.ctime_ns > self._recent)
        for ctime_ns in set(recent):
            wait_out(ctime_ns)
        outcomes = iter(self._copy_natively(root, jobs))
        for (path, _), job, entries in zip(directories, jobs, contents, strict=True):
            unfinished, left = next(outcomes) == LEFT, []
            for (name, entry), outcome in zip(entries, outcomes, strict=False):
                if outcome == LEFT:
                    left.append((name, entry))
                elif outcome >= 0 and keeper:
                    keeper.store.packs.writer().note(entry, outcome)
            if unfinished:
                self._finish(path, job, left)
        return sum(job.length for job in jobs)

    def _copy_natively(self, root: bytes, jobs: list[Job]) -> Sequence[int]:
        pack = self._keeper.store.packs.writer() if self._keeper else None
        with ExitStack() as stack:
            source = stack.enter_context(self._source.directory(root))
            target = stack.enter_context(self._target.directory(root)) if self._target else -1
            return native.copy(source, target, jobs, pack)

    def _finish(self, path: bytes, job: Job, left: list[tuple[bytes, Entry]]) -> None:
        """Copy the rest of a directory, then give it its mode and times."""
        with ExitStack() as stack:
            try:
                source = stack.enter_context(self._source.directory(path))
            except OSError as error:
                if path in self._source.roots or not out_of_reach(error):
                    raise
                self._skip_directory(path)
                return
            copy = stack.enter_context(self._target.directory(path)) if self._target else None
            for name, entry in left:
                if not self._entry(join(path, name), entry, source, copy, job.keep):
                    self._skip(join(path, name))
            if copy is not None:
                st = os.fstat(source)
                copy_xattrs(source, copy)
                os.fchmod(copy, stat.S_IMODE(job.mode))
                os.utime(copy, ns=(st.st_atime_ns, st.st_mtime_ns))

    def _skip(self, path: bytes) -> None:
        self._listing.remove(path)
        self.skipped.append(path)

    def _skip_directory(self, path: bytes) -> None:
        self._skip(path)
        if self._target:
            with self._target.directory(parent(path), write=True):
                discard(self._target.host(path))

    def _entry(self, path: bytes, entry: Entry, at: int, copy: int | None, keep: Keep) -> bool:
        name = basename(path)
        if entry.is_file:
            try:
                source = self._source.open_at(at, name)
            except OSError as error:
                if not out_of_reach(error):
                    raise
                return False
            try:
                return self._file(path, source, copy, keep)
            finally:
                os.close(source)
        if copy is None:
            return stat.S_IFMT(entry.mode) in (stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO)
        if stat.S_ISDIR(entry.mode):
            os.mkdir(name, 0o700, dir_fd=copy)
            return True
        return make_special(copy, name, entry)

    def _file(self, path: bytes, source: int, copy: int | None, keep: Keep) -> bool:
        name, st = basename(path), os.fstat(source)
        entry = Entry.of(st)
        if not entry.is_file:
            return False
        if entry != self._listing.get(path):
            self._listing.set(path, entry)
            wait_out(entry.ctime_ns)
        if copy is not None and not (entry.linked and self._link(path, st, copy, name)):
            copy_file(source, copy, name, entry.mode, entry.mtime_ns)
        if self._keeper and keep:
            self._keeper.store.keep_among_many(entry, source, needed=keep is Keep.ALL)
        return True

    def _link(self, path: bytes, st: os.stat_result, copy: int, name: bytes) -> bool:
        """Hard-link a name to the copy of its file, if another name has made one."""
        first = self._first_names.setdefault((st.st_dev, st.st_ino), path)
        if first == path or self._target is None:
            return False
        try:
            os.link(self._target.host(first), name, dst_dir_fd=copy)
        except OSError:
            return False
        return True
