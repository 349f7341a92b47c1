"""List the project's publications, oldest first. With SEQ, show what that one changed."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from deltabox.cli import arguments
from deltabox.cli.display import add_diff_forms, page, show_diff
from deltabox.cli.output import emit_json, note, wants_colour, when
from deltabox.errors import UsageError
from deltabox.sdk.operations import Log
from deltabox.sdk.results import LogEntry
from deltabox.text import printable

_MOST_LISTED = 10


def configure(parser: ArgumentParser) -> None:
    number = arguments.whole_number
    parser.add_argument("seq", nargs="?", type=number, metavar="SEQ", help="a publication's number")
    arguments.add_flags(parser.add_argument, Log, "limit")
    parser.add_argument("-s", "--session", metavar="NAME", help="only this session's")
    add_diff_forms(parser)


def run(args: Namespace) -> None:
    project = arguments.project_of(args)
    if args.seq is not None:
        show_diff(project.diff(args.seq), args)
        return
    if args.stat or args.name_status or args.patch:
        raise UsageError("that form needs a publication", "Give its number: deltabox log SEQ")
    entries = project.log(limit=None if args.session else args.limit)
    if args.session:
        entries = [entry for entry in entries if entry.session == args.session]
        entries = entries if args.limit is None else entries[::-1][: args.limit][::-1]
    if args.json:
        emit_json({"entries": [entry.to_json() for entry in entries]})
    elif entries:
        colour = wants_colour(args.color)
        page((f"{line}\n" for entry in entries for line in _lines(entry, colour)), args)
    else:
        note("no publications")


def _lines(entry: LogEntry, colour: bool) -> Iterator[str]:
    title = f"{entry.seq}  {when(entry.time)}  {printable(entry.session)}"
    title = f"\x1b[33m{title}\x1b[m" if colour else title
    yield f"{title}  {printable(entry.message or '')}".rstrip()
    for ref in entry.refs:
        ends = ((value or "none")[:10] for value in (ref.before, ref.after))
        yield f"    git {printable(ref.name)} {' -> '.join(ends)}"
    for path, before, after in entry.changes[:_MOST_LISTED]:
        yield f"    {'A' if before is None else 'D' if after is None else 'M'} {printable(path)}"
    if more := len(entry.changes[_MOST_LISTED:]):
        yield f"    and {more:,} more (deltabox log {entry.seq} --name-status)"
