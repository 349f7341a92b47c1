"""Publish a session's changes to the project: all of them or none.

A commit never replaces a version that the change was not based on. It is refused instead, with
exit status 3. With PATHs, only the changes at and below them are published.

examples:
  deltabox commit -m 'Fix the parser'
  deltabox commit agent --sync
  deltabox commit agent --gate 'make test'
  deltabox commit -- src/ README.md
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from deltabox.cli import arguments, landing_flags
from deltabox.cli.commit_output import commit_lines, report
from deltabox.errors import UsageError
from deltabox.results import CommitResult
from deltabox.sdk.api import Session
from deltabox.sdk.operations import Commit


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] [OPTIONS] [-- PATH...]"
    parser.set_defaults(rest=())
    arguments.add_session(parser)
    arguments.add_flags(parser.add_argument, Commit)
    arguments.add_json(parser)
    landing_flags.add_landing_flags(parser)


def run(args: Namespace) -> int:
    session = arguments.session_of(args)

    def lines(result: CommitResult) -> Iterator[str]:
        yield from commit_lines(result)
        if not (result.committed or result.held_back):
            arguments.note_other_sessions(session)

    return report(lambda: _commit(session, args), lines, as_json=args.json)


def _commit(session: Session, args: Namespace) -> CommitResult:
    if not landing_flags.wants_landing(args):
        paths = arguments.paths_of(session.project, args.rest)
        return session.commit(paths, **arguments.flag_values(args, Commit))
    if args.rest or args.expect is not None:
        raise UsageError(
            "the landing loop takes neither PATHs nor --expect",
            "It syncs the whole session, and lands what the gate or the resolver saw.",
        )
    return landing_flags.land(session, args, resolver_stdout=2 if args.json else 1)
