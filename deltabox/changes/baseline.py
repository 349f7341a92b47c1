"""Moving a session's baseline, as a sync does, and as a commit does once it has published."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from deltabox.changes import ledger as ledgers
from deltabox.changes import mtimes
from deltabox.changes.changeset import ChangeSet, collect, differ_in_rows, identity, whole_git
from deltabox.changes.ledger import remove_sidecars
from deltabox.changes.scratch import Scratch
from deltabox.changes.survey import Surveyor
from deltabox.changes.workspace import Workspace
from deltabox.faults import point
from deltabox.git import jj
from deltabox.results import CommitResult, Reason
from deltabox.state.layout import SessionPaths
from deltabox.store.kept import pin, pinned
from deltabox.store.log import Publication
from deltabox.store.transaction import reading
from deltabox.store.tree import Tree
from deltabox_fs.databases import database_of
from deltabox_fs.git.directories import inside_roots, is_git_path
from deltabox_fs.paths import above_all, ancestors, parent
from deltabox_fs.version import Stale, Version, is_directory, is_file, same
from deltabox_fs.view import Change, Edit, Put, Revert, Settle


def drop(change: Change) -> list[Edit]:
    """Edits that let the project's version show, or raise Stale if the path was written since."""
    return [Put(change.path, None, change.token), Revert(change.path)]


def advance(
    surveyor: Surveyor,
    changes: ChangeSet,
    edits: Sequence[Edit],
    *,
    pending: Collection[Change],
    unresolved: Mapping[bytes, ledgers.Unresolved],
    git: Sequence[Edit] = (),
    optional: Sequence[Edit] = (),
    own: Publication | None = None,
) -> list[bytes]:
    """Move to the log's head and apply `edits`. Returns the paths that were fast-forwarded.

    `pending` are the listed changes that keep their old base, and `unresolved` those of them
    that a sync gave up on. If a running command has outdated an edit, the `optional` ones are
    skipped, and then those for `git`. `own` is the publication that the session has just made.
    """
    workspace, view = surveyor.workspace, surveyor.workspace.view
    head = own.seq if own else surveyor.log.head
    entries = surveyor.lineage.entries if head - bool(own) > surveyor.lineage.since else []
    siblings = [entry for entry in entries if not own or entry.seq < own.seq]
    behind = {change.path: change for change in (*pending, *changes.others)}
    unresolved = {
        **{c.path: r for c in changes.others if (r := surveyor.ledger.unresolved.get(c.path))},
        **unresolved,
    }
    settled = surveyor.ledger.unresolved.keys() - unresolved.keys()
    edits = [*edits, *remove_sidecars(view, settled)]
    now_ns = time.time_ns()
    point("settle.update")
    try:
        if orphans := list(_orphans(surveyor.tree, changes, behind)):
            view.update(orphans)  # first, so that the move finds their directories empty
        released = _release(surveyor, changes, behind, landed=own is not None)
        outside = view.update([*edits, *git, *optional, *released], baseline=head)
    except (Stale, PermissionError):
        try:
            outside = view.update([*edits, *git], baseline=head)
        except Stale:
            outside = view.update(edits, baseline=head)

    point("settle.ledger")
    published = {step.path for entry in siblings for step in entry.steps}
    waiting = (*behind, *unresolved)
    lagging = any(not published.isdisjoint((path, *ancestors(path))) for path in waiting) or any(
        record.reason is Reason.DIRECTORY_IN_USE for record in unresolved.values()
    )
    baseless = any(c.base_gone or (c.base and is_file(c.base)) for c in behind.values())
    ledgers.save(
        workspace.paths,
        ledgers.Ledger(
            dict(unresolved),
            head,
            since=surveyor.lineage.since if lagging else None,
            synced_ns=surveyor.ledger.synced_ns if baseless else now_ns,
            stale=() if own and changes.whole else surveyor.ledger.stale,
            unmerged={} if own else surveyor.ledger.unmerged,
        ),
    )
    if surveyor.ledger.unresolved:
        ledgers.prune(workspace.paths)
    if len(ledgers.saved_names(workspace.paths)) == 1:  # else a checkpoint holds the pin in place
        repin(workspace.paths)

    mine = {change.path for change in changes.changes} | behind.keys()
    passed = [entry for entry in siblings if entry.seq > surveyor.baseline]
    moved = {*_net_changes(passed), *outside}
    inside = inside_roots(workspace.source) if moved else ()
    forwarded = sorted(
        path for path in moved - mine if not is_git_path(path, inside) and not jj.directory_of(path)
    )
    # A product that was built again to the same bytes is no change, but it arrives all the same.
    unlisted = {step.path for entry in passed for step in entry.steps}
    put = {edit.path for edit in edits if isinstance(edit, Put)}
    if forwarded or put or unlisted:
        mtimes.after_arrival(workspace, put.union(forwarded), unlisted=unlisted)
    return forwarded


def sync_git(
    workspace: Workspace, changes: ChangeSet, tree: Tree, result: CommitResult
) -> CommitResult:
    """Sync the session's git state after a move that did not publish it. Adds to `result`."""
    running = bool(workspace.running())
    with whole_git(workspace, changes) as git:
        plan = git.sync(tree, session=workspace.paths.name, running=running)
    notes, parked = (*result.notes, *plan.notes), (*result.parked, *plan.parked)
    return result._replace(notes=notes, parked=parked)


def repin(session: SessionPaths) -> None:
    """Pin the kept versions that the session, or any checkpoint of it, may yet need."""
    needs, present = [], pinned(session.directory)
    for name in ledgers.saved_names(session):
        saved = ledgers.load(session, name)
        needs.append(saved.baseline if saved.since is None else saved.since)
        if needs[-1] == present:  # it cannot move, and an agent's steps leave hundreds to read
            return
    if needs:
        pin(session, min(needs))


