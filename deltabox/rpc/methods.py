"""The methods. Most are one call of the SDK, with the same names for their parameters."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

from deltabox._version import __version__
from deltabox.errors import UsageError
from deltabox.policy.model import PolicyOptions
from deltabox.results import path_json
from deltabox.rpc.codes import ProtocolError
from deltabox.rpc.params import checked
from deltabox.sdk import lifecycle
from deltabox.sdk.api import Project, Session
from deltabox.sdk.diff import Diff
from deltabox.sdk.files import Files
from deltabox.sdk.process import MAX_OUTPUT
from deltabox.sdk.review_scope import innermost_scope

PROTOCOL = 1
MAX_REPLY_CONTENT = 16 << 20  # of a file or an output stream

Notify = Callable[[str, dict[str, Any]], None]


class Context(NamedTuple):
    project: Project
    session_name: str | None
    notify: Notify

    @property
    def session(self) -> Session:
        return self.project.connect("default" if self.session_name is None else self.session_name)

    def on_output(self, stream: str, data: bytes, **more: object) -> None:
        self.notify("output", {**more, "stream": stream, **path_json(data, "data")})


class Method(NamedTuple):
    call: Callable[..., object]  # takes a Context, and the parameters by name
    required: list[str]
    optional: list[str]


def _method(call: Callable[..., object], parameters: str = "") -> Method:
    """A parameter that ends in `!` is required."""
    names = parameters.split()
    required = [name[:-1] for name in names if name.endswith("!")]
    return Method(call, required, [*(name for name in names if name[-1] != "!"), "project"])


def _of_project(call: Callable[..., object], parameters: str = "") -> Method:
    return _method(lambda context, **given: call(context.project, **given), parameters)


def _of_session(call: Callable[..., object], parameters: str = "") -> Method:
    return _method(lambda context, **given: call(context.session, **given), f"{parameters} session")


def _of_files(call: Callable[..., object], parameters: str) -> Method:
    return _of_session(lambda session, **given: call(session.files, **given), parameters)


def _streaming(call: Callable[..., object], parameters: str) -> Method:
    def run(context: Context, stream: bool = False, **given: Any) -> object:
        if given.get("max_output", MAX_OUTPUT) > MAX_REPLY_CONTENT:
            raise UsageError("max_output can be at most 16 MiB", "Ask for a stream to get it all.")
        return call(context.session, **given, on_output=context.on_output if stream else None)

    return _method(run, f"{parameters} stream session")


def _info(context: Context) -> object:
    project = context.project.root
    return {"version": __version__, "protocol": PROTOCOL, "project": project, "methods": [*METHODS]}


def _create(project: Project, policy: Any = None, **given: Any) -> object:
    options = PolicyOptions(**policy) if isinstance(policy, dict) else policy
    return project.create(policy=options, **given)


def _swarm(session: Session, on_output: Any, **given: Any) -> object:
    def numbered(fork: int, stream: str, data: bytes) -> None:
        on_output(stream, data, fork=fork)

    return session.swarm(**given, on_output=numbered if on_output else None)


def _diff(session: Session, patch: bool = False, **given: Any) -> object:
    return _described(session.diff(**given), patch)


def _publication(project: Project, seq: int, patch: bool = False) -> object:
    return _described(project.diff(seq), patch)


def _described(diff: Diff, patch: bool) -> object:
    return diff.to_json() | (path_json(diff.patch(), "patch") if patch else {})


def _read(files: Files, offset: int = 0, length: int | None = None, **given: Any) -> object:
    with files.open(**given) as file:
        size = file.seek(0, io.SEEK_END)
        wanted = max(min(size - offset, size if length is None else length), 0)
        if wanted > MAX_REPLY_CONTENT:
            raise ProtocolError(
                "too_large", "a read gives at most 16 MiB", "Use offset and length."
            )
        file.seek(min(offset, size))
        return {**path_json(file.read(wanted), "content"), "size": size}


def _upload(files: Files, source: str | None = None, archive: Any = None, **given: Any) -> object:
    if (source is None) == (archive is None) or isinstance(archive, str):
        raise UsageError("give either 'source' or 'archive_b64'")
    return files.upload(io.BytesIO(archive) if source is None else source, **given)


def _restore(context: Context, checkpoint: str) -> object:
    return _by_name(context).restore(checkpoint)


def _by_name(context: Context) -> Session:
    """Also a session that has ended by itself, and left checkpoints."""
    if context.session_name is None:
        return context.session
    return lifecycle.by_name(context.project, context.session_name)


def _history(context: Context, **given: Any) -> object:
    return context.project.history(context.session_name, **given)


def _follow(context: Context, after: int | None = None) -> None:
    for event in context.project.follow(context.session_name, after=after):
        context.notify("event", {"event": event.to_json()})


_COMMAND = "command! cwd env timeout"
_PUBLISHING = "message ours merge durable allow_git_hooks"

METHODS = {
    "info": _method(_info),
    "session.create": _of_project(_create, "name view policy ttl"),
    "session.list": _of_project(Project.sessions),
    "session.status": _of_session(Session.status),
    "session.pause": _of_session(Session.pause),
    "session.resume": _of_session(Session.resume),
    "session.stop": _of_session(Session.stop, "force"),
    "session.cancel": _of_session(Session.cancel, "command_id!"),
    "session.fork": _of_session(Session.fork, "name"),
    "exec": _streaming(Session.exec, f"{_COMMAND} stdin max_output"),
    "detach": _of_session(Session.detach, _COMMAND),
    "files.read": _of_files(_read, "path! side offset length"),
    "files.stat": _of_files(Files.stat, "path!"),
    "files.list": _of_files(Files.list, "path"),
    "files.write": _of_files(Files.write, "path! content! mode expect"),
    "files.edit": _of_files(Files.edit, "path! old! new! replace_all expect"),
    "files.delete": _of_files(Files.delete, "path! recursive"),
    "files.upload": _of_files(_upload, "source archive to max_bytes"),
    "diff": _of_session(_diff, "paths since until patch"),
    "commit": _of_session(Session.commit, f"paths sync expect {_PUBLISHING}"),
    "land": _streaming(Session.land, f"gate on_conflict rounds env timeout {_PUBLISHING}"),
    "swarm": _streaming(_swarm, f"{_COMMAND} n! gate"),
    "sync": _of_session(Session.sync, "merge"),
    "resolve": _of_session(Session.resolve, "paths! side!"),
    "abort": _of_session(Session.abort, "paths"),
    "checkpoint.create": _of_session(Session.checkpoint, "label"),
    "checkpoint.list": _method(lambda context: _by_name(context).checkpoints(), "session"),
    "checkpoint.restore": _method(_restore, "checkpoint! session"),
    "checkpoint.drop": _of_session(Session.drop_checkpoint, "checkpoint!"),
    "review.begin": _of_session(
        lambda session, **given: session.begin(**given).checkpoint, "label"
    ),
    "review.keep": _of_session(lambda session: innermost_scope(session).keep()),
    "review.discard": _of_session(lambda session: innermost_scope(session).discard()),
    "log": _of_project(Project.log, "after before limit"),
    "log.diff": _of_project(_publication, "seq! patch"),
    "undo": _of_project(Project.undo, "seq durable allow_git_hooks"),
    "history": _method(_history, "session after before limit command_id"),
    "history.follow": _method(_follow, "session after"),
    "gc": _of_project(Project.gc),
    "repair": _of_project(Project.repair, "force"),
}


def invoke(project: Project, name: str, params: object, notify: Notify) -> object:
    """Returns the result as JSON."""
    if name not in METHODS:
        raise ProtocolError("no_method", f"there is no method '{name[:80]}'", "'info' lists them.")
    method = METHODS[name]
    given = checked(params, method.required, method.optional)
    if (root := given.pop("project", None)) is not None:
        project = Project(root, state_dir=project._paths.state, actor=project._actor)
    return _as_json(method.call(Context(project, given.pop("session", None), notify), **given))


def _as_json(result: Any) -> object:
    if isinstance(result, list):
        return [_as_json(each) for each in result]
    if isinstance(result, Session):
        return {"name": result.name, "notices": result.notices}
    return result.to_json() if hasattr(result, "to_json") else result
