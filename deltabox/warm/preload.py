"""Work that is the same for every helper, done once in the server that forks them."""

import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

import trio

from deltabox.policy.environment import command_environment
from deltabox.policy.model import Policy
from deltabox_isolation import factory

# The interpreter rewrites a function's code over its first calls, which in a fork copies the page.
_ROUNDS = 10


def load_essentials() -> None:
    """Load what every helper needs, and the first would otherwise load itself."""
    factory.warm()
    if sys.platform == "linux":
        with suppress(Exception):  # a session that needs FUSE will say so
            from deltabox_fs.fuse import server

            server.warm()


def load_rest() -> None:
    """Load what makes later helpers quicker, and can wait until the first is on its way."""
    import_module("deltabox.changes.relocation")
    import_module("deltabox_fs.watcher")

    command_environment(Policy(), os.environ, home="/", tmp="/", session="")
    for _ in range(_ROUNDS):
        trio.run(_take_turns)


async def _take_turns() -> None:
    async with trio.open_nursery() as nursery:
        with trio.open_signal_receiver(signal.SIGUSR2), trio.move_on_after(1):
            nursery.start_soon(trio.Event().wait)
            await trio.sleep(0)
        nursery.cancel_scope.cancel()