def as_landed(tree: Tree, path: bytes, after: Version | None) -> Version | None:
    """A version that was just published, with the project's file as its source if it still is."""
    if after is None or not is_file(after):
        return after
    with suppress(PermissionError):  # the commit itself may have closed its directory
        found = tree.look(path)
        if found and found[:4] == after[:4]:  # kind, mode, size and mtime
            source = found.source if after.mode & 0o400 else None
            return found._replace(digest=after.digest, source=source)
    return after._replace(source=None, stamp=None)


def _release(
    surveyor: Surveyor, changes: ChangeSet, behind: Collection[bytes], *, landed: bool
) -> Iterator[Edit]:
    """Drop the paths that were touched but not changed, so that they fast-forward too."""
    changed = (change.path for change in changes.changes)
    in_use = above_all((*behind, *changed)) if changes.unchanged else set()
    # A database with pending rows keeps all of its files as they are.
    pending = (c for c in (*changes.changes, *changes.others) if c.path in behind or not landed)
    held = {database_of(c.path) for c in pending if differ_in_rows(c.path, c.base, c.now)}
    for change in reversed(changes.unchanged):
        if database_of(change.path) in held:
            continue
        if is_directory(change.now) and change.path in in_use:
            if is_directory(theirs := surveyor.tree.look(change.path)) and same(theirs, change.now):
                yield Settle(change.path, theirs, change.token)
        elif same(theirs := surveyor.look(change.path, change.base), change.now):
            yield Settle(change.path, theirs, change.token)
        elif not is_directory(change.now):
            yield from drop(change)
        elif is_directory(theirs):
            yield from (Put(change.path, theirs, change.token), Settle(change.path, theirs))
        else:
            # A command may have written below it just now, which a Revert would take along.
            yield Put(change.path, change.now, change.token)
            yield Settle(change.path, theirs, change.token)


def _orphans(tree: Tree, changes: ChangeSet, behind: Collection[bytes]) -> Iterator[Edit]:
    """Drop litter from directories that the project has removed, or it would bring them back."""
    litter = {change.path for change in changes.litter if change.now}
    tops = [path for path in litter if parent(path) not in litter]
    listed = [*behind, *(change.path for change in changes.changes if change.now)] if tops else []
    ours = above_all(listed).union(listed)
    for path in sorted(tops):
        if parent(path) not in ours and not is_directory(tree.look(parent(path))):
            yield Revert(path)


def _net_changes(entries: Sequence[Publication]) -> Iterator[bytes]:
    """The paths that these publications, taken together, leave changed."""
    steps = [step for entry in entries for step in entry.changes]
    first = {step.path: step.before for step in reversed(steps)}
    last = {step.path: step.after for step in steps}
    return (path for path in first if identity(first[path]) != identity(last[path]))


def note_commit(session: SessionPaths, seq: int) -> None:
    """Note that the session is about to make publication `seq`, for `finish_interrupted`."""
    point("settle.note")
    with open(_marker(session), "w") as marker:
        marker.write(str(seq))


def clear_note(session: SessionPaths) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_marker(session))


def was_interrupted(session: SessionPaths) -> bool:
    return os.path.exists(_marker(session))


def finish_interrupted(workspace: Workspace) -> None:
    """Settle a commit that was published, but died before it had updated the session."""
    try:
        with open(_marker(workspace.paths), "rb") as marker:
            noted = marker.read()
    except FileNotFoundError:
        return
    with reading(workspace.project) as held, Scratch(workspace.paths) as scratch:
        entry = held.log.entry(int(noted)) if noted.isdigit() else None
        if entry and entry.session_id == workspace.session_id:
            with collect(workspace) as changes:
                _settle_late(Surveyor(workspace, held, scratch), changes, entry)
                # git must not get ahead of the files, so after a later move it awaits a sync.
                inside, later = inside_roots(workspace.source), held.log.entries(entry.seq)
                if _moves_git(entry, inside) and not any(_moves_git(e, inside) for e in later):
                    sync_git(workspace, changes, held.tree, CommitResult())
    clear_note(workspace.paths)


def _moves_git(entry: Publication, inside: Collection[bytes]) -> bool:
    return any(step.internal and is_git_path(step.path, inside) for step in entry.steps)


def _settle_late(surveyor: Surveyor, changes: ChangeSet, entry: Publication) -> None:
    """Settle `entry`, moving the baseline only as far as its commit would have."""
    workspace, view = surveyor.workspace, surveyor.workspace.view
    if view.baseline >= entry.seq:
        return
    by_path = {change.path: change for change in (*changes.changes, *changes.unchanged)}
    edits: list[Edit] = []
    for path, _, after, _ in entry.changes:
        change = by_path.get(path)
        if change is None and workspace.backend.private and not same(now := view.look(path), after):
            # A command has taken the change back since, which is now a change of its own.
            edits.append(Put(path, now))
        done = change is not None and same(change.now, after)
        token = change.token if change and done else None
        edits.append(Settle(path, as_landed(surveyor.tree, path, after), token))
    landed = {step.path for step in entry.changes}
    advance(
        surveyor,
        changes._replace(unchanged=(), litter=()),
        edits,
        pending=[change for change in changes.changes if change.path not in landed],
        unresolved={p: r for p, r in surveyor.ledger.unresolved.items() if p not in landed},
        own=entry,
    )


def _marker(session: SessionPaths) -> str:
    return session.file("committing")
