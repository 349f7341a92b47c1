"""End an older release's helpers and warm servers, and bring its state to this release's format.

Commands that are running under the older release end too. No pending work is lost. When nothing of
it is running, any verb migrates the state by itself.
"""

from argparse import ArgumentParser, Namespace

from deltabox.cli.output import say
from deltabox.sdk.api import migrate


def configure(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> None:
    say("migrated the state" if migrate() else "nothing to migrate")
