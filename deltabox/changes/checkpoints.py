"""Checkpoints and forks of a view, together with the session's ledger."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from deltabox.changes import ledger as ledgers
from deltabox.changes import mtimes
from deltabox.changes.baseline import finish_interrupted, repin
from deltabox.changes.workspace import Workspace
from deltabox.state.files import damaged
from deltabox.state.layout import SessionPaths
from deltabox.store.log import Log
from deltabox.store.transaction import publishing
from deltabox_fs.view import Change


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
        lock = nullcontext() if workspace.backend.private else publishing(workspace.project)
        with lock, _listed(workspace, name):
            arrived = set(workspace.view.restore(name))
    except Exception:
        ledgers.save(session, current)
        raise
    ledgers.save(session, saved)
    since, until = sorted((saved.baseline, current.baseline))
    passed = (e for e in Log(workspace.project).entries(since) if e.seq <= until)
    arrived.update(step.path for entry in passed for step in entry.changes)
    if saved.base and workspace.backend.copies:
        from deltabox.changes import base

        if taken := arrived - {change.path for change in workspace.view.changes()}:
            base.after_restore(workspace, taken)
    mtimes.after_arrival(workspace, arrived, own=True)


def changes_at(workspace: Workspace, name: str) -> list[Change]:
    with _listed(workspace, name):
        return workspace.view.changes_at(name)


@contextmanager
def _listed(workspace: Workspace, name: str) -> Iterator[None]:
    """Report damage if the view lacks a checkpoint that the session lists."""
    try:
        yield
    except KeyError as error:
        if error.args != (name,):
            raise
        raise damaged(workspace.paths.file("view"), f"it lacks the checkpoint {name}") from None


def drop(workspace: Workspace, *names: str) -> None:
    session = workspace.paths
    workspace.view.drop_checkpoints(names)
    ledgers.save(session, _current(workspace))
    for name in names:
        with suppress(FileNotFoundError):
            os.unlink(session.file("merge", _file(name)))
    ledgers.prune(session)
    repin(session)


def fork(workspace: Workspace, new: SessionPaths) -> None:
    """Give a session whose view was just forked from this one a copy of the ledger."""
    ledger = _current(workspace)
    for version in ledgers.kept_versions(ledger):
        ledgers.keep(new, version)
    ledgers.save(new, ledger._replace(synced_ns=ledgers.synced_ns(workspace.paths, ledger)))
    repin(new)


def _current(workspace: Workspace) -> ledgers.Ledger:
    return ledgers.load(workspace.paths)._replace(baseline=workspace.view.baseline)


def _file(name: str) -> str:
    return f"at-{name}.json"
