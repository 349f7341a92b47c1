"""Publish a session's changes to the project: all of them or none.

A commit never replaces a version that the change was not based on. It is refused instead, with
exit status 3. With PATHs, only the changes at and below them are published.

examples:
  deltabox commit -m 'Fix the parser'
  deltabox commit agent --sync
  deltabox commit -- src/ README.md
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.outcomes import commit_lines, report


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] [OPTIONS] [-- PATH...]"
    parser.set_defaults(rest=())
    arguments.add_session(parser)
    parser.add_argument("-m", "--message", metavar="TEXT", help="a message for the log")
    parser.add_argument(
        "--expect", metavar="DIGEST", help="refuse unless the diff still has this digest"
    )
    for flag, meaning in {
        "--sync": "first take in and merge others' work, in the same step",
        "--ours": "as --sync, and take this session's side against siblings (never a person)",
        "--no-merge": "do not merge within files: treat each as a whole",
        "--durable": "also survive a power loss",
        "--allow-git-hooks": "also publish git hooks, and git config that can run a program",
    }.items():
        parser.add_argument(flag, action="store_true", help=meaning)
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    session = arguments.session_of(args)
    return report(
        lambda: session.commit(
            arguments.paths_of(session.project, args.rest),
            message=args.message,
            sync=args.sync,
            ours=args.ours,
            merge=not args.no_merge,
            expect=args.expect,
            durable=args.durable,
            allow_git_hooks=args.allow_git_hooks,
        ),
        commit_lines,
        as_json=args.json,
    )
