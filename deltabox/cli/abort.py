"""Discard a session's changes, or those at and below PATHs.

Until the next `deltabox gc`, `deltabox restore` can take an abort back.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments, picker
from deltabox.cli.output import count, emit_json, say
from deltabox.results import AbortResult
from deltabox.sdk.operations import Abort


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] [OPTIONS] [-- PATH...]"
    parser.set_defaults(rest=())
    arguments.add_session(parser)
    picker.add_flag(parser, "discard")
    arguments.add_flags(parser.add_argument, Abort)
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    session = arguments.session_of(args)
    chosen = picker.selection(session, args, "discard")
    result = session.abort(**chosen._asdict()) if chosen else AbortResult()
    if args.json:
        emit_json(result.to_json())
    elif result.checkpoint is None and result.discarded:
        say(f"discarded {count(len(result.discarded), 'path')}")
        say("  that cannot be taken back: the disk had no room for a checkpoint")
    elif result.checkpoint is None:
        say("nothing to abort")
        arguments.note_other_sessions(session)
    else:
        say(f"discarded {count(len(result.discarded), 'path') if result.discarded else 'changes'}")
        say(f"  to take that back: deltabox restore {session.name} {result.checkpoint}")
