"""The mtimes of files that a commit, sync or undo moves, chosen so that builds stay right.

A *product* is a file that git ignores, and any other is an *input*. Whatever arrives in a tree gets
a new mtime, which alone would make a product look fresh beside inputs that it was not built from.
So those inputs are made newer still. Finding them takes a walk of all that git does not ignore.

The `for_` functions give the steps of a publication, and the `after_` ones renew a session's files.
"""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from deltabox.changes import ledger as ledgers
from deltabox.changes.changeset import ChangeSet
from deltabox.changes.ledger import is_sidecar
from deltabox.changes.merge import is_text
from deltabox.changes.survey import Surveyor
from deltabox.changes.workspace import PublishRules, Workspace
from deltabox.git.ignore import IgnoredDirectories, ProjectFiles
from deltabox.state.record import load_record
from deltabox.store.log import Step
from deltabox.store.tree import Tree
from deltabox_fs.databases import database_of, members
from deltabox_fs.git.directories import is_git_path
from deltabox_fs.mtimes import BUILD_FILES, renewed
from deltabox_fs.paths import enclosing, join, parent
from deltabox_fs.version import Stale, Version, is_file, is_leaf, open_version, same
from deltabox_fs.view import Change
from deltabox_fs.walker import exists

if TYPE_CHECKING:
    from deltabox_fs.clone.listing import Listing

MAX_INPUT_BYTES = 8 << 20  # a larger file is not copied for the sake of its time
_LATEST = 1 << 80  # ranks above every real time
_COARSEST_NS = 2_000_000_000  # the tick of FAT's clock


class Inputs:
    """The files that git does not ignore, and the policy does not hide or drop."""

    def __init__(self, tree: Tree, ignored: IgnoredDirectories, rules: PublishRules) -> None:
        self.tree, self._ignored, self._rules = tree, ignored, rules
        self.tracks = ignored.tracks
        self._builds: dict[bytes, bool] = {}

    def is_product(self, path: bytes) -> bool:
        return not is_git_path(path) and self._ignored.ignores(path)

    def may_be_product(self, path: bytes) -> bool:
        """Whether a file is untracked, and a build tool is at home in a directory above it."""
        return self._is_built(parent(path)) and not self.tracks(path)

    def _is_built(self, directory: bytes) -> bool:
        unknown, up = [], directory
        while (found := self._builds.get(up)) is None:
            unknown.append(up)
            if not up:
                break
            up = parent(up)
        for each in reversed(unknown):
            top = join(self.tree.root, each)
            found = self._builds[each] = found or any(exists(join(top, n)) for n in BUILD_FILES)
        return self._builds[directory]

    def __contains__(self, path: bytes) -> bool:
        is_ordinary = not (is_git_path(path) or is_sidecar(path)) and self._is_shown(path, False)
        return is_ordinary and not self.is_product(path)

    def changed_since(self, time_ns: int) -> Iterator[bytes]:
        return (path for path in self._walk(time_ns) if path in self)

    def newer_than(self, time_ns: int, but: Iterable[bytes]) -> dict[bytes, int]:
        """The inputs with a later mtime, and those mtimes."""
        paths = set(self.changed_since(time_ns)).difference(but)
        found = ((path, self.tree.lstat(path)) for path in paths)
        return {path: st.st_mtime_ns for path, st in found if st and st.st_mtime_ns > time_ns}

    def _walk(self, time_ns: int) -> Iterator[bytes]:
        """The files changed since then, outside ignored directories."""
        pending, is_ignored = [b""], self._ignored.of_directory
        while pending:
            directory = pending.pop()
            with suppress(PermissionError):
                for path in [join(directory, name) for name in self.tree.names(directory)]:
                    if (st := self.tree.lstat(path)) is None or is_git_path(path):
                        continue
                    if not stat.S_ISDIR(st.st_mode):
                        if max(st.st_mtime_ns, st.st_ctime_ns) >= time_ns:
                            yield path
                    elif self._is_shown(path, True) and not is_ignored(path):
                        pending.append(path)

    def _is_shown(self, path: bytes, is_dir: bool) -> bool:
        return not (self._rules.disposable(path, is_dir) or self._rules.absent(path, is_dir))


