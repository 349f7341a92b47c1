"""`resolve`: settle contested paths by taking one side. It does not move the baseline."""

from collections.abc import Callable, Iterator, Sequence

from deltabox.changes import baseline, mtimes
from deltabox.changes import ledger as ledgers
from deltabox.changes.abort import reverting
from deltabox.changes.changeset import is_litter, require_matches, retrying, with_journals
from deltabox.changes.conflicts import conflict_of
from deltabox.changes.ledger import remove_sidecars
from deltabox.changes.survey import Contest, Surveyor, surveying
from deltabox.changes.sync import keeping_ours
from deltabox.changes.workspace import Workspace
from deltabox.errors import NotFoundError, UsageError
from deltabox.results import CommitResult, Reason, names
from deltabox.text import printable
from deltabox_fs.content import copy_out
from deltabox_fs.databases import members
from deltabox_fs.paths import above_all, ancestors, enclosing, parent
from deltabox_fs.version import Hold, Version, is_directory, is_file, is_hollow, same
from deltabox_fs.view import Edit, Put, Settle


def resolve(
    workspace: Workspace,
    paths: Sequence[bytes],
    *,
    ours: bool,
    checkpoint: Callable[[], str] | None = None,
) -> CommitResult:
    """Settle the contested paths at and below `paths`, whether or not a sync has met them.

    They are reported as `overridden` with `ours`, else as `fast_forwarded`. `conflicts` are those
    that remain. `checkpoint` is called before the session's side is discarded.
    """
    if not paths:
        raise UsageError("resolve needs a path", "Name the paths after --, or give . for all.")
    baseline.finish_interrupted(workspace)
    if not workspace.backend.private:
        raise NotFoundError("a direct session has no conflicts", "Commit it, or abort it.")

    def attempt() -> CommitResult:
        with surveying(workspace) as (surveyor, changes):
            contests = surveyor.contests(changes.changes)
            return _resolve(surveyor, contests, paths, ours, checkpoint)

    return retrying(attempt)


def _resolve(
    surveyor: Surveyor,
    contests: list[Contest],
    paths: Sequence[bytes],
    ours: bool,
    checkpoint: Callable[[], str] | None,
) -> CommitResult:
    workspace, roots = surveyor.workspace, with_journals(surveyor.workspace.view, paths)
    chosen = [c for c in contests if enclosing(c.change.path, roots) is not None]
    recorded = {path for path in surveyor.ledger.unresolved if enclosing(path, roots) is not None}
    settled = {contest.change.path for contest in chosen}
    named = [path for c in chosen if c.database for path in members(c.database)]
    require_matches(paths, {*settled, *recorded, *named}, "in conflict")
    remaining = tuple(conflict_of(surveyor, c) for c in contests if c.change.path not in settled)
    edits = remove_sidecars(workspace.view, recorded)
    notes: tuple[str, ...] = ()
    if checkpoint and not ours:
        notes = (f"restoring checkpoint {checkpoint()} brings the session's side back",)
    if surveyor.ledger.files_at:  # the other side is a branch's
        for path in sorted(recorded):
            theirs = surveyor.ledger.unresolved[path].theirs
            edits += [Settle(path, theirs)] if ours else _own(path, theirs, base=theirs)
        workspace.view.update(edits)
    elif ours:
        edits += [edit for contest in chosen for edit in _take_ours(surveyor, contest)]
        # Those that an edit has already settled must not lose that with their record.
        edits += [
            Settle(path, surveyor.ledger.unresolved[path].theirs)
            for path in sorted(recorded - settled)
            if same(surveyor.ledger.unresolved[path].theirs, surveyor.look(path, None))
        ]
        workspace.view.update(edits)
    else:
        _take_theirs(surveyor, chosen, recorded - settled, edits)
    ledgers.forget(workspace.paths, ledgers.with_decided(surveyor.ledger, settled), recorded)
    done = names(settled | recorded)
    return CommitResult(
        conflicts=remaining,
        overridden=done if ours else (),
        fast_forwarded=() if ours else done,
        notes=notes,
    )


