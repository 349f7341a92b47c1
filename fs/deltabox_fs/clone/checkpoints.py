"""Checkpoints: the changes, their bases and the pinned paths, with the bytes in the store.

The bases can be a whole project's, and seldom change. So they lie in a file named by their digest,
which checkpoints share.
"""

import os
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from deltabox_fs.clone import index as indexes
from deltabox_fs.clone.listing import Entry, Listing, entry_of
from deltabox_fs.clone.planner import Planner
from deltabox_fs.clone.store import Store
from deltabox_fs.content import with_xattrs
from deltabox_fs.damage import damaged
from deltabox_fs.paths import parent
from deltabox_fs.version import Version

_BASES = b"bases."


class Checkpoint(NamedTuple):
    baseline: int
    origin: Listing  # at least the changed and the pinned paths
    digests: dict[bytes, str]
    changed: dict[bytes, Entry | None]


class Checkpoints:
    def __init__(self, directory: bytes) -> None:
        self._directory = directory + b"/checkpoints"

    def _file(self, name: str) -> bytes:
        return self._directory + b"/" + name.encode().hex().encode()

    def names(self) -> list[str]:
        try:
            files = os.listdir(self._directory)
        except FileNotFoundError:
            return []
        return [bytes.fromhex(file.decode()).decode() for file in files if b"." not in file]

    def save(self, name: str, checkpoint: Checkpoint) -> None:
        baseline, origin, digests, changed = checkpoint
        os.makedirs(self._directory, 0o700, exist_ok=True)
        from blake3 import blake3

        packed = origin.packed()
        shared = _BASES + blake3(indexes.image(packed)).hexdigest(16).encode()
        try:
            indexes.load(self._directory + b"/" + shared)
        except OSError:  # it is new, or damaged
            indexes.save(self._directory + b"/" + shared, packed)
        indexes.save(self._file(name), (baseline, shared, digests, changed))

    def load(self, name: str) -> Checkpoint:
        try:
            baseline, origin, digests, rows = indexes.load(self._file(name))
        except FileNotFoundError:
            raise KeyError(name) from None
        changed = {path: entry_of(row) for path, row in rows.items()}
        return Checkpoint(baseline, Listing(self._bases(origin)), digests, changed)

    def _bases(self, origin: bytes | dict[bytes, bytes]) -> dict[bytes, bytes]:
        if isinstance(origin, dict):  # as format 1 has them
            return origin
        try:
            return dict(indexes.load(file := self._directory + b"/" + origin))
        except FileNotFoundError:
            raise damaged(file, "it is missing") from None

    def sweep(self, live: Listing) -> set[Entry]:
        """Remove the bases that none shares. Returns every entry of the rest, and of `live`."""
        rows, directories, shared = set(), set(live.packed().items()), set()
        for name in self.names():
            _, origin, _, changed = indexes.load(self._file(name))
            rows.update(changed.values())
            if isinstance(origin, dict) or origin not in shared:
                directories.update(self._bases(origin).items())
            if isinstance(origin, bytes):
                shared.add(origin)
        with suppress(FileNotFoundError):
            for file in set(os.listdir(self._directory)) - shared:
                if file.startswith(_BASES):
                    os.unlink(self._directory + b"/" + file)
        bases = (Listing({key: packed}).entries(key).values() for key, packed in directories)
        return {*filter(None, map(entry_of, rows)), *chain.from_iterable(bases)}

    def drop(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._file(name))


def stored_version(store: Store, entry: Entry) -> Version:
    if not entry.is_file:
        return entry.version()
    if (source := store.find(entry)) is None:
        raise damaged(store.directory, "a version that a checkpoint needs is missing from it")
    return with_xattrs(entry.version()._replace(source=source, link=entry.ino * entry.linked))


def plan_restore(
    planner: Planner, store: Store, checkpoint: Checkpoint, published: set[bytes]
) -> None:
    """Draft a return to a checkpoint. `published` lies between its baseline and the present one."""
    draft, origin = planner.draft, planner.draft.index.origin
    for path, entry in sorted(checkpoint.changed.items()):
        if entry is None:
            draft.discard(path)
        elif entry != draft.now.get(path):
            above = parent(path)
            while not draft.is_directory(above):
                draft.remove(above)
                above = parent(above)
            draft.put(path, stored_version(store, entry))

    stale = [path for path in origin.differences(checkpoint.origin) if planner.pinned(path)]
    for path in (*stale, *checkpoint.changed):
        draft.rebase(path, checkpoint.origin.get(path), checkpoint.digests.get(path), clean=False)
    # Git directories that the checkpoint has and the present lacks count as pinned only from here.
    for path in origin.differences(checkpoint.origin):
        if origin.get(path) is None and checkpoint.origin.get(path) is not None:
            draft.rebase(path, checkpoint.origin.get(path), clean=False)

    paths = set(draft.index.seen.differences(draft.now))
    if planner.snapshot is not None:
        behind = origin.differences(planner.snapshot.listing)
        paths.update(
            path
            for path in behind
            if not planner.pinned(path)
            and (path in published or not draft.is_directory(parent(path)))
        )
    paths -= checkpoint.changed.keys()
    planner.take(sorted(paths), frozenset(filter(planner.pinned, paths)))
    for path in paths:
        if draft.now.get(path) is None and not planner.pinned(path):
            draft.rebase(path, None, clean=True)  # arrived since, under a directory that is removed
