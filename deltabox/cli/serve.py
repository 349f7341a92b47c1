"""Serve the SDK as JSON-RPC 2.0 on standard input and output, one message a line.

Requests run concurrently. At the end of the input it answers those that are still running, and
exits. The client has all of your rights, so this is for programs: give an agent `deltabox mcp`.

example:
  echo '{"jsonrpc": "2.0", "id": 1, "method": "info"}' | deltabox serve
"""

import signal
import sys
from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments


def configure(parser: ArgumentParser) -> None:
    """It takes --project alone."""


def run(args: Namespace) -> int:
    from deltabox.rpc.server import Server

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as replies:
        Server(arguments.project_of(args, actor="rpc"), sys.stdin.buffer, replies).serve()
    return 0
