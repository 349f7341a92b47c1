"""The upgrade of a view from format 1, which did not record `user.` attributes.

A directory's attributes count as having always been what they are at the upgrade, so that none
shows as a change or is removed by an abort. Running it twice does no harm.
"""

import os

from deltabox_fs import xattrs
from deltabox_fs.clone import index as indexes
from deltabox_fs.clone.checkpoints import Checkpoints
from deltabox_fs.clone.index import Index
from deltabox_fs.clone.listing import Entry, Listing, entry_of, is_directory
from deltabox_fs.clone.store import Store
from deltabox_fs.clone.tree import Tree
from deltabox_fs.damage import is_damage

MARKER = "format-1"  # in the view's directory, from the migration until the upgrade is done


def upgrade(directory: bytes, tree: Tree, source: Tree, store: Store) -> None:
    """Add the attributes to the index, checkpoints and journal. Hold the view's lock."""

    def with_xattrs(path: bytes, entry: Entry | None) -> Entry | None:
        if entry is None or not is_directory(entry):
            return entry
        there = next(filter(is_directory, (each.entry(path) for each in (tree, source))), None)
        return entry._replace(target=there.target) if there else entry

    def add_xattrs(listing: Listing) -> None:
        for path, entry in listing.items():
            if is_directory(entry):
                listing.set(path, with_xattrs(path, entry))

    index = Index.load(directory + b"/index")
    for path, base in index.origin.items():
        is_packed = base.is_file and store.packs.locate(base)  # a pack holds only bytes
        if is_packed and not _keep_whole(store, base, source, path, base):
            _keep_whole(store, base, tree, path, index.seen.get(path))
    add_xattrs(index.origin)
    add_xattrs(index.seen)
    index.save(directory + b"/index")

    checkpoints = Checkpoints(directory)
    for name in checkpoints.names():
        try:
            checkpoint = checkpoints.load(name)
        except OSError as error:
            if is_damage(error):  # it is named when it is used
                continue
            raise
        add_xattrs(checkpoint.origin)
        changed = {path: with_xattrs(path, entry) for path, entry in checkpoint.changed.items()}
        checkpoints.save(name, checkpoint._replace(changed=changed))

    if os.path.exists(journal := directory + b"/journal"):
        baseline, rows = indexes.load(journal)
        steps = [list(row) for row in rows]
        for step in steps:
            for at in 1, 2, 4:  # found, wanted and base
                step[at] = with_xattrs(step[0], entry_of(step[at]))
        indexes.save(journal, (baseline, steps))


def _keep_whole(store: Store, base: Entry, tree: Tree, path: bytes, holder: Entry | None) -> bool:
    """Keep a base that has attributes as a file. False unless `path` is still `holder`."""
    if holder is None or (file := tree.open(path)) is None:
        return False
    with file:
        if Entry.of(os.fstat(file.fileno())).stamp != holder.stamp:
            return False
        if xattrs.read(file.fileno()):
            store.keep(base, file.fileno())
    return True
