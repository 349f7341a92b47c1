"""The CLI's output: results on standard output, and its own remarks on standard error."""

import json
import os
import sys
import time
from collections.abc import Iterable, Sequence

from deltabox.text import printable


def say(text: str) -> None:
    """Print a result. Any part of it that a user or a command chose must be `printable`."""
    sys.stdout.write(text + "\n")


def say_lines(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)


def note(*remarks: str) -> None:
    """Print each remark, with its further lines indented. Control characters are escaped."""
    for remark in remarks:
        first, *rest = (printable(line) for line in remark.split("\n"))
        sys.stdout.flush()
        sys.stderr.write("".join([f"deltabox: {first}\n", *(f"  {line}\n" for line in rest)]))
        sys.stderr.flush()


def to_stderr(_: object, data: bytes) -> None:
    """An `on_output` that passes on what a gate prints."""
    sys.stderr.buffer.write(data)
    sys.stderr.buffer.flush()


def emit_json(value: object) -> None:
    say(json.dumps(value))


def answer(as_json: bool, value: object, *lines: str) -> None:
    """Print a result: `value` for a program, or `lines` for a person."""
    say_lines([json.dumps(value)] if as_json else lines)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(rows: Sequence[Sequence[str]]) -> Iterable[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(n) for cell, n in zip(row, widths, strict=True)).rstrip()


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def wants_colour(choice: str = "auto") -> bool:
    if choice != "auto":
        return choice == "always"
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return not plain and sys.stdout.isatty()
