"""Show what a session has changed, or has changed at and below PATHs.

On a terminal the diff is coloured and paged, and each git-ignored directory folds into one line:
name it as a PATH to see inside.

examples:
  deltabox diff --stat
  deltabox diff agent -- src/
  deltabox diff --from before-refactor
"""

import sys
from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.display import add_diff_forms, show_diff
from deltabox.cli.output import note
from deltabox.sdk import operations
from deltabox.sdk.handle import DEFAULT


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] [--stat | --name-status | --patch] [OPTIONS] [-- PATH...]"
    parser.set_defaults(rest=())
    arguments.add_session(parser)
    add_diff_forms(parser)
    arguments.add_flags(parser.add_argument, operations.Diff)


def run(args: Namespace) -> None:
    session = arguments.session_of(args)
    paths = arguments.paths_of(session.project, args.rest)
    if sys.stdout.isatty() or (args.since, args.until) != (None, None):
        diff = session.diff(paths, since=args.since, until=args.until)
        show_diff(diff, args, fold=not paths)
    else:
        from deltabox.sdk.status import quick_diff

        diff = quick_diff(session, paths, finds_ignored=args.json or args.fold)
        show_diff(diff, args, fold=not paths, remake=lambda: session.diff(paths))
    if not diff and not args.json and sys.stdout.isatty():
        note(f"no changes{' there' if paths else ''} in session '{session.name}'")
        if not paths:
            arguments.note_other_sessions(session)
    elif not diff and session.name == DEFAULT:
        arguments.note_sessions_left_behind(session.project)
