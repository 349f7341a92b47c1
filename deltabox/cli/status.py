"""Show a session: its pending and unresolved paths, its commands, and gaps in its confinement."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from deltabox.cli import arguments
from deltabox.cli.commit_output import listing, verb_line
from deltabox.cli.output import count, emit_json, say, say_lines
from deltabox.sdk.results import Status
from deltabox.text import printable


def configure(parser: ArgumentParser) -> None:
    arguments.add_session(parser)
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    session = arguments.session_of(args)
    status = session.status()
    if status.state == "empty":
        arguments.note_sessions_left_behind(session.project)
    if args.json:
        emit_json(status.to_json())
        return
    say_lines(_lines(status))
    if others := [each.name for each in session.project.sessions() if each.name != session.name]:
        say(f"other sessions: {printable(', '.join(others))}")


def _lines(status: Status) -> Iterator[str]:
    yield f"session '{status.name}' of {printable(status.project)}"
    if status.state != "empty":
        yield f"{status.state}, {status.view} view, network {status.network}"
    if status.image:
        yield f"in a container of {printable(status.image)}, run by {status.engine}"
    if status.browser_url:
        yield f"browser: {status.browser_url}"
    if status.base:
        yield f"on {printable(status.base)}, not on your checkout"
    elif status.behind:
        yield f"{count(status.behind, 'publication')} behind ({verb_line('sync', status.name)})"
    for command in status.running:
        how = "detached" if command.detached else "running"
        yield f"{how}: {printable(shlex.join(command.argv))}"
    if status.changed:
        yield f"{count(len(status.changed), 'path')} pending ({verb_line('diff', status.name)})"
        yield from listing("changed", status.changed)
    if status.git_changes:
        yield f"{count(status.git_changes, 'change')} in git"
    if status.unresolved:
        yield f"{count(len(status.unresolved), 'path')} to settle before a commit"
        yield from listing("unresolved", status.unresolved, whole=True)
    if not status.pending:
        yield "nothing pending"
    if status.checkpoints:
        listed = verb_line("checkpoint", status.name)
        yield f"{count(status.checkpoints, 'checkpoint')} ({listed} --list)"
    for warning in (*status.gaps, *status.warnings):
        yield f"warning: {printable(warning)}"
