"""The forms in which a diff is printed."""

import sys
from argparse import ArgumentParser, Namespace
from itertools import chain

from deltabox.cli.output import emit_json, note, wants_colour
from deltabox.cli.pager import add_display_flags, page, terminal_size
from deltabox.sdk.diff import Diff


def add_diff_forms(parser: ArgumentParser) -> None:
    forms = parser.add_mutually_exclusive_group()
    for flag, meaning in {
        "--stat": "count the changed lines of each path",
        "--name-status": "list each path with a letter for its change",
        "--patch": "print a patch for 'git apply'",
        "--json": "print the changes and their digest as JSON",
    }.items():
        forms.add_argument(flag, action="store_true", help=meaning)
    add_display_flags(parser)


def show_diff(shown: Diff, args: Namespace, *, fold: bool = True) -> None:
    diff = shown._found
    if args.json:
        emit_json(diff.to_json())
        return

    from deltabox.review import display

    on_terminal, colour = sys.stdout.isatty(), wants_colour(args.color)
    fold = fold and on_terminal
    if args.patch and diff.committed:
        note("the session's commits hold more than this patch: see the diff without --patch")
    if args.stat:
        page(display.stat(diff, width=terminal_size().columns, color=colour, fold=fold), args)
    elif args.name_status:
        page(display.name_status(diff), args)
    elif not args.patch:
        footer = [f"\ndigest {diff.digest}\n"] if on_terminal and diff and diff.digest else []
        page(chain(display.render(diff, color=colour, fold=fold), footer), args)
    elif on_terminal:
        page(display.harmless_patch(diff, colour), args)
    else:
        from deltabox.review.patch import patch

        sys.stdout.buffer.writelines(patch(diff))
