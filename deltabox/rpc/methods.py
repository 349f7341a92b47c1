"""The RPC's methods. Most are one method of the SDK, with its parameters and its result."""

import io
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import (
    IO,
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    TypeAlias,
    TypedDict,
)

from deltabox import (
    Checkpoint,
    CommandResult,
    Diff,
    Event,
    Files,
    Project,
    ReviewScope,
    Session,
    UploadResult,
    UsageError,
    __version__,
)
from deltabox.results import ExactBytes, JsonForm, path_json, record_json
from deltabox.rpc import processes
from deltabox.rpc.protocol import ProtocolError, checked
from deltabox.sdk import cancellation, operations
from deltabox.sdk.api import project_beside
from deltabox.sdk.diff import DiffJson
from deltabox.sdk.handle import AnyPath
from deltabox.sdk.lifecycle import by_name
from deltabox.sdk.operations import Field, Operation, Stream, option, required, takes
from deltabox.sdk.review_scope import innermost_scope

if TYPE_CHECKING:
    from dataclasses import KW_ONLY

PROTOCOL = 1
MAX_REPLY_CONTENT = 16 << 20  # of a file or an output stream

_PROJECT = Field("the project's directory (default: the server's)", None, type=str)
_SESSION = Field("the session's name", "default", type=str)
_STREAM = Field("send all output as 'output' notifications", False, type=bool)
_PATCH = option(False, "add a patch for git apply")
_TEXT = option(None, "add what 'deltabox diff' prints in this form")
_TextForm: TypeAlias = Literal["unified", "stat", "name-status"] | None


class Output(TypedDict):
    """A piece of a command's output. In a swarm, `fork` is the number of its fork."""

    fork: NotRequired[int]
    stream: Stream
    data: ExactBytes


class NewEvent(TypedDict):
    """An event that `history.follow` has found."""

    event: Event


class Started(TypedDict):
    """`spawn` has started its command, or `claim` holds its paths."""

    command_id: NotRequired[str]


NOTIFICATIONS: dict[str, type] = {"output": Output, "event": NewEvent, "started": Started}


class Context(NamedTuple):
    """What one request acts on, and how it sends notifications."""

    project: Project
    session_name: str | None
    send: Callable[[str, dict[str, Any]], None]

    @property
    def session(self) -> Session:
        return self.project.connect("default" if self.session_name is None else self.session_name)

    @property
    def session_or_ended(self) -> Session:
        """Also a session that has ended by itself, and left checkpoints."""
        name = self.session_name
        return self.session if name is None else by_name(self.project, name)

    @property
    def session_context(self) -> "Context":
        """Itself, for a method that takes a session and sends notifications of its own."""
        return self

    def notify(self, name: str, details: Output | NewEvent | Started) -> None:
        self.send(name, record_json(details, NOTIFICATIONS[name]))

    def on_output(self, *piece: Any) -> None:
        """Takes `stream, data`, or from a swarm `fork, stream, data`."""
        output = Output(stream=piece[-2], data=piece[-1])
        self.notify("output", {"fork": piece[0], **output} if len(piece) == 3 else output)


class Method:
    """An RPC method. `call` gets the `Context`, or the attribute of it that `subject` names.

    One that is `open_ended` is cancelled at the end of the server's input.
    """

    def __init__(
        self, call: Callable[..., object], subject: str = "", *, open_ended: bool = False
    ) -> None:
        self.call, self.subject, self.open_ended = call, subject, open_ended
        self.fields = dict(getattr(call, "operation", Operation).fields)
        if self.fields.pop("on_output", None):
            self.fields["stream"] = _STREAM
        if subject.startswith("session"):
            self.fields["session"] = _SESSION
        self.fields["project"] = _PROJECT


class Info(NamedTuple):
    """The server's release, its protocol's number, and what it serves."""

    version: str
    protocol: int
    project: str
    methods: list[str]


class SessionInfo(NamedTuple):
    """A session's name, and what a person should be told of how it started."""

    name: str
    notices: tuple[str, ...]


class FileContent(NamedTuple):
    """The part of a file that was asked for, and the size of the whole."""

    content: ExactBytes
    size: int


class PatchedDiff(DiffJson):
    """Changed paths in order, what is pending in git, and a patch or text if it was asked for."""

    patch: NotRequired[ExactBytes]
    text: NotRequired[str]


