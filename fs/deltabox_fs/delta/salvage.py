"""The repair of a damaged delta, which keeps all of it that is sound."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing

from deltabox_fs.damage import is_damage, set_aside
from deltabox_fs.delta import fastlog, journal
from deltabox_fs.delta.data import Data
from deltabox_fs.delta.delta import Delta
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import META, Entry, Inode, Meta, Rows, decode, encode
from deltabox_fs.paths import ancestors
from deltabox_fs.view import Revert, Thaw, ViewConfig


def salvage(config: ViewConfig, baseline: int, rescued: bytes) -> Iterator[str]:
    """Mend the delta, and yield each thing that was wrong. Nobody else may have it open.

    What cannot be trusted goes to the directory `rescued`. `baseline` stands in for a lost one.
    """
    directory = config.directory
    Data(directory).initialise()
    lost_records = False
    try:
        Store(directory, config.outside_roots).close()
    except OSError as error:
        if not is_damage(error):
            raise
        _rebuild_journal(config, baseline, rescued)
        lost_records = True
        yield f"its journal was damaged ({error.strerror}), so changes may be missing or older"
    sound, is_whole = fastlog.sound_part(directory)
    if not is_whole:
        with open(fastlog.log_path(directory), "wb") as log:
            log.write(sound + bytes(8))
        lost_records = True
        yield "the log of its last command was damaged, so that command's changes may be missing"
    with closing(Delta(config)) as delta:
        data, tables = delta.store.data, delta.store.tables
        if lost_records:
            unnamed = sorted(data.ids() - data.references.keys())
            for data_id in unnamed:
                set_aside(data.path(data_id), b"%s/unnamed/%d" % (rescued, data_id))
            if unnamed:
                where = os.fsdecode(rescued + b"/unnamed")
                yield f"the stored files whose names are lost are in {where}, oldest first"
        for inode_id, inode in list(tables.inodes.items()):
            if inode.blob and (flaw := delta.changed.flaw(inode_id, data.stat(inode.blob))):
                paths = sorted(tables.names.get(inode_id, ()))
                for path in paths[:1]:
                    set_aside(data.path(inode.blob), rescued + b"/files/" + path.lstrip(b"/"))
                delta.update([Revert(path) for path in paths])
                for path in paths:
                    yield f"its change to {os.fsdecode(path)} was dropped: the stored file {flaw}"
        # Second, since a file that was just set aside may have served as a base too.
        for path, entry in list(tables.entries.items()):
            if entry.kept and not delta.changed.has_base(entry):
                with delta.store.transaction():
                    delta.store.set(path, entry._replace(kept=0))
                yield f"its copy of the original {os.fsdecode(path)} was damaged; its change stays"
        yield from _thaw_spoilt(delta, rescued)


def _thaw_spoilt(delta: Delta, rescued: bytes) -> Iterator[str]:
    """Drop the changes to each damaged frozen copy: refs and an index mean nothing without it."""
    entries, data = delta.store.tables.entries, delta.store.data
    bases = {path: delta.bases.version(path, entry) for path, entry in list(entries.items())}
    spoilt = {delta.changed.spoilt_git_directory(path, base) for path, base in bases.items()}
    for git in sorted(filter(None, spoilt)):
        for path in delta.store.tables.entries_under(git):
            inode = delta.store.tables.inodes.get(entries[path].inode)
            if inode is not None and inode.blob:
                saved = rescued + b"/files/" + path.lstrip(b"/")
                os.makedirs(os.path.dirname(saved), 0o700, exist_ok=True)
                shutil.copyfile(data.path(inode.blob), saved)
        delta.update([Thaw(git)])
        yield (
            f"its copy of {os.fsdecode(git)} was damaged, so its refs and index are the project's "
            "again; its files and git objects stay"
        )


def _rebuild_journal(config: ViewConfig, baseline: int, rescued: bytes) -> None:
    """Write a journal of the sound records. Rows stand alone, so those after the damage count."""
    path, data = config.directory + b"/journal", Data(config.directory)
    # With an epoch of 0, every file counts as edited outside, which can only cause conflicts.
    rows: Rows = {META: Meta(baseline, 0)}
    next_id, absorbed, checksums = 1, 0, []
    for (next_id, _, absorbed, _), plain, mark in journal.sound_frames(path):  # noqa: B007
        rows.update(decode(plain))
        if mark and mark[0] == "checksums":
            checksums += mark[1]
    ids = data.ids()
    next_id = max(next_id, max(ids, default=0) + 1)
    meta = rows[META]
    assert isinstance(meta, Meta)
    rows[META] = meta._replace(
        frozen=tuple(each for each in meta.frozen if each[1] in ids),
        pins=tuple(pin for pin in meta.pins if pin.copy in ids),
    )
    kept = _consistent(rows, (b"", *config.outside_roots))
    if os.path.exists(path):
        os.makedirs(rescued, 0o700, exist_ok=True)
        shutil.copyfile(path, rescued + b"/journal")
    frame = ((next_id, next_id, absorbed, 0), encode(kept), ("checksums", checksums))
    journal.replace(path, frame, durable=True)


def _consistent(rows: Rows, roots: tuple[bytes, ...]) -> Rows:
    """The rows, less entries that lack their inode or their directory, and nameless inodes."""
    entries = {
        path: row
        for path, row in rows.items()
        if isinstance(path, bytes) and isinstance(row, Entry)
        if not row.inode or isinstance(rows.get(row.inode), Inode)
    }
    kept: Rows = {META: rows[META]}
    for path, entry in entries.items():
        above = (entries[up] for up in ancestors(path, roots) if up in entries)
        if not entry.inode:
            kept[path] = entry
        elif all(each.is_dir for each in above):
            kept[path], kept[entry.inode] = entry, rows[entry.inode]
    return kept
