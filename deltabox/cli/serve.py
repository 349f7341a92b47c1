"""Serve the SDK as JSON-RPC 2.0 on standard input and output, one message a line.

Requests run concurrently. At the end of the input it answers those that are still running, and
exits. The client has all of your rights, so this is for programs: give an agent `deltabox mcp`.

examples:
  deltabox serve --schema > deltabox.schema.json
  echo '{"jsonrpc": "2.0", "id": 1, "method": "info"}' | deltabox serve
"""

import json
import signal
import sys
from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.ending import ending_in_order


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--schema", action="store_true", help="print the protocol's JSON Schema, and exit"
    )


def run(args: Namespace) -> None:
    if args.schema:
        from deltabox.rpc.schema import schema

        print(json.dumps(schema(), indent=2))
        return
    from deltabox.rpc.server import Server

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # its status is 130, as for SIGINT
    with ending_in_order(), open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as replies:
        Server(arguments.project_of(args, actor="rpc"), sys.stdin.buffer, replies).serve()
