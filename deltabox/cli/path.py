"""Print a directory on the host where any editor can read and write the session's tree, live.

Your own programs, git included, run there unconfined, on files that the session wrote.
It stays until --close, or until the session is stopped.

examples:
  code "$(deltabox path agent)"
  deltabox path agent --close
"""

import os
import sys
from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import emit_json, note
from deltabox.results import record_json


def configure(parser: ArgumentParser) -> None:
    arguments.add_session(parser)
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--close", action="store_true", help="stop showing the tree there")
    forms.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: Namespace) -> None:
    session = arguments.session_of(args)
    if args.close:
        return session.close_path()
    shown = session.path()
    if args.json:
        return emit_json(record_json(shown))
    note(*shown.notices)
    sys.stdout.buffer.write(os.fsencode(shown.path) + b"\n")
