"""A progress line for long work. It stays silent unless the command line turns it on."""

import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_shown = ContextVar("progress_shown", default=False)


@contextmanager
def shown() -> Iterator[None]:
    """Show progress on stderr, if that is a terminal, for work done in this block."""
    token = _shown.set(sys.stderr.isatty())
    try:
        yield
    finally:
        _shown.reset(token)


def track(items: Collection[T], doing: str) -> Iterator[T]:
    """Iterate over `items`, counting them off once the loop has lasted long enough to notice."""
    return _counted(items, doing) if _shown.get() else iter(items)


def _counted(items: Collection[T], doing: str) -> Iterator[T]:
    due = time.monotonic() + QUIET_SECONDS
    drawn = False
    try:
        for done, item in enumerate(items):
            if time.monotonic() >= due:
                _draw(f"deltabox: {doing} {done:,} of {len(items):,}")
                due, drawn = time.monotonic() + _REDRAW_SECONDS, True
            yield item
    finally:
        if drawn:
            _draw("")


def _draw(line: str) -> None:
    print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
