"""Take in what siblings have published, and outside edits, without publishing anything.

A file that both sides changed is merged three ways. Where that fails, the project's version is
put beside it as NAME.deltabox-theirs and the exit status is 3. Edit the file and remove that
sidecar, or use `deltabox resolve`.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from deltabox.cli import arguments
from deltabox.cli.commit_output import detail_lines, report
from deltabox.results import CommitResult
from deltabox.sdk.operations import Sync


def configure(parser: ArgumentParser) -> None:
    arguments.add_session(parser)
    arguments.add_flags(parser.add_argument, Sync)
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    session = arguments.session_of(args)
    return report(
        lambda: session.sync(**arguments.flag_values(args, Sync)), _lines, as_json=args.json
    )


def _lines(result: CommitResult) -> Iterator[str]:
    details = list(detail_lines(result))
    yield "synced" if details else "already up to date"
    yield from details
