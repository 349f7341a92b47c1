"""Write one of a session's files to standard output, byte for byte."""

import sys
from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import emit_json
from deltabox.results import path_json


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SESSION] PATH [--base | --theirs | --merged] [--json]"
    arguments.add_session_and(parser, "PATH", "the file")
    parser.set_defaults(side="ours")
    sides = parser.add_mutually_exclusive_group()
    for side, meaning in {
        "base": "the version that the session's change started from",
        "theirs": "the project's version as it is now",
        "merged": "the merge of the three, with diff3 markers around each conflict",
    }.items():
        sides.add_argument(f"--{side}", dest="side", action="store_const", const=side, help=meaning)
    arguments.add_json(parser, "print its content and digest as JSON (up to 64 MiB)")


def run(args: Namespace) -> None:
    from deltabox.sdk.temp_files import pieces

    given = arguments.take_operand(args)
    session = arguments.session_of(args)
    path = arguments.path_of(session.project, given)
    if args.json:
        from blake3 import blake3

        content = session.files.read(path, side=args.side)
        digest = f"blake3:{blake3(content).hexdigest()}"
        emit_json({"size": len(content), "digest": digest, **path_json(content, "content")})
        return
    with session.files.open(path, side=args.side) as file:
        sys.stdout.buffer.writelines(pieces(file))
