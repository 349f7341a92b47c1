"""The base of `clone` and `direct`: a real tree that commands write, and a stat index of it."""

import fcntl
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from deltabox_fs.clone.checkpoints import Checkpoint, Checkpoints, plan_restore, stored_version
from deltabox_fs.clone.clock import wait_out
from deltabox_fs.clone.draft import Draft, token_of
from deltabox_fs.clone.index import Index
from deltabox_fs.clone.journal import Journal, Step
from deltabox_fs.clone.listing import NEVER_IN_SOURCE, Entry, Listing, is_directory
from deltabox_fs.clone.planner import Planner
from deltabox_fs.clone.snapshot import Bases, Snapshot, source_tree
from deltabox_fs.clone.store import Store
from deltabox_fs.clone.tree import Tree
from deltabox_fs.clone.upgrade import MARKER, upgrade
from deltabox_fs.damage import is_damage, set_aside
from deltabox_fs.git.frozen import GIT, git_directory
from deltabox_fs.kinds import Backend
from deltabox_fs.mtimes import renewed
from deltabox_fs.paths import parent
from deltabox_fs.version import Hold, Version
from deltabox_fs.view import Change, Edit, Revert, Settle, Thaw, ViewConfig
from deltabox_fs.walker import discard

_CHECKPOINTS_PER_PACK = 10


