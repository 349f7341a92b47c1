"""`run --auto-commit`: its terms, and what the person is told once the agent has left."""

from argparse import Namespace
from typing import TYPE_CHECKING

from deltabox.cli import command_runner
from deltabox.cli.commit_output import kept_line
from deltabox.cli.output import note
from deltabox.errors import ConflictError
from deltabox.sdk import lifecycle
from deltabox.sdk.api import Session
from deltabox.sdk.operations import Command, Land

if TYPE_CHECKING:
    from deltabox.sdk.workflows.auto_commit import AutoCommit


def terms_of(args: Namespace) -> "AutoCommit":
    from deltabox.sdk.workflows.auto_commit import AutoCommit

    rounds = Land.fields["rounds"].default if args.rounds is None else args.rounds
    return AutoCommit(args.gate, rounds, args.round_timeout, args.message)


def run_agent(
    session: Session, args: Namespace, report: command_runner.Report, *, fresh: bool
) -> int:
    """Returns the exit status: the agent's own, or 3 if it succeeded and its work did not land."""
    options = command_runner.command_options(session.project, args)
    command = Command(command_runner.command_of(args), **options)
    result, tries = terms_of(args).attach(session, command)
    command_runner.reported(result, args, report)
    for each in tries:
        if each.status == "ok" and each.details["landing"]:
            note(each.details["landing"])
    if not lifecycle.has_pending(session):
        lifecycle.end_if_spent(session, decided=fresh)
        return result.status
    if not tries:
        kind, why = "error", "nothing was committed: the agent ended no task, or its hooks are off"
    elif tries[-1].status != "ok":
        kind, why = tries[-1].status, tries[-1].details["landing"]
    else:
        note(f"not everything has landed\n{kept_line(session.name)}")
        return result.status
    report["error"] = {"kind": kind, "message": why, "hint": kept_line(session.name)}
    note(f"{why}\n{kept_line(session.name)}")
    return result.status or ConflictError.exit_status
