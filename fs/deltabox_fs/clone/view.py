"""The `clone` view and its backend."""

import errno
import os

from deltabox_fs.casefold import folding_of
from deltabox_fs.clone.checkpoints import Checkpoint
from deltabox_fs.clone.clock import wait_out
from deltabox_fs.clone.copier import Copier, Keeper
from deltabox_fs.clone.git_index import copies, is_index, rewrite
from deltabox_fs.clone.index import Index
from deltabox_fs.clone.indexed import IndexedBackend, IndexedView, new_directory
from deltabox_fs.clone.listing import Entry, Listing
from deltabox_fs.clone.native import Keep
from deltabox_fs.clone.snapshot import Bases, Snapshot
from deltabox_fs.clone.spare import PRISTINE, Pristine, Spare, record
from deltabox_fs.clone.store import worth_keeping
from deltabox_fs.clone.tree import Tree, walk, walk_again
from deltabox_fs.git.frozen import GIT, frozen_by, git_directory
from deltabox_fs.kinds import SPARE_SUFFIX
from deltabox_fs.paths import join
from deltabox_fs.view import Progress, Thaw, ViewConfig
from deltabox_fs.walker import discard

_CHECKOUT = (b"/HEAD", b"/index")


def private_tree(config: ViewConfig) -> Tree:
    trees, names = config.directory + b"/trees/", config.root_names
    if os.path.isdir(trees + b"0"):  # as format 1 called the project's
        names[b""] = b"0"
    return Tree({root: trees + name for root, name in names.items()}, own=True)


def _new_tree(config: ViewConfig) -> Tree:
    tree = private_tree(config)
    for directory in tree.roots.values():
        os.makedirs(directory, 0o700)
    return tree


class CloneView(IndexedView):
    def __init__(self, config: ViewConfig) -> None:
        super().__init__(config, private_tree(config))

    def _walk(self, index: Index) -> Listing:
        return walk(self.tree)

    def _snapshot(self, baseline: int, index: Index) -> Snapshot:
        return Snapshot(self.config, baseline, index.origin)

    def _bases(self, baseline: int) -> Bases:
        return Bases(self.config, self.store, baseline, live=True)

    def _pinned_part(self, origin: Listing) -> Listing:
        """All of them in a repository, where any file may have to go back with HEAD."""
        return origin.copy() if origin.get(GIT) else self._git_part(origin)

    def _restorable(self, checkpoint: Checkpoint, index: Index) -> Checkpoint:
        origin = self._git_part(checkpoint.origin)
        for path in checkpoint.changed:
            if entry := checkpoint.origin.get(path):
                origin.set(path, entry)
        return checkpoint._replace(origin=origin)

    def _moved_with_git(self, checkpoint: Checkpoint, index: Index) -> dict[bytes, Entry | None]:
        roots, whole, changed = self.config.git_roots, checkpoint.origin, checkpoint.changed
        # A checkpoint of format 1 lists no other file than those that were changed.
        if all(name == GIT or name in changed for name in whole.entries(b"")):
            return {}
        differing = index.origin.differences(whole)
        if not any(path.endswith(_CHECKOUT) and frozen_by(path, roots) for path in differing):
            return {}
        return {
            path: entry
            for path in differing
            if path not in changed and not git_directory(path, roots)
            if not (entry := whole.get(path)) or not entry.is_file or self.store.holds(entry)
        }

    def _git_part(self, origin: Listing) -> Listing:
        roots = self.config.git_roots
        part = Listing(
            {key: rows for key, rows in origin.packed().items() if frozen_by(key, roots)}
        )
        for directory in list(part.packed()):
            part.set(directory, origin.get(directory))
            for name in list(part.entries(directory)):
                if not frozen_by(join(directory, name), roots):
                    part.set(join(directory, name), None)
        return part

    def fork(self, directory: bytes) -> None:
        config = self.config._replace(directory=directory)
        with self._locked() as index, new_directory(config) as store:
            copied, pristine = walk(self.tree), Pristine.load(self.config.directory)
            trace = pristine.originals_of if pristine else Listing.copy
            tree, seen = _copy(config, self.tree, copied, trace(copied))
            self.store.share_with(store)
            adapted = _finish_copy(config, tree, copied, seen)
            forked = index.copy()
            forked.seen = seen
            for path in index.seen.differences(copied):
                forked.rebase(path, index.origin.get(path), None, index.digests.get(path))
            forked.save(directory + b"/index")
            record(directory, tree, trace(copied), forked.seen, adapted)


