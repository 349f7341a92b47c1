"""Pruning kept versions by age and size, but never those that a session needs."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from deltabox.faults import point
from deltabox.state.files import names_in, save
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.store.log import Log
from deltabox.store.stage import remove_flat

KEEP_SECONDS = 14 * 86400
KEEP_BYTES = 2 << 30
_PRUNE_EVERY_SECONDS = 86400


class Pruned(NamedTuple):
    publications: int
    freed_bytes: int


def pin(session: SessionPaths, seq: int) -> None:
    """Keep what publications after `seq` replaced. A session with no pin keeps everything."""
    # In place, since ext4 flushes a file that is renamed over another. An empty pin reads as 0.
    fd = os.open(session.file("pin"), os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        os.pwrite(fd, b"%20d" % seq, 0)
    finally:
        os.close(fd)


def prune(
    project: ProjectPaths, *, keep_seconds: float = KEEP_SECONDS, keep_bytes: int = KEEP_BYTES
) -> Pruned:
    """Drop kept versions, oldest first. The caller holds the publish lock exclusively.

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
