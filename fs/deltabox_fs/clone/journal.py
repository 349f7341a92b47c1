"""The journal, which changes the tree and its index in one step.

New files are staged first. Saving the journal is the commit point: from then on, whoever next takes
the view's lock finishes the job. Each step first checks that its path is as the plan found it,
so a replay is harmless, and a command's later write is never overwritten.
"""

import errno
import os
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from deltabox_fs.casefold import fold
from deltabox_fs.clone import index as indexes
from deltabox_fs.clone.clock import wait_out
from deltabox_fs.clone.files import Writers, copy_file, make_special, overwrite
from deltabox_fs.clone.index import Index
from deltabox_fs.clone.listing import Entry, entry_of, is_directory
from deltabox_fs.clone.tree import GONE, Tree, entry_at
from deltabox_fs.content import copy_xattrs
from deltabox_fs.paths import STAGE_PREFIX, basename, parent
from deltabox_fs.walker import DIRECTORY, FILE, chmod_at, discard

IN_PLACE = b".in-place"  # beside a staged file, once it is to be copied over an open one
_OVERTAKEN = (*GONE, errno.ENOTEMPTY, errno.EEXIST, errno.EISDIR)


class Step(NamedTuple):
    path: bytes
    found: Entry | None
    wanted: Entry | None
    staged: bytes | None  # the name of `wanted` in the stage, if it is a new non-directory
    base: Entry | None
    digest: str | None  # of the base
    clean: bool  # `wanted` holds the base

    @property
    def clears(self) -> bool:
        """Whether what was found must go first. A rename replaces any non-directory."""
        if self.found is None:
            return False
        return self.wanted is None or is_directory(self.found) != is_directory(self.wanted)


def _alike(one: Entry | None, other: Entry | None) -> bool:
    """Whether two entries are equal but for what a rename, or unlinking another name, changes."""
    if one is None or other is None:
        return one is other
    return one._replace(ctime_ns=0, linked=False) == other._replace(ctime_ns=0, linked=False)