SENT_AS: dict[type, type] = {Session: SessionInfo, ReviewScope: Checkpoint}
_DiffResult: TypeAlias = Annotated[dict[str, Any], JsonForm(PatchedDiff, dict)]


class _Diff(operations.Diff):
    _: "KW_ONLY"
    patch: bool = _PATCH
    text: _TextForm = _TEXT


class _LogDiff(operations.LogDiff):
    _: "KW_ONLY"
    patch: bool = _PATCH
    text: _TextForm = _TEXT


class _Read(operations.Read):
    offset: int = option(0, "skip this many bytes")
    length: int | None = option(None, "read at most this many bytes")


class _Upload(operations.Upload):
    source: AnyPath | IO[bytes] = option(None, "a directory or an archive on the host")
    archive: bytes | None = option(None, "a tar or zip archive, only as archive_b64")


class _Scope(Operation):
    checkpoint: str | None = option(None, "the id that review.begin gave (default: the innermost)")


class _Claim(Operation):
    patterns: str | Sequence[str] = required("the globs to hold")
    _: "KW_ONLY"
    owner: str | None = option(None, "whom others are told holds them")
    ttl: float | None = option(None, "let go after this long")
    wait: float = option(0, "wait this long for others to let go")


def _info(context: Context) -> Info:
    """Describe the server."""
    return Info(__version__, PROTOCOL, context.project.root, [*METHODS])


@takes(_Diff)
def _diff(session: Session, given: _Diff) -> _DiffResult:
    """Give what is pending, or what changed between checkpoints."""
    return _patched(session.diff(**given.of(operations.Diff)), given)


@takes(_LogDiff)
def _log_diff(project: Project, given: _LogDiff) -> _DiffResult:
    """Give what a publication changed."""
    return _patched(project.diff(**given.of(operations.LogDiff)), given)


def _patched(diff: Diff, given: _Diff | _LogDiff) -> dict[str, Any]:
    found = diff.to_json() | (path_json(diff.patch(), "patch") if given.patch else {})
    if given.text is not None:
        forms = {"unified": diff.__str__, "stat": diff.stat, "name-status": diff.name_status}
        if given.text not in forms:
            raise UsageError(f"there is no form '{given.text}'", f"Choose from {', '.join(forms)}.")
        found["text"] = forms[given.text]()
    return found


@takes(_Read)
def _read(files: Files, given: _Read) -> FileContent:
    """Read up to 16 MiB of a file."""
    with files.open(**given.of(operations.Read)) as file:
        size = file.seek(0, io.SEEK_END)
        wanted = max(min(size - given.offset, size if given.length is None else given.length), 0)
        if wanted > MAX_REPLY_CONTENT:
            raise ProtocolError(
                "too_large", "a read gives at most 16 MiB", "Use offset and length."
            )
        file.seek(min(given.offset, size))
        return FileContent(file.read(wanted), size)


@takes(_Upload)
def _upload(files: Files, given: _Upload) -> UploadResult:
    """Copy a host directory or an archive into the session: all of it or none."""
    if (given.source is None) == (given.archive is None) or isinstance(given.archive, str):
        raise UsageError("give either 'source' or 'archive_b64'")
    if given.archive is not None:
        given.source = io.BytesIO(given.archive)
    return files.upload(**given.of(operations.Upload))


def _close(session: Session) -> None:
    """End the session's commands, and stop it unless work is pending."""
    session.__exit__()


@takes(operations.Spawn)
def _spawn(context: Context, given: operations.Spawn) -> CommandResult:
    """As exec, with a 'started' notification that has the id for process.write."""
    return processes.run(
        context.session, given, lambda id: context.notify("started", {"command_id": id})
    )


@takes(_Scope)
def _keep(session: Session, given: _Scope) -> None:
    """End a review scope, and leave its changes pending."""
    innermost_scope(session, given.checkpoint).keep()


@takes(_Scope)
def _discard(session: Session, given: _Scope) -> Checkpoint:
    """End a review scope, and undo its changes."""
    return innermost_scope(session, given.checkpoint).discard()


