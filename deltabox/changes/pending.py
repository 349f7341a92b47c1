"""Quick questions about a session's pending work, which read as few files as they can."""

import os
from contextlib import suppress

from deltabox.changes import ledger as ledgers
from deltabox.changes.changeset import differs_in_stat, is_only_litter, touched, with_digests
from deltabox.changes.survey import is_settled_by_edit
from deltabox.changes.workspace import Workspace
from deltabox_fs.version import Stale, same
from deltabox_fs.view import Change


def is_pending(workspace: Workspace) -> bool:
    """Whether ending the session would lose work."""
    with touched(workspace.outlined()) as git:
        return any(differs(workspace, change) for change in git.files) or git.pending


def differs(workspace: Workspace, change: Change) -> bool:
    """Whether diff would list this touched path."""
    if is_only_litter(workspace, change):
        return False
    if differs_in_stat(change):
        return True
    try:
        change = with_digests(workspace, change)
    except Stale:
        return True
    return not same(change.base, change.now)


def unresolved(workspace: Workspace) -> list[str]:
    """The paths that a sync could not merge, and that nothing has settled since."""
    records = ledgers.load(workspace.paths).unresolved
    found = []
    for change in workspace.view.changes() if records else ():
        if (record := records.get(change.path)) and differs(workspace, change):
            with suppress(Stale):
                if is_settled_by_edit(workspace, with_digests(workspace, change), record):
                    continue
            found.append(os.fsdecode(change.path))
    return found
