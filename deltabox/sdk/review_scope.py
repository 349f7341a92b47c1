"""A review scope: the changes of one task, apart from what was pending before it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from deltabox.changes.workspace import Workspace
from deltabox.errors import NotFoundError
from deltabox.sdk.handle import Handle, HasHandle
from deltabox.session import checkpoints
from deltabox.session.access import working
from deltabox.session.checkpoints import Checkpoint

if TYPE_CHECKING:
    from deltabox.sdk.diff import Diff


class ReviewScope:
    """One task's changes, from `Session.begin`. What is kept stays pending: nothing is published.

    As a context manager, it keeps the task's changes, or discards them if the block raises.
    """

    def __init__(self, handle: Handle, checkpoint: Checkpoint) -> None:
        self._handle = handle
        self._checkpoint = checkpoint

    @property
    def checkpoint(self) -> Checkpoint:
        """The state in which the scope began."""
        return self._checkpoint

    def diff(self) -> "Diff":
        """What has changed since the scope began."""
        from deltabox.sdk.status import diff_between

        return diff_between(self._handle, (), self._checkpoint.id, None)

    def keep(self) -> None:
        """End the scope, and leave its changes pending."""
        with self._ending():
            pass

    def discard(self) -> Checkpoint:
        """End the scope, and undo its changes. Restoring the result brings them back."""
        handle = self._handle
        with self._ending() as workspace, handle.recorded("restore", self._checkpoint.id) as entry:
            way_back = checkpoints.go_back(workspace, self._checkpoint)
            entry.details["way_back"] = way_back.id
        return way_back

    def __enter__(self) -> "ReviewScope":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._checkpoint in checkpoints.listed(self._handle.paths):
            (self.keep if error_type is None else self.discard)()

    @contextmanager
    def _ending(self) -> Iterator[Workspace]:
        with self._handle.changing() as workspace:
            if self._checkpoint not in checkpoints.listed(workspace.paths):
                raise NotFoundError("this review scope has already ended", "Begin another.")
            yield workspace
            checkpoints.drop(workspace, [self._checkpoint.id])


def innermost_scope(session: HasHandle, checkpoint: str | None = None) -> ReviewScope:
    """The open scope that began last, or else the one that began at the checkpoint of this id."""
    handle = session._handle
    opened = [each for each in checkpoints.listed(handle.paths) if each.reason == "review"]
    opened = [each for each in opened if checkpoint in (None, each.id)]
    if not opened:
        raise NotFoundError(
            f"session '{handle.paths.name}' has no open review scope",
            "Open one with 'deltabox review begin'.",
        )
    return ReviewScope(handle, opened[-1])


def checkpoint_before_command(session: HasHandle, label: str) -> Checkpoint:
    handle = session._handle
    # Not `handle.changing`, after which an empty `default` would end.
    with handle.held(start_default=True) as held, working(held, changing=True) as workspace:
        return take_checkpoint(handle, workspace, "command", label[: checkpoints.MAX_LABEL_LENGTH])


def take_checkpoint(
    handle: Handle, workspace: Workspace, reason: checkpoints.Reason, label: str | None
) -> Checkpoint:
    # The label of one before a command is the command line, which may hold a value from --env.
    with handle.recorded("checkpoint", None if reason == "command" else label) as entry:
        taken = checkpoints.take(workspace, reason, label)
        entry.details.update(checkpoint=taken.id, reason=reason)
        return taken
