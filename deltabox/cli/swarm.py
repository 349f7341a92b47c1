"""Run a command in N forks of a session at once, and keep the best result.

The winner is the change set that more than half of the forks produced byte for byte, or with
--gate the first that passes. It stays as a session, whose name is printed, and the other forks
go. With no winner the exit status is 3, and one fork stays for each different change set.

examples:
  deltabox swarm -n 3 -- ./codemod.sh
  deltabox swarm -n 4 --gate 'pytest -q' --commit -- claude -p 'Fix the failing test'
"""

import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from typing import Any

from deltabox.cli import arguments, command_runner
from deltabox.cli.commit_output import commit_lines
from deltabox.cli.ending import ending_in_order
from deltabox.cli.output import emit_json, note, say, to_stderr
from deltabox.errors import ConflictError, DeltaboxError, UsageError
from deltabox.sdk import lifecycle, operations
from deltabox.sdk.api import Session
from deltabox.sdk.failures import error_json
from deltabox.sdk.results import Attempt, SwarmResult
from deltabox.text import printable

_LONGEST_LINE = 8192


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] -n N [--gate SCRIPT] [--commit] [OPTIONS] -- CMD..."
    arguments.add_session(parser)
    add = parser.add_argument
    arguments.add_flags(add, operations.Swarm, "n", "gate")
    add(
        "--commit", action="store_true", help="sync and publish the winner, through the gate if any"
    )
    arguments.add_flags(add, operations.Commit, "message")
    arguments.add_view(parser)
    arguments.add_json(parser)
    command_runner.add_command_flags(parser, reports=False)
    arguments.add_policy_flags(parser)


@ending_in_order()
def run(args: Namespace) -> int:
    if not args.rest:
        raise UsageError("no command was given", "Write: deltabox swarm -n 3 -- CMD...")
    arguments.check_needs(args, "swarm", "commit", "message")
    lifecycle.require_forks(args.view, "a swarm")
    project, env = arguments.project_of(args), command_runner.environment_of(args)
    command = command_runner.command_of(args)
    name = arguments.session_of(args).name
    source = lifecycle.start_or_join(
        project, name, args.view, arguments.policy_options(args), command
    )
    note(*source.notices)
    options = command_runner.command_options(project, args)
    result = _swarm(source, operations.Swarm(command, args.n, gate=args.gate, **options))
    for attempt in result.attempts:
        note(f"[{attempt.number}] {_verdict(attempt, result)}")
    report: dict[str, Any] = {**result.to_json(), "commit": None, "error": None}
    status = 0
    try:
        if result.winner is None:
            raise _no_winner(result, args)
        if args.commit:
            landed = project.connect(result.winner).land(
                gate=args.gate,
                message=args.message,
                env=env,
                timeout=args.timeout,
                on_output=to_stderr,
            )
            report["commit"] = landed.to_json()
            note("\n".join(line.strip() for line in commit_lines(landed)))
        else:
            note(f"kept: see 'deltabox diff {result.winner}', then commit or abort it")
    except DeltaboxError as error:
        report["error"], status = error_json(error), error.exit_status
        note(f"{error}\nSession '{result.winner}' is kept." if result.winner else str(error))
    if args.json:
        emit_json(report)
    elif result.winner and not report["commit"]:
        say(result.winner)
    return status


def _swarm(source: Session, given: operations.Swarm) -> SwarmResult:
    from deltabox.sdk.workflows.swarm import Swarm

    lines, swarm = _Lines(), None
    try:
        given.on_output = lines.add
        swarm = Swarm(source, given)
        return swarm.run()
    except BaseException:
        if swarm and swarm.kept:
            note(f"kept: {', '.join(swarm.kept)}")
        raise
    finally:
        lines.flush()
        lifecycle.end_if_spent(source)


class _Lines:
    """The forks' output, on standard error: whole lines, each with its fork's number."""

    def __init__(self) -> None:
        self._partial: defaultdict[tuple[int, str], bytes] = defaultdict(bytes)

    def add(self, number: int, stream: str, data: bytes) -> None:
        *whole, rest = (self._partial[number, stream] + data).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            whole, rest = [*whole, rest], b""
        self._partial[number, stream] = rest
        sys.stderr.write("".join(f"[{number}] {printable(line, keep=chr(9))}\n" for line in whole))

    def flush(self) -> None:
        for (number, stream), rest in list(self._partial.items()):
            if rest:
                self.add(number, stream, b"\n")


def _verdict(attempt: Attempt, result: SwarmResult) -> str:
    from deltabox.sdk.results import how_it_failed

    last = attempt.gate or attempt.result
    if last.cancelled:
        return "was no longer needed"
    if not last.ok:
        how = f"{'the gate ' if attempt.gate else ''}{how_it_failed(last)}"
        return "\n".join([how, *last.denials])
    won = ", and won" if attempt.session == result.winner else ""
    return f"produced {(attempt.digest or '')[:19]}{won}"


def _no_winner(result: SwarmResult, args: Namespace) -> ConflictError:
    return ConflictError(
        "no fork passed the gate" if args.gate else "no change set had a majority",
        f"Review or abort: {', '.join(result.kept)}."
        if result.kept
        else "No fork changed anything.",
    )
