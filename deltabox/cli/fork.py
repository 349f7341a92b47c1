"""Copy a session, with its changes and its policy, into an independent sibling.

Prints the new session's name alone.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import emit_json, say


def configure(parser: ArgumentParser) -> None:
    arguments.add_session(parser)
    parser.add_argument("--name", help="the new session's name (default: a fresh one)")
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    fork = arguments.session_of(args).fork(args.name)
    if args.json:
        emit_json(fork.status().to_json())
    else:
        say(fork.name)
    return 0
