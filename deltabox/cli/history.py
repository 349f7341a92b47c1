"""Show what happened, oldest first: commands, file operations, checkpoints and publications.

With no SESSION it shows the whole project's, also that of sessions that have ended. With
PATHs it shows only what changed them.

An agent's prompts and tool calls are shown with their checkpoints, as BEFORE..AFTER where a step
changed something. `restore` and `diff --from` take either.

examples:
  deltabox history
  deltabox history -- src/parser.py
  deltabox history agent --follow --output
  deltabox history --after 1200 --json
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from deltabox import Event
from deltabox.cli import arguments
from deltabox.cli.display import add_display_flags, page
from deltabox.cli.output import emit_json, note, wants_colour, when
from deltabox.errors import UsageError
from deltabox.sdk.operations import SessionHistory
from deltabox.text import printable

_MOST_LISTED = 5


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    arguments.add_session(parser, meaning="only this session's events")
    parser.usage = "%(prog)s [SESSION] [OPTIONS] [-- PATH...]"
    parser.set_defaults(rest=())
    arguments.add_flags(add, SessionHistory, "after", "before", "limit")
    add("-f", "--follow", action="store_true", help="go on printing events until Ctrl-C")
    add("--output", action="store_true", help="also show commands' recorded output")
    arguments.add_json(parser, "print JSON; with --follow, one event a line")
    add_display_flags(parser)


def run(args: Namespace) -> int:
    if args.follow and args.before is not None:
        raise UsageError("--follow cannot end --before an event", "Give one or the other.")
    if args.follow and args.rest:
        raise UsageError("--follow takes no PATHs", "Give one or the other.")
    project, session = arguments.project_of(args), arguments.named_session(args)
    paths = arguments.paths_of(project, args.rest)
    events = project.history(session, paths=paths, **arguments.flag_values(args, SessionHistory))
    if args.follow:
        # With nothing shown so far: from the very first event, unless the past was not wanted.
        start = args.after or (0 if args.limit else None)
        later = project.follow(session, after=events[-1].id if events else start)
        with suppress(KeyboardInterrupt):
            for event in chain(events, later):
                if args.json:
                    emit_json(event.to_json())
                else:
                    sys.stdout.writelines(_lines(event, args))
                sys.stdout.flush()
        return 130
    if session and not events and not project.history(session, limit=1):
        project.connect(session)  # refuses a name that never was
    if args.json:
        emit_json({"events": [event.to_json() for event in events]})
    elif events:
        page((line for event in events for line in _lines(event, args)), args)
    else:
        note("no events")
    return 0


def _lines(event: Event, args: Namespace) -> Iterator[str]:
    if event.kind == "command.output":
        if args.output:
            if dropped := event.details["dropped"]:
                yield f"    [{dropped:,} bytes were not kept]\n"
            for line in event.summary.removesuffix("\n").split("\n"):
                yield "    | " + printable(line, keep="\t") + "\n"
        return
    title = printable(
        f"{event.id}  {when(event.time)}  {event.session or '-'}  {event.actor or '-'}"
    )
    title = f"\x1b[33m{title}\x1b[m" if wants_colour(args.color) else title
    yield f"{title}  {_what(event)}  {printable(event.summary)}".rstrip() + "\n"
    if landing := event.details.get("landing"):
        yield f"    ({printable(landing)})\n"
    for path in event.paths[:_MOST_LISTED]:
        yield f"    {printable(path)}\n"
    if more := len(event.paths[_MOST_LISTED:]) + event.paths_dropped:
        yield f"    and {more:,} more\n"


def _what(event: Event) -> str:
    details, status = event.details, event.status.replace("_", " ")
    if event.kind == "command.started":
        return "started"
    if event.kind == "command.ended":
        how = f"exit {details['exit_status']}" if event.status in ("ok", "failed") else status
        return f"ended ({how}{'' if event.duration is None else f', {event.duration:.2f}s'})"
    made = details.get("seq") or details.get("checkpoint") or ""
    if made and details.get("before") not in (None, made):
        made = f"{details['before']}..{made}"
    name = f"{event.kind} {made}".rstrip()
    return name if event.status == "ok" else f"{name} ({status})"
