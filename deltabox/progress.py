"""A progress line for long work. It stays silent unless the command line turns it on."""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from deltabox.text import printable

T = TypeVar("T")

QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_shown = ContextVar("progress_shown", default=False)
_announced = ContextVar("progress_announced", default=False)


@contextmanager
def shown() -> Iterator[None]:
    """Show progress on stderr, if that is a terminal, for work done in this block."""
    token, other = _shown.set(sys.stderr.isatty()), _announced.set(True)
    try:
        yield
    finally:
        _shown.reset(token)
        _announced.reset(other)


def announce(doing: str) -> int | None:
    """Say that another program starts long work. Returns the descriptor for its output, if any."""
    if not _announced.get():
        return None
    print(f"deltabox: {printable(doing)}", file=sys.stderr, flush=True)
    return 2


def track(items: Collection[T], doing: str) -> Iterator[T]:
    """Iterate over `items`, counting them off once the loop has lasted long enough to notice."""
    return _counted(items, doing) if _shown.get() else iter(items)


@contextmanager
def counting(doing: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield `advance(n)`, which says that n more are done. Any thread may call it."""
    enabled, due = _shown.get(), time.monotonic() + QUIET_SECONDS
    done, drawn = 0, False

    def advance(more: int) -> None:
        nonlocal done, due, drawn
        done += more
        if enabled and time.monotonic() >= due:
            due, drawn = time.monotonic() + _REDRAW_SECONDS, True
            _draw(f"deltabox: {doing} {done:,}" + (f" of {total:,}" if total else ""))

    try:
        yield advance
    finally:
        if drawn:
            _draw("")


def _counted(items: Collection[T], doing: str) -> Iterator[T]:
    with counting(doing, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


def _draw(line: str) -> None:
    print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
