"""Cancellation of an SDK call from another thread, which the async form and the servers need.

A cancelled call's commands are ended, and it stops at its next wait. It is never stopped inside a
change to a session or a project.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


class Cancelled(BaseException):
    """The call was cancelled. Raised only within `Cancellation.run`, whose caller catches it."""


class Cancellation:
    """A token that cancels the calls made through its `run`."""

    def __init__(self) -> None:
        self._requested = threading.Event()
        self._lock = threading.Lock()  # guards `_actions`
        self._actions: list[Callable[[], None]] = []

    @property
    def requested(self) -> bool:
        return self._requested.is_set()

    def cancel(self) -> None:
        with self._lock:
            self._requested.set()
            for action in self._actions:
                action()

    def run(self, call: Callable[[], T]) -> T:
        token = _current.set(self)
        try:
            check()
            return call()
        finally:
            _current.reset(token)


_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def check() -> None:
    if (current := _current.get()) and current.requested:
        raise Cancelled


def sleep(seconds: float) -> None:
    if (_current.get() or Cancellation())._requested.wait(seconds):
        raise Cancelled


@contextmanager
def on_cancel(action: Callable[[], None]) -> Iterator[None]:
    """Have a cancellation during the block, or before it, call `action`, which must not block."""
    current = _current.get() or Cancellation()
    with current._lock:
        current._actions.append(action)
        if current.requested:
            action()
    try:
        yield
    finally:
        with current._lock:
            current._actions.remove(action)
