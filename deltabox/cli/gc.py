"""Free the space that nothing needs. Pending work is never touched.

Afterwards, earlier aborts and restores cannot be taken back, and nor can publications older than
14 days, or beyond 2 GiB of replaced files, be undone. The history keeps 30 days, 200,000 events
and 256 MiB.
"""

from argparse import ArgumentParser, Namespace
from functools import reduce
from operator import add

from deltabox import GcResult
from deltabox.cli import arguments
from deltabox.cli.output import count, emit_json, note, say
from deltabox.sdk.api import projects
from deltabox.text import format_size


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="in all your projects, not only this")
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    results = [each.gc() for each in (projects() if args.all else [arguments.project_of(args)])]
    total = GcResult(*(reduce(add, field) for field in zip(GcResult(), *results, strict=True)))
    if args.json:
        emit_json(total.to_json())
        return
    say(f"freed {format_size(total.freed_bytes)}")
    if total.ended:
        say(f"  ended idle sessions: {', '.join(total.ended)}")
    if total.checkpoints:
        say(f"  dropped {count(total.checkpoints, 'checkpoint')}")
    if total.publications:
        say(f"  {count(total.publications, 'old publication')} can no longer be undone")
    if total.events:
        say(f"  dropped {count(total.events, 'old event')} from the history")
    for why in total.skipped:
        note(f"skipped {why}")
