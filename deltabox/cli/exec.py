"""Run a command, confined, in an existing session.

When the command ends, whatever it left running is ended too. With --detach it runs in the
background until the session stops. Exit statuses are those of `run`.

examples:
  deltabox exec agent -- pytest -x
  deltabox exec agent --detach -- npm run dev
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments, command_runner
from deltabox.cli.command_runner import Report, command_of, command_options
from deltabox.cli.output import emit_json, note
from deltabox.errors import UsageError


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s SESSION [OPTIONS] -- CMD..."
    arguments.add_session(parser)
    parser.add_argument(
        "--detach", action="store_true", help="return at once, and send its output to a file"
    )
    command_runner.add_command_flags(parser)


def run(args: Namespace) -> int:
    return command_runner.reporting(args, _exec)


def _exec(args: Namespace, report: Report) -> int:
    if not args.rest:
        raise UsageError("no command was given", "Write: deltabox exec SESSION -- CMD...")
    session = arguments.session_of(args)
    report["session"] = session.name
    if not args.detach:
        return command_runner.attach(session, args, report).status
    started = session.detach(command_of(args), **command_options(session.project, args))
    if args.json:
        emit_json(started.to_json())
    else:
        note(f"running until session '{session.name}' stops; its output goes to {started.log}")
    return 0
