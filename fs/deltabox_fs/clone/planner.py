"""The planner, which applies a move of the baseline and each kind of edit to a draft."""

import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import BinaryIO

from deltabox_fs.clone.draft import Draft, token_of
from deltabox_fs.clone.listing import NEVER_IN_SOURCE, Entry, is_directory
from deltabox_fs.clone.snapshot import Snapshot
from deltabox_fs.clone.store import SMALL_BYTES, Store, worth_keeping
from deltabox_fs.content import digest_fd
from deltabox_fs.damage import damaged
from deltabox_fs.databases import database_of, holds_rows, may_be_database, members
from deltabox_fs.git.frozen import frozen_by, git_directory, tokens
from deltabox_fs.paths import parent
from deltabox_fs.version import BeingWritten, Stale, Version, check_unchanged, open_version
from deltabox_fs.view import Edit, Put, Revert, Settle, Thaw, ViewConfig

_FEW = 100  # an update keeps this many bases as files, and the rest in a pack


class Planner:
    """Fills in the draft of one update.

    A *pinned* path goes back to its own base, which is always kept; any other to the snapshot.
    The frozen parts of a git directory are pinned. With no snapshot (`direct`), everything is.
    """

    def __init__(
        self, config: ViewConfig, draft: Draft, store: Store, snapshot: Snapshot | None
    ) -> None:
        self._config, self.draft, self._store, self.snapshot = config, draft, store, snapshot
        self._origin = draft.index.origin
        self._kept = 0

    def pinned(self, path: bytes) -> bool:
        if self.snapshot is None:
            return True
        git = frozen_by(path, self._config.git_roots)
        return git is not None and (git.startswith(b"/") or is_directory(self._origin.get(git)))

    def fast_forward(self, but: set[bytes]) -> list[bytes]:
        """Take the snapshot's version of each unchanged path. Returns those whose content moved."""
        if self.snapshot is None:
            return []
        theirs = self.snapshot.listing
        paths = [path for path in self._origin.differences(theirs) if path not in but]

        def stays_frozen(path: bytes) -> bool:
            git = git_directory(path, self._config.git_roots) or b""
            return self.pinned(path) and (git.startswith(b"/") or is_directory(theirs.get(git)))

        free = [path for path in paths if not self.draft.changed(path) and not stays_frozen(path)]
        free = [path for path in free if not self._is_in_busy_database(path)]
        # A command's later writes to a file that was replaced under it would be lost.
        return self.take([path for path in free if not self.draft.is_being_written(path)])

    def _database_files(self, path: bytes) -> list[bytes]:
        """All the files of the database that `path` is part of, if it may be part of one."""
        database = database_of(path)
        entry = self.draft.now.get(database) or self._origin.get(database)
        return members(database) if entry and may_be_database(entry.version()) else []

    def _is_in_busy_database(self, path: bytes) -> bool:
        """Whether another file of its database has pending rows, or is open."""
        draft = self.draft
        for other in (other for other in self._database_files(path) if other != path):
            entries = (draft.now.get(other), self._origin.get(other))
            has_rows = any(holds_rows(other, entry and entry.version()) for entry in entries)
            if has_rows and (draft.changed(other) or draft.is_being_written(other)):
                return True
        return False

    def check_tokens(self, edits: Sequence[Edit]) -> None:
        for path, _, token, _ in (edit for edit in edits if isinstance(edit, Put)):
            if token is None:
                continue
            if self.draft.is_being_written(path):
                raise BeingWritten(path)
            if token != self.draft.token(path):
                raise Stale(path)
        for git, seen in (edit for edit in edits if isinstance(edit, Thaw)):
            changed = self.draft.index.seen.differences(self.draft.now, git)
            if seen not in (None, tokens(git, ((p, self.draft.token(p)) for p in changed))):
                raise Stale(git)

    def apply(self, edits: Sequence[Edit]) -> None:
        for edit in edits:
            if isinstance(edit, Put):
                if edit.version is None:
                    self.draft.remove(edit.path)
                else:
                    self.draft.put(edit.path, edit.version)
                if edit.keeps_time:
                    self.draft.dated.add(edit.path)
            elif isinstance(edit, Revert):
                self._revert(edit.path)
            elif isinstance(edit, Settle):
                self._settle(edit)
            elif isinstance(edit, Thaw):  # a copy is isolated as it is
                self._thaw(edit.path)

    def take(self, paths: list[bytes], pinned: frozenset[bytes] = frozenset()) -> list[bytes]:
        """Make sorted `paths` unchanged: at their own base if `pinned`, else at the snapshot's."""
        draft = self.draft
        goals = {path: self._goal(path, path in pinned) for path in paths}
        moved, blocked = set(), set()
        for path in reversed(paths):
            goal, now = goals[path], draft.now.get(path)
            if goal is not None and not (is_directory(now) and not is_directory(goal)):
                continue
            if draft.now.entries(path):
                blocked.add(path)  # it lasts as long as it holds the session's work
                if not is_directory(self._origin.get(path)):
                    draft.rebase(path, now, clean=True)
                continue
            if now is not None:
                moved.add(path)
                if not draft.discard(path):
                    blocked.add(path)
            if goal is None:
                draft.rebase(path, None, clean=path not in blocked)
        for path, goal in goals.items():
            if goal is None or path in blocked or not draft.is_directory(parent(path)):
                continue
            if self._take_one(path, goal, path in pinned):
                moved.add(path)
        return sorted(moved)

    def _goal(self, path: bytes, pinned: bool) -> Entry | None:
        if pinned or self.snapshot is None:
            return self._origin.get(path)
        return self.snapshot.listing.get(path)

    def _take_one(self, path: bytes, goal: Entry, pinned: bool) -> bool:
        draft, source, digest = self.draft, None, None
        if goal.is_file:
            if (opened := self._open(path, goal, pinned)) is None:
                return False
            source, goal = opened
        with source or nullcontext():
            now, old = draft.now.get(path), self._origin.get(path)
            equal = draft.holds(path, goal, source)
            if pinned or (equal and not draft.changed(path)):
                digest = draft.index.digests.get(path)
                if old is not None and goal.is_file:
                    self._store.alias(goal, old)
            # An unchanged copy may have a time of its own, from when it arrived.
            dated = now if draft.changed(path) else old
            in_place = equal and dated is not None and dated.mtime_ns == goal.mtime_ns
            if not in_place and not draft.place(path, goal, source):
                return False
        draft.rebase(path, goal, digest, clean=True)
        self._keep_from_draft(path, goal)
        return not equal

    def _open(self, path: bytes, goal: Entry, pinned: bool) -> tuple[BinaryIO, Entry] | None:
        if not pinned and self.snapshot is not None:
            return self.snapshot.open(path, goal)
        file = self._store.find(goal)
        if file is None and self.snapshot is None:
            raise damaged(self._store.directory, f"it lacks the original of {os.fsdecode(path)}")
        return None if file is None else (open(file, "rb", buffering=0), goal)

    def _keep_from_draft(self, path: bytes, base: Entry) -> None:
        """Keep a base that the draft holds at `path`, if it is pinned or cheap."""
        roots = self._config.git_roots
        needed = self.snapshot is None or frozen_by(path, roots) is not None
        cheap = base.size <= SMALL_BYTES and worth_keeping(path, roots)
        if not base.is_file or not (needed or cheap) or self._store.holds(base):
            return
        if (file := self.draft.open(path)) is None:
            return
        with file:
            self._kept += 1
            if self._kept <= _FEW:
                self._store.keep(base, file.fileno())
            else:
                self._store.keep_among_many(base, file.fileno(), needed=needed)
            now = self.draft.now.get(path)
            if now is None or Entry.of(os.fstat(file.fileno()))[:4] != now[:4]:
                self._store.drop(base)  # a command wrote it meanwhile

    def _revert(self, top: bytes) -> None:
        draft = self.draft
        paths = set(draft.index.seen.differences(draft.now, top))
        if not paths and draft.now.get(top) is not None and not draft.is_directory(top):
            return
        paths.update(self._not_forwarded(top))
        files = {file for path in paths for file in self._database_files(path)}
        paths.update(f for f in files if self._goal(f, self.pinned(f)) != self._origin.get(f))
        if top and not draft.is_directory(parent(top)) and self._goal(top, self.pinned(top)):
            paths.add(top)
            above = parent(top)
            while not draft.is_directory(above) and draft.now.get(above) is None:
                paths.add(above)
                above = parent(above)
        self.take(sorted(paths), frozenset(filter(self.pinned, paths)))
        while top and self._is_left_over(top := parent(top)):
            self.take([top])

    def _not_forwarded(self, top: bytes) -> list[bytes]:
        """What fast-forwards had to leave at or below a path, because of the session's changes.

        That is what arrived in a directory that it had removed, and lost directories that it used.
        """
        if self.snapshot is None:
            return []
        return [
            path
            for path in self._origin.differences(self.snapshot.listing, top)
            if not self.pinned(path)
            and (is_directory(self._origin.get(path)) or not self.draft.is_directory(parent(path)))
        ]

    def _is_left_over(self, path: bytes) -> bool:
        """Whether a directory that the source has lost no longer holds anything."""
        draft = self.draft
        if self.snapshot is None or self.pinned(path) or not is_directory(draft.now.get(path)):
            return False
        idle = not draft.now.entries(path) and not draft.changed(path)
        return idle and not self.snapshot.has_directory(path)

    def _thaw(self, git: bytes) -> None:
        draft, roots = self.draft, self._config.git_roots
        paths = set(draft.index.seen.differences(draft.now, git))
        if self.snapshot is not None:
            paths.update(self._origin.differences(self.snapshot.listing, git))
            self.take(sorted(path for path in paths if frozen_by(path, roots)))
            return
        for path in sorted(paths):  # objects too, or a revert would take them from under the refs
            now = draft.now.get(path)
            draft.rebase(path, now, clean=True)
            if now is not None:
                self._keep_from_draft(path, now)

    def _settle(self, edit: Settle) -> None:
        draft, (path, base, token) = self.draft, edit
        if path in (b"", *self._config.outside_roots):
            return
        now = draft.now.get(path)
        current = token in (draft.token(path), token_of(now))
        if current and base is not None and self._hides(path, base):
            base = None
        entry = base and Entry.of_version(base)
        digest = base and base.digest
        if current and not (draft.now.entries(path) and not is_directory(entry)):
            if base is None or entry is None:
                draft.remove(path)
                draft.rebase(path, None, clean=True)
                return
            if self._bring(path, base, entry):
                # A write through a mapping need not move any timestamp.
                draft.rebase(path, entry, digest, clean=not draft.is_being_written(path))
                self._keep_from_draft(path, entry)
                return
        is_own = self.snapshot and not current and not self.snapshot.has_directory(path)
        if entry and is_directory(entry) and is_own:
            entry = entry._replace(ino=NEVER_IN_SOURCE)
        draft.rebase(path, entry, digest, clean=False)
        if base is not None and entry is not None and entry.is_file:
            self._keep(base, entry)
        if current and self.snapshot is not None:
            self.take([path])

    def _hides(self, path: bytes, version: Version) -> bool:
        is_dir = is_directory(Entry.of_version(version))
        return self.snapshot is not None and self._config.rules.hidden(path, is_dir)

    def _bring(self, path: bytes, base: Version, entry: Entry) -> bool:
        """Make the draft hold `base`. It usually does: the change was published as it stood."""
        now = self.draft.now.get(path)
        if now is not None and now.is_file and (now.mode, now.size) == (entry.mode, entry.size):
            if now.mtime_ns == entry.mtime_ns:
                return True
            if base.digest is not None and (file := self.draft.open(path)):
                with file:
                    if digest_fd(file.fileno()) == base.digest:
                        return True
        elif self.draft.holds(path, entry, None):
            return True
        try:
            self.draft.put(path, base._replace(link=0))
        except (Stale, NotADirectoryError):
            return False
        return True

    def _keep(self, base: Version, entry: Entry) -> None:
        if self._store.holds(entry):
            return
        with suppress(Stale), open_version(base) as source:
            self._store.keep(entry, source.fileno())
            try:
                check_unchanged(base, source.fileno())
            except Stale:
                self._store.drop(entry)
