"""The plan for git's part of one commit or sync."""

from typing import NamedTuple

from deltabox.results import GitChange, Held, ParkedRef
from deltabox.store.log import RefMove, Step


class GitPlan(NamedTuple):
    """git's part of one commit or sync."""

    steps: tuple[Step, ...] = ()  # all internal, in the order in which they must be applied
    lock_files: tuple[bytes, ...] = ()
    held_back: tuple[Held, ...] = ()
    parked: tuple[ParkedRef, ...] = ()
    notes: tuple[str, ...] = ()
    published: tuple[GitChange, ...] = ()
    moves: tuple[RefMove, ...] = ()
    outrun: tuple[bytes, ...] = ()  # checked-out branches that were parked, and could be replayed
