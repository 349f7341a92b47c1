"""Errors that a user can act on. Anything else that escapes is a bug, and shows a traceback."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deltabox.results import CommitResult, Conflict


class DeltaboxError(Exception):
    """A failure with its cause (`message`) and a next step (`hint`)."""

    exit_status = 1
    kind = "error"

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class UsageError(DeltaboxError):
    """The request itself is wrong: an argument, a path or a name."""

    exit_status = 2
    kind = "usage"


class NotFoundError(UsageError):
    """No such session, checkpoint, publication or path."""

    kind = "not_found"


class PolicyError(DeltaboxError):
    """A policy is invalid, or forbids the request."""

    kind = "policy"


class StateError(DeltaboxError):
    """deltabox's state is damaged, or comes from a newer release."""

    kind = "state"


class BusyError(DeltaboxError):
    """Someone else holds what the request needs."""

    kind = "busy"


class UnavailableError(DeltaboxError):
    """This host lacks a facility that the request needs."""

    kind = "unavailable"


class ConflictError(DeltaboxError):
    """The request would replace a version that it was not based on."""

    exit_status = 3
    kind = "conflict"

    def __init__(
        self, message: str, hint: str | None = None, result: "CommitResult | None" = None
    ) -> None:
        super().__init__(message, hint)
        self.result = result

    @property
    def conflicts(self) -> "Sequence[Conflict]":
        return self.result.conflicts if self.result else ()


class NotReviewedError(ConflictError):
    """The session's changes are not those whose digest was given as `expect`."""
