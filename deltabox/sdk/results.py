"""What the SDK returns, beyond diffs and commits. Paths are relative to the project."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from deltabox.errors import ConflictError
from deltabox.results import (
    CommitResult,
    Exact,
    ExactBytes,
    GitChange,
    ListedPath,
    Mode,
    record_json,
)

if TYPE_CHECKING:
    from deltabox_fs.version import Version

State = Literal["empty", "idle", "running", "paused"]


class CommandResult(NamedTuple):
    """How a command ended. A command that fails is a result, not an exception."""

    status: int  # as `deltabox exec` exits: 128+N for a signal, 124 for a timeout
    exit_code: int | None = None  # the command's own, if it exited
    signal: int | None = None  # what ended it otherwise
    timed_out: bool = False
    cancelled: bool = False
    duration: float = 0.0  # seconds
    stdout: ExactBytes = b""  # the last `max_output` bytes
    stderr: ExactBytes = b""
    stdout_dropped: int = 0  # how many bytes came before those
    stderr_dropped: int = 0
    denials: tuple[str, ...] = ()  # after a failure: what the policy refused, and how to allow it
    failure: str | None = None  # why deltabox lost the command (status 125)

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        """Standard output as UTF-8."""
        return self.stdout.decode(errors="replace")

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class HostDirectory(NamedTuple):
    """Where the host sees a session's tree, and what a person should be told of that."""

    path: str
    notices: tuple[str, ...]


class DetachedCommand(NamedTuple):
    """A command that `Session.detach` started."""

    id: str
    log: str  # the file on the host that takes its output

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class RunningCommand(NamedTuple):
    """A command that is running in a session."""

    id: str
    argv: tuple[str, ...]
    started: float
    detached: bool

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class Status(NamedTuple):
    """A session at one moment. `state` is "empty" for a `default` session that is not live."""

    name: str
    project: str
    state: State = "empty"
    view: str | None = None
    created: float | None = None
    baseline: int = 0  # the last publication that it has taken in
    behind: int = 0  # the publications that it has not
    pending: bool = False
    changed: tuple[ListedPath, ...] = ()
    git_changes: int = 0  # refs, HEAD and the like
    unresolved: tuple[ListedPath, ...] = ()
    running: tuple[RunningCommand, ...] = ()
    checkpoints: int = 0
    network: str | None = None
    ttl: float | None = None
    forked_from: str | None = None
    gaps: tuple[str, ...] = ()  # protections that this host cannot give it
    warnings: tuple[str, ...] = ()
    base: str | None = None  # the git ref that it stands on, if not on the checkout
    image: str | None = None  # of its container, as it was named
    engine: str | None = None
    browser_url: str | None = None  # with its secret; None while the session is not started

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class LoggedChange(NamedTuple):
    """One path that a publication changed.

    Each side is `blake3:HEX` for a file, None if absent, else its type, such as `directory`.
    """

    path: Exact
    before: str | None
    after: str | None

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class LogEntry(NamedTuple):
    """One publication."""

    seq: int
    session: str
    time: float
    message: str
    changes: tuple[LoggedChange, ...]
    undoes: int | None = None
    refs: tuple[GitChange, ...] = ()  # the branches that a rebase, or `branch`, moved

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class FileInfo(NamedTuple):
    """What is at a path in a session."""

    path: Exact
    kind: str  # "file", "directory", "symlink", "fifo", "socket" or "device"
    mode: Mode
    size: int
    mtime: float
    digest: str | None = None  # `blake3:HEX` of a file; `list` leaves it out
    target: Exact | None = None  # of a symlink

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class UploadResult(NamedTuple):
    """The outcome of an upload."""

    written: tuple[ListedPath, ...]
    left_out: tuple[ListedPath, ...]  # secrets, denied paths and git directories

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


def fingerprint(version: "Version | None") -> str | None:
    if version is None:
        return None
    return f"blake3:{version.digest}" if version.digest else version.kind.value


class GateError(ConflictError):
    """The gate failed, so nothing was published. `gate` has its status and output."""

    kind = "gate"

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        result: CommitResult | None = None,
        gate: CommandResult = CommandResult(1),  # noqa: B008
    ) -> None:
        super().__init__(message, hint, result)
        self.gate = gate


class Attempt(NamedTuple):
    """What one fork of a swarm did."""

    number: int  # from 1, as in DELTABOX_SWARM_INDEX
    session: str
    result: CommandResult
    digest: str | None  # of its change set, if the command succeeded
    gate: CommandResult | None = None

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class SwarmResult(NamedTuple):
    """The outcome of a swarm. The forks that are not in `kept` are gone."""

    winner: str | None  # the session that holds the chosen change set
    attempts: tuple[Attempt, ...]  # without those that the winner kept from starting
    kept: tuple[str, ...]  # the winner; with none, one session for each different change set

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


def how_it_failed(result: CommandResult) -> str:
    return "timed out" if result.timed_out else f"failed with status {result.status}"
