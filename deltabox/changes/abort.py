"""`abort`: drop pending changes, in a way that can be taken back."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext

from deltabox.changes import baseline, mtimes, partial
from deltabox.changes import ledger as ledgers
from deltabox.changes.approval import Approval
from deltabox.changes.changeset import ChangeSet, collect, require_pending, touched, with_journals
from deltabox.changes.ledger import remove_sidecars
from deltabox.changes.pending import differs
from deltabox.changes.scratch import Scratch
from deltabox.changes.workspace import Workspace
from deltabox.errors import UsageError
from deltabox.faults import point
from deltabox.results import AbortResult, names
from deltabox.store.transaction import publishing
from deltabox.text import printable
from deltabox_fs.git.directories import inside_roots, is_git_path
from deltabox_fs.paths import above_all, ancestors, enclosing
from deltabox_fs.version import Stale, is_directory, is_file
from deltabox_fs.view import Change, Edit, Put, Revert, Thaw

_BATCH = 500


def abort(
    workspace: Workspace,
    paths: Sequence[bytes] = (),
    *,
    checkpoint: Callable[[], str] | None = None,
    disk_is_full: bool = False,
    expect: str | None = None,
    hunks: partial.Hunks | None = None,
) -> AbortResult:
    """Drop all of the session's changes, or those at and below `paths` and in `hunks`.

    The baseline stays. If anything is lost, `checkpoint` is called first, to take one and give its
    name. Raises ConflictError, having dropped nothing, if the digest is not `expect`.
    """
    baseline.finish_interrupted(workspace)
    if expect is None:
        with Scratch(workspace.paths) as scratch:
            return _abort(workspace, scratch, paths, [], checkpoint, disk_is_full)
    hunks, approval = partial.beside(paths, hunks), Approval(workspace, expect, "discarded")
    with Scratch(workspace.paths) as scratch, collect(workspace, [*paths, *hunks]) as changes:
        approval.check(changes)
        try:
            parts = list(_without_hunks(changes, hunks, scratch))
            paths = [*paths, *hunks.keys() - {part.path for part in parts}]
            # Each of these refuses the whole update if a command has written the file since.
            unwritten = [
                Put(each.path, None, each.token)
                for each in changes.changes
                if is_file(each.now) and each.path not in hunks and workspace.backend.private
                if not disk_is_full
            ]
            return _abort(workspace, scratch, paths, [*parts, *unwritten], checkpoint, disk_is_full)
        except Stale:
            raise approval.refusal() from None


def _without_hunks(changes: ChangeSet, hunks: partial.Hunks, scratch: Scratch) -> Iterator[Put]:
    """The new version of each file that keeps some of its hunks."""
    for change in partial.edited(changes.changes, hunks):
        text = partial.text_with(change, hunks[change.path], chosen=False)
        if text is not None and change.now:
            yield Put(change.path, scratch.holding(text, like=change.now), change.token)


def _abort(
    workspace: Workspace,
    scratch: Scratch,
    paths: Sequence[bytes],
    first: Sequence[Put],
    checkpoint: Callable[[], str] | None,
    disk_is_full: bool,
) -> AbortResult:
    view = workspace.view
    parts = [put.path for put in first if put.version]
    whole = not (paths or parts) or b"" in paths
    roots = {b""} if whole else with_journals(view, paths)
    with touched(workspace.outlined() if whole else workspace) as git:
        chosen = [change for change in git.files if enclosing(change.path, roots) is not None]
        discarded = [change.path for change in chosen if differs(workspace, change)] + parts
        looked_at = git.changes() if checkpoint or not whole else ()
        repositories = {os.fsencode(change.repository) for change in looked_at}
        lost_git = {path for path in repositories if enclosing(path, roots) is not None}
    edits: list[Edit]
    if whole:
        edits = [Revert(root) for root in (b"", *workspace.outside_roots)]
        edits += map(Thaw, view.frozen())
    else:
        inside = inside_roots(workspace.source)
        if of_git := [path for path in paths if is_git_path(path, inside)]:
            raise UsageError(
                f"{printable(of_git[0])} belongs to git, whose state cannot be aborted by path",
                "Undo it with git inside the session, or abort the whole session.",
            )
        require_pending(paths, (change.path for change in chosen), lost_git)
        edits = reverting(workspace, roots)
        # A repository below a reverted directory goes back as a whole.
        edits += [Thaw(git_dir) for git_dir in view.frozen() if enclosing(git_dir, roots)]

    ledger = ledgers.load(workspace.paths)
    settled = {path for path in ledger.unresolved if enclosing(path, roots) is not None}
    if ledger.base or ledger.files_at:
        from deltabox.changes import base

        edits = base.reverting(workspace, scratch, roots)
        chosen = [change for change in chosen if differs(workspace, change)]
    if not whole:
        edits += remove_sidecars(view, settled)
    # A command that is still running may write between the look above and the revert below.
    way_back = None
    if checkpoint is not None and (discarded or lost_git or workspace.running()):
        way_back = checkpoint()
    if disk_is_full and workspace.backend.private:
        _make_room(workspace, chosen)
    point("abort.revert")
    with nullcontext() if workspace.backend.private else publishing(workspace.project):
        view.update([*first, *edits])
    mtimes.after_arrival(workspace, [change.path for change in chosen])
    if settled or (whole and ledger.stale):
        ledgers.forget(workspace.paths, ledger._replace(stale=()) if whole else ledger, settled)
    return AbortResult(names(discarded), way_back)


def _make_room(workspace: Workspace, doomed: Sequence[Change]) -> None:
    """Remove files that are about to be reverted, largest first, in steps that need little room."""
    sizes = {c.path: c.now.size for c in doomed if c.now and is_file(c.now)}
    paths = sorted(sizes, key=sizes.__getitem__, reverse=True)
    for at in range(0, len(paths), _BATCH):
        workspace.view.update([Put(path, None) for path in paths[at : at + _BATCH]])


def reverting(workspace: Workspace, paths: Collection[bytes]) -> list[Edit]:
    """Edits that revert these paths, bringing back the removed directories that they lay in."""
    view = workspace.view
    roots = set(paths)
    tops = sorted(path for path in roots if not any(up in roots for up in ancestors(path)))
    edits: list[Edit] = []
    for directory in sorted(above_all(tops)):
        now = view.look(directory)
        if now is None and is_directory(base := view.look(directory, base=True)):
            edits.append(Put(directory, base))
        elif now is not None and not is_directory(now):
            raise UsageError(
                f"{printable(directory)} is a {now.kind} in the session, so nothing can come "
                "back below it",
                f"Nothing was changed. Name {printable(directory)} as well.",
            )
    return [*edits, *map(Revert, tops)]
