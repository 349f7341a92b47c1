"""Check the project's state for damage, and make it usable again.

What is sound stays. What cannot be trusted is named, and moved to a directory under rescued/ in
the state, which gc leaves alone. The project itself is not changed. Review a repaired session's
diff before you commit it.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import emit_json, note, say, say_lines
from deltabox.sdk.operations import Repair
from deltabox.text import printable


def configure(parser: ArgumentParser) -> None:
    arguments.add_flags(parser.add_argument, Repair)
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    result = arguments.project_of(args).repair(**arguments.flag_values(args, Repair))
    if args.json:
        emit_json(result.to_json())
    else:
        say_lines(map(printable, result.repaired))
        if result.rescued:
            say(f"what could not be trusted is in {printable(result.rescued)}")
        if not result.repaired and not result.skipped:
            say("found no damage")
        for name in result.skipped:
            note(f"skipped session '{name}', where commands are running; --force ends them")
    return 1 if result.skipped else 0
