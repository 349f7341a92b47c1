"""Undoing a publication that was interrupted before its commit point."""

import os
import sys
from contextlib import closing, suppress

from deltabox.faults import point
from deltabox.state.layout import ProjectPaths
from deltabox.store import stage
from deltabox.store.log import Log, Publication, kept_directory
from deltabox.store.moves import Move, Mover, Plan
from deltabox.store.tree import Tree
from deltabox.text import printable


def needs_recovery(project: ProjectPaths) -> bool:
    """Whether a commit died or gave up, as opposed to being under way. It takes no lock."""
    if stage.abandoned(project):
        return True
    log = Log(project)
    if not log.has_intent:
        return False
    intent = log.intent()
    return intent is None or not stage.in_use(project, intent[0].transaction)


def roll_back(project: ProjectPaths) -> Publication | None:
    """Undo the recorded intent, if any, and return it. The caller holds the publish lock."""
    log = Log(project)
    intent = log.intent()
    if intent is None:
        log.drop_intent(None)
        return None
    entry, notes = intent
    tree = Tree(project.root)
    with closing(tree), closing(Mover(tree, Plan.from_notes(entry.steps, notes))) as mover:
        tree.directory(b"")  # if the project is only unmounted, the intent must outlast that
        for move in mover.roll_back():
            _rescue(project, entry, move)
    if notes["durable"]:
        os.sync()
    point("rollback.drop_intent")
    log.drop_intent(entry)
    log.announce()
    with suppress(FileNotFoundError):
        stage.remove_flat(kept_directory(project, entry.seq, entry.transaction))
    return entry


def _rescue(project: ProjectPaths, entry: Publication, move: Move) -> None:
    """Save a displaced entry whose place someone has taken since."""
    import shutil

    assert move.slot is not None
    path = move.step.path
    copy = os.path.join(project.file("rescued", entry.transaction), os.fsdecode(path).lstrip("/"))
    os.makedirs(os.path.dirname(copy), 0o700, exist_ok=True)
    shutil.move(os.fsdecode(move.slot), copy)
    print(
        f"deltabox: {printable(path)} was changed during a commit that did not finish, and was "
        f"left as it is. Its earlier version is in {printable(copy)}",
        file=sys.stderr,
    )