def for_unchanged(
    surveyor: Surveyor, unchanged: Sequence[Change], held_back: set[bytes]
) -> list[Step]:
    """Steps for files that only got a new mtime, without which make would rebuild them."""
    steps = []
    for path, base, now, _, _ in unchanged:
        if not (base and now and now.source) or now.mtime_ns == base.mtime_ns:
            continue
        if any(map(surveyor.tree.lstat, members(database_of(path))[1:])):
            continue  # a database with a journal
        theirs = surveyor.look(path, base)
        untouched = theirs and theirs.mtime_ns == base.mtime_ns and same(theirs, base)
        is_free = untouched and enclosing(path, held_back) is None
        if is_free and not surveyor.is_hidden(path, theirs):
            steps.append(Step(path, theirs, now, internal=True))
    return steps


def for_commit(
    surveyor: Surveyor, changes: ChangeSet, steps: Sequence[Step], settled: Iterable[bytes]
) -> list[Step]:
    """A commit's steps with their new times, and steps for the inputs that must stay newer.

    `settled` are those of the changes that the project has once the steps are published.
    """
    workspace, tree = surveyor.workspace, surveyor.tree
    view, began = workspace.view, _began_ns(workspace)
    times = _times_of(steps)
    # A new file that was given an old time, as by tar or `cp -p`, keeps it.
    oldest = min([began, *(times[s.path] for s in steps if s.before and s.path in times)])
    times = {path: time for path, time in times.items() if time >= oldest}
    inputs = _inputs(workspace, tree, times)
    made = [path for path, time in times.items() if time >= began]
    products = set(filter(inputs.is_product, made))
    unsure = {path for path in made if path not in products and inputs.may_be_product(path)}
    later: dict[bytes, int] = {}
    if products or unsure:
        first = min(times[path] for path in products | unsure)
        behind = _unseen(surveyor, changes).difference(settled)
        suspects = {*inputs.changed_since(began), *behind, *view.renewed()}
        for path in filter(inputs.__contains__, suspects - {step.path for step in steps}):
            shown, base = view.look(path), view.look(path, base=True)
            if path in behind or not shown or not _is_live(tree, path, base):
                later[path] = _LATEST
            elif shown.mtime_ns > first:
                later[path] = shown.mtime_ns
    # Of two untracked files either may be built from the other, so neither is made newer.
    movable = later.keys() if products else set(filter(inputs.tracks, later))
    added = {step.path for step in steps if not step.before} & unsure
    return _dated(tree, steps, times, later, movable, products | added)


def for_undo(tree: Tree, rules: PublishRules, steps: Sequence[Step]) -> list[Step]:
    """An undo's steps, dated as a commit's. Its products were built when their times say."""
    times = _times_of(steps)
    inputs = Inputs(tree, IgnoredDirectories(ProjectFiles(tree), tree.root), rules)
    products = set(filter(inputs.is_product, times))
    first = min((times[path] for path in products), default=0)
    later = inputs.newer_than(first, but=(step.path for step in steps)) if first else {}
    return _dated(tree, steps, times, later, later, products)


def after_arrival(
    workspace: Workspace,
    arrived: Collection[bytes],
    *,
    unlisted: Iterable[bytes] = (),
    own: bool = False,
) -> None:
    """Keep the session's inputs newer than products that were built without them.

    They have arrived from the project or, if `own`, perhaps from the session's own past.
    Of the `unlisted` paths only the products count.
    """
    view = workspace.view
    with closing(Tree(workspace.project.root)) as tree:
        inputs = _inputs(workspace, tree, arrived)
        if not (products := list(filter(inputs.is_product, {*arrived, *unlisted}))):
            return
        began = _began_ns(workspace)
        built = [st.st_mtime_ns for st in map(tree.lstat, products) if st]
        if own and any(is_leaf(view.look(path)) for path in products):
            built.append(began)
        if not built:
            return  # they were only removed
        later = {change.path for change in view.changes() if is_leaf(change.now)}
        if own:
            later = later.union(view.renewed()).difference(arrived)
        later.update(inputs.newer_than(min(built), but=arrived))
        view.renew(sorted(filter(inputs.__contains__, later)))


