"""Long output, such as a diff: its flags, its forms, and the pager that it gets on a terminal."""

import os
import sys
from argparse import ArgumentParser, Namespace, _MutuallyExclusiveGroup
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, AnyStr

from deltabox.cli.output import emit_json, note, wants_colour
from deltabox.errors import BusyError

if TYPE_CHECKING:
    from deltabox import Diff

_READ_AHEAD = 2 << 20  # of a diff that has no copies, so that a slow reader does not outdate it


def add_display_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--color",
        choices=("auto", "always", "never"),
        default="auto",
        metavar="WHEN",
        help="auto (on a terminal, unless NO_COLOR is set), always or never",
    )
    parser.add_argument("--no-pager", action="store_true", help="do not page on a terminal")


def add_diff_forms(parser: ArgumentParser) -> _MutuallyExclusiveGroup:
    forms = parser.add_mutually_exclusive_group()
    for flag, meaning in {
        "--stat": "count the changed lines of each path",
        "--name-status": "list each path with a letter for its change",
        "--patch": "print a patch for 'git apply'",
        "--json": "print the changes and their digest as JSON",
    }.items():
        forms.add_argument(flag, action="store_true", help=meaning)
    parser.add_argument(
        "--fold",
        action="store_true",
        help="fold each git-ignored directory, also in a pipe",
    )
    add_display_flags(parser)
    return forms


def show_diff(
    diff: "Diff", args: Namespace, *, fold: bool = True, remake: "Callable[[], Diff] | None" = None
) -> None:
    """Print a diff. `remake` gives another, if this one is outdated before any is printed."""

    def read(pieces_of: "Callable[[Diff], Iterable[AnyStr]]") -> Iterable[AnyStr]:
        if remake is None:
            return pieces_of(diff)
        try:
            return _read_ahead(iter(pieces_of(diff)))
        except BusyError:
            return pieces_of(remake())

    if args.json:
        emit_json(diff.to_json())
        return

    from deltabox.sdk.terminal import Form, diff_text, patch_bytes

    if args.patch and diff.committed:
        note("the session's commits hold more than this patch: see the diff without --patch")
    on_terminal = sys.stdout.isatty()
    if args.patch and not on_terminal:
        sys.stdout.buffer.writelines(read(patch_bytes))
        return
    form: Form = "patch" if args.patch else "unified"
    form = "stat" if args.stat else "name-status" if args.name_status else form
    colour, width = wants_colour(args.color), _terminal_size().columns
    fold = args.fold or (fold and on_terminal)
    text = read(lambda each: diff_text(each, form, color=colour, fold=fold, width=width))
    has_footer = form == "unified" and on_terminal and diff and diff.digest
    page(chain(text, [f"\ndigest {diff.digest}\n"] if has_footer else []), args)


def _read_ahead(pieces: Iterator[AnyStr]) -> Iterator[AnyStr]:
    first: list[AnyStr] = []
    room = _READ_AHEAD
    while room > 0 and (piece := next(pieces, None)) is not None:
        first.append(piece)
        room -= len(piece)
    return chain(first, pieces)


def _terminal_size() -> os.terminal_size:
    with suppress(OSError, ValueError):
        size = os.get_terminal_size(sys.stdout.fileno())
        if size.columns and size.lines:
            return size
    return os.terminal_size((80, 24))


def page(pieces: Iterable[str], args: Namespace) -> None:
    """Print text, through the user's pager if it does not fit on the screen."""
    pieces = iter(pieces)
    first: list[str] = []
    if sys.stdout.isatty() and not args.no_pager:
        room = _terminal_size().lines - 1
        for piece in pieces:
            first.append(piece)
            room -= piece.count("\n")
            if room < 0:
                if command := _pager():
                    from deltabox.sdk.terminal import run_pager

                    sys.stdout.flush()
                    run_pager(command, chain(first, pieces))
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
