"""The list of a session's checkpoints. Their contents are stored by the view.

A checkpoint is listed only once the view has it, and is unlisted before the view drops it.
"""

import json
import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from deltabox.changes import checkpoints as storage
from deltabox.changes.workspace import Workspace
from deltabox.errors import NotFoundError, UsageError
from deltabox.faults import point
from deltabox.results import AbortResult
from deltabox.state import reserve
from deltabox.state.files import damaged, parse_json, save, save_json
from deltabox.state.layout import SessionPaths

MAX_LABEL_LENGTH = 200

Reason = Literal["manual", "review", "command", "abort", "restore", "prompt", "step"]
AUTOMATIC = ("prompt", "step")  # an agent's hooks take these

# Of the automatic ones, a session keeps the first, and the latest of each of these kinds.
KEEP_LATEST, KEEP_TENTHS, KEEP_PROMPTS = 200, 100, 50
_THIN_EVERY = 20


class Checkpoint(NamedTuple):
    """A state of a session that it can return to."""

    id: str
    label: str | None
    time: float  # seconds since the epoch
    reason: Reason  # asked for, taken before what it names, or taken after an agent's step
    baseline: int

    def to_json(self) -> dict[str, Any]:
        return self._asdict()


def listed(session: SessionPaths) -> list[Checkpoint]:
    """The session's checkpoints, oldest first."""
    path = session.file("checkpoints.json")
    try:
        with open(path, "rb") as file:
            return list(_parsed(file.read(), path))
    except FileNotFoundError:
        return []


@lru_cache(1)  # one verb reads the list several times, and an agent's steps make it long
def _parsed(data: bytes, path: str) -> tuple[Checkpoint, ...]:
    try:
        return tuple(Checkpoint(*row) for row in parse_json(data, path)["checkpoints"])
    except (KeyError, TypeError) as error:
        raise damaged(path, f"it is not a list of checkpoints ({error})") from None


def _new_id() -> str:
    return os.urandom(4).hex()


def take(
    workspace: Workspace, reason: Reason, label: str | None = None, *, id: str | None = None
) -> Checkpoint:
    if label is not None and not 0 < len(label) <= MAX_LABEL_LENGTH:
        raise UsageError(
            f"a label has 1 to {MAX_LABEL_LENGTH} characters", "Choose another, or give none."
        )
    taken = Checkpoint(id or _new_id(), label, time.time(), reason, workspace.view.baseline)
    storage.take(workspace, taken.id)
    _append(workspace.paths, taken)
    return taken


def take_automatic(workspace: Workspace, reason: Reason, what: str) -> Checkpoint | None:
    """Take one for an agent, labelled with its number, and thin the others. None on a full disk."""
    if reserve.is_nearly_full(workspace.project.state):
        return None
    earlier = automatic(workspace.paths)
    number = _number(earlier[-1]) + 1 if earlier else 1
    taken = take(workspace, reason, f"{number}: {what}"[:MAX_LABEL_LENGTH])
    if number % _THIN_EVERY == 0 and (surplus := thinned_out([*earlier, taken])):
        drop(workspace, surplus)
    return taken


def automatic(session: SessionPaths) -> list[Checkpoint]:
    return [each for each in listed(session) if each.reason in AUTOMATIC]


def thinned_out(steps: Sequence[Checkpoint]) -> set[str]:
    """The ids of the automatic checkpoints that are not to be kept."""
    tenths = [each for each in steps if _number(each) % 10 == 0]
    prompts = [each for each in steps if each.reason == "prompt"]
    kept = {*steps[:1], *steps[-KEEP_LATEST:], *tenths[-KEEP_TENTHS:], *prompts[-KEEP_PROMPTS:]}
    return {each.id for each in steps if each not in kept}


def _number(step: Checkpoint) -> int:
    return int((step.label or "0").partition(":")[0])


def go_back(workspace: Workspace, target: Checkpoint) -> Checkpoint:
    """Restore a checkpoint. Returns a new one, of the state that this replaced."""
    way_back = take(workspace, "restore")
    point("restore.saved")
    storage.restore(workspace, target.id)
    return way_back


def abort_with_way_back(
    workspace: Workspace, paths: Sequence[bytes], **options: Any
) -> AbortResult:
    """Take a checkpoint and abort. On a full disk none is kept, as it would hold the space."""
    from deltabox.changes.abort import abort

    state, id = workspace.project.state, _new_id()
    was_tried = not reserve.is_nearly_full(state)
    if was_tried:
        try:
            return abort(
                workspace, paths, checkpoint=lambda: take(workspace, "abort", id=id).id, **options
            )
        except OSError as error:
            if not reserve.is_full(error):
                raise
    with reserve.released(state):
        holding_space = [each.id for each in automatic(workspace.paths)] + [id] * was_tried
        if holding_space:
            drop(workspace, holding_space)
        return abort(workspace, paths, disk_is_full=True, **options)


def drop(workspace: Workspace, ids: Collection[str]) -> None:
    """Drop these checkpoints, or what is left of one that could not be taken."""
    _save(workspace.paths, [each for each in listed(workspace.paths) if each.id not in ids])
    storage.drop(workspace, *ids)


def find(among: Sequence[Checkpoint], reference: str) -> Checkpoint | None:
    """The checkpoint with this id, else the latest with this label."""
    matches = [each for each in among if each.id == reference] or [
        each for each in among if each.label == reference
    ]
    return max(matches, key=lambda each: each.time, default=None)


def named(session: SessionPaths, reference: str) -> Checkpoint:
    if (found := find(listed(session), reference)) is None:
        raise unknown(session, reference)
    return found


def unknown(session: SessionPaths, reference: str) -> NotFoundError:
    return NotFoundError(
        f"session '{session.name}' has no checkpoint '{reference}'",
        f"See them with 'deltabox checkpoint {session.name} --list'. Old steps are thinned out.",
    )


def _append(session: SessionPaths, taken: Checkpoint) -> None:
    """Add one to the list, without writing out anew the hundreds that an agent's steps make."""
    path = session.file("checkpoints.json")
    with suppress(FileNotFoundError), open(path, "rb") as file:
        if (data := file.read()).endswith(b"]]}") and _parsed(data, path):
            return save(path, b"%s, %s]}" % (data[:-2], json.dumps(taken).encode()))
    _save(session, [*listed(session), taken])


def _save(session: SessionPaths, checkpoints: Sequence[Checkpoint]) -> None:
    save_json(session.file("checkpoints.json"), {"checkpoints": checkpoints})
