"""Settle unresolved paths with one side's whole version, or in a merge tool. Nothing is published.

examples:
  deltabox resolve agent --tool -- src/app.py
  deltabox resolve agent --theirs -- package-lock.json
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial

from deltabox.cli import arguments
from deltabox.cli.commit_output import listing, report
from deltabox.cli.output import count
from deltabox.errors import UsageError
from deltabox.results import CommitResult


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] (--ours | --theirs | --tool) -- PATH..."
    parser.set_defaults(rest=())
    arguments.add_session(parser)
    sides = parser.add_mutually_exclusive_group(required=True)
    for side, meaning in ("ours", "keep this session's version"), ("theirs", "take the project's"):
        sides.add_argument(f"--{side}", dest="side", action="store_const", const=side, help=meaning)
    sides.add_argument("--tool", action="store_true", help="merge in git's merge.tool")
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    session = arguments.session_of(args)
    paths = arguments.paths_of(session.project, args.rest)
    if args.tool:
        from deltabox.sdk.merge_tool import resolve_with_tool

        merge = partial(resolve_with_tool, session, paths or ".", stdout=2 if args.json else None)
        return report(merge, _lines, as_json=args.json)
    if paths is None:
        raise UsageError("no path was given", "Name the paths after '--'; '.' means all of them.")
    return report(lambda: session.resolve(paths, args.side), _lines, as_json=args.json)


def _lines(result: CommitResult) -> Iterator[str]:
    settled = (*result.merged, *result.overridden, *result.fast_forwarded)
    yield f"resolved {count(len(settled), 'path')}"
    yield from listing("merged", result.merged)
    yield from listing("kept the session's", result.overridden)
    yield from listing("took the project's", result.fast_forwarded)
    yield from listing("still unresolved:", [conflict.path for conflict in result.conflicts])
    yield from (f"  {remark}" for remark in result.notes)
