"""Create or replace one of a session's files with standard input. The project is not touched."""

import sys
from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import answer
from deltabox.sdk.operations import Write


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] PATH [--expect DIGEST] [--json]"
    arguments.add_session_and(parser, "PATH", "the file; its directories are made if need be")
    arguments.add_flags(parser.add_argument, Write, "expect")
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    given = arguments.take_operand(args)
    session = arguments.session_of(args)
    path = arguments.path_of(session.project, given)
    written = session.files.write(path, sys.stdin.buffer, expect=args.expect)
    answer(args.json, written.to_json())
