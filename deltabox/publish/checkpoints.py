"""Checkpoints and forks of a view, together with what the session remembers of its syncs."""

import os
from contextlib import nullcontext, suppress

from deltabox.publish import ledger as ledgers
from deltabox.publish.settling import finish_interrupted, repin
from deltabox.publish.transaction import publishing
from deltabox.publish.workspace import Workspace
from deltabox.state.layout import SessionPaths
from deltabox.state.record import load_record


def take(workspace: Workspace, name: str) -> None:
    finish_interrupted(workspace)
    ledgers.save(workspace.paths, _current(workspace), _file(name))
    workspace.view.checkpoint(name)


def restore(workspace: Workspace, name: str) -> None:
    finish_interrupted(workspace)
    session = workspace.paths
    current, saved = _current(workspace), ledgers.load(session, _file(name))
    # Neither side's records may meet the other's files, which would read as edits that settle.
    ledgers.save(session, saved._replace(unresolved={}, baseline=0))
    try:
        with publishing(workspace.project) if workspace.direct else nullcontext():
            workspace.view.restore(name)
    except Exception:
        ledgers.save(session, current)
        raise
    ledgers.save(session, saved)


def drop(workspace: Workspace, name: str) -> None:
    session = workspace.paths
    workspace.view.drop_checkpoint(name)
    ledgers.save(session, _current(workspace))
    with suppress(FileNotFoundError):
        os.unlink(session.file("merge", _file(name)))
    ledgers.prune(session)
    repin(session)


def fork(workspace: Workspace, new: SessionPaths) -> None:
    """Give a session whose view was just forked from this one the same memory."""
    ledger = _current(workspace)
    for record in ledger.unresolved.values():
        ledgers.keep(new, record.theirs)
    synced_ns = ledger.synced_ns or int(load_record(workspace.paths).created * 1e9)
    ledgers.save(new, ledger._replace(synced_ns=synced_ns))
    repin(new)


def _current(workspace: Workspace) -> ledgers.Ledger:
    return ledgers.load(workspace.paths)._replace(baseline=workspace.view.baseline)


def _file(name: str) -> str:
    return f"at-{name}.json"
