"""The landing loop's flags, which `run` and `commit` share."""

import sys
from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import note
from deltabox.errors import UsageError
from deltabox.results import CommitResult
from deltabox.sdk.api import Session
from deltabox.sdk.operations import Land


def add_landing_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the landing loop (implies --sync)").add_argument
    arguments.add_flags(add, Land, "gate", "on_conflict", "rounds")
    limit = Land.fields["timeout"]  # `--timeout` is the command's own
    add("--round-timeout", type=arguments.duration, metavar="10m", help=limit.help)
    parser.set_defaults(rounds=None)  # to tell whether it was given


def wants_landing(args: Namespace) -> bool:
    """Whether the landing loop was asked for. It refuses bad flags, so call it early."""
    if args.gate is None and args.on_conflict is None:
        if args.rounds is not None or args.round_timeout is not None:
            flag = "--round-timeout" if args.rounds is None else "--rounds"
            raise UsageError(f"{flag} needs --gate or --on-conflict", "See --help.")
        return False
    from deltabox.sdk.workflows.landing_loop import check_terms

    check_terms(_terms(args))
    return True


def land(
    session: Session, args: Namespace, resolver_stdout: int, env: dict[str, str] | None = None
) -> CommitResult:
    from deltabox.sdk.workflows.landing_loop import Landing

    return Landing(session, _terms(args, env), note, resolver_stdout).run()


def to_stderr(_: object, data: bytes) -> None:
    sys.stderr.buffer.write(data)
    sys.stderr.buffer.flush()


def _terms(args: Namespace, env: dict[str, str] | None = None) -> Land:
    own = {"env": env, "timeout": args.round_timeout, "on_output": to_stderr}
    return Land(**arguments.flag_values(args, Land) | own)
