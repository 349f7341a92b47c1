"""The table of views. Importing it imports none of them.

A kind of view is the package `deltabox_fs.KIND`, whose `BACKEND` states what it can do. Code
outside that package asks for an ability, and never compares kinds.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from deltabox_fs.view import Progress, Server, View, ViewConfig

ViewKind = Literal["fuse", "clone", "direct"]  # the best first
PACKAGES: dict[str, str] = {kind: f"deltabox_fs.{kind}" for kind in get_args(ViewKind)}
# A view's directory with this after it is a *spare*: an ended view that a new one may take from.
SPARE_SUFFIX = b".spare"


class NoServerError(Exception):
    """A view's server cannot run on this host. The arguments are the cause and the remedy."""


class Backend(ABC):
    """The abilities of one kind of view, and the way to create, open and salvage one."""

    kind: ViewKind
    private: bool  # commands leave the target alone, so it can have siblings, forks and conflicts
    served: bool  # commands reach it through a FUSE mount, which `server` answers
    walked: bool  # it is a real tree: only a walk finds the changes, and not at one instant
    copies: bool  # `create` copies the source
    enforces_rules: bool  # it honours `ViewConfig.rules`
    limits_storage: bool  # it honours `ViewConfig.max_storage_bytes`
    takes_spares = False  # `create` and `fork` look for a spare

    def obstacle(self, cache: str) -> str | None:
        """Why this host cannot have the view, mounting apart. `cache` is a directory for notes."""
        return None

    @abstractmethod
    def create(self, config: ViewConfig, baseline: int, progress: Progress | None = None) -> None:
        """Make a view with no changes in `config.directory`."""

    @abstractmethod
    def open(self, config: ViewConfig) -> View: ...

    @abstractmethod
    def trees(self, config: ViewConfig, mountpoint: bytes = b"") -> dict[bytes, bytes]:
        """The host directory that shows each root to commands. It is never replaced."""

    def server(self, config: ViewConfig) -> Server:
        """The FUSE server of a `served` view. May raise NoServerError."""
        raise NotImplementedError(f"the {self.kind} view has no server")

    @abstractmethod
    def salvage(
        self, config: ViewConfig, baseline: int, recreate: Callable[[], None], rescued: bytes
    ) -> Iterator[str]:
        """Mend a view that nobody has open, and yield each thing that was wrong.

        What cannot be trusted goes to the directory `rescued`. `baseline` stands in for a lost
        one, and `recreate` makes the view anew.
        """

    def can_be_spare(self, directory: bytes) -> bool:
        """Whether this view's directory, once it has ended, would save a new view some work."""
        return False

    def recognises(self, directory: bytes) -> bool:
        """Whether a view's directory is plainly of this kind. Asked if its record is lost."""
        return False


def backend(kind: str) -> Backend:
    if kind not in PACKAGES:
        raise ValueError(f"there is no '{kind}' view")
    found: Backend = import_module(PACKAGES[kind]).BACKEND
    return found


def private_views(*, can_mount: bool) -> Iterator[Backend]:
    """The views that a session may get without asking for one, best first."""
    return (b for b in map(backend, PACKAGES) if b.private and (can_mount or not b.served))
