"""A call from the page: a function of the console's context and of named JSON arguments.

A path crosses as `os.fsdecode` spells it. JSON and JavaScript both carry its lone surrogates.
"""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import UnionType
from typing import Any, Generic, Literal, TypeAlias, TypeVar, Union, get_args, get_origin

from blake3 import blake3

import deltabox
from deltabox.console.highlighter import Highlighter
from deltabox.console.processes import Commits, Runs
from deltabox.errors import ConflictError, NotFoundError, NotReviewedError, UsageError
from deltabox.sdk.lifecycle import identity
from deltabox.text import is_text

ACTOR = "console"
MAX_OPEN_DIFFS = 16

Json: TypeAlias = dict[str, Any]
Call: TypeAlias = Callable[..., object]
K = TypeVar("K")
V = TypeVar("V")


class LruCache(Generic[K, V]):
    """A cache that drops the least recently used value once it is full. Safe across threads."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._values: dict[K, V] = {}
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            if key in self._values:
                self._values[key] = self._values.pop(key)
            return self._values.get(key)

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._values.pop(key, None)
            self._values[key] = value
            if len(self._values) > self._room:
                del self._values[next(iter(self._values))]

    def clear(self) -> None:
        with self._lock:
            self._values.clear()


class Context:
    """The caches and commands that last between calls. A session's state is never kept here."""

    def __init__(self) -> None:
        self.highlighter = Highlighter()
        self.runs = Runs()
        self.commits = Commits()
        self.diffs: LruCache[str, deltabox.Diff] = LruCache(MAX_OPEN_DIFFS)
        self.sizes: LruCache[tuple[str, str], tuple[float, int, Any]] = LruCache(256)

    def close(self) -> None:
        self.runs.close()
        self.highlighter.close()
        self.diffs.clear()


def invoke(call: Call, context: Context, given: object, **supplied: object) -> object:
    """Check the arguments against the signature. Names become projects, sessions and diffs."""
    if not isinstance(given, dict):
        raise malformed("its arguments are not a JSON object")
    supplied["context"] = context
    arguments = {}
    for name, parameter in inspect.signature(call).parameters.items():
        if name in supplied:
            arguments[name] = supplied[name]
        elif parameter.annotation is deltabox.Project:
            arguments[name] = deltabox.Project(_take(given, "project", str), actor=ACTOR)
        elif parameter.annotation is deltabox.Session:
            project = deltabox.Project(_take(given, "project", str), actor=ACTOR)
            arguments[name] = session = project.connect(_take(given, "session", str))
            require_same(session, _take(given, "identity", str | None))
        elif parameter.annotation is deltabox.Diff:
            arguments[name] = _open_diff(context, _take(given, "diff", str))
        elif name in given or parameter.default is parameter.empty:
            arguments[name] = _take(given, name, parameter.annotation)
    return call(**arguments)


def require_same(session: deltabox.Session, shown: str | None) -> None:
    if shown not in (None, identity(session)):
        raise ConflictError(
            f"the session '{session.name}' that was shown has ended, and its name has moved on",
            "Nothing was changed. Look at it again.",
        )


@contextmanager
def as_shown(done: str) -> Iterator[None]:
    """Put a refusal over a digest, which speaks of the command line's flag, in the page's words."""
    try:
        yield
    except NotReviewedError:
        raise changed_since(done) from None


def changed_since(done: str) -> ConflictError:
    return ConflictError(
        f"nothing was {done}: the session has changed since this diff was shown", "Review it again."
    )


def seal(shown: object) -> str:
    """A digest of anything that the page shows, by which it can say what it has seen."""
    return blake3(ascii(shown).encode()).hexdigest(16)


def malformed(why: str) -> UsageError:
    return UsageError(f"the request is malformed: {why}", "Reload the page.")


def _open_diff(context: Context, id: str) -> deltabox.Diff:
    if (diff := context.diffs.get(id)) is None:
        raise NotFoundError("this diff is no longer open", "Load it again.")
    return diff


def _take(given: Mapping[str, Any], name: str, wanted: Any) -> Any:
    if not _fits(given.get(name), wanted):
        raise malformed(f"'{name}' is missing, or has the wrong type")
    return given.get(name)


def _fits(value: object, wanted: Any) -> bool:
    origin, inner = get_origin(wanted), get_args(wanted)
    if origin in (Union, UnionType):
        return any(_fits(value, each) for each in inner)
    if origin is Literal:
        return value in inner
    if origin is list:
        return isinstance(value, list) and all(_fits(each, inner[0]) for each in value)
    if type(value) is not wanted:
        return False
    if isinstance(value, str):
        return is_text(value)
    return not isinstance(value, int) or 0 <= value < 1 << 53
