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
    parser.usage = (
        "%(prog)s [SESSION] [--stat | --name-status | --patch | --tool] [OPTIONS] [-- PATH...]"
    )
    parser.set_defaults(rest=())
    arguments.add_session(parser)
    add_diff_forms(parser).add_argument(
        "--tool",
        nargs="?",
        const="",
        metavar="NAME",
        help="show the files in git's diff tool (default: diff.tool), which runs unconfined",
    )
    arguments.add_flags(parser.add_argument, operations.Diff)


def run(args: Namespace) -> int | None:
    if args.tool is not None:
        return _in_tool(args)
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
    return None


def _in_tool(args: Namespace) -> int:
    from deltabox.sdk.outside_tools import run_diff_tool

    names = [each.name for each in arguments.project_of(args).sessions()] if args.tool else []
    if arguments.named_session(args) is None and args.tool in names:  # as in `diff --tool agent`
        args.session, args.tool = args.tool, ""
    session = arguments.session_of(args)
    paths = arguments.paths_of(session.project, args.rest)
    diff = session.diff(paths, since=args.since, until=args.until)
    changes = [change for change in diff.changes if paths or not change.ignored_directory]
    if left_out := len(diff.changes) - len(changes):
        note(f"{left_out:,} paths in git-ignored directories are left out: name one as a PATH")
    if not changes:
        note(f"no changed files{' there' if paths else ''} in session '{session.name}'")
        return 0
    return run_diff_tool(session.project.root, changes, args.tool)
