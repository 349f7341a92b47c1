"""Each operation's parameters: their names, types, defaults and help, written once.

`takes` gives an SDK method the signature of one of these classes, and `aio` copies that. The CLI's
flags, the RPC's parameters and schema, and the options of MCP's tools are read from `fields`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import update_wrapper
from types import UnionType
from typing import (
    IO,
    TYPE_CHECKING,
    Any,
    ClassVar,
    Concatenate,
    Literal,
    NamedTuple,
    ParamSpec,
    TypeAlias,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

from deltabox.policy.model import PolicyOptions
from deltabox.sdk.handle import AnyPath, Paths
from deltabox_fs.kinds import ViewKind

if TYPE_CHECKING:
    from dataclasses import KW_ONLY

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S")

MAX_OUTPUT = 1 << 20
MAX_UPLOAD_BYTES = 4 << 30

Script: TypeAlias = str | Sequence[str]
Stream: TypeAlias = Literal["stdout", "stderr"]
OnOutput: TypeAlias = Callable[[Stream, bytes], object]
Input: TypeAlias = bytes | str | IO[Any] | None
Side: TypeAlias = Literal["ours", "base", "theirs", "merged"]


class Field(NamedTuple):
    """One parameter of an operation."""

    help: str
    default: Any = ...  # `...` if it is required
    metavar: str | None = None  # what stands for its value in `--help`
    flags: str | None = None  # on the command line, if not `--its-name`
    mcp: bool = False  # whether a model may set it
    type: Any = None
    keyword_only: bool = False

    @property
    def required(self) -> bool:
        return self.default is ...

    @property
    def choices(self) -> tuple[str, ...]:
        """The only values that it can have, or none if any will do."""
        literals = (each for each in self._members if get_origin(each) is Literal)
        return tuple(value for each in literals for value in get_args(each))

    def allows(self, kind: object) -> bool:
        """Whether its type is `kind`, such as `int` or `Mapping`, or a union that has it."""
        return any(kind in (each, get_origin(each)) for each in self._members)

    @property
    def _members(self) -> tuple[Any, ...]:
        return get_args(self.type) if get_origin(self.type) in (Union, UnionType) else (self.type,)


def required(help: str, metavar: str | None = None, flags: str | None = None) -> Any:
    return Field(help, ..., metavar, flags)


def option(
    default: Any, help: str, metavar: str | None = None, flags: str | None = None, mcp: bool = False
) -> Any:
    return Field(help, default, metavar, flags, mcp)


@dataclass_transform(field_specifiers=(required,))
class Operation:
    """The arguments of one call. A subclass is declared as a dataclass is.

    It is not a real one because importing `dataclasses` would slow every start.
    """

    fields: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls) -> None:
        cls.fields, keyword_only = dict(cls.fields), False
        for name, type in cls.__annotations__.items():
            if name == "_":
                keyword_only = True
            else:
                cls.fields[name] = vars(cls)[name]._replace(type=type, keyword_only=keyword_only)

    def __init__(self, *operands: object, **options: object) -> None:
        positional = (name for name, field in self.fields.items() if not field.keyword_only)
        vars(self).update({name: field.default for name, field in self.fields.items()})
        vars(self).update(zip(positional, operands, strict=False), **options)

    def of(self, other: type["Operation"]) -> dict[str, Any]:
        """Those of the arguments that another operation takes too."""
        return {name: value for name, value in vars(self).items() if name in other.fields}


def takes(
    operation: Callable[P, T],
) -> Callable[[Callable[[S, T], R]], Callable[Concatenate[S, P], R]]:
    """Turn `method(self, arguments)` into a method whose parameters are the operation's fields.

    The result is compiled, as a named tuple's constructor is, so Python itself checks each call
    and `inspect` sees a plain function. Its attribute `operation` is the class.
    """
    fields: dict[str, Field] = vars(operation)["fields"]
    operands = {name: field for name, field in fields.items() if not field.keyword_only}
    keywords = {name: field for name, field in fields.items() if field.keyword_only}
    parameters = ", ".join(["self", *operands, *["*"] * bool(keywords), *keywords])
    passed = ", ".join(f"{name}={name}" for name in fields)

    def decorate(body: Callable[[S, T], R]) -> Any:
        source = f"lambda _body, _type: lambda {parameters}: _body(self, _type({passed}))"
        method = eval(source, body.__globals__)(body, operation)
        del update_wrapper(method, body).__wrapped__  # or `inspect` would describe the body
        method.__defaults__ = tuple(f.default for f in operands.values() if not f.required)
        method.__kwdefaults__ = {name: field.default for name, field in keywords.items()}
        method.__annotations__ = {name: field.type for name, field in fields.items()}
        method.__annotations__["return"] = body.__annotations__["return"]
        method.operation = operation
        return method

    return decorate


# What several operations have. A type checker must see `required` called in the class itself.
_COMMAND = "a script for /bin/sh, or a program and its arguments"
_CWD = option(None, "the directory that it starts in (default: the project's top)")
_ENV = option(None, "variables to set for it")
_TIMEOUT = option(None, "end it after this long, with status 124", "30s")
_ON_OUTPUT = option(None, "called with all output as it comes")
_PATH = "relative to the project"
_PATHS = option(None, "only the changes at and below these")
_MESSAGE = option(None, "a message for the log", "TEXT", "-m --message")
_OURS = option(False, "sync, and take this session's side against siblings (never a person)")
_MERGE = option(True, "merge within files")
_REBASE = option(
    None, "sync, and replay the session's git commits on the branch's present tip", mcp=True
)
_SQUASH = option(False, "as rebase, but as one git commit, with the message", mcp=True)
_BRANCH = option(None, "publish to this git branch, and leave the checkout alone", "NAME", mcp=True)
_DURABLE = option(False, "also survive a power loss")
_HOOKS = option(False, "also publish git hooks, and git config that can run a program")
_DEFAULT_GATE = option(True, "run the gate of the project's deltabox.toml", flags="--no-gate")
_REGENERATE = option(True, "make generated files again when they conflict")
_EXPECT = option(None, "refuse unless the diff still has this digest", "DIGEST")
_HUNKS = option(
    None, "only these hunks, beside any paths; needs expect", "PATH:START,COUNT", "--hunk"
)
_SESSION = option(None, "only the events of sessions with this name")
_FILE_DIGEST = option(None, "refuse unless the file still has this digest", "DIGEST")


class Command(Operation):
    """A command to run: the arguments of `attach` and `detach`."""

    command: Script = required(_COMMAND)
    _: "KW_ONLY"
    cwd: AnyPath | None = _CWD
    env: Mapping[str, str] | None = _ENV
    timeout: float | None = _TIMEOUT


class Exec(Command):
    """The arguments of `exec`."""

    _: "KW_ONLY"
    stdin: Input = option(None, "its standard input")
    on_output: OnOutput | None = _ON_OUTPUT
    max_output: int = option(MAX_OUTPUT, "keep this many bytes from the end of each stream")


class Spawn(Exec):
    _: "KW_ONLY"
    stream_stdin: bool = option(False, "keep its standard input open, to write to it as it runs")


class Cancel(Operation):
    command_id: str = required("the command's id")


class Diff(Operation):
    paths: Paths | None = _PATHS
    _: "KW_ONLY"
    since: str | None = option(None, "compare from this checkpoint", "CHECKPOINT", "--from")
    until: str | None = option(None, "compare to this checkpoint, not now", "CHECKPOINT", "--to")


class Commit(Operation):
    paths: Paths | None = _PATHS
    _: "KW_ONLY"
    message: str | None = _MESSAGE
    sync: bool = option(False, "first take in and merge others' work, in the same step")
    ours: bool = _OURS
    merge: bool = _MERGE
    expect: str | None = _EXPECT
    durable: bool = _DURABLE
    allow_git_hooks: bool = _HOOKS
    hunks: Iterable[str] | None = _HUNKS
    default_gate: bool = _DEFAULT_GATE
    regenerate: bool = _REGENERATE
    rebase: bool | None = _REBASE
    squash: bool = _SQUASH
    branch: str | None = _BRANCH


class Land(Operation):
    """The arguments of `land`. Those that `Commit` or `Sync` has too are passed on to it."""

    _: "KW_ONLY"
    gate: Script | None = option(
        None, "land only what passes this, run in a throw-away fork", "SCRIPT"
    )
    on_conflict: Script | None = option(
        None, "run this in the session, on $DELTABOX_CONFLICTS", "SCRIPT"
    )
    rounds: int = option(3, "how often the gate and the resolver may each run", "3")
    message: str | None = _MESSAGE
    ours: bool = _OURS
    merge: bool = _MERGE
    durable: bool = _DURABLE
    allow_git_hooks: bool = _HOOKS
    env: Mapping[str, str] | None = option(None, "variables to set for the gate and the resolver")
    timeout: float | None = option(None, "the limit for one run of the gate or the resolver")
    on_output: OnOutput | None = _ON_OUTPUT
    expect: str | None = _EXPECT
    default_gate: bool = _DEFAULT_GATE
    regenerate: bool = _REGENERATE
    rebase: bool | None = _REBASE
    squash: bool = _SQUASH
    branch: str | None = _BRANCH


class Swarm(Operation):
    command: Script = required(_COMMAND)
    n: int = required("how many forks", "N", "-n")
    _: "KW_ONLY"
    gate: Script | None = option(None, "the first fork to pass this wins", "SCRIPT")
    cwd: AnyPath | None = _CWD
    env: Mapping[str, str] | None = _ENV
    timeout: float | None = _TIMEOUT
    on_output: Callable[[int, Stream, bytes], object] | None = _ON_OUTPUT


class Sync(Operation):
    _: "KW_ONLY"
    merge: bool = _MERGE
    rebase: bool | None = option(
        None, "replay the session's git commits on the branch's present tip", mcp=True
    )


class Resolve(Operation):
    paths: Paths = required("settle the unresolved paths at and below these")
    side: Literal["ours", "theirs"] = required("this session's version, or the project's")


class Abort(Operation):
    paths: Paths | None = _PATHS
    _: "KW_ONLY"
    expect: str | None = _EXPECT
    hunks: Iterable[str] | None = _HUNKS


class Checkpoint(Operation):
    """The arguments of `checkpoint` and `begin`."""

    label: str | None = option(None, "a name for it", "TEXT")


class DropCheckpoint(Operation):
    checkpoint: str = required("a checkpoint's id or label")


class Restore(DropCheckpoint):
    _: "KW_ONLY"
    expect: str | None = _EXPECT


class Fork(Operation):
    name: str | None = option(None, "the new session's name (default: a fresh one)")


class Allow(Operation):
    _: "KW_ONLY"
    read: Paths | None = option(None, "paths of the host to read, or hidden secrets to show")
    write: Paths | None = option(None, "paths outside the project to write; this cannot be undone")
    hosts: Iterable[str] | None = option(None, "hosts to reach: HOST, *.HOST or HOST:PORT")
    sockets: Paths | None = option(None, "unix sockets of the host to connect to")
    publish: Iterable[str] | None = option(None, "HOST:GUEST ports that lead into the session")


class Stop(Operation):
    _: "KW_ONLY"
    force: bool = option(False, "even if that drops pending work")
    expect: str | None = _EXPECT


class Read(Operation):
    """The arguments of `files.open` and `files.read`."""

    path: AnyPath = required(_PATH)
    _: "KW_ONLY"
    side: Side = option("ours", "the session's file, its base, the project's, or their merge")


class Stat(Operation):
    path: AnyPath = required(_PATH)


class List(Operation):
    path: AnyPath = option(".", "a directory, relative to the project")


class Write(Operation):
    path: AnyPath = required(_PATH)
    content: bytes | str | IO[bytes] = required("all that the file is to hold")
    _: "KW_ONLY"
    mode: int | None = option(None, "its permission bits (default: those that it has)")
    expect: str | None = _FILE_DIGEST


class Edit(Operation):
    path: AnyPath = required(_PATH)
    old: bytes | str = required("the text to replace")
    new: bytes | str = required("what replaces it")
    _: "KW_ONLY"
    replace_all: bool = option(False, "let the text occur more than once", mcp=True)
    expect: str | None = _FILE_DIGEST


class Delete(Operation):
    path: AnyPath = required(_PATH)
    _: "KW_ONLY"
    recursive: bool = option(False, "also a directory that is not empty", mcp=True)


class Mkdir(Operation):
    path: AnyPath = required(_PATH)


class Rename(Operation):
    path: AnyPath = required(_PATH)
    to: AnyPath = required("its new path")
    _: "KW_ONLY"
    overwrite: bool = option(False, "replace a file or an empty directory that is there")


class Upload(Operation):
    source: AnyPath | IO[bytes] = required("a host directory, or a tar or zip archive")
    to: AnyPath = option(".", "the directory in the session that takes it")
    _: "KW_ONLY"
    max_bytes: int = option(MAX_UPLOAD_BYTES, "refuse if it holds more than this")


class Create(Operation):
    name: str | None = option(None, "its name (default: a fresh one)", "NAME", "--name -s")
    _: "KW_ONLY"
    view: ViewKind | None = option(
        None, "how a new session's commands see the project (default: fuse if it works, else clone)"
    )
    policy: AnyPath | PolicyOptions | None = option(None, "a policy file, or options")
    ttl: float | None = option(
        None, "let it end once it has been idle this long, if nothing is pending", "1h"
    )
    allow_commit: bool = option(False, "let its own commands run 'deltabox commit'")
    gate: Script | None = option(None, "those commits land only what passes this", "SCRIPT")
    base: str | None = option(None, "start from this git commit, not from the checkout", "REF")


class Log(Operation):
    _: "KW_ONLY"
    after: int | None = option(None, "the first publications after this one, not the last")
    before: int | None = option(None, "only publications before this one")
    limit: int | None = option(None, "at most this many", "N", "-n --limit")


class LogDiff(Operation):
    """The arguments of `Project.diff`."""

    seq: int = required("a publication's number")


class Undo(Operation):
    seq: int | None = option(None, "the publication (default: the last that is not undone)")
    _: "KW_ONLY"
    durable: bool = _DURABLE
    allow_git_hooks: bool = option(
        False, "also bring back a session's version of a file that git runs or reads as config"
    )


class SessionHistory(Operation):
    _: "KW_ONLY"
    after: int | None = option(None, "the first events after this one, not the last", "ID")
    before: int | None = option(None, "only events before this one", "ID")
    limit: int = option(100, "at most this many events (default: 100)", "N", "-n --limit")
    paths: Paths | None = option(None, "only the events that changed these, or what is below them")


class History(SessionHistory):
    session: str | None = _SESSION
    _: "KW_ONLY"
    command_id: str | None = option(None, "only the events of this command")


class Follow(Operation):
    session: str | None = _SESSION
    _: "KW_ONLY"
    after: int | None = option(None, "begin after this event (default: from now on)")


class Repair(Operation):
    _: "KW_ONLY"
    force: bool = option(False, "end commands that are running")