class IndexedView(ABC):
    """Implements `View`. Any number of processes may open one: each call holds the view's lock."""

    def __init__(self, config: ViewConfig, tree: Tree) -> None:
        self.config, self.tree = config, tree
        self.store = Store(config.directory)
        self._journal = Journal(config.directory, tree)
        self._checkpoints = Checkpoints(config.directory)
        self._old_marker = config.directory + b"/" + MARKER.encode()
        self._loaded: tuple[bytes, Index] | None = None

    @abstractmethod
    def _walk(self, index: Index) -> Listing:
        """The session's tree as it is now."""

    @abstractmethod
    def _snapshot(self, baseline: int, index: Index) -> Snapshot | None: ...

    @abstractmethod
    def _bases(self, baseline: int) -> Bases: ...

    @abstractmethod
    def _pinned_part(self, origin: Listing) -> Listing:
        """A copy of the bases that a checkpoint must hold whether they changed or not."""

    @abstractmethod
    def fork(self, directory: bytes) -> None: ...

    def _before_discarding(self, steps: list[Step]) -> None:  # noqa: B027
        """A hook, called before a revert or a restore replaces anything."""

    @contextmanager
    def _locked(self) -> Iterator[Index]:
        fd = os.open(self.config.directory + b"/lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            self.store.expire()
            if os.access(self._old_marker, os.F_OK):
                upgrade(self.config.directory, self.tree, source_tree(self.config), self.store)
                os.unlink(self._old_marker)
            if self._journal.pending:
                self._journal.recover()
            yield self._index()
        finally:
            fcntl.flock(fd, fcntl.LOCK_UN)
            os.close(fd)

    def _index(self) -> Index:
        file = self.config.directory + b"/index"
        fingerprint = Index.fingerprint(file)
        if self._loaded is None or self._loaded[0] != fingerprint:
            self._loaded = fingerprint, Index.load(file)
        return self._loaded[1]

    def recover(self) -> None:
        if self._journal.pending or os.access(self._old_marker, os.F_OK):
            with self._locked():
                pass

    @property
    def baseline(self) -> int:
        with self._locked() as index:
            return index.baseline

    def changes(self, *, seal: bool = False, outline: bool = False) -> list[Change]:
        with self._locked() as index:
            changed = self._changed(index)
            newest = max((entry.ctime_ns for entry in changed.values() if entry), default=0)
            busy = wait_out(newest) and seal
            bases = self._bases(index.baseline)
            changes = []
            for path, entry in changed.items():
                old = index.origin.get(path)
                base = bases.version(path, old, index.digests.get(path))
                if base and old and entry and entry.is_file:
                    base = bases.rescued(base, old)
                now = entry and self._readable(path, entry, busy and entry.ctime_ns == newest)
                changes.append(Change(path, base, now, token_of(entry)))
            if lost := self._lost_directories(index, changed):
                changes = [change for change in changes if change.path not in lost]
                for path, entry in lost.items():
                    changes.append(
                        Change(path, None, self.tree.version(path, entry), token_of(entry))
                    )
                changes.sort(key=lambda change: change.path)
            return changes

    def _changed(self, index: Index) -> dict[bytes, Entry | None]:
        now = self._walk(index)
        return {path: now.get(path) for path in index.seen.differences(now)}

    def _readable(self, path: bytes, entry: Entry, busy: bool = False) -> Version:
        """The live version, or a copy if its mode shuts readers out or it never holds still."""
        live = self.tree.version(path, entry)
        if live.source is None or (not busy and os.access(live.source, os.R_OK)):
            return live
        if (kept := self._capture(path, entry)) is None:
            return live
        copy = stored_version(self.store, kept)
        return copy._replace(size=os.stat(copy.source or b"").st_size, hold=Hold.STABLE)

    def _capture(self, path: bytes, entry: Entry) -> Entry | None:
        """Copy a file of the tree to the store. Returns what it is filed under."""
        if self.store.holds(entry):
            return entry
        if (file := self.tree.open(path)) is None:
            return None
        with file:
            opened = Entry.of(os.fstat(file.fileno()))
            # Lifting a mode to open the file moves its ctime, and nothing else.
            entry = entry if opened[:4] == entry[:4] else opened
            wait_out(entry.ctime_ns)
            self.store.keep(entry, file.fileno())
        return entry

    def _lost_directories(
        self, index: Index, changed: dict[bytes, Entry | None]
    ) -> dict[bytes, Entry]:
        snapshot = self._snapshot(index.baseline, index)
        lost, checked = {}, set(self.tree.roots)
        for path in (path for path, entry in changed.items() if entry):
            while snapshot and (path := parent(path)) not in checked:
                checked.add(path)
                entry = changed.get(path, index.origin.get(path))
                base = index.origin.get(path)
                if not (entry and base and is_directory(base)) or base.ino == NEVER_IN_SOURCE:
                    continue
                if git_directory(path, self.config.git_roots) or snapshot.has_directory(path):
                    break
                lost[path] = entry
        return lost if snapshot and snapshot.intact else {}

    def look(self, path: bytes, *, base: bool = False) -> Version | None:
        with self._locked() as index:
            if base and path not in self.tree.roots:
                bases = self._bases(index.baseline)
                return bases.version(path, index.origin.get(path), index.digests.get(path))
            entry = self.tree.entry(path) if self._shows(index, path) else None
            return entry and self._readable(path, entry)

    def note_read(self, path: bytes, ctime_ns: int) -> None:  # noqa: B027
        """Do nothing: an outside edit never shows here without becoming the base."""

    def names(self, path: bytes, *, base: bool = False) -> list[bytes]:
        with self._locked() as index:
            if base:
                return sorted(index.origin.entries(path))
            prefix = path + b"/" if path else b""
            return [name for name in self.tree.names(path) if self._shows(index, prefix + name)]

    def _shows(self, index: Index, path: bytes) -> bool:
        return True

    def frozen(self) -> list[bytes]:
        with self._locked() as index:
            named = (key for key in index.origin.packed() if key.endswith(GIT))
            found = {key for key in named if git_directory(key) == key}
            return sorted(found.union(self.config.git_roots))

    def update(self, edits: Sequence[Edit], *, baseline: int | None = None) -> list[bytes]:
        moved: list[bytes] = []
        # A newer HEAD needs its objects, and over older files it would read as a revert of them.
        catches_up = baseline is not None or any(isinstance(edit, Thaw) for edit in edits)
        # A file that was published and then removed looks untouched, but must not come back.
        published = {e.path for e in edits if isinstance(e, Settle) and e.token is not None}

        def plan(planner: Planner) -> None:
            planner.check_tokens(edits)
            moved[:] = planner.fast_forward(but=published) if catches_up else []
            planner.apply(edits)

        with self._locked() as index:
            old = index.baseline
            new = old if baseline is None else baseline
            self._change(index, new, plan, any(isinstance(edit, Revert) for edit in edits))
        return sorted(set(moved) - self._published(old, new)) if moved else []

    def renew(self, paths: Sequence[bytes]) -> None:
        with self._locked():
            old = {path: entry.mtime_ns for path in paths if (entry := self.tree.entry(path))}
            new = renewed(old.values(), self.tree.roots[b""])
            for path, mtime_ns in old.items():
                with suppress(OSError), self.tree.directory(parent(path)) as at:
                    times = (new[mtime_ns],) * 2
                    os.utime(os.path.basename(path), ns=times, dir_fd=at, follow_symlinks=False)
            wait_out(max(new.values(), default=1))

    def renewed(self) -> list[bytes]:
        with self._locked() as index:
            pairs = ((p, index.seen.get(p), base) for p, base in index.origin.below(b""))
            return sorted(p for p, seen, base in pairs if seen and seen.mtime_ns > base.mtime_ns)

    def _published(self, one: int, other: int) -> set[bytes]:
        """The paths that the publications between two baselines changed."""
        later = self.config.publications.since(min(one, other)) if one != other else []
        return {path for each in later if each.seq <= max(one, other) for path in each.before}

    def _change(
        self, index: Index, baseline: int, plan: Callable[[Planner], None], discards: bool
    ) -> None:
        try:
            draft = self._draft(index, baseline, plan)
        except BaseException:
            self._journal.clear_stage()
            raise
        finally:
            packed = self.store.packs.finish()
        steps = draft.steps()
        if not steps and baseline == index.baseline:
            return
        if discards:
            self._before_discarding(steps)
        replaced = {entry for step in steps if (entry := index.origin.get(step.path))}
        self._loaded = None
        self._journal.commit(index, baseline, steps)
        checkpoints = len(self._checkpoints.names())
        # A sweep reads every checkpoint, so the more there are, the more packs it waits for.
        if packed and self.store.packs.count() > checkpoints // _CHECKPOINTS_PER_PACK:
            self._sweep(index)
        elif not checkpoints:
            replaced.difference_update(index.origin.get(step.path) for step in steps)
            for entry in replaced:
                if entry.is_file and not entry.linked:
                    self.store.drop(entry)

    def _draft(self, index: Index, baseline: int, plan: Callable[[Planner], None]) -> Draft:
        while True:
            self._journal.clear_stage()
            draft = Draft(self.tree, self._walk(index), index, self._journal.stage)
            snapshot = self._snapshot(baseline, index)
            plan(Planner(self.config, draft, self.store, snapshot))
            draft.renew_arrivals(self.config.outside_roots)
            draft.keep_open_links()
            if snapshot is None:
                return draft
            if snapshot.intact:
                draft.carry_git_indexes_over(self.config.git_roots)
                return draft

    def _sweep(self, index: Index) -> None:
        self.store.sweep(self._checkpoints.sweep(index.origin))

    def checkpoint(self, name: str) -> None:
        with self._locked() as index:
            changed = self._changed(index)
            origin, bases = self._pinned_part(index.origin), self._bases(index.baseline)
            for path, entry in changed.items():
                if entry is not None and entry.is_file:
                    changed[path] = self._capture(path, entry)
                if old := index.origin.get(path):
                    origin.set(path, old)
                    base = bases.version(path, old, index.digests.get(path))
                    if base and entry and entry.is_file:
                        bases.rescued(base, old)
            digests = {path: digest for path, digest in index.digests.items() if origin.get(path)}
            self._checkpoints.save(name, Checkpoint(index.baseline, origin, digests, changed))

    def _restorable(self, checkpoint: Checkpoint, index: Index) -> Checkpoint:
        return checkpoint

    def _moved_with_git(self, checkpoint: Checkpoint, index: Index) -> dict[bytes, Entry | None]:
        """The former bases of what has arrived since, if a restore takes HEAD or the index back."""
        return {}

    def restore(self, name: str) -> list[bytes]:
        before = {(change.path, change.token) for change in self.changes()}
        with self._locked() as index:
            saved = self._checkpoints.load(name)
            checkpoint, moved = self._restorable(saved, index), self._moved_with_git(saved, index)
            published = self._published(checkpoint.baseline, index.baseline)

            def plan(planner: Planner) -> None:
                plan_restore(planner, self.store, checkpoint, published)
                paths = sorted(moved.keys() - published)
                for path in paths:
                    planner.draft.rebase(path, moved[path], clean=False)
                planner.take(paths, frozenset(paths))

            self._change(index, checkpoint.baseline, plan, discards=True)
        after = {(change.path, change.token) for change in self.changes()}
        return list({path for path, _ in before ^ after})

    def changes_at(self, name: str) -> list[Change]:
        with self._locked():
            baseline, origin, digests, changed = self._checkpoints.load(name)
            bases = self._bases(baseline)
            return [
                Change(
                    path,
                    bases.version(path, origin.get(path), digests.get(path)),
                    entry and stored_version(self.store, entry),
                    token_of(entry),
                )
                for path, entry in sorted(changed.items())
            ]

    def drop_checkpoints(self, names: Sequence[str]) -> None:
        with self._locked() as index:
            for name in names:
                self._checkpoints.drop(name)
            self._sweep(index)

    def close(self) -> None:
        self._loaded = None


class IndexedBackend(Backend):
    """The base of the backends of `clone` and `direct`."""

    walked = copies = True
    served = limits_storage = False

    @abstractmethod
    def open(self, config: ViewConfig) -> IndexedView: ...

    def trees(self, config: ViewConfig, mountpoint: bytes = b"") -> dict[bytes, bytes]:
        view = self.open(config)
        view.recover()  # commands must not meet half an update
        return view.tree.roots

    def salvage(
        self, config: ViewConfig, baseline: int, recreate: Callable[[], None], rescued: bytes
    ) -> Iterator[str]:
        view, directory = self.open(config), config.directory
        if os.path.isdir(view.store.directory) and (count := view.store.drop_damaged()):
            yield f"{count} of its stored versions or packs were damaged, and were dropped"
        try:
            view.recover()
            view.frozen()
        except OSError as error:
            if not is_damage(error):
                raise
            # Only the index tells the session's edits from the project's, so none may be published.
            has_tree = os.path.isdir(directory + b"/trees")
            if has_tree:
                set_aside(view.tree.roots[b""], rescued + b"/files")
            for name in b"trees", b"discarded":
                set_aside(directory + b"/" + name, rescued + b"/" + name)
            discard(directory)
            recreate()
            where = os.fsdecode(rescued + b"/files") if has_tree else "the project"
            yield (
                f"its index was damaged ({error.strerror}), so it starts again with nothing "
                f"pending; all of its files, as it left them, are in {where}"
            )


@contextmanager
def new_directory(config: ViewConfig) -> Iterator[Store]:
    """Make a view's directory with an empty store, and remove it if the block fails."""
    os.makedirs(config.directory, 0o700, exist_ok=True)
    (store := Store(config.directory)).create()
    try:
        yield store
    except BaseException:
        discard(config.directory)
        raise
