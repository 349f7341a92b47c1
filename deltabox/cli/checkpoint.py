"""Remember a session's state, and print the checkpoint's id alone.

It covers untracked and ignored files and git's state. `restore` returns to it, and `diff --from`
compares with it. Both take its id or its label.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import answer, emit_json, note, say_lines, table, when
from deltabox.sdk import operations
from deltabox.sdk.lifecycle import by_name
from deltabox.text import printable

_TAKEN = {
    "manual": "on request",
    "review": "before a review",
    "command": "before a command",
    "abort": "before discarding",
    "restore": "before a restore",
    "prompt": "before a prompt",
    "step": "after a step",
}


def configure(parser: ArgumentParser) -> None:
    arguments.add_session(parser)
    either = parser.add_mutually_exclusive_group()
    arguments.add_flags(either.add_argument, operations.Checkpoint, "label")
    either.add_argument("--list", action="store_true", help="list the checkpoints instead")
    either.add_argument("--drop", metavar="CHECKPOINT", help="forget one instead")
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    if args.list:
        _list(args)
    elif args.drop is not None:
        arguments.session_of(args).drop_checkpoint(args.drop)
        answer(args.json, {"dropped": args.drop})
    else:
        checkpoint = arguments.session_of(args).checkpoint(args.label)
        answer(args.json, checkpoint.to_json(), checkpoint.id)


def _list(args: Namespace) -> None:
    found = by_name(arguments.project_of(args), arguments.session_name(args)).checkpoints()
    if args.json:
        emit_json({"checkpoints": [each.to_json() for each in found]})
    elif not found:
        note("no checkpoints")
    else:
        rows = [(c.id, when(c.time), _TAKEN[c.reason], printable(c.label or "")) for c in found]
        say_lines(table([("ID", "TIME", "TAKEN", "LABEL"), *rows]))
