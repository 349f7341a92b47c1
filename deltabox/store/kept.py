"""Kept versions, and their pruning: `kept/SEQ-ID/N` is what step N of a publication replaced.

`N.after` is what replaced it. Only a few small ones are kept, so that the log can still show a
typical publication's diff after a person has edited its files.
"""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from deltabox.faults import point
from deltabox.progress import track
from deltabox.state.files import damaged, names_in, save
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.store.log import Log, Publication, Step, kept_directory, write_in_place
from deltabox.store.stage import copy_version, remove_flat, sync_path, try_link
from deltabox.store.tree import Tree
from deltabox_fs.content import CHUNK
from deltabox_fs.version import Kind, Stale, Version, same

MAX_AFTER_FILES = 16
MAX_AFTER_BYTES = 256 * 1024
KEEP_SECONDS = 14 * 86400
KEEP_BYTES = 2 << 30
_PRUNE_EVERY_SECONDS = 86400


class Kept:
    """Makes, checks and finds a project's kept versions."""

    def __init__(self, project: ProjectPaths) -> None:
        self._project = project

    def keep(
        self,
        tree: Tree,
        directory: bytes,
        steps: Sequence[Step],
        copies: Mapping[bytes, Version],
        *,
        durable: bool,
    ) -> None:
        """Keep each replaced file. One that stays in use, renamed, is kept by its staged copy."""
        point("keep.create")
        os.makedirs(directory, 0o700)
        room = MAX_AFTER_FILES
        for index, (path, before, after, internal) in enumerate(track(steps, "keeping")):
            copy = b"%s/%d" % (directory, index)
            if before and before.kind is Kind.FILE:
                point("keep.file")
                st = tree.lstat(path)
                if st is None:
                    raise Stale(path)
                # A link costs nothing, and even catches a write through a descriptor that was
                # opened before the swap. A file with other names could change for good, though.
                above, name = tree.parent(path)
                if path in copies:
                    if not try_link(copies[path].source, copy):
                        copy_version(copies[path], copy)
                elif (st.st_nlink > 1 and before.digest) or not try_link(name, copy, above):
                    copy_version(Version.of(st, os.path.join(tree.root, path)), copy)
                if durable and before.digest:
                    sync_path(copy)
            small = after and after.kind is Kind.FILE and after.size <= MAX_AFTER_BYTES
            if after and small and room and not internal and after.mode & 0o400:
                room -= 1
                copy_version(after, copy + b".after")
        if durable:
            sync_path(directory)
            sync_path(os.path.dirname(directory))

    def keep_sources(self, directory: bytes, steps: Sequence[Step]) -> list[Step]:
        """Keep versions that the project no longer holds. Returns the steps with their digests."""
        os.makedirs(directory, 0o700)
        done = []
        for index, step in enumerate(track(steps, "keeping")):
            if step.before and step.before.source:
                point("keep.file")
                digest, _ = copy_version(step.before, b"%s/%d" % (directory, index))
                step = step._replace(before=step.before._replace(digest=digest))
            done.append(step)
        return done

    def has(self, entry: Publication) -> bool:
        """Whether the versions that `entry` replaced are still kept."""
        return os.path.isdir(kept_directory(self._project, entry.seq, entry.transaction))

    def require_sound(self, steps: Iterable[Step]) -> None:
        """Raise StateError unless each replaced file is as it was, or has only been appended to.

        A program that held it open may have gone on writing, which an undo should bring back.
        """
        for path, before, _, _ in steps:
            if before and before.source and not _starts_as(before.source, before):
                raise damaged(
                    os.fsdecode(before.source),
                    f"it is not the {os.fsdecode(path)} that was replaced, "
                    "unless a program that held that open has written to it since",
                )

    def readable_steps(self, entry: Publication) -> list[Step]:
        """The entry's listed steps, each file with a source if its bytes can still be found."""
        directory = kept_directory(self._project, entry.seq, entry.transaction)
        steps: dict[bytes, Step] = {}
        lost: dict[bytes, Version] = {}
        for index, (path, before, after, internal) in enumerate(entry.steps):
            if internal:
                continue
            if after and after.kind is Kind.FILE:
                after = _if_there(after._replace(source=b"%s/%d.after" % (directory, index)))
                if after.source is None:
                    lost[path] = after
            steps[path] = Step(path, before and _if_there(before), after)
        for later in Log(self._project).entries(entry.seq) if lost else ():
            for path, before, _, _ in later.steps:
                if path in lost and before and same(before, lost[path]):
                    del lost[path]
                    steps[path] = steps[path]._replace(after=_if_there(before))
        with closing(Tree(self._project.root)) as tree:
            for path, wanted in lost.items():
                if same(live := tree.look(path, digest=True), wanted):
                    steps[path] = steps[path]._replace(after=live)
        return list(steps.values())


