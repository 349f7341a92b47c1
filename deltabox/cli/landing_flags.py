"""The landing loop's flags, which `run` and `commit` share."""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from deltabox.cli import arguments
from deltabox.cli.output import note
from deltabox.errors import UsageError
from deltabox.results import CommitResult
from deltabox.sdk.api import Session


def add_landing_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the landing loop (implies --sync)").add_argument
    add("--gate", metavar="SCRIPT", help="land only what passes this, run in a throw-away fork")
    add("--on-conflict", metavar="SCRIPT", help="run this in the session, on $DELTABOX_CONFLICTS")
    add("--rounds", type=arguments.whole_number, metavar="3", help="how often each of them may run")
    add(
        "--round-timeout", type=arguments.duration, metavar="10m", help="the limit for one such run"
    )


def wants_landing(args: Namespace) -> bool:
    """Whether the landing loop was asked for. It refuses bad flags, so call it early."""
    if args.gate is None and args.on_conflict is None:
        if args.rounds is not None or args.round_timeout is not None:
            flag = "--round-timeout" if args.rounds is None else "--rounds"
            raise UsageError(f"{flag} needs --gate or --on-conflict", "See --help.")
        return False
    from deltabox.sdk.workflows.landing_loop import Terms

    Terms(args.gate, args.on_conflict, _rounds(args), timeout=args.round_timeout).check()
    return True


def land(session: Session, args: Namespace, **terms: Any) -> CommitResult:
    from deltabox.sdk.workflows.landing_loop import Landing, Terms

    given = Terms(args.gate, args.on_conflict, _rounds(args), args.message, args.ours, **terms)
    given = given._replace(timeout=args.round_timeout, on_output=to_stderr, say=note)
    return Landing(session, given).run()


def to_stderr(_: object, data: bytes) -> None:
    sys.stderr.buffer.write(data)
    sys.stderr.buffer.flush()


def _rounds(args: Namespace) -> int:
    return 3 if args.rounds is None else int(args.rounds)
