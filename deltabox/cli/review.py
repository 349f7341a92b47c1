"""Judge one task's changes by themselves, in a session that has other work pending.

`begin` opens a scope. `diff` shows what has changed since, `keep` leaves that pending, and
`discard` undoes it. Scopes nest, and each action applies to the innermost. Nothing is published.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.display import add_diff_forms, show_diff
from deltabox.cli.output import answer
from deltabox.sdk.review_scope import innermost_scope


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s (begin | diff | keep | discard) [SESSION] [OPTIONS]"
    actions = parser.add_subparsers(
        dest="action", metavar="ACTION", required=True, prog=parser.prog
    )
    for name, meaning in {
        "begin": "open a scope",
        "diff": "show the scope's changes",
        "keep": "close it, and leave its changes pending",
        "discard": "close it, and undo its changes",
    }.items():
        action = actions.add_parser(name, help=meaning, description=f"{meaning.capitalize()}.")
        arguments.add_session(action)
        (add_diff_forms if name == "diff" else arguments.add_json)(action)


def run(args: Namespace) -> None:
    session = arguments.session_of(args)
    scope = session.begin() if args.action == "begin" else innermost_scope(session)
    if args.action == "diff":
        show_diff(scope.diff(), args)
        return
    checkpoint, line = scope.checkpoint.id, "began a review scope"
    if args.action == "keep":
        scope.keep()
        line = "kept the scope's changes, which stay pending"
    elif args.action == "discard":
        checkpoint = scope.discard().id
        line = f"discarded; to take that back: deltabox restore {session.name} {checkpoint}"
    answer(args.json, {"checkpoint": None if args.action == "keep" else checkpoint}, line)