@takes(_Claim)
def _claim(context: Context, given: _Claim) -> None:
    """Hold a claim, from a 'started' notification until this request is cancelled."""
    with context.project.claim(**vars(given)):
        context.notify("started", {})
        while True:
            cancellation.sleep(3600)


@takes(operations.Follow)
def _follow(context: Context, given: operations.Follow) -> None:
    """Send each new event as an 'event' notification, until this request is cancelled."""
    for event in context.project.follow(**vars(given)):
        context.notify("event", {"event": event})


METHODS = {
    "info": Method(_info),
    "session.create": Method(Project.create, "project"),
    "session.list": Method(Project.sessions, "project"),
    "session.status": Method(Session.status, "session"),
    "session.pause": Method(Session.pause, "session"),
    "session.resume": Method(Session.resume, "session"),
    "session.stop": Method(Session.stop, "session"),
    "session.close": Method(_close, "session"),
    "session.cancel": Method(Session.cancel, "session"),
    "session.fork": Method(Session.fork, "session"),
    "session.path": Method(Session.path, "session"),
    "session.close_path": Method(Session.close_path, "session"),
    "policy.allow": Method(Session.allow, "session"),
    "policy.denials": Method(Session.denials, "session"),
    "exec": Method(Session.exec, "session"),
    "spawn": Method(_spawn, "session_context", open_ended=True),
    "process.write": Method(processes.write),
    "process.signal": Method(processes.signal),
    "detach": Method(Session.detach, "session"),
    "files.read": Method(_read, "session.files"),
    "files.stat": Method(Files.stat, "session.files"),
    "files.list": Method(Files.list, "session.files"),
    "files.write": Method(Files.write, "session.files"),
    "files.edit": Method(Files.edit, "session.files"),
    "files.delete": Method(Files.delete, "session.files"),
    "files.mkdir": Method(Files.mkdir, "session.files"),
    "files.rename": Method(Files.rename, "session.files"),
    "files.upload": Method(_upload, "session.files"),
    "diff": Method(_diff, "session"),
    "commit": Method(Session.commit, "session"),
    "land": Method(Session.land, "session"),
    "swarm": Method(Session.swarm, "session"),
    "sync": Method(Session.sync, "session"),
    "resolve": Method(Session.resolve, "session"),
    "abort": Method(Session.abort, "session"),
    "checkpoint.create": Method(Session.checkpoint, "session"),
    "checkpoint.list": Method(Session.checkpoints, "session_or_ended"),
    "checkpoint.restore": Method(Session.restore, "session_or_ended"),
    "checkpoint.drop": Method(Session.drop_checkpoint, "session"),
    "review.begin": Method(Session.begin, "session"),
    "review.keep": Method(_keep, "session"),
    "review.discard": Method(_discard, "session"),
    "log": Method(Project.log, "project"),
    "log.diff": Method(_log_diff, "project"),
    "undo": Method(Project.undo, "project"),
    "history": Method(Project.history, "project"),
    "history.follow": Method(_follow, open_ended=True),
    "claim": Method(_claim, open_ended=True),
    "gc": Method(Project.gc, "project"),
    "repair": Method(Project.repair, "project"),
}


def invoke(
    project: Project, name: str, params: object, send: Callable[[str, dict[str, Any]], None]
) -> object:
    """Call a method, and return its result as JSON."""
    if name not in METHODS:
        raise ProtocolError("no_method", f"there is no method '{name[:80]}'", "'info' lists them.")
    method = METHODS[name]
    given = checked(params, method.fields)
    if given.get("max_output", 0) > MAX_REPLY_CONTENT:
        raise UsageError("max_output can be at most 16 MiB", "Ask for a stream to get it all.")
    if (root := given.pop("project", None)) is not None:
        project = project_beside(project, root)
    in_session = method.subject.startswith("session")
    context = Context(project, given.pop("session", None) if in_session else None, send)
    if given.pop("stream", False):
        given["on_output"] = context.on_output
    subject = attrgetter(method.subject)(context) if method.subject else context
    return _as_json(method.call(subject, **given))


def _as_json(result: object) -> object:
    if isinstance(result, Session):
        result = SessionInfo(result.name, result.notices)
    elif isinstance(result, ReviewScope):
        result = result.checkpoint
    if isinstance(result, list):
        return [_as_json(each) for each in result]
    return record_json(result) if isinstance(result, tuple) else result
