"""The SDK's errors: a guard that lets out only those that a user can act on, and their JSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NotRequired, TypedDict

from deltabox.errors import ConflictError, DeltaboxError
from deltabox.failures import EXPLAINABLE, explained
from deltabox.results import Conflict, record_json
from deltabox.sdk.results import CommandResult, GateError
from deltabox_fs.version import Stale
from deltabox_isolation.errors import IsolationError

__all__ = ["EXPLAINABLE", "error_json", "explained", "explaining"]


@contextmanager
def explaining() -> Iterator[None]:
    """Let nothing but a DeltaboxError, or a bug, out of the block."""
    try:
        yield
    except (IsolationError, OSError, RecursionError, Stale) as failure:
        raise explained(failure) from failure


class ErrorJson(TypedDict):
    """An error's cause and next step. A refusal has `conflicts`, and a failed gate `gate`."""

    kind: str
    message: str
    hint: str | None
    conflicts: NotRequired[list[Conflict]]
    gate: NotRequired[CommandResult]


def error_json(error: DeltaboxError) -> dict[str, Any]:
    described: ErrorJson = {"kind": error.kind, "message": error.message, "hint": error.hint}
    if isinstance(error, ConflictError) and error.result is not None:
        described["conflicts"] = list(error.conflicts)
    if isinstance(error, GateError):
        described["gate"] = error.gate
    return record_json(described, ErrorJson)
