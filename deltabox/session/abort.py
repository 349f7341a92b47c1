"""An abort with its way back, which a full disk has no room for."""

from collections.abc import Sequence

from deltabox.changes.abort import abort
from deltabox.changes.workspace import Workspace
from deltabox.results import AbortResult
from deltabox.session import checkpoints
from deltabox.state import reserve


def abort_with_way_back(workspace: Workspace, paths: Sequence[bytes]) -> AbortResult:
    """On a full disk no checkpoint is kept, as it would hold on to the space."""
    state, id = workspace.project.state, checkpoints.new_id()
    was_tried = not reserve.is_nearly_full(state)
    if was_tried:
        try:
            return abort(
                workspace, paths, checkpoint=lambda: checkpoints.take(workspace, "abort", id=id).id
            )
        except OSError as error:
            if not reserve.is_full(error):
                raise
    with reserve.released(state):
        if was_tried:
            checkpoints.drop_ids(workspace, [id])
        return abort(workspace, paths, disk_is_full=True)
