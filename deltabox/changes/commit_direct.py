"""Committing a `direct` session, whose changes are in the project already."""

from collections.abc import Sequence

from deltabox.changes import baseline
from deltabox.changes.approval import Approval
from deltabox.changes.changeset import collect, require_matches, retrying
from deltabox.changes.scratch import Scratch
from deltabox.changes.survey import Surveyor
from deltabox.changes.workspace import Workspace
from deltabox.results import CommitResult, names
from deltabox.store.log import Step
from deltabox.store.stage import Staging
from deltabox.store.transaction import publishing
from deltabox_fs.view import Edit, Settle, Thaw


def commit(
    workspace: Workspace, paths: Sequence[bytes], message: str, expect: str | None, *, durable: bool
) -> CommitResult:
    """Log the changes, so that `undo` can take them back, and make them the new bases."""
    approval = Approval(workspace, expect)
    return retrying(lambda: _commit(workspace, paths, message, approval, durable))


def _commit(
    workspace: Workspace, paths: Sequence[bytes], message: str, approval: Approval, durable: bool
) -> CommitResult:
    session = workspace.paths
    baseline.finish_interrupted(workspace)
    with (
        collect(workspace, paths) as changes,
        Staging(workspace.project) as staging,
        publishing(workspace.project) as held,
    ):
        accepted = (*changes.changes, *changes.unchanged, *changes.litter)
        repositories = changes.git.directories()
        require_matches(paths, (*(change.path for change in accepted), *repositories), "pending")
        approval.check(changes)
        surveyor = Surveyor(workspace, held, Scratch(session))
        entry = None
        if steps := [Step(change.path, change.base, change.now) for change in changes.changes]:
            baseline.note_commit(session, held.log.head + 1)
            entry = held.record(
                steps,
                staging,
                session=session.name,
                session_id=workspace.session_id,
                message=message,
                durable=durable,
            )
        edits: list[Edit] = [Settle(c.path, c.now, c.token) for c in sorted(accepted)]
        edits += map(Thaw, repositories)
        settled = changes._replace(unchanged=(), litter=())
        baseline.advance(surveyor, settled, edits, pending=(), unresolved={}, own=entry)
        baseline.clear_note(session)
    return CommitResult(
        committed=entry is not None,
        seq=entry.seq if entry else None,
        published=names(step.path for step in steps),
        running=tuple(workspace.running()),
    )
