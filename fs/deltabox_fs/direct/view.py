"""The `direct` view and its backend. The index describes the project, and every base is kept."""

import errno
import os
import time
from collections.abc import Callable, Iterator

from deltabox_fs.clone.checkpoints import Checkpoint
from deltabox_fs.clone.copier import Copier, Keeper
from deltabox_fs.clone.draft import token_of
from deltabox_fs.clone.files import copy_file, make_special
from deltabox_fs.clone.index import Index
from deltabox_fs.clone.indexed import IndexedBackend, IndexedView, new_directory
from deltabox_fs.clone.journal import Step
from deltabox_fs.clone.listing import Listing, is_directory
from deltabox_fs.clone.native import Keep
from deltabox_fs.clone.snapshot import Bases, hidden_paths, source_tree
from deltabox_fs.clone.tree import Tree, walk
from deltabox_fs.paths import STAGE_PREFIX, join, within
from deltabox_fs.view import Progress, Settle, ViewConfig


class DirectView(IndexedView):
    def __init__(self, config: ViewConfig) -> None:
        super().__init__(config, source_tree(config, own=True))

    def _walk(self, index: Index) -> Listing:
        return _visible(self.config, self.tree, index.left_out)

    def _shows(self, index: Index, path: bytes) -> bool:
        return STAGE_PREFIX not in path and not any(within(path, top) for top in index.left_out)

    def _snapshot(self, baseline: int, index: Index) -> None:
        return None

    def _bases(self, baseline: int) -> Bases:
        return Bases(self.config, self.store, baseline, live=False)

    def _pinned_part(self, origin: Listing) -> Listing:
        return origin.copy()

    def _restorable(self, checkpoint: Checkpoint, index: Index) -> Checkpoint:
        """The checkpoint as a change from the latest commit, which stays in the log."""
        committed = checkpoint.origin.differences(index.origin)
        changed = {path: checkpoint.origin.get(path) for path in committed} | checkpoint.changed
        return Checkpoint(index.baseline, index.origin, index.digests, changed)

    def _before_discarding(self, steps: list[Step]) -> None:
        """Save what the steps replace: some may be a person's edits, which look like any other."""
        now = time.time_ns()
        moment = time.strftime("%Y%m%dT%H%M%S", time.localtime(now // 10**9))
        top = b"%s/discarded/%s.%09d" % (self.config.directory, moment.encode(), now % 10**9)
        for path, found, wanted, *_ in steps:
            if found is None or found == wanted or is_directory(found):
                continue
            saved = top + b"/" + path.lstrip(b"/")
            os.makedirs(os.path.dirname(saved), 0o700, exist_ok=True)
            if not found.is_file:
                make_special(None, saved, found)
            elif file := self.tree.open(path):
                with file:
                    try:
                        copy_file(file.fileno(), None, saved, found.mode | 0o400, found.mtime_ns)
                    except OSError as error:
                        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                            raise
                        os.unlink(saved)
                        os.link(self.tree.host(path), saved)  # the project is about to let go of it

    def replace_lost_bases(self) -> Iterator[str]:
        """Make the present version the base wherever the store has lost one. Yields the changed."""
        with self._locked() as index:
            changed = self._changed(index)
            files = (each for top in self.tree.roots for each in index.origin.below(top))
            lost = [path for path, entry in files if entry.is_file and not self.store.holds(entry)]
        if lost:
            tokens = {path: token_of(self.tree.entry(path)) for path in lost}
            self.update([Settle(path, self.look(path), tokens[path]) for path in lost])
        for path in sorted(changed.keys() & set(lost)):
            yield f"the original of {os.fsdecode(path)} is lost, so its change stays in the project"

    def fork(self, directory: bytes) -> None:
        raise OSError(errno.ENOTSUP, "a direct session has the only tree, so it cannot be forked")


class DirectBackend(IndexedBackend):
    kind = "direct"
    private = enforces_rules = False

    def open(self, config: ViewConfig) -> DirectView:
        return DirectView(config)

    def create(self, config: ViewConfig, baseline: int, progress: Progress | None = None) -> None:
        """Keep every file of the project. `baseline` must be the latest publication."""
        if config.source != config.target:
            raise OSError(errno.ENOTSUP, "a direct session can show only the project itself")
        tree = source_tree(config, own=True)
        with new_directory(config) as store:
            origin = _visible(config, tree, ())
            hidden = hidden_paths(origin, list(origin.packed()), config.rules)
            for path in hidden:
                origin.remove(path)
            copier = Copier(tree, None, origin, Keeper(store, lambda _: Keep.ALL))
            copier.run(progress)
            # What has no way back must never look like the session's, or an abort would remove it.
            left_out = (*hidden, *filter(tree.entry, copier.skipped))
            index = Index(baseline, origin, origin.copy(), left_out=left_out)
            index.save(config.directory + b"/index")

    def salvage(
        self, config: ViewConfig, baseline: int, recreate: Callable[[], None], rescued: bytes
    ) -> Iterator[str]:
        yield from super().salvage(config, baseline, recreate, rescued)
        yield from DirectView(config).replace_lost_bases()


def _visible(config: ViewConfig, tree: Tree, left_out: tuple[bytes, ...]) -> Listing:
    listing = walk(tree)
    ours = [
        join(directory, name)
        for directory, rows in listing.packed().items()
        if STAGE_PREFIX in rows
        for name in listing.entries(directory)
        if name.startswith(STAGE_PREFIX)
    ]
    for path in (*left_out, *ours, config.source):
        listing.remove(path)
    return listing