def after_outside_builds(workspace: Workspace, project: "Listing") -> None:
    """Keep the session's edits newer than products that show through from a later build.

    `project` is a recent walk of it.
    """
    changes = {change.path: change.now for change in workspace.view.changes()}
    with closing(Tree(workspace.project.root)) as tree:
        inputs = _inputs(workspace, tree, changes)
        edits = [now.mtime_ns for p, now in changes.items() if now and is_leaf(now) and p in inputs]
        recent = project.changed_since(min(edits)) if edits else ()
        kept = (path for path in recent if not workspace.rules.disposable(parent(path), True))
        shown = (path for path in kept if path not in changes and inputs.is_product(path))
        if built := next((path for path in shown if workspace.view.look(path)), None):
            after_arrival(workspace, [built])


def _inputs(workspace: Workspace, tree: Tree, touched: Iterable[bytes]) -> Inputs:
    ignored = IgnoredDirectories(workspace.view, workspace.source, set(touched))
    return Inputs(tree, ignored, workspace.rules)


def _began_ns(workspace: Workspace) -> int:
    """A time before any file that the session made, or that a fork has inherited."""
    record = load_record(workspace.paths)
    created = int(record.created * 1e9)
    inherited = ledgers.load(workspace.paths).synced_ns if record.forked_from else None
    return min(created, inherited or created) - _COARSEST_NS


def _unseen(surveyor: Surveyor, changes: ChangeSet) -> set[bytes]:
    """The paths at which the session is known not to show the project's version."""
    later = (entry for entry in surveyor.lineage.entries if entry.seq > surveyor.baseline)
    paths = {step.path for entry in later for step in entry.changes}
    return paths.union(change.path for change in (*changes.changes, *changes.others))


def _times_of(steps: Sequence[Step]) -> dict[bytes, int]:
    return {
        path: after.mtime_ns
        for path, _, after, _ in steps
        if after and is_leaf(after) and not is_git_path(path)
    }


def _is_live(tree: Tree, path: bytes, base: Version | None) -> bool:
    now = tree.look(path)
    return bool(base and base.stamp and now and now.stamp and base.stamp[:3] == now.stamp[:3])


def _dated(
    tree: Tree,
    steps: Sequence[Step],
    times: Mapping[bytes, int],
    later: Mapping[bytes, int],
    movable: Collection[bytes],
    products: Collection[bytes],
) -> list[Step]:
    """The steps with new times, in which the inputs in `later` are newer than `products`.

    The `movable` inputs get steps of their own. If another is left, the products are made older.
    """
    # Replacing them, unlike touching them, leaves other sessions' snapshots as they are.
    touches = [Step(path, v, v, internal=True) for path, v in _replaceable(tree, movable)]
    times = {**times, **{step.path: later[step.path] for step in touches}}
    ranked = renewed(times.values(), tree.root)
    new = {path: ranked[time] for path, time in times.items()}
    others = map(tree.lstat, later.keys() - new.keys())
    if fixed := [st.st_mtime_ns for st in others if st and not stat.S_ISDIR(st.st_mode)]:
        new.update((path, min(times[path], min(fixed) - _COARSEST_NS)) for path in products)
    return [
        step._replace(after=step.after._replace(mtime_ns=new[step.path]))
        if step.after and step.path in new
        else step
        for step in (*steps, *touches)
    ]


def _replaceable(tree: Tree, paths: Collection[bytes]) -> Iterator[tuple[bytes, Version]]:
    """Those of the project's files that are text, and in whose place a copy would do."""
    if not paths:
        return
    from deltabox_fs.clone.files import Writers

    writers = Writers()
    for path in sorted(paths):
        with suppress(Stale, PermissionError):
            st = tree.lstat(path)
            if not st or not 0 < st.st_size <= MAX_INPUT_BYTES or st.st_nlink > 1:
                continue
            may_write = os.access(b".", os.W_OK, dir_fd=tree.directory(parent(path)))
            if not may_write or os.geteuid() not in (0, st.st_uid):
                continue
            if (version := tree.look(path, digest=True)) and is_file(version) and is_text(version):
                with open_version(version) as file:
                    is_open = writers.of(file.fileno())
                if not is_open:
                    yield path, version
