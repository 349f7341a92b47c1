"""Settle unresolved paths by choosing one side's whole version. Nothing is published.

example:
  deltabox resolve agent --theirs -- package-lock.json
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from deltabox.cli import arguments
from deltabox.cli.commit_output import listing, report
from deltabox.cli.output import count
from deltabox.errors import UsageError
from deltabox.results import CommitResult


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] (--ours | --theirs) -- PATH..."
    parser.set_defaults(rest=())
    arguments.add_session(parser)
    sides = parser.add_mutually_exclusive_group(required=True)
    for side, meaning in ("ours", "keep this session's version"), ("theirs", "take the project's"):
        sides.add_argument(f"--{side}", dest="side", action="store_const", const=side, help=meaning)
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    session = arguments.session_of(args)
    if (paths := arguments.paths_of(session.project, args.rest)) is None:
        raise UsageError("no path was given", "Name the paths after '--'; '.' means all of them.")
    return report(lambda: session.resolve(paths, args.side), _lines, as_json=args.json)


def _lines(result: CommitResult) -> Iterator[str]:
    yield f"resolved {count(len(result.overridden) + len(result.fast_forwarded), 'path')}"
    yield from listing("kept the session's", result.overridden)
    yield from listing("took the project's", result.fast_forwarded)
    yield from listing("still unresolved:", [conflict.path for conflict in result.conflicts])
    yield from (f"  {remark}" for remark in result.notes)
