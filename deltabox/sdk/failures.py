"""Letting only errors that a user can act on out of the SDK."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from deltabox.errors import ConflictError, DeltaboxError
from deltabox.failures import EXPLAINABLE, explained
from deltabox.sdk.results import GateError
from deltabox_fs.version import Stale
from deltabox_isolation.errors import IsolationError

__all__ = ["EXPLAINABLE", "error_json", "explained", "explaining"]


@contextmanager
def explaining() -> Iterator[None]:
    """Let nothing but a DeltaboxError, or a bug, out of the block."""
    try:
        yield
    except (IsolationError, OSError, Stale) as failure:
        raise explained(failure) from failure


def error_json(error: DeltaboxError) -> dict[str, Any]:
    described: dict[str, Any] = {"kind": error.kind, "message": error.message, "hint": error.hint}
    if isinstance(error, ConflictError) and error.result is not None:
        described["conflicts"] = [conflict.to_json() for conflict in error.conflicts]
    if isinstance(error, GateError):
        described["gate"] = error.gate.to_json()
    return described
