"""A conflict's three texts and their merge with markers, and settling it with a merged text."""

from collections.abc import Sequence
from typing import NamedTuple

from deltabox.changes import ledger as ledgers
from deltabox.changes.baseline import finish_interrupted
from deltabox.changes.changeset import collect, identity, retrying
from deltabox.changes.merge import FileMerger, Unmergeable
from deltabox.changes.scratch import Scratch
from deltabox.changes.survey import Contest, Surveyor
from deltabox.changes.workspace import Workspace
from deltabox.errors import ConflictError, UsageError
from deltabox.store.transaction import reading
from deltabox.text import printable
from deltabox_fs.blobs import chunks, is_lost
from deltabox_fs.content import digested
from deltabox_fs.version import Stale, Version, is_file
from deltabox_fs.view import Put, Settle


class Texts(NamedTuple):
    """The sides of one file that is in conflict."""

    path: bytes
    base: bytes | None  # None if both sides added it, or if that version is gone
    ours: bytes
    theirs: bytes
    merged: bytes
    versions: tuple[Version, Version]  # the session's and the project's, to recognise them by


def texts(workspace: Workspace, paths: Sequence[bytes]) -> tuple[list[Texts], list[UsageError]]:
    """The conflicts at and below `paths` that are between two texts, and why the others are not."""
    finish_interrupted(workspace)

    def attempt() -> tuple[list[Texts], list[UsageError]]:
        found, others = [], []
        with (
            Scratch(workspace.paths) as scratch,
            collect(workspace, paths) as changes,
            reading(workspace.project) as held,
        ):
            contests = Surveyor(workspace, held, scratch).contests(changes.changes)
            merger = FileMerger(workspace, scratch, (c.change.path for c in contests))
            for contest in contests:
                try:
                    found.append(_texts_of(contest, merger))
                except Unmergeable as why:
                    path = printable(contest.change.path)
                    hint = f"Take one side: deltabox resolve {workspace.paths.name} --ours|--theirs"
                    others.append(
                        UsageError(f"{path} has no merged text: {why}", f"{hint} -- {path}")
                    )
        return found, others

    return retrying(attempt)


def _texts_of(contest: Contest, merger: FileMerger) -> Texts:
    path, base, ours, theirs = (
        contest.change.path,
        contest.ancestor,
        contest.change.now,
        contest.theirs,
    )
    if not (ours and theirs and is_file(ours) and is_file(theirs)) or contest.twin:
        raise Unmergeable("it is not a file on both sides")
    if contest.database:
        raise Unmergeable("it is part of a database")
    base = base if is_file(base) and not is_lost(base) else None
    merged = merger.with_markers(path, base, ours, theirs)
    old, own, other = (b"".join(chunks(side)) for side in (base, ours, theirs))
    return Texts(path, old if base else None, own, other, merged, (ours, theirs))


def settle(workspace: Workspace, shown: Texts, merged: bytes) -> None:
    """Make `merged` the session's version, as a change from the project's that was `shown`.

    If the project has moved on since, that is a new conflict, for the next sync.
    """
    finish_interrupted(workspace)
    path, (ours, theirs) = shown.path, shown.versions
    view, ledger = workspace.view, ledgers.load(workspace.paths)
    with Scratch(workspace.paths) as scratch:
        try:
            now = next((each for each in view.changes() if each.path == path), None)
            if not (now and now.now) or identity(digested(now.now)) != identity(ours):
                raise Stale(path)
            view.update(
                [
                    Put(path, scratch.holding(merged, like=ours), now.token),
                    Settle(path, scratch.holding(shown.theirs, like=theirs)),
                    *ledgers.remove_sidecars(view, [path]),
                ]
            )
        except Stale:
            raise ConflictError(
                f"{printable(path)} changed in the session while it was being merged",
                "It is not settled. Merge it again.",
            ) from None
    ledgers.forget(workspace.paths, ledgers.with_decided(ledger, [path]), [path])