def _take_ours(surveyor: Surveyor, contest: Contest) -> Iterator[Edit]:
    change, theirs = contest.change, contest.theirs
    if contest.reason is Reason.HIDDEN:
        raise _hidden(change.path, change.path)
    if contest.twin:
        raise UsageError(
            f"the project's disk cannot hold both {printable(change.path)} and "
            f"{printable(contest.twin)}",
            "Nothing was changed. Rename or remove one in the session, or use --theirs.",
        )
    if is_hollow(change.now):
        raise UsageError(
            f"the session has no content of its own for {printable(change.path)}",
            "Nothing was changed. Write the file again in the session, or use --theirs.",
        )
    record = surveyor.ledger.unresolved.get(change.path) if contest.unresolved else None
    if record and not same(record.theirs, theirs):
        # The choice is against the version that was shown. A newer one is for the next sync.
        yield Settle(change.path, record.theirs)
        return
    if contest.database:
        yield from keeping_ours(contest)
        return
    if is_directory(change.now):  # it may be listed only because the project has lost it
        yield Put(change.path, change.now)
    yield Settle(change.path, theirs)
    for directory in reversed(list(ancestors(change.path))) if change.now else ():
        if surveyor.tree.look(directory) is None:
            yield from _own(directory, surveyor.workspace.view.look(directory), base=None)
    if is_directory(theirs) and not is_directory(change.now):
        yield from _remove_entries(surveyor, contest)


def _remove_entries(surveyor: Surveyor, contest: Contest) -> Iterator[Edit]:
    """Extend the session's removal of a directory to the project's entries that are not hidden."""
    top, now = contest.change.path, contest.change.now
    entries = dict(surveyor.tree.below(top, prune=surveyor.is_hidden))
    hidden = [path for path, found in entries.items() if surveyor.is_hidden(path, found)]
    if hidden and now:
        raise _hidden(hidden[0], top)
    if now and is_file(now):  # the view lets go of its bytes on the way
        copy_out(now, copy := surveyor.scratch.name())
        now = now._replace(source=copy, hold=Hold.STABLE)
    removed = {c.path for c in surveyor.workspace.view.changes() if c.base and c.now is None}
    yield Put(top, contest.theirs, contest.change.token)
    for path, found in sorted(entries.items()):
        if not (path in removed or path in hidden or is_litter(surveyor.workspace, path, found)):
            theirs = surveyor.look(path, None)
            yield from _own(path, theirs, base=theirs)
    spared = above_all(hidden).union(hidden)
    yield from (Put(path, entries[path]) for path in sorted(spared & entries.keys() - {*hidden}))
    yield from (Put(path, None) for path in sorted(entries.keys() - spared, reverse=True))
    if not hidden:
        yield Put(top, now)


def _own(path: bytes, now: Version | None, *, base: Version | None) -> list[Edit]:
    """Make a path, touched or not, one that the session has changed from `base` to `now`."""
    return [Put(path, now), Settle(path, base)]


def _take_theirs(
    surveyor: Surveyor, chosen: list[Contest], edited: set[bytes], edits: list[Edit]
) -> None:
    view = surveyor.workspace.view
    modes = [c for c in chosen if is_directory(c.change.now) and is_directory(c.theirs)]
    dropped = ({c.change.path for c in chosen} | edited) - {c.change.path for c in modes}
    dropped.update(path for c in chosen if c.database for path in members(c.database))
    for change, theirs, *_ in modes:  # what the session has in the directory stays
        edits += [Put(change.path, theirs, change.token), Settle(change.path, theirs)]
    view.update([*edits, *reverting(surveyor.workspace, dropped)])

    # That shows the baseline's version, which is an older one if there has been no sync.
    newer: list[Edit] = []
    for path in sorted(dropped - {c.change.path for c in chosen if c.twin}):
        theirs, shown = surveyor.look(path, None), view.look(path)
        if (
            not (is_directory(theirs) or is_directory(shown) or surveyor.is_hidden(path, theirs))
            and not same(theirs, shown)
            and is_directory(view.look(parent(path)))
        ):
            newer += _own(path, theirs, base=theirs)
    if newer:
        view.update(newer)
    mtimes.after_arrival(surveyor.workspace, dropped)


def _hidden(secret: bytes, path: bytes) -> UsageError:
    return UsageError(
        f"the project's {printable(secret)} is hidden, and no commit deletes or replaces it",
        f"Nothing was changed. Use --theirs for {printable(path)}, or move that file yourself.",
    )