class CloneBackend(IndexedBackend):
    kind = "clone"
    private = enforces_rules = takes_spares = True

    def open(self, config: ViewConfig) -> CloneView:
        return CloneView(config)

    def can_be_spare(self, directory: bytes) -> bool:
        return os.path.exists(directory + PRISTINE)

    def recognises(self, directory: bytes) -> bool:
        return os.path.isdir(directory + b"/trees")

    def create(self, config: ViewConfig, baseline: int, progress: Progress | None = None) -> None:
        """Copy the snapshot at `baseline`. Publications may go on meanwhile."""
        roots = config.git_roots

        def policy(directory: bytes) -> Keep:
            if frozen_by(directory, roots):
                return Keep.ALL
            return Keep.CHEAP if worth_keeping(directory, roots) else Keep.NONE

        with new_directory(config) as store:
            snapshot = Snapshot(config, baseline, Listing())
            origin = snapshot.listing
            _require_names_to_fit(config, origin)
            keeper = Keeper(store, policy)
            tree, seen = _copy(config, snapshot.tree, origin, origin, keeper, progress)
            # A live file may have been copied in place of the version that a publication replaced.
            doubtful = []
            for path in snapshot.replaced:
                if (entry := origin.get(path)) and entry.is_file:
                    origin.set(path, entry._replace(ino=0))
                    doubtful.append(path)
            adapted = _finish_copy(config, tree, origin, seen)
            Index(baseline, origin, seen).save(config.directory + b"/index")
            record(config.directory, tree, origin, seen, adapted + doubtful)
            if snapshot.replaced or not snapshot.intact:
                view = CloneView(config)
                view.update([Thaw(git) for git in view.frozen()], baseline=baseline)


def _copy(
    config: ViewConfig,
    source: Tree,
    listing: Listing,
    originals: Listing,
    keeper: Keeper | None = None,
    progress: Progress | None = None,
) -> tuple[Tree, Listing]:
    """Make the view's tree, as `Copier` does, and list it. What a spare has is taken from there."""
    tree, rest = _new_tree(config), None
    if pristine := Pristine.load(beside := config.directory + SPARE_SUFFIX):
        spare = Spare(beside, pristine)
        try:
            if keeper:
                spare.give_bases(keeper.store.packs, listing, config.git_roots)
            rest = spare.give_files(tree, source, listing, originals)
        except OSError:
            discard(config.directory + b"/trees")
            tree = _new_tree(config)
    if rest is None:
        Copier(source, tree, listing, keeper).run(progress)
        return tree, walk(tree)
    listed = rest.listing.copy()
    (copier := Copier(source, tree, rest.listing, keeper)).run(progress, rest.directories)
    for path in copier.skipped:
        listing.remove(path)
    for path in listed.differences(rest.listing):
        listing.set(path, rest.listing.get(path))
    return tree, walk_again(tree, rest.walked, rest.directories, rest.listing)


def _require_names_to_fit(config: ViewConfig, origin: Listing) -> None:
    """Refuse a state directory whose disk would merge or respell some of the project's names.

    In the copy they would read as deleted, and a commit would delete them.
    """
    if not (folding := folding_of(config.directory)):
        return
    os.mkdir(probe := config.directory + b"/Case")
    keeps_case = b"Case" in os.listdir(config.directory)
    os.rmdir(probe)
    for directory in origin.packed():
        keys: set[bytes] = set()
        for name in origin.entries(directory):
            if (key := folding.key(name)) in keys or not (keeps_case or key == name):
                raise OSError(
                    errno.ENOTSUP,
                    "the state directory's disk ignores case, and cannot hold this name as the "
                    "project has it. Set DELTABOX_STATE_DIR to a directory on the project's disk",
                    os.fsdecode(join(directory, name)),
                )
            keys.add(key)


def _finish_copy(
    config: ViewConfig, tree: Tree, originals: Listing, listing: Listing
) -> list[bytes]:
    """Adapt a new tree's git indexes, and name them. Returns once any write would show."""
    named = (join(key, b"index") for key, rows in listing.packed().items() if b"index" in rows)
    indexes = [path for path in named if is_index(path, listing.get(path), config.git_roots)]
    copied = copies(originals, listing) if indexes else {}
    for path in indexes:
        if rewrite(tree.host(path), copied):
            listing.set(path, tree.entry(path))
    probe = os.path.dirname(tree.roots[b""])
    os.utime(probe)
    wait_out(os.stat(probe).st_ctime_ns)
    return indexes
