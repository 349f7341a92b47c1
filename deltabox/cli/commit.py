"""Publish a session's changes to the project: all of them or none.

A commit never replaces a version that the change was not based on. It is refused instead, with
exit status 3. With PATHs, only the changes at and below them are published.

examples:
  deltabox commit -m 'Fix the parser'
  deltabox commit agent --sync
  deltabox commit agent --rebase
  deltabox commit agent --branch fix -m 'Fix the parser'
  deltabox commit agent --gate 'make test'
  deltabox commit -- src/ README.md
  deltabox commit -p
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from deltabox.cli import arguments, picker
from deltabox.cli.commit_output import commit_lines, report
from deltabox.cli.ending import ending_in_order
from deltabox.cli.output import note, to_stderr
from deltabox.errors import ConflictError, UsageError
from deltabox.results import CommitResult
from deltabox.sdk.api import Session
from deltabox.sdk.operations import Commit, Land
from deltabox.sdk.workflows.commit import commit
from deltabox.sdk.workflows.project_defaults import defaults_of


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] [OPTIONS] [-- PATH...]"
    parser.set_defaults(rest=())
    arguments.add_session(parser)
    picker.add_flag(parser, "commit")
    arguments.add_flags(parser.add_argument, Commit)
    arguments.add_json(parser)
    add_landing_flags(parser)


def run(args: Namespace) -> int:
    session = arguments.session_of(args)

    def lines(result: CommitResult) -> Iterator[str]:
        yield from commit_lines(result)
        if not (result.committed or result.held_back):
            arguments.note_other_sessions(session)

    return report(lambda: _commit(session, args), lines, as_json=args.json)


def _commit(session: Session, args: Namespace) -> CommitResult:
    if not wants_landing(args):
        if args.patch and args.sync and not args.ours:  # the hunks to show are the merged ones
            session.sync(merge=args.merge)
            args.sync = False
        chosen = picker.selection(session, args, "commit")
        return plain_commit(session, args, **chosen._asdict()) if chosen else CommitResult()
    if args.rest or args.patch or args.hunks:
        raise UsageError(
            "the landing loop takes neither PATHs nor hunks",
            "It syncs the whole session, and lands what the gate or the resolver saw.",
        )
    return land(session, args, resolver_stdout=2 if args.json else 1)


@ending_in_order()
def plain_commit(session: Session, args: Namespace, **more: Any) -> CommitResult:
    """Commit without the landing loop's flags. The project's defaults may still ask for it."""
    return commit(session, Commit(**arguments.flag_values(args, Commit) | more), note, to_stderr)


def add_landing_flags(parser: ArgumentParser) -> None:
    """Add the landing loop's flags, which `run --commit` takes too."""
    add = parser.add_argument_group("the landing loop (implies --sync)").add_argument
    arguments.add_flags(add, Land, "gate", "on_conflict", "rounds")
    limit = Land.fields["timeout"]  # `--timeout` is the command's own
    add("--round-timeout", type=arguments.duration, metavar="10m", help=limit.help)
    parser.set_defaults(rounds=None)  # to tell whether it was given


def wants_landing(args: Namespace) -> bool:
    """Whether the landing loop was asked for. It refuses bad flags, so call it early."""
    if args.gate is None and args.on_conflict is None:
        if args.rounds is None and args.round_timeout is None:
            return False
        if defaults_of(arguments.project_of(args).root).gate is None:
            flag = "--round-timeout" if args.rounds is None else "--rounds"
            raise UsageError(f"{flag} needs --gate or --on-conflict", "See --help.")
    from deltabox.sdk.workflows.landing_loop import check_terms

    check_terms(_terms(args))
    return True


@ending_in_order()
def land(
    session: Session, args: Namespace, resolver_stdout: int, env: dict[str, str] | None = None
) -> CommitResult:
    from deltabox.sdk.workflows.landing_loop import Landing

    try:
        return Landing(session, _terms(args, env), note, resolver_stdout).run()
    except ConflictError as error:
        if args.gate and error.conflicts:
            error.hint = f"{error.hint}\nGive --gate again when you commit: it is not remembered."
        raise


def _terms(args: Namespace, env: dict[str, str] | None = None) -> Land:
    own = {"env": env, "timeout": args.round_timeout, "on_output": to_stderr}
    return Land(**arguments.flag_values(args, Land) | own)
