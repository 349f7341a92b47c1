"""Clean up before SIGTERM or SIGHUP ends a verb, as after Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def ending_in_order() -> Iterator[None]:
    """Either signal raises KeyboardInterrupt in the block, and ends the process on leaving it."""
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        if not received:  # `timeout` and a closing terminal each send theirs twice
            received.append(number)
            raise KeyboardInterrupt

    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
