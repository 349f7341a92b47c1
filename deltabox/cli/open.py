"""Start $VISUAL, or else $EDITOR, in the directory that 'deltabox path' prints.

The editor and all that it starts, git included, run unconfined, on files that the session wrote.
The exit status is the editor's.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli import arguments
from deltabox.cli.output import note


def configure(parser: ArgumentParser) -> None:
    arguments.add_session(parser)


def run(args: Namespace) -> int:
    from deltabox.sdk.outside_tools import editor, open_editor

    command, shown = editor(), arguments.session_of(args).path()
    note(*shown.notices)
    return open_editor(command, shown.path)
