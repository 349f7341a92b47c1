"""Return a session to a checkpoint. That also takes back an abort, which leaves one.

The state that it replaces becomes a checkpoint too, so until `gc` a restore can be taken back.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import emit_json, say
from deltabox.errors import NotFoundError
from deltabox.sdk.lifecycle import by_name
from deltabox.text import printable


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] CHECKPOINT [--json]"
    arguments.add_session_and(parser, "CHECKPOINT", "an id or a label from 'checkpoint --list'")
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    reference = arguments.take_operand(args)
    project = arguments.project_of(args)
    session = by_name(project, arguments.session_name(args))
    try:
        way_back = session.restore(reference)
    except NotFoundError as error:
        if not arguments.named_session(args) and reference in (s.name for s in project.sessions()):
            error.hint = f"Name a checkpoint too, from 'deltabox checkpoint {reference} --list'."
        raise
    if args.json:
        emit_json({"restored": reference, "checkpoint": way_back.id})
    else:
        say(f"restored {printable(reference)}")
        say(f"  to take that back: deltabox restore {session.name} {way_back.id}")
