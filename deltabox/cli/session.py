"""Start, list, pause, resume and stop sessions. A named session lasts until it is stopped.

example:
  name=$(deltabox session start)
  deltabox exec "$name" -- make
  deltabox commit "$name" && deltabox session stop "$name"
"""

from argparse import ArgumentParser, Namespace
from typing import Any

from deltabox.cli import arguments
from deltabox.cli.output import answer, emit_json, note, say, say_lines, table, when
from deltabox.errors import DeltaboxError, UsageError
from deltabox.sdk.api import projects
from deltabox.sdk.failures import error_json
from deltabox.sdk.handle import NoSessionError
from deltabox.sdk.lifecycle import by_name
from deltabox.sdk.operations import Create, Stop
from deltabox.text import printable


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, function: object, meaning: str) -> ArgumentParser:
        sentence = f"{meaning[0].upper()}{meaning[1:]}."
        subparser = actions.add_parser(name, help=meaning, description=sentence)
        subparser.set_defaults(act=function)
        arguments.add_json(subparser)
        return subparser

    start = action("start", _start, "start a session, and print its name alone")
    start.add_argument("directory", nargs="?", metavar="PROJECT", help="the same as --project")
    arguments.add_flags(
        start.add_argument, Create, "name", "ttl", "view", "base", "allow_commit", "gate"
    )
    arguments.add_policy_flags(start)

    listing = action("list", _list, "list the project's sessions")
    listing.add_argument("--all", action="store_true", help="those of all your projects")
    listing.add_argument("-q", "--quiet", action="store_true", help="print their names alone")

    stop = action("stop", _stop, "end a session and its commands")
    arguments.add_session(stop)
    arguments.add_flags(stop.add_argument, Stop)

    arguments.add_session(action("pause", _pause, "freeze a session's commands"))
    arguments.add_session(action("resume", _resume, "let a paused session go on"))


def run(args: Namespace) -> None:
    args.act(args)


def _start(args: Namespace) -> None:
    if args.directory is not None:
        if args.project is not None:
            raise UsageError("the project is named twice", "Give PROJECT or --project.")
        args.project = args.directory
    options = arguments.flag_values(args, Create)
    options["policy"] = arguments.policy_options(args)
    session = arguments.project_of(args).create(args.name, **options)
    note(*session.notices)
    if args.json:
        emit_json(session.status().to_json())
    else:
        say(session.name)


def _list(args: Namespace) -> None:
    chosen = projects() if args.all else [arguments.project_of(args)]
    sessions = [session for project in chosen for session in project.sessions()]
    if not args.all:
        arguments.note_sessions_left_behind(chosen[0])
    if args.quiet and not args.json:
        say_lines(printable(session.name) for session in sessions)
        return
    found: list[dict[str, Any]] = []
    for session in sessions:
        try:
            found.append(session.status().to_json())
        except NoSessionError:
            continue
        except DeltaboxError as error:  # one session's trouble must not hide the others
            known = {"name": session.name, "project": session.project.root}
            found.append({**known, "state": "error", "error": error_json(error)})
    found = [each for each in found if each["state"] != "empty"]
    if args.json:
        emit_json({"sessions": found})
        return
    if not found:
        note("no sessions")
        return
    rows = [("NAME", "STATE", "VIEW", "PENDING", "STARTED", "PROJECT"), *map(_row, found)]
    say_lines(table([row if args.all else row[:-1] for row in rows]))
    for each in found:
        if "error" in each:
            note(f"{each['name']}: {each['error']['message']}")
            if hint := each["error"]["hint"]:
                note(hint)


def _row(status: dict[str, Any]) -> tuple[str, ...]:
    name, project = printable(status["name"]), printable(status["project"])
    if "error" in status:
        return name, "error", "-", "-", "-", project
    pending = f"{len(status['changed']):,}" + " +git" * bool(status["git_changes"])
    if status["unresolved"]:
        pending += f" ({len(status['unresolved']):,} unresolved)"
    return name, status["state"], status["view"], pending, when(status["created"]), project


def _stop(args: Namespace) -> None:
    name = arguments.session_name(args)
    session = by_name(arguments.project_of(args), name, unchecked=args.force)
    session.stop(force=args.force, expect=args.expect)
    _done(args, name, "stopped")


def _pause(args: Namespace) -> None:
    arguments.session_of(args).pause()
    _done(args, arguments.session_name(args), "paused")


def _resume(args: Namespace) -> None:
    arguments.session_of(args).resume()
    _done(args, arguments.session_name(args), "resumed")


def _done(args: Namespace, name: str, what: str) -> None:
    answer(args.json, {"name": name, what: True}, f"{what} session '{name}'")
