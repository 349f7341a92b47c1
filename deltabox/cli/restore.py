"""Return a session to a checkpoint. That also takes back an abort, which leaves one.

The state that it replaces becomes a checkpoint too, so until `gc` a restore can be taken back.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import emit_json, say
from deltabox.sdk.lifecycle import by_name
from deltabox.text import printable


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] CHECKPOINT [--json]"
    arguments.add_session_and(parser, "CHECKPOINT", "an id or a label from 'checkpoint --list'")
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    reference = arguments.take_operand(args)
    session = by_name(arguments.project_of(args), arguments.session_name(args))
    way_back = session.restore(reference)
    if args.json:
        emit_json({"restored": reference, "checkpoint": way_back.id})
    else:
        say(f"restored {printable(reference)}")
        say(f"  to take that back: deltabox restore {session.name} {way_back.id}")
