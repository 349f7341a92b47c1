"""Watch and review every session of all your projects in a browser. Ctrl-C ends it.

It listens on loopback only. Its link lets the holder publish and run commands, so the link is
printed only to a terminal. Elsewhere you get the name of a private file that leads to it.
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from deltabox.cli import arguments
from deltabox.cli.output import note, say
from deltabox.errors import UnavailableError, UsageError
from deltabox.text import printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=arguments.whole_number,
        default=0,
        metavar="N",
        help="listen on this port, instead of a free one",
    )
    parser.add_argument("--no-open", action="store_true", help="do not open a browser")


def run(args: Namespace) -> None:
    if args.port > 65535:
        raise UsageError(f"there is no port {args.port}", "Give one up to 65535, or none.")
    if missing := [name for name in ("starlette", "uvicorn", "pygments") if not find_spec(name)]:
        raise UnavailableError(
            f"the 'console' extra is not installed: {', '.join(missing)} cannot be found",
            f"Install it with: {sys.executable} -m pip install {' '.join(missing)}",
        )
    from deltabox.console.server import open_browser, serve

    def announce(link: str, launch_file: str) -> None:
        say(link if os.isatty(1) else printable(launch_file))
        note("the console is running; open that in a browser. Ctrl-C ends it")
        if not args.no_open:
            open_browser(launch_file)

    serve(args.port, announce)
