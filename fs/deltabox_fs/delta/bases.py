"""The base of each change, whose bytes are kept before an outside edit can take them."""

import os
from contextlib import suppress

from deltabox_fs.content import copy_fd, digest_fd
from deltabox_fs.delta.snapshot import Seen, Snapshot
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import Entry
from deltabox_fs.encoding import as_version
from deltabox_fs.git.frozen import frozen_by
from deltabox_fs.paths import ancestors
from deltabox_fs.version import Hold, Kind, Stale, Stamp, Version, open_version, same
from deltabox_fs.xattrs import read as read_xattrs

KEPT_BASE_BYTES = 8 << 20  # of a larger base only the digest is kept


class Bases:
    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        self._store = store
        self._snapshot = snapshot
        self._removed: tuple[int, set[bytes]] = (0, set())  # an epoch, and what went in it

    def note_removal(self, path: bytes) -> None:
        """Note that an outside edit took away a file that the session had seen.

        Nothing in the project says so afterwards, and only this process remembers it.
        """
        epoch, snapshot = self._store.tables.meta.epoch_ns, self._snapshot
        if self._removed[0] != epoch:
            self._removed = epoch, set()
        # The news can be older than the epoch, and the directory's ctime tells.
        for directory in ancestors(path, self._store.tables.roots):
            with suppress(PermissionError):
                if (st := snapshot.host.lstat(*snapshot.live_place(directory))) is not None:
                    if st.st_ctime_ns >= epoch:
                        self._removed[1].add(path)
                    return

    def first_entry(self, path: bytes, seen: Seen | None) -> Entry:
        """The entry of a path that the session is about to change for the first time."""
        if seen is None:
            return Entry(0, False, 0, base_gone=self.was_removed(path))
        version = seen.version
        # A directory's ctime moves with its entries, so it says nothing of the directory itself.
        gone = (
            version.kind is not Kind.DIRECTORY
            and not seen.frozen
            and version.stamp is not None
            and version.stamp.ctime_ns >= self._store.tables.meta.epoch_ns
        )
        if gone and version.kind is Kind.FILE and version.stamp is not None:
            seen_versions, ctime = self._snapshot.seen_versions, version.stamp.ctime_ns
            gone = not seen_versions.is_only_version(path, ctime, empty=not version.size)
        if gone and (unchanged := self._only_disturbed(path, version)):
            version, gone = unchanged, False
        return Entry(0, False, 0, _without_source(version), 0, gone)

    def _only_disturbed(self, path: bytes, version: Version) -> Version | None:
        """The version with its digest, if a sibling's commit moved only its ctime."""
        snapshot, epoch = self._snapshot, self._store.tables.meta.epoch_ns
        attempted = snapshot.config.publications.attempted(path, epoch)
        snapshot.catch_up()  # after the attempts, since one may land meanwhile
        # Replacing one name of a hard-linked file moves the ctime of the others.
        ino = version.stamp and version.stamp.ino
        replaced = snapshot.published.replaced
        links = (each for each in replaced.values() if each and each.stamp and each.stamp[0] == ino)
        found = [
            each
            for each in (*attempted, replaced.get(path), *links)
            if each and each.stamp and each.stamp.ctime_ns < epoch
            if each[:4] == version[:4]  # kind, mode, size and mtime
        ]
        if found and version.kind is Kind.FILE and (opened := self._snapshot.try_open(path)):
            with open(opened[0], "rb", buffering=0):
                version = version._replace(digest=digest_fd(opened[0]))
        return version if any(same(each, version) for each in found) else None

    def was_removed(self, path: bytes) -> bool:
        """Whether an outside edit took away a file that the session had seen, or git tracks."""
        epoch, paths = self._removed
        was_seen = path in paths and epoch == self._store.tables.meta.epoch_ns
        return was_seen or self._snapshot.moves.was_removed(path)

    def version(self, path: bytes, entry: Entry) -> Version | None:
        base = as_version(entry.base)
        if base is None or base.kind is not Kind.FILE:
            return base
        if entry.kept:
            return base._replace(source=self._store.data.path(entry.kept))
        if (seen := self._snapshot.look(path)) is None:
            return base
        now = seen.version
        # A frozen copy is never written, but its inode numbers change if the state is copied.
        is_frozen = seen.frozen and (now.size, now.mtime_ns) == (base.size, base.mtime_ns)
        if not is_frozen and not _is_same_file(base, now):
            return base
        xattrs = now.xattrs if base.xattrs is None else base.xattrs
        return now._replace(mode=base.mode, digest=base.digest or now.digest, xattrs=xattrs)

    def keep(self, path: bytes, digest: str | None = None) -> None:
        """Keep the bytes and digest of a path's base, if the snapshot still has them.

        `digest` is that of the snapshot's file, read since the path got its entry.
        """
        entry = self._store.tables.entries.get(path)
        base = as_version(entry.base) if entry is not None and not entry.kept else None
        if entry is None or base is None or base.kind is not Kind.FILE:
            return
        if (base.digest and base.size > KEPT_BASE_BYTES) or self._snapshot.frozen_place(path):
            return
        if (opened := self._snapshot.try_open(path)) is None:
            return
        fd, now = opened
        with open(fd, "rb", buffering=0):
            if _is_same_file(base, now):
                now = now._replace(digest=now.digest or digest, xattrs=read_xattrs(fd))
                self._store.set(path, self._holding(entry, now, fd))

    def keep_from(self, path: bytes, version: Version) -> None:
        """Keep a path's base from a version that is about to leave the snapshot."""
        entry = self._store.tables.entries.get(path)
        base = as_version(entry.base) if entry is not None and not entry.kept else None
        if entry is not None and base is not None and _is_same_file(base, version):
            self.replace(path, version, gone=entry.base_gone)

    def replace(self, path: bytes, base: Version | None, *, gone: bool = False) -> None:
        """Make `base` the base of a path that has an entry."""
        old = self._store.tables.entries[path]
        entry = old._replace(base=base and _without_source(base), kept=0, base_gone=gone)
        former = as_version(old.base)
        if old.kept and base and former and base.digest and base.digest == former.digest:
            entry = entry._replace(kept=old.kept)
        elif base is not None and base.kind is Kind.FILE:
            try:
                with open_version(base) as file:
                    is_git = frozen_by(path, self._snapshot.config.git_roots) is not None
                    entry = self._holding(entry, base, file.fileno(), any_size=is_git)
            except (Stale, PermissionError):
                pass
        self._store.set(path, entry)

    def _holding(self, entry: Entry, base: Version, fd: int, *, any_size: bool = False) -> Entry:
        kept, copy = 0, fd
        if any_size or base.size <= KEPT_BASE_BYTES:
            kept = self._store.new_id()
            copy = self._store.data.create(kept)
            copy_fd(fd, copy)
        digest = base.digest or digest_fd(copy)
        if base.hold is Hold.LIVE and Stamp.of(os.fstat(fd)) != base.stamp:
            return entry
        return entry._replace(base=_without_source(base)._replace(digest=digest), kept=kept)


def _without_source(version: Version) -> Version:
    return version._replace(source=None, hold=Hold.STABLE)


def _is_same_file(base: Version, other: Version) -> bool:
    if base.kind is not Kind.FILE or other.kind is not Kind.FILE:
        return False
    if base.digest is not None and other.digest is not None:
        return base.digest == other.digest
    return base.stamp is not None and base.stamp == other.stamp
