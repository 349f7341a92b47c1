"""The publish lock, and the one way to change a project."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from deltabox.errors import BusyError, StateError
from deltabox.faults import point
from deltabox.state.layout import ProjectPaths
from deltabox.state.locks import Lock, Rank
from deltabox.store import recovery, stage
from deltabox.store.kept import Kept, prune_if_due
from deltabox.store.log import Log, Publication, RefMove, Step, kept_directory
from deltabox.store.moves import Mover, Plan
from deltabox.store.plan import prepare
from deltabox.store.stage import Staging
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.syscalls import flush_drive, rename_noreplace
from deltabox_fs.version import Hold
from deltabox_fs.walker import DIRECTORY

GIT_LOCK_SECONDS = 2.0


class Reading:
    """Proof that the publish lock is held, so that no publication is under way."""

    def __init__(self, project: ProjectPaths) -> None:
        self.project = project
        self.tree = Tree(project.root)
        self.log = Log(project)
        self.kept = Kept(project)


class Publishing(Reading):
    """Proof that the publish lock is held exclusively."""

    def publish(
        self,
        steps: Sequence[Step],
        staging: Staging,
        *,
        session: str,
        session_id: str,
        message: str = "",
        durable: bool = False,
        lock_files: Sequence[bytes] = (),
        undoes: int | None = None,
        moves: tuple[RefMove, ...] = (),
    ) -> Publication:
        """Apply all of the steps or none, and log them.

        Removals go first, then new directories, then the rest in the order given. Missing parents
        are made, an `after` that is not staged yet is staged, and a step whose `after` equals its
        `before` is only validated. `lock_files` are taken first, as git takes them.

        Raises Stale(path) if the project does not hold a step's `before`, and BusyError if a lock
        file stays taken.
        """
        seq = self.log.head + 1
        kept = kept_directory(self.project, seq, staging.id)
        self.tree.close()  # a directory that the caller walked may have been replaced since
        try:
            for path in lock_files:
                self._take_lock_file(path, staging, durable)
            plan = prepare(self.tree, staging, steps, durable=durable)
            final = tuple(move.step for move in plan.moves)
            entry = Publication(
                seq, session, session_id, time.time(), message, final, staging.id, undoes, moves
            )
            point("publish.draft")
            self.log.draft(entry, {**plan.notes(), "durable": durable}, durable=durable)
            self.kept.keep(self.tree, kept, final, plan.copies, durable=durable)
            self._apply(entry, plan, staging, durable)
        except BaseException:
            if not self.log.has_intent and self.log.head < seq:
                with suppress(FileNotFoundError):
                    stage.remove_flat(kept)
            raise
        finally:
            self.tree.close()
            if lock_files and not self.log.has_intent:
                stage.clear_litter(self.project, staging.id, locks_only=True)
        # The publication has landed, so nothing from here on may report that it has not.
        with suppress(OSError):
            point("publish.done")
            self.log.announce()
            prune_if_due(self.project)
        if durable:
            self._flush_log()
        return entry._replace(steps=tuple(_logged(final, kept)))

    def record(
        self,
        steps: Sequence[Step],
        staging: Staging,
        *,
        session: str,
        session_id: str,
        message: str = "",
        durable: bool = False,
    ) -> Publication:
        """Log steps that the project already holds, keeping each `before` from its source."""
        seq = self.log.head + 1
        kept = kept_directory(self.project, seq, staging.id)
        steps = self.kept.keep_sources(kept, steps)
        entry = Publication(seq, session, session_id, time.time(), message, (*steps,), staging.id)
        if durable:
            os.sync()
        point("publish.commit")
        self.log.append(entry, durable=durable)
        with suppress(OSError):
            point("publish.done")
            self.log.announce()
        if durable:
            self._flush_log()
        return entry._replace(steps=tuple(_logged(steps, kept)))

    def _apply(self, entry: Publication, plan: Plan, staging: Staging, durable: bool) -> None:
        mover = Mover(self.tree, plan)
        try:
            if durable:
                point("publish.sync_staged")
                staging.sync()
            point("publish.intent")
            self.log.record_intent(entry)
            if durable:
                self._flush_log()
            point("publish.announce")
            self.log.announce()
            mover.apply()
            if durable:
                point("publish.sync_project")
                self._sync_project(entry.steps)
            point("publish.commit")
            self.log.mark_done(entry.seq)
        except BaseException:
            recovery.roll_back(self.project)
            raise
        finally:
            mover.close()

    def _take_lock_file(self, path: bytes, staging: Staging, durable: bool) -> None:
        above = os.path.dirname(path)
        if self.tree.lstat(above) is None:
            return  # the ref is new, and adding a file never replaces one
        slot = staging.new_slot(staging.area_for(self.tree, above))
        point("publish.lock_file")
        with open(slot, "x") as file:
            file.write(staging.id)
        staging.note_litter(path)
        if durable:  # or a power cut could leave git a lock that no recovery knows for ours
            stage.sync_path(slot)
            staging.sync()
        area = os.open(os.path.dirname(slot), DIRECTORY)
        deadline = time.monotonic() + GIT_LOCK_SECONDS
        try:
            while time.monotonic() < deadline:
                with suppress(FileExistsError):
                    return rename_noreplace(area, os.path.basename(slot), *self.tree.parent(path))
                time.sleep(0.01)
        finally:
            os.close(area)
        raise BusyError(
            f"git holds {printable(path)}, so nothing was committed",
            "Try again when git is done. If no git is running, remove that file.",
        )

    def _sync_project(self, steps: Sequence[Step]) -> None:
        changed = {os.path.dirname(step.path) for step in steps} | {step.path for step in steps}
        for path in sorted(changed):
            try:
                os.fsync(self.tree.directory(path))
            except FileNotFoundError:
                continue
            except OSError:  # a directory whose new mode keeps even its owner out
                os.sync()
                break
        flush_drive(self.tree.directory(b""))

    def _flush_log(self) -> None:
        stage.sync_path(self.project.directory)
        fd = os.open(self.log.directory, DIRECTORY)
        try:
            flush_drive(fd)
        finally:
            os.close(fd)


def _logged(steps: Sequence[Step], kept: bytes) -> Iterator[Step]:
    """The steps as a reader of the log would get them."""
    for index, (path, before, after, internal) in enumerate(steps):
        if before and before.source:
            before = before._replace(source=b"%s/%d" % (kept, index), hold=Hold.STABLE)
        yield Step(path, before, after and after._replace(source=None), internal)


def _lock(project: ProjectPaths, *, shared: bool) -> Lock:
    return Lock(Rank.PUBLISH, project.file("publish.lock"), shared)


@contextmanager
def publishing(project: ProjectPaths) -> Iterator[Publishing]:
    """Hold the publish lock, with any interrupted publication undone."""
    point("publish.lock")
    with _lock(project, shared=False):
        held = Publishing(project)
        try:
            try:
                recovery.roll_back(project)
                stage.clear_abandoned(project)
            except OSError as error:
                raise StateError(
                    f"an interrupted commit could not be undone: {printable(str(error))}",
                    "Nothing is lost. Remove the cause, then run any deltabox command again.",
                ) from error
            point("publish.locked")
            yield held
        finally:
            held.tree.close()


@contextmanager
def reading(project: ProjectPaths) -> Iterator[Reading]:
    """Share the publish lock, with any interrupted publication undone."""
    held = Reading(project)
    while True:
        with _lock(project, shared=True):
            if not held.log.has_intent:
                try:
                    point("publish.shared")
                    yield held
                finally:
                    held.tree.close()
                return
        with publishing(project):
            pass


def recover(project: ProjectPaths) -> None:
    """Clean up after a commit that died. Two looks if none did; it waits for no live commit."""
    if recovery.needs_recovery(project):
        with publishing(project):
            pass