def _starts_as(file: bytes, version: Version) -> bool:
    from blake3 import blake3

    hasher, left = blake3(), version.size
    try:
        if version.digest is None:
            return os.path.getsize(file) >= version.size
        with open(file, "rb", buffering=0) as kept:
            while chunk := kept.read(min(left, CHUNK)):
                hasher.update(chunk)
                left -= len(chunk)
    except FileNotFoundError:
        return False
    except PermissionError:  # it has kept a mode that shuts its owner out
        return True
    return hasher.hexdigest() == version.digest


def _if_there(version: Version) -> Version:
    there = version.source is None or os.path.exists(version.source)
    return version if there else version._replace(source=None)


class Pruned(NamedTuple):
    publications: int
    freed_bytes: int


def pin(session: SessionPaths, seq: int) -> None:
    """Keep what publications after `seq` replaced. A session with no pin keeps everything."""
    # In place, since ext4 flushes a file that is renamed over another. An empty pin reads as 0.
    write_in_place(session.file("pin"), b"%20d" % seq)


def prune(
    project: ProjectPaths, *, keep_seconds: float = KEEP_SECONDS, keep_bytes: int = KEEP_BYTES
) -> Pruned:
    """Drop kept versions by age and size, oldest first, but none that a session needs.

    The caller holds the publish lock exclusively.
    Size alone never drops the last publication's, so that it can always be undone.
    """
    root = project.file("kept")
    found = sorted(((int(n.partition("-")[0]), n) for n in names_in(root)), reverse=True)
    log = Log(project)
    head, needed_above = log.head, _oldest_pin(project)
    point("prune.start")
    total = count = freed = 0
    for seq, name in found:
        directory = os.path.join(root, name)
        with os.scandir(directory) as entries:
            size = sum(entry.stat(follow_symlinks=False).st_size for entry in entries)
        total += size
        old = time.time() - os.stat(directory).st_mtime >= keep_seconds
        spare = seq <= needed_above and (old or (total > keep_bytes and seq != head))
        if spare or seq > head:  # above the head lies only what a killed commit left
            remove_flat(os.fsencode(directory))
            count, freed = count + 1, freed + size
    if needed_above == float("inf"):  # with no session, no base is left to recognise
        with suppress(FileNotFoundError):
            remove_flat(os.fsencode(log.attempts))
    return Pruned(count, freed)


def prune_if_due(project: ProjectPaths) -> None:
    """Prune once a day, so that the state stays bounded for those who never run `gc`."""
    marker = project.file("pruned")
    with suppress(FileNotFoundError):
        if time.time() - os.stat(marker).st_mtime < _PRUNE_EVERY_SECONDS:
            return
    save(marker, b"")
    prune(project)


def _oldest_pin(project: ProjectPaths) -> float:
    groups = project.file("sessions"), project.file("retired")
    pins = (pinned(f"{group}/{name}") for group in groups for name in names_in(group))
    return min(pins, default=float("inf"))


def pinned(session_directory: str) -> int:
    try:
        with open(f"{session_directory}/pin", "rb") as file:
            return int(file.read())
    except (OSError, ValueError):
        return 0
