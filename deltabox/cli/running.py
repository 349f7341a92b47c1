"""What `run` and `exec` share: the command's flags, running it, and reporting how it went."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from deltabox.cli.arguments import add_json, caller_directory, duration
from deltabox.cli.main import INTERRUPTED, exit_status
from deltabox.cli.output import note
from deltabox.cli.result_file import ResultFile
from deltabox.errors import UsageError
from deltabox.sdk.failures import EXPLAINABLE, error_json, explained
from deltabox.sdk.results import CommandResult
from deltabox.sdk.session import Session

Report = dict[str, Any]

_FROM_RESULT = ("exit_code", "signal", "timed_out", "duration", "denials")


def add_command_flags(parser: ArgumentParser, *, reports: bool = True) -> None:
    parser.set_defaults(rest=())
    group = parser.add_argument_group("the command")
    group.add_argument(
        "--timeout", type=duration, metavar="30s", help="end it after this long, with status 124"
    )
    group.add_argument(
        "--env",
        action="append",
        default=[],
        metavar="K=V",
        help="set a variable; K alone passes yours on (repeatable)",
    )
    group.add_argument("--shell", action="store_true", help="run CMD as a script, with /bin/sh -c")
    if reports:
        group.add_argument("--result", metavar="FILE", help="write how it went to FILE, as JSON")
        add_json(parser, "print the same JSON as --result, as the last line of stderr")


def command_of(args: Namespace) -> list[str]:
    if args.timeout == 0:
        raise UsageError("--timeout must be more than zero", "Leave it out for no limit.")
    if not args.rest:
        if args.shell:
            raise UsageError("--shell needs a script", "Put it after '--'.")
        return [os.environ.get("SHELL") or "/bin/sh"]
    return ["/bin/sh", "-c", " ".join(args.rest)] if args.shell else list(args.rest)


def environment_of(args: Namespace) -> dict[str, str]:
    env = {}
    for setting in args.env:
        name, equals, value = setting.partition("=")
        if not name or not (equals or name in os.environ):
            raise UsageError(
                f"--env {name} is not set in your environment" if name else "--env needs a name",
                "Write --env NAME=VALUE.",
            )
        env[name] = value if equals else os.environ[name]
    return env


def attach(session: Session, args: Namespace, report: Report) -> CommandResult:
    result = session.attach(
        command_of(args),
        cwd=caller_directory(session.project),
        env=environment_of(args),
        timeout=args.timeout,
    )
    report.update({key: getattr(result, key) for key in _FROM_RESULT})
    if result.failure:
        report["error"] = {"kind": "error", "message": result.failure, "hint": None}
    if result.timed_out:
        note(f"the command timed out after {args.timeout:g}s")
    return result


def reporting(args: Namespace, work: Callable[[Namespace, Report], int]) -> int:
    """Call `work`, which fills in the report, and deliver that however it ends."""
    report: Report = {
        "status": None,
        "exit_code": None,
        "signal": None,
        "timed_out": False,
        "duration": None,
        "denials": [],
        "session": None,
        "checkpoint": None,
        "commit": None,
        "error": None,
    }
    file = None if args.result is None else ResultFile(args.result)
    try:
        status = work(args, report)
    except EXPLAINABLE as failure:
        error = explained(failure)
        status, report["error"] = exit_status(error, "run"), error_json(error)
        note(str(error))
    except KeyboardInterrupt:
        message = "interrupted; pending work is kept"
        if report["session"]:
            message += f" in session '{report['session']}'"
        status, report["error"] = INTERRUPTED, {"kind": "error", "message": message, "hint": None}
        note(message)
    report["status"] = status
    if file is not None:
        file.write(report)
    if args.json and not getattr(args, "detach", False):
        sys.stderr.write(json.dumps(report) + "\n")
    return status
