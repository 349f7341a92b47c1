"""Reverse a publication, by a new one. Repeating it goes further back.

If a path has changed since, nothing is undone and the exit status is 3. A branch that --rebase,
--squash or --branch moved goes back, unless it has moved since. Other git refs stay.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from deltabox.cli import arguments
from deltabox.cli.commit_output import detail_lines, listing, report
from deltabox.results import CommitResult
from deltabox.sdk.operations import Undo
from deltabox.sdk.terminal import git_phrases


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "seq",
        nargs="?",
        type=arguments.whole_number,
        metavar="SEQ",
        help="its number in 'deltabox log' (default: the last one not yet undone)",
    )
    arguments.add_flags(parser.add_argument, Undo)
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    project = arguments.project_of(args)
    terms = arguments.flag_values(args, Undo)
    return report(lambda: project.undo(args.seq, **terms), _lines, as_json=args.json)


def _lines(result: CommitResult) -> Iterator[str]:
    if result.committed:
        yield f"undone, by publication {result.seq}"
    else:
        yield "nothing to undo: the project already has those versions"
    yield from listing("reverted", result.published)
    yield from listing("git", git_phrases(result), fold=False)
    yield from detail_lines(result)
