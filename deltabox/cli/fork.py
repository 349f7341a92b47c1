"""Copy a session, with its changes and its policy, into an independent sibling.

Prints the new session's name alone.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import emit_json, say
from deltabox.sdk.operations import Fork


def configure(parser: ArgumentParser) -> None:
    arguments.add_session(parser)
    arguments.add_flags(parser.add_argument, Fork, "name")
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    fork = arguments.session_of(args).fork(args.name)
    if args.json:
        emit_json(fork.status().to_json())
    else:
        say(fork.name)
