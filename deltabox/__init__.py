"""Run commands confined in a copy-on-write view of a project.

    with deltabox.Project("~/code/app").create() as session:
        session.exec("make format")
        print(session.diff())
        session.commit()

Every name is imported at its first use, so importing the package costs next to nothing.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from deltabox._version import __version__ as __version__
    from deltabox.errors import BusyError as BusyError
    from deltabox.errors import ConflictError as ConflictError
    from deltabox.errors import DeltaboxError as DeltaboxError
    from deltabox.errors import NotFoundError as NotFoundError
    from deltabox.errors import PolicyError as PolicyError
    from deltabox.errors import StateError as StateError
    from deltabox.errors import UnavailableError as UnavailableError
    from deltabox.errors import UsageError as UsageError
    from deltabox.history.event import Event as Event
    from deltabox.policy.denials import Denial as Denial
    from deltabox.policy.model import Origin as Origin
    from deltabox.policy.model import PolicyOptions as PolicyOptions
    from deltabox.results import AbortResult as AbortResult
    from deltabox.results import CommitResult as CommitResult
    from deltabox.results import Conflict as Conflict
    from deltabox.results import GitChange as GitChange
    from deltabox.results import GitCommit as GitCommit
    from deltabox.results import HeldBack as HeldBack
    from deltabox.results import ParkedRef as ParkedRef
    from deltabox.review.hunks import Hunk as Hunk
    from deltabox.review.model import CommittedFile as CommittedFile
    from deltabox.sdk.api import Project as Project
    from deltabox.sdk.api import Session as Session
    from deltabox.sdk.api import projects as projects
    from deltabox.sdk.diff import Diff as Diff
    from deltabox.sdk.diff import FileChange as FileChange
    from deltabox.sdk.diff import FileVersion as FileVersion
    from deltabox.sdk.files import Files as Files
    from deltabox.sdk.process import Process as Process
    from deltabox.sdk.results import Attempt as Attempt
    from deltabox.sdk.results import CommandResult as CommandResult
    from deltabox.sdk.results import DetachedCommand as DetachedCommand
    from deltabox.sdk.results import FileInfo as FileInfo
    from deltabox.sdk.results import GateError as GateError
    from deltabox.sdk.results import HostDirectory as HostDirectory
    from deltabox.sdk.results import LogEntry as LogEntry
    from deltabox.sdk.results import LoggedChange as LoggedChange
    from deltabox.sdk.results import RunningCommand as RunningCommand
    from deltabox.sdk.results import Status as Status
    from deltabox.sdk.results import SwarmResult as SwarmResult
    from deltabox.sdk.results import UploadResult as UploadResult
    from deltabox.sdk.review_scope import ReviewScope as ReviewScope
    from deltabox.session.allow import AllowResult as AllowResult
    from deltabox.session.checkpoints import Checkpoint as Checkpoint
    from deltabox.session.gc import GcResult as GcResult
    from deltabox.session.repair import RepairResult as RepairResult
else:  # a type checker would take any misspelt name for one that `__getattr__` gives
    _MODULES = {
        "_version": "__version__",
        "errors": "BusyError ConflictError DeltaboxError NotFoundError PolicyError StateError "
        "UnavailableError UsageError",
        "history.event": "Event",
        "policy.denials": "Denial",
        "policy.model": "Origin PolicyOptions",
        "results": "AbortResult CommitResult Conflict GitChange GitCommit HeldBack ParkedRef",
        "review.model": "CommittedFile",
        "review.hunks": "Hunk",
        "sdk.diff": "Diff FileChange FileVersion",
        "sdk.files": "Files",
        "sdk.process": "Process",
        "sdk.api": "Project Session projects",
        "sdk.results": "Attempt CommandResult DetachedCommand FileInfo GateError LogEntry "
        "HostDirectory LoggedChange RunningCommand Status SwarmResult UploadResult",
        "sdk.review_scope": "ReviewScope",
        "session.allow": "AllowResult",
        "session.checkpoints": "Checkpoint",
        "session.gc": "GcResult",
        "session.repair": "RepairResult",
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
    __all__ = sorted(_HOMES.keys() - {"__version__"})

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'deltabox' has no attribute {name!r}")
        from importlib import import_module

        globals()[name] = getattr(import_module(f"deltabox.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return [*_HOMES]
