"""An abort that first takes a checkpoint, if the disk has room for one."""

from collections.abc import Sequence

from deltabox.changes.abort import abort
from deltabox.changes.workspace import Workspace
from deltabox.results import AbortResult
from deltabox.session import checkpoints
from deltabox.state import reserve


def abort_with_way_back(workspace: Workspace, paths: Sequence[bytes]) -> AbortResult:
    """Take a checkpoint and abort. On a full disk none is kept, as it would hold the space."""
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
            checkpoints.drop(workspace, [id])
        return abort(workspace, paths, disk_is_full=True)