class Journal:
    def __init__(self, directory: bytes, tree: Tree) -> None:
        self._file = directory + b"/journal"
        self._index = directory + b"/index"
        self.stage = directory + b"/stage"
        self._tree = tree
        self._writers = Writers()

    @property
    def pending(self) -> bool:
        return os.path.exists(self._file)

    def clear_stage(self) -> None:
        discard(self.stage)

    def commit(self, index: Index, baseline: int, steps: list[Step]) -> None:
        """Carry out `steps`, which are sorted by path, and bring `index` up to date."""
        if any(step.found != step.wanted for step in steps):
            indexes.save(self._file, (baseline, steps))
        self._finish(index, baseline, steps)

    def recover(self) -> None:
        baseline, rows = indexes.load(self._file)
        steps = [
            Step(path, entry_of(found), entry_of(wanted), staged, entry_of(base), digest, clean)
            for path, found, wanted, staged, base, digest, clean in rows
        ]
        self._finish(Index.load(self._index), baseline, steps)

    def _finish(self, index: Index, baseline: int, steps: list[Step]) -> None:
        self._writers = Writers()
        moving = [step for step in steps if step.found != step.wanted]
        self._each([step for step in reversed(moving) if step.clears], clearing=True)
        self._each([step for step in moving if step.wanted], clearing=False)
        placed = {fold(step.path) for step in moving if step.wanted}
        for step in steps:
            self._record(index, step, placed)
        index.baseline = baseline
        index.save(self._index)
        with suppress(FileNotFoundError):
            os.unlink(self._file)
        self.clear_stage()

    def _each(self, steps: list[Step], *, clearing: bool) -> None:
        for directory, group in groupby(steps, key=lambda step: parent(step.path)):
            try:
                with self._tree.directory(directory, write=True) as at:
                    for step in group:
                        self._apply(at, step, clearing)
            except OSError as error:
                if not _is_overtaken(error):
                    raise

    def _apply(self, at: int, step: Step, clearing: bool) -> None:
        name = basename(step.path)
        try:
            there = entry_at(at, name)
            if clearing:
                if _alike(there, step.found):
                    (os.rmdir if is_directory(there) else os.unlink)(name, dir_fd=at)
            elif self._overwrites(at, name, step, there):
                self._overwrite(at, name, step)
            elif _alike(there, None if step.clears else step.found):
                self._place(at, name, step, there)
        except OSError as error:
            if not _is_overtaken(error):
                raise

    def _overwrites(self, at: int, name: bytes, step: Step, there: Entry | None) -> bool:
        """Whether to write in place: an open file keeps its inode, or later writes are lost."""
        found, wanted = step.found, step.wanted
        if not (there and found and wanted and step.staged and there.is_file and wanted.is_file):
            return False
        staged = self.stage + b"/" + step.staged
        if there.ino != found.ino or not os.path.lexists(staged):
            return False
        if os.path.lexists(staged + IN_PLACE):
            return True
        if there.linked or not _alike(there, found):
            return False
        with suppress(PermissionError), open(self._tree.open_at(at, name), "rb") as file:
            return self._writers.of(file.fileno())
        return False

    def _overwrite(self, at: int, name: bytes, step: Step) -> None:
        assert step.staged is not None and step.wanted is not None
        staged = self.stage + b"/" + step.staged
        os.close(os.open(staged + IN_PLACE, os.O_WRONLY | os.O_CREAT, 0o600))
        os.chmod(staged, 0o600)
        with open(os.open(staged, FILE), "rb") as source:
            overwrite(source.fileno(), at, name, step.wanted)
        os.unlink(staged)

    def _place(self, at: int, name: bytes, step: Step, there: Entry | None) -> None:
        assert step.wanted is not None
        if step.staged is None:
            if there is None:
                # Made aside, so that a crash cannot leave it with the wrong mode.
                aside = self._aside(at)
                os.mkdir(aside, 0o700, dir_fd=at)
                _set_mode_and_xattrs(at, aside, step.wanted, b"")
                os.rename(aside, name, src_dir_fd=at, dst_dir_fd=at)
            else:
                _set_mode_and_xattrs(at, name, step.wanted, there.target)
            return
        staged = self.stage + b"/" + step.staged
        try:
            os.rename(staged, name, dst_dir_fd=at)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            self._copy_across(staged, at, name, step.wanted)

    def _copy_across(self, staged: bytes, at: int, name: bytes, wanted: Entry) -> None:
        aside = self._aside(at)
        if not make_special(at, aside, wanted):
            os.chmod(staged, 0o600)
            with open(os.open(staged, FILE), "rb") as source:
                copy_file(source.fileno(), at, aside, wanted.mode, wanted.mtime_ns)
        os.rename(aside, name, src_dir_fd=at, dst_dir_fd=at)
        os.unlink(staged)

    @staticmethod
    def _aside(at: int) -> bytes:
        """A free name in a directory. A replay comes the same way, and clears what a crash left."""
        name = STAGE_PREFIX + b"view"
        if left := entry_at(at, name):
            (os.rmdir if is_directory(left) else os.unlink)(name, dir_fd=at)
        return name

    def _record(self, index: Index, step: Step, placed: set[bytes]) -> None:
        """Enter a step in the index. An overtaken one keeps the old base, which its content has."""
        seen = step.wanted
        if step.found != step.wanted:
            there = self._tree.entry(step.path)
            if there and step.wanted is None and fold(step.path) in placed:
                # On a disk that ignores case, that may be the entry under its new spelling.
                is_listed = os.path.basename(step.path) in self._tree.names(parent(step.path))
                there = there if is_listed and _alike(there, step.found) else None
            if step.staged is not None and step.wanted is not None:
                if os.path.lexists(self.stage + b"/" + step.staged):
                    return
                seen = (
                    there if there and _alike(there._replace(ino=step.wanted.ino), seen) else None
                )
                if os.path.lexists(self.stage + b"/" + step.staged + IN_PLACE):
                    seen = None  # a write through a mapping need not move any timestamp
                if seen is not None:
                    wait_out(seen.ctime_ns)
            elif there != step.wanted and not (step.wanted is None and is_directory(there)):
                return
        index.rebase(step.path, step.base, seen if step.clean else None, step.digest)


def _set_mode_and_xattrs(at: int, name: bytes, wanted: Entry, packed_xattrs: bytes) -> None:
    if wanted.target != packed_xattrs:
        chmod_at(at, name, wanted.mode | 0o700)
        fd = os.open(name, DIRECTORY, dir_fd=at)
        try:
            copy_xattrs(None, fd, wanted.version().xattrs)
        finally:
            os.close(fd)
    chmod_at(at, name, wanted.mode)


def _is_overtaken(error: OSError) -> bool:
    """Whether a step failed because of what the tree holds now, which no retry would change."""
    return error.errno in _OVERTAKEN or isinstance(error, PermissionError)
