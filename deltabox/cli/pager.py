"""Long output: through the user's pager on a terminal, and plain otherwise."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain


def add_display_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--color",
        choices=("auto", "always", "never"),
        default="auto",
        metavar="WHEN",
        help="auto (on a terminal, unless NO_COLOR is set), always or never",
    )
    parser.add_argument("--no-pager", action="store_true", help="do not page on a terminal")


def terminal_size() -> os.terminal_size:
    with suppress(OSError, ValueError):
        size = os.get_terminal_size(sys.stdout.fileno())
        if size.columns and size.lines:
            return size
    return os.terminal_size((80, 24))


def page(pieces: Iterable[str], args: Namespace) -> None:
    """Output that fits on the screen is not paged."""
    pieces = iter(pieces)
    first: list[str] = []
    if sys.stdout.isatty() and not args.no_pager:
        room = terminal_size().lines - 1
        for piece in pieces:
            first.append(piece)
            room -= piece.count("\n")
            if room < 0:
                if command := _pager():
                    _through(command, chain(first, pieces))
                    return
                break
    sys.stdout.writelines(chain(first, pieces))


def _pager() -> str | None:
    from shutil import which

    chosen = os.environ.get("DELTABOX_PAGER", os.environ.get("PAGER", "less")).strip()
    program = chosen.split(maxsplit=1)[0] if chosen else "cat"
    # With a pager that is not installed, the output would be lost.
    missing = program.replace("-", "").isalnum() and not which(program)
    return None if program == "cat" or missing else chosen


def _through(command: str, pieces: Iterable[str]) -> None:
    from deltabox.client.spawn import pager

    sys.stdout.flush()
    environment = {"LESS": "FRX", "LV": "-c", **os.environ}
    with (
        pager(["/bin/sh", "-c", command], environment) as fd,
        suppress(BrokenPipeError),
        open(fd, "w", encoding="utf-8", errors="replace", closefd=False) as stream,
    ):
        stream.writelines(pieces)
