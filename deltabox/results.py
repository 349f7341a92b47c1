"""What commit, sync, resolve and abort report, and how any result is written as JSON.

A result's JSON follows from the types of its fields, and so does the RPC's schema. Paths are
relative to the project.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from functools import cache
from types import UnionType
from typing import (
    Annotated,
    Any,
    NamedTuple,
    NotRequired,
    TypeAlias,
    TypedDict,
    Union,
    get_args,
    get_origin,
    is_typeddict,
)


def path_json(path: str | bytes, key: str = "path") -> dict[str, str]:
    """`{key: path}`, with the exact bytes under `key_b64` if they are not UTF-8."""
    raw = os.fsencode(path)
    try:
        return {key: raw.decode()}
    except UnicodeDecodeError:
        from base64 import b64encode

        return {key: raw.decode(errors="replace"), f"{key}_b64": b64encode(raw).decode()}


def _text(text: str) -> str:
    return text if text.isascii() else os.fsencode(text).decode(errors="replace")


class JsonForm(NamedTuple):
    """Annotates a type whose JSON is `convert(value)`, which has the type `shape`."""

    shape: Any
    convert: Callable[[Any], object]


EXACT = "exact"  # annotates a field that is written as `path_json` does
Exact: TypeAlias = Annotated[str, EXACT]
ExactBytes: TypeAlias = Annotated[bytes, EXACT]


class PathJson(TypedDict):
    """A path in a list."""

    path: Exact


ListedPath: TypeAlias = Annotated[str, JsonForm(PathJson, path_json)]
Lossy: TypeAlias = Annotated[str, JsonForm(str, _text)]  # bytes that are not UTF-8 become U+FFFD
Mode: TypeAlias = Annotated[int, JsonForm(str, "{:04o}".format)]


def record_json(record: Any, kind: type | None = None) -> dict[str, Any]:
    """The JSON of a named tuple, or of a dictionary whose TypedDict is `kind`."""
    encoders = _field_encoders(kind or type(record))
    found: dict[str, Any] = {}
    for name, value in record.items() if kind else zip(encoders, record, strict=True):
        if value is None or (encode := encoders[name]) is None:
            found[name] = value
        elif encode is path_json:
            found |= path_json(value, name)
        else:
            found[name] = encode(value)
    return found


def is_exact(hint: Any) -> bool:
    """Whether a field of this type may have a twin, `NAME_b64`."""
    return EXACT in get_args(hint) or any(map(is_exact, get_args(hint)))


@cache
def _field_encoders(kind: type) -> dict[str, Callable[[Any], object] | None]:
    hints = kind.__annotations__.items()
    return {name: path_json if is_exact(hint) else _encoder(hint) for name, hint in hints}


def _encoder(hint: Any) -> Callable[[Any], object] | None:
    """None for a type whose values are JSON already."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType, NotRequired):
        return _encoder(inner[0])
    if origin is Annotated:
        form: JsonForm = inner[1]
        return form.convert
    if origin in (tuple, list):
        each = _encoder(inner[0])
        return list if each is None else lambda values: list(map(each, values))
    if is_typeddict(hint):
        return lambda record: record_json(record, hint)
    if hasattr(hint, "_fields"):
        return record_json
    return dict if origin is Mapping else str if hint is Reason else None


class GitCommit(NamedTuple):
    """A git commit that the session made."""

    id: str
    subject: str


class GitChange(NamedTuple):
    """One pending change in a repository.

    | kind       | name                | before, after                                   |
    |------------|---------------------|-------------------------------------------------|
    | ref        | the ref, or `HEAD`  | an object id, or `ref: NAME`                    |
    | index      | `index`             | None; a count of the paths staged differently   |
    | config     | the key             | its values                                      |
    | file       | path in the git dir | digests                                         |
    | operation  | `merge`, `rebase`   | None; `unfinished`                              |
    | repository | `.git`              | None if it is absent                            |
    """

    repository: Exact  # its git directory: relative to the project, or absolute if outside
    kind: str
    name: str
    before: str | None
    after: str | None
    commits: tuple[GitCommit, ...] = ()  # those that the project lacked, newest first
    held_back: str | None = None  # why a plain commit leaves this change pending

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class Held(NamedTuple):
    """Something in a git directory that was not published, and stays in the session."""

    path: bytes
    reason: str  # "git_hook", "git_config", "git_file" or "git_unsupported"
    detail: str


class ParkedRef(NamedTuple):
    """A ref that the project moved too. The session's value is kept under another name."""

    repository: Exact
    ref: Lossy
    kept_as: Lossy
    id: str

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class Reason(StrEnum):
    """Why a path is in conflict."""

    BOTH_MODIFIED = "both_modified"
    BOTH_ADDED = "both_added"
    DELETED_IN_PROJECT = "deleted_in_project"
    DELETED_IN_SESSION = "deleted_in_session"
    TYPE_DIFFERS = "type_differs"
    BASE_GONE = "base_gone"
    DIRECTORY_IN_USE = "directory_in_use"  # the session removed it, and the project put more in it
    DIRECTORY_GONE = "directory_gone"  # the project removed it, and the session put more in it
    HIDDEN = "hidden"
    GIT = "git"  # a merge or rebase is unfinished


class Conflict(NamedTuple):
    """A path that the session changed, and whose version in the project is not the base."""

    path: Exact
    reason: Reason
    detail: str  # the reason as a phrase, for people
    sessions: tuple[str, ...] = ()  # the siblings that published it since, oldest first
    outside_edit: bool = False  # whether something other than deltabox changed it
    unresolved: bool = False  # whether a sync has already failed to merge it
    sidecar: Lossy | None = None  # where the project's version lies in the session

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class HeldBack(NamedTuple):
    """A path, with all below it, that was not published and is still pending."""

    path: Exact
    reason: str  # "conflict", "view_path", "read_only", or one that starts with "git_"
    detail: str

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class CommitResult(NamedTuple):
    """The outcome of a commit, a sync or a resolve."""

    committed: bool = False  # whether a publication was made
    seq: int | None = None  # its number
    published: tuple[Lossy, ...] = ()
    conflicts: tuple[Conflict, ...] = ()
    merged: tuple[Lossy, ...] = ()  # both sides' changes are in these
    overridden: tuple[Lossy, ...] = ()  # the session's side displaced some of the project's
    fast_forwarded: tuple[Lossy, ...] = ()
    held_back: tuple[HeldBack, ...] = ()
    rewritten: tuple[Lossy, ...] = ()  # the view's path in these became the project's
    running: tuple[Lossy, ...] = ()  # commands whose later writes stay pending
    notes: tuple[Lossy, ...] = ()
    git: tuple[GitChange, ...] = ()  # what was published in git directories
    parked: tuple[ParkedRef, ...] = ()  # refs that the project had moved too
    regenerated: tuple[Lossy, ...] = ()  # a rule's script ran for these

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


class AbortResult(NamedTuple):
    """The outcome of an abort."""

    discarded: tuple[Lossy, ...] = ()
    checkpoint: str | None = None  # restoring it takes the abort back; None if nothing was lost

    def to_json(self) -> dict[str, Any]:
        return record_json(self)


def names(paths: Iterable[bytes]) -> tuple[str, ...]:
    """Paths as a result holds them."""
    return tuple(map(os.fsdecode, sorted(paths)))
