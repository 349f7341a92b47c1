"""What `run` and `exec` share: the command's flags, its run, its report and its `--result` file."""

import json
import os
import stat
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from deltabox.cli.arguments import add_flags, add_json, caller_directory
from deltabox.cli.main import INTERRUPTED, exit_status
from deltabox.cli.output import note
from deltabox.errors import UsageError
from deltabox.sdk.api import Project, Session
from deltabox.sdk.failures import EXPLAINABLE, error_json, explained
from deltabox.sdk.operations import Command
from deltabox.sdk.results import CommandResult


class ResultFile:
    """The `--result` file, whose place is found before the command runs.

    It is written afterwards. So a bad path fails early, the command never sees the file, and no
    symlink that the command publishes can redirect the write.
    """

    def __init__(self, path: str) -> None:
        self._name: str | None = None
        try:
            if os.path.exists(path) and (path.startswith("/dev/") or not os.path.isfile(path)):
                self._fd = os.open(path, os.O_WRONLY | os.O_APPEND)
                return
            directory, self._name = os.path.split(real := os.path.realpath(path))
            with suppress(FileNotFoundError):  # a name that is too long raises here
                if stat.S_ISDIR(os.stat(real).st_mode):
                    raise IsADirectoryError(0, "Is a directory" if path else "The name is empty")
            self._fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
            if not os.access(directory, os.W_OK):
                os.close(self._fd)
                raise PermissionError(0, "Permission denied")
        except OSError as error:
            raise UsageError(
                f"--result {path}: {error.strerror}",
                "Name a file in a directory that you can write.",
            ) from None

    def write(self, result: object) -> None:
        data = json.dumps(result).encode() + b"\n"
        try:
            if self._name is None:
                os.write(self._fd, data)
                return
            temporary = f".deltabox-result-{os.urandom(6).hex()}"
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            try:
                with open(os.open(temporary, flags, 0o666, dir_fd=self._fd), "wb") as file:
                    file.write(data)
                os.rename(temporary, self._name, src_dir_fd=self._fd, dst_dir_fd=self._fd)
            except OSError:
                with suppress(OSError):
                    os.unlink(temporary, dir_fd=self._fd)
                raise
        finally:
            os.close(self._fd)


Report = dict[str, Any]

_FROM_RESULT = ("exit_code", "signal", "timed_out", "duration", "denials")


def add_command_flags(parser: ArgumentParser, *, reports: bool = True) -> None:
    parser.set_defaults(rest=())
    group = parser.add_argument_group("the command")
    add_flags(group.add_argument, Command, "timeout")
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


def command_options(project: Project, args: Namespace) -> dict[str, Any]:
    return {"cwd": caller_directory(project), "env": environment_of(args), "timeout": args.timeout}


def attach(session: Session, args: Namespace, report: Report) -> CommandResult:
    result = session.attach(command_of(args), **command_options(session.project, args))
    return reported(result, args, report)


def reported(result: CommandResult, args: Namespace, report: Report) -> CommandResult:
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
