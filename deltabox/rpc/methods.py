"""The RPC's methods. Most are one method of the SDK, with its parameters and its result."""

import io
from collections.abc import Callable
from operator import attrgetter
from typing import IO, Annotated, Any, NamedTuple, NotRequired, TypeAlias, TypedDict

from deltabox import (
    Checkpoint,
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
from deltabox.rpc.protocol import ProtocolError, checked
from deltabox.sdk import operations
from deltabox.sdk.api import project_beside
from deltabox.sdk.diff import DiffJson
from deltabox.sdk.handle import AnyPath
from deltabox.sdk.lifecycle import by_name
from deltabox.sdk.operations import Field, Operation, Stream, option, takes
from deltabox.sdk.review_scope import innermost_scope

PROTOCOL = 1
MAX_REPLY_CONTENT = 16 << 20  # of a file or an output stream

_PROJECT = Field("the project's directory (default: the server's)", None, type=str)
_SESSION = Field("the session's name", "default", type=str)
_STREAM = Field("send all output as 'output' notifications", False, type=bool)
_PATCH = option(False, "add a patch for git apply")


class Output(TypedDict):
    """A piece of a command's output. In a swarm, `fork` is the number of its fork."""

    fork: NotRequired[int]
    stream: Stream
    data: ExactBytes


class NewEvent(TypedDict):
    """An event that `history.follow` has found."""

    event: Event


NOTIFICATIONS: dict[str, type] = {"output": Output, "event": NewEvent}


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

    def notify(self, name: str, details: Output | NewEvent) -> None:
        self.send(name, record_json(details, NOTIFICATIONS[name]))

    def on_output(self, *piece: Any) -> None:
        """Takes `stream, data`, or from a swarm `fork, stream, data`."""
        output = Output(stream=piece[-2], data=piece[-1])
        self.notify("output", {"fork": piece[0], **output} if len(piece) == 3 else output)


class Method:
    """An RPC method. `call` gets the `Context`, or the attribute of it that `subject` names."""

    def __init__(self, call: Callable[..., object], subject: str = "") -> None:
        self.call, self.subject = call, subject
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
    """Changed paths in order, what is pending in git, and a patch if one was asked for."""

    patch: NotRequired[ExactBytes]


SENT_AS: dict[type, type] = {Session: SessionInfo, ReviewScope: Checkpoint}
_DiffResult: TypeAlias = Annotated[dict[str, Any], JsonForm(PatchedDiff, dict)]


class _Diff(operations.Diff):
    patch: bool = _PATCH


class _LogDiff(operations.LogDiff):
    patch: bool = _PATCH


class _Read(operations.Read):
    offset: int = option(0, "skip this many bytes")
    length: int | None = option(None, "read at most this many bytes")


class _Upload(operations.Upload):
    source: AnyPath | IO[bytes] = option(None, "a directory or an archive on the host")
    archive: bytes | None = option(None, "a tar or zip archive, only as archive_b64")


def _info(context: Context) -> Info:
    """Describe the server."""
    return Info(__version__, PROTOCOL, context.project.root, [*METHODS])


@takes(_Diff)
def _diff(session: Session, given: _Diff) -> _DiffResult:
    """Give what is pending, or what changed between checkpoints."""
    return _patched(session.diff(**given.of(operations.Diff)), given.patch)


@takes(_LogDiff)
def _log_diff(project: Project, given: _LogDiff) -> _DiffResult:
    """Give what a publication changed."""
    return _patched(project.diff(**given.of(operations.LogDiff)), given.patch)


def _patched(diff: Diff, patch: bool) -> dict[str, Any]:
    return diff.to_json() | (path_json(diff.patch(), "patch") if patch else {})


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


def _keep(session: Session) -> None:
    """End the innermost review scope, and leave its changes pending."""
    innermost_scope(session).keep()


def _discard(session: Session) -> Checkpoint:
    """End the innermost review scope, and undo its changes."""
    return innermost_scope(session).discard()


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
    "session.cancel": Method(Session.cancel, "session"),
    "session.fork": Method(Session.fork, "session"),
    "exec": Method(Session.exec, "session"),
    "detach": Method(Session.detach, "session"),
    "files.read": Method(_read, "session.files"),
    "files.stat": Method(Files.stat, "session.files"),
    "files.list": Method(Files.list, "session.files"),
    "files.write": Method(Files.write, "session.files"),
    "files.edit": Method(Files.edit, "session.files"),
    "files.delete": Method(Files.delete, "session.files"),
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
    "history.follow": Method(_follow),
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
