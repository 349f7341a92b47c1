"""The restore of a checkpoint, also one of a session that has since ended by itself."""

from deltabox.changes.approval import require_digest
from deltabox.client.control import running, stop_helper
from deltabox.errors import BusyError
from deltabox.session import checkpoints, names, registry
from deltabox.session.access import Held, holding, working
from deltabox.session.admission import readmit
from deltabox.session.checkpoints import Checkpoint
from deltabox.session.stop import pending_work, retire, retired
from deltabox.state.layout import SessionPaths
from deltabox.state.record import load_record


def restorable(session: SessionPaths) -> dict[Checkpoint, SessionPaths]:
    """The checkpoints under this name, oldest first, and where each one's session lies."""
    registry.check_format(session.project.state)
    holders = [session, *retired(session.project, session.name)]
    found = [(each, holder) for holder in holders for each in checkpoints.listed(holder)]
    return dict(sorted(found, key=lambda pair: pair[0].time))


def restore(
    session: SessionPaths, id: str | None, reference: str, expect: str | None = None
) -> Checkpoint:
    """Restore a checkpoint by id or label. Returns a new one, of the state that this replaced."""
    known = restorable(session) if names.is_valid(session.name) else {}
    target = checkpoints.find(list(known), reference)
    if target is None:
        if not known and session.name != names.DEFAULT:
            with holding(session, id=id):  # an unknown session is the likelier mistake
                pass
        raise checkpoints.unknown(session, reference)
    way_back = None
    if known[target] != session:
        way_back = _step_aside(session, expect)
        readmit(known[target].directory, session, load_record(known[target]).backend)
        id = expect = None
    with holding(session, id=id) as held, working(held, changing=True) as workspace:
        if target not in checkpoints.listed(session):
            raise checkpoints.unknown(session, reference)
        require_digest(workspace, expect, "restored")
        replaced = checkpoints.go_back(workspace, target)
    return way_back or replaced


def _step_aside(session: SessionPaths, expect: str | None) -> Checkpoint | None:
    """Retire the session that has the name now, if there is one, with its work in a checkpoint."""
    try:
        with holding(session, exclusive=True) as held:
            _require_free_to_go(held)
            with working(held, changing=True) as workspace:
                require_digest(workspace, expect, "restored")
                way_back = checkpoints.take(workspace, "restore")
            stop_helper(session)
            retire(held)
            return way_back
    except names.NoSessionError:
        return None


def _require_free_to_go(held: Held) -> None:
    name = held.paths.name
    if running(held.paths):
        hint = "Wait until its commands have ended."
    elif not held.record.ephemeral:
        hint = f"End it first, with 'deltabox session stop {name}'."
    elif not held.record.backend.private and pending_work(held).pending:
        hint = "Commit or abort its changes first."
    else:
        return
    raise BusyError(
        f"the checkpoint is of an earlier '{name}', and the present one is in use", hint
    )
