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
    from deltabox.errors import (
        BusyError,
        ConflictError,
        DeltaboxError,
        NotFoundError,
        PolicyError,
        StateError,
        UnavailableError,
        UsageError,
    )
    from deltabox.history.event import Event
    from deltabox.policy.model import PolicyOptions
    from deltabox.publish.git.report import GitChange
    from deltabox.publish.results import AbortResult, CommitResult, Conflict, HeldBack
    from deltabox.review.hunks import Hunk
    from deltabox.sdk.diff import Diff, FileChange
    from deltabox.sdk.files import Files
    from deltabox.sdk.process import Process
    from deltabox.sdk.project import Project, projects
    from deltabox.sdk.results import (
        Attempt,
        CommandResult,
        DetachedCommand,
        FileInfo,
        GateError,
        LogEntry,
        Status,
        SwarmResult,
        UploadResult,
    )
    from deltabox.sdk.scope import ReviewScope
    from deltabox.sdk.session import Session
    from deltabox.session.checkpoints import Checkpoint
    from deltabox.session.collecting import GcResult

_MODULES = {
    "_version": "__version__",
    "errors": "BusyError ConflictError DeltaboxError NotFoundError PolicyError StateError "
    "UnavailableError UsageError",
    "history.event": "Event",
    "policy.model": "PolicyOptions",
    "publish.git.report": "GitChange",
    "publish.results": "AbortResult CommitResult Conflict HeldBack",
    "review.hunks": "Hunk",
    "sdk.diff": "Diff FileChange",
    "sdk.files": "Files",
    "sdk.process": "Process",
    "sdk.project": "Project projects",
    "sdk.results": "Attempt CommandResult DetachedCommand FileInfo GateError LogEntry Status "
    "SwarmResult UploadResult",
    "sdk.scope": "ReviewScope",
    "sdk.session": "Session",
    "session.checkpoints": "Checkpoint",
    "session.collecting": "GcResult",
}

__all__ = [
    "AbortResult",
    "Attempt",
    "BusyError",
    "Checkpoint",
    "CommandResult",
    "CommitResult",
    "Conflict",
    "ConflictError",
    "DeltaboxError",
    "DetachedCommand",
    "Diff",
    "Event",
    "FileChange",
    "FileInfo",
    "Files",
    "GateError",
    "GcResult",
    "GitChange",
    "HeldBack",
    "Hunk",
    "LogEntry",
    "NotFoundError",
    "PolicyError",
    "PolicyOptions",
    "Process",
    "Project",
    "ReviewScope",
    "Session",
    "StateError",
    "Status",
    "SwarmResult",
    "UnavailableError",
    "UploadResult",
    "UsageError",
    "projects",
]

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name):
        from importlib import import_module

        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"deltabox.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'deltabox' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
