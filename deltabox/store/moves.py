"""Applying a publication's steps to the project, and taking them back.

A step that involves anything but a directory has a *slot* in a staging directory. Applying it is
one rename between the slot and the path, which leaves the displaced entry in the slot. So the slot
tells whether the step was applied, and rolling back needs no free space. The steps that a
directory's rename carries have none: see `renames`.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from deltabox.faults import point
from deltabox.progress import track
from deltabox.store.log import Step, as_bytes, as_text
from deltabox.store.renames import Rename
from deltabox.store.spelling import Spelling
from deltabox.store.stage import copy_version
from deltabox.store.tree import Tree, version_at
from deltabox_fs.content import copy_xattrs
from deltabox_fs.syscalls import exchange, rename_noreplace
from deltabox_fs.version import Kind, Stale, Version, is_directory, is_leaf, same
from deltabox_fs.walker import DIRECTORY

# A displaced file up to this size is digested again; a larger one is judged by its stat.
RECHECK_BYTES = 1 << 20
CARRIED = -1  # as a `staged_ino`
_RACED = {errno.ENOENT, errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR, errno.EISDIR}


class Move(NamedTuple):
    """A step, with the slot that it is renamed from or to."""

    step: Step
    slot: bytes | None
    staged_ino: int  # of what the slot holds before the step is applied; 0 if it starts empty


class Plan(NamedTuple):
    """All that applying a publication, or rolling it back, needs to know."""

    moves: list[Move]
    closed: dict[bytes, int]  # directories that must be made writable for now, with their modes
    renames: list[Rename]
    copies: dict[bytes, Version]  # staged, of the files that those carry; a roll-back needs none

    def notes(self) -> dict[str, Any]:
        return {
            "slots": [[move.slot and as_text(move.slot), move.staged_ino] for move in self.moves],
            "closed": [[as_text(path), mode] for path, mode in self.closed.items()],
            "renames": [[as_text(old), as_text(new), ino] for old, new, ino in self.renames],
        }

    @staticmethod
    def from_notes(steps: tuple[Step, ...], notes: dict[str, Any]) -> "Plan":
        pairs = zip(steps, notes["slots"], strict=True)
        moves = [Move(step, slot and as_bytes(slot), ino) for step, (slot, ino) in pairs]
        closed = {as_bytes(path): mode for path, mode in notes["closed"]}
        renames = [Rename(as_bytes(a), as_bytes(b), ino) for a, b, ino in notes.get("renames", ())]
        return Plan(moves, closed, renames, {})


class Mover:
    """Applies a plan to the project, or rolls it back."""

    def __init__(self, tree: Tree, plan: Plan) -> None:
        self._tree = tree
        self._renames = {rename.old: rename for rename in plan.renames}
        moves = [m for m in plan.moves if m.staged_ino != CARRIED or m.step.path in self._renames]
        self._plan = plan._replace(moves=moves)
        self._by_path = sorted(moves, key=lambda move: move.step.path)
        self._areas: dict[bytes, int] = {}

    def close(self) -> None:
        while self._areas:
            os.close(self._areas.popitem()[1])

    def apply(self) -> None:
        """Apply every step. Raises Stale if the project has moved; the caller then rolls back."""
        for path, mode in sorted(self._plan.closed.items()):
            with self._step("apply.open", path):
                self._chmod(path, mode | 0o700)
        for move in track(self._by_path[::-1], "removing"):
            self._remove(move)
        for (path, before, after, _), _, _ in self._by_path:
            if is_directory(after) and not is_directory(before):
                with self._step("apply.mkdir", path):
                    self._mkdir(path)
        for move in track(self._plan.moves, "publishing"):
            if is_leaf(move.step.after):
                with self._step("apply.place", move.step.path):
                    self._place(move)
        self._finish_directories(forward=True)

    def roll_back(self) -> list[Move]:
        """Undo whatever was applied, touching only paths that still hold what was put there.

        It can be interrupted and run again. Returns the moves whose displaced entry could not go
        back, because someone has changed that path since.
        """
        self._refill_lost_slots()
        reopen = dict(self._plan.closed)
        reopen.update((s.path, s.after.mode) for s, _, _ in self._by_path if s.after)
        for path, mode in sorted(reopen.items()):
            if mode & 0o700 != 0o700 and self._directory_mode(path) == mode:
                self._chmod(path, mode | 0o700)
        for move in reversed(self._plan.moves):
            if is_leaf(move.step.after):
                point("rollback.unplace")
                self._unplace(move)
        for (path, before, after, _), _, _ in reversed(self._by_path):
            if is_directory(after) and not is_directory(before):
                with _unless_raced():
                    self._rmdir(path)
        for move in self._by_path:
            point("rollback.restore")
            with _unless_raced():
                self._unremove(move)
        self._finish_directories(forward=False)
        return [move for move in self._by_path if self._displaced(move)]

    @contextmanager
    def _step(self, name: str, path: bytes) -> Iterator[None]:
        point(name)
        try:
            yield
        except OSError as error:
            if error.errno in _RACED:
                raise Stale(path) from None
            error.filename = os.path.join(self._tree.root, path)
            raise

    def _remove(self, move: Move) -> None:
        path, before, after, _ = move.step
        if path in self._renames:
            with self._step("apply.rename", path):
                self._rename(path, self._renames[path].new)
        elif is_directory(before) and not is_directory(after):
            with self._step("apply.rmdir", path):
                self._rmdir(path)
        elif is_leaf(before) and not is_leaf(after):
            with self._step("apply.remove", path):
                rename_noreplace(*self._tree.parent(path), *self._slot(move))
                self._recheck(move)

    def _place(self, move: Move) -> None:
        if is_leaf(move.step.before):
            self._swap(move)
            self._recheck(move)
        else:
            rename_noreplace(*self._slot(move), *self._tree.parent(move.step.path))

    def _recheck(self, move: Move) -> None:
        """Raise Stale if the displaced file was saved between the validation and the rename."""
        before = move.step.before
        assert before is not None
        point("apply.recheck")
        if not self._holds(*self._slot(move), before, by_stat=before.size > RECHECK_BYTES):
            raise Stale(move.step.path)

    def _unplace(self, move: Move) -> None:
        path, before, after, _ = move.step
        assert after is not None
        self._finish_swap(move)
        if self._slot_ino(move) == move.staged_ino:
            return
        with _unless_raced():
            if not self._holds(*self._tree.parent(path), after):
                return
            if is_leaf(before):
                self._swap(move)
            else:
                rename_noreplace(*self._tree.parent(path), *self._slot(move))

    def _unremove(self, move: Move) -> None:
        path, before, after, _ = move.step
        if rename := self._renames.get(path):
            if (st := self._tree.lstat(rename.new)) and st.st_ino == rename.ino:
                self._rename(rename.new, path)
        elif is_directory(before) and not is_directory(after):
            self._mkdir(path)
        elif is_leaf(before) and not is_leaf(after) and self._slot_ino(move):
            rename_noreplace(*self._slot(move), *self._tree.parent(path))

    def _displaced(self, move: Move) -> bool:
        path, before, _, _ = move.step
        if before is None or not is_leaf(before) or self._slot_ino(move) in (0, move.staged_ino):
            return False
        # After a swap back, the slot can hold a copy of the new version under another inode.
        with suppress(FileNotFoundError):
            return not self._holds(*self._tree.parent(path), before)
        return True

    def _swap(self, move: Move) -> None:
        area, slot = self._slot(move)
        directory, name = self._tree.parent(move.step.path)
        if not exchange(area, slot, directory, name):
            spare = slot + b".old"
            os.link(name, spare, src_dir_fd=directory, dst_dir_fd=area, follow_symlinks=False)
            point("swap.linked")
            os.rename(slot, name, src_dir_fd=area, dst_dir_fd=directory)
            point("swap.renamed")
            os.rename(spare, slot, src_dir_fd=area, dst_dir_fd=area)

    def _finish_swap(self, move: Move) -> None:
        """Bring a swap that took three steps, and was cut short, to one of its ends."""
        area, slot = self._slot(move)
        with suppress(FileNotFoundError):
            if self._slot_ino(move):
                os.unlink(slot + b".old", dir_fd=area)
            else:
                os.rename(slot + b".old", slot, src_dir_fd=area, dst_dir_fd=area)

    def _refill_lost_slots(self) -> None:
        """If a staging directory was cleaned out of the project, use the kept versions."""
        areas = {os.path.dirname(move.slot) for move in self._by_path if move.slot}
        lost = {area for area in areas if not os.path.isdir(area)}
        for area in lost:
            os.makedirs(area, 0o700)
        twins = Spelling(self._tree).twins(move.step.path for move in self._by_path if lost)
        for (path, before, after, _), slot, _ in self._by_path:
            if not (slot and before and is_leaf(before) and os.path.dirname(slot) in lost):
                continue
            # What a renamed file's old spelling finds may be the new entry, which is about to go.
            now = None if path in twins else self._tree.look(path, digest=True)
            if same(now, before) or not (same(now, after) or (now is None and is_directory(after))):
                continue
            if before.target is not None:
                os.symlink(before.target, slot)
                continue
            if before.kind is Kind.FILE:
                copy_version(before._replace(digest=None), slot)
            else:
                os.mkfifo(slot)
            os.chmod(slot, before.mode)
            os.utime(slot, ns=(before.mtime_ns, before.mtime_ns))

    def _finish_directories(self, *, forward: bool) -> None:
        """Set modes last and deepest first: a final mode may forbid the steps below it."""
        steps = {move.step.path: move.step for move in self._by_path}
        for path in sorted(steps.keys() | self._plan.closed.keys(), reverse=True):
            unchanged = Version(Kind.DIRECTORY, self._plan.closed.get(path, 0))
            _, before, after, _ = steps.get(path) or Step(path, unchanged, unchanged)
            wanted = after if forward else before
            if wanted is None or not is_directory(wanted):
                continue
            if forward:
                with self._step("apply.chmod", path):
                    self._give_xattrs(path, wanted, before)
                    self._chmod(path, wanted.mode)
                continue
            ours = {0o700, *(v.mode | bits for v in (before, after) if v for bits in (0, 0o700))}
            mode = self._directory_mode(path)
            if mode is not None and (mode in ours or mode & ~stat.S_ISGID in ours):
                self._give_xattrs(path, wanted, after)
                self._chmod(path, wanted.mode)

    def _give_xattrs(self, path: bytes, wanted: Version, other: Version | None) -> None:
        """Set a directory's attributes if the step changes them. It may leave the mode open."""
        if wanted.xattrs not in (None, other.xattrs if other and is_directory(other) else ()):
            self._chmod(path, wanted.mode | 0o700)
            copy_xattrs(None, self._tree.directory(path), wanted.xattrs)

    def _holds(self, directory: int, name: bytes, version: Version, by_stat: bool = False) -> bool:
        st = os.lstat(name, dir_fd=directory)
        try:
            found = version_at(directory, name, st, name, digest=not by_stat)
        except Stale:
            return False
        if version.kind is not Kind.FILE or (found.digest and version.digest):
            return same(found, version)
        # A rename changes the ctime, so the rest of the stamp has to do.
        alike = found[:4] == version[:4]
        return alike and (version.stamp is None or version.stamp.ino == st.st_ino)

    def _slot(self, move: Move) -> tuple[int, bytes]:
        assert move.slot is not None
        area, _, name = move.slot.rpartition(b"/")
        if area not in self._areas:
            self._areas[area] = os.open(area, DIRECTORY)
        return self._areas[area], name

    def _slot_ino(self, move: Move) -> int:
        area, name = self._slot(move)
        try:
            return os.lstat(name, dir_fd=area).st_ino
        except FileNotFoundError:
            return 0

    def _directory_mode(self, path: bytes) -> int | None:
        st = self._tree.lstat(path)
        return stat.S_IMODE(st.st_mode) if st and stat.S_ISDIR(st.st_mode) else None

    def _rename(self, old: bytes, new: bytes) -> None:
        directory, name = self._tree.parent(old)
        directory = os.dup(directory)
        try:
            rename_noreplace(directory, name, *self._tree.parent(new))
        finally:
            os.close(directory)
            self._tree.close()

    def _mkdir(self, path: bytes) -> None:
        directory, name = self._tree.parent(path)
        os.mkdir(name, 0o700, dir_fd=directory)

    def _rmdir(self, path: bytes) -> None:
        directory, name = self._tree.parent(path)
        os.rmdir(name, dir_fd=directory)

    def _chmod(self, path: bytes, mode: int) -> None:
        if self._directory_mode(path) != mode:
            directory, name = self._tree.parent(path)
            os.chmod(name, mode, dir_fd=directory, follow_symlinks=False)


@contextmanager
def _unless_raced() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _RACED:
            raise
