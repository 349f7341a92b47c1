"""Write a short deltabox.toml for this project, with the gate that it seems to have.

With that file, a plain `deltabox commit` does the whole landing: it tests the result first, and
replays the session's git commits. An existing file is never replaced.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import answer
from deltabox.text import printable


def configure(parser: ArgumentParser) -> None:
    arguments.add_json(parser)


def run(args: Namespace) -> None:
    from deltabox.sdk.project_file import write_project_file

    path, gate = write_project_file(arguments.project_of(args).root)
    found = (
        f"commits now land only if this passes: {gate}" if gate else "name your tests as its gate"
    )
    answer(args.json, {"path": path, "gate": gate}, f"wrote {printable(path)}", f"  {found}")
