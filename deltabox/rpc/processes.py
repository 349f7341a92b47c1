"""The RPC's `spawn`, and the methods that reach its command while it runs."""

from collections.abc import Callable

from deltabox import CommandResult, Process, Session
from deltabox.sdk import cancellation, operations
from deltabox.sdk.operations import option, required, takes

_running: dict[str, Process] = {}  # by the command's id


class _Write(operations.Cancel):
    data: bytes | str = option("", "the next piece of its input")
    end: bool = option(False, "then close its input")


class _Signal(operations.Cancel):
    number: int = required("the signal's number")


def run(
    session: Session, given: operations.Spawn, on_start: Callable[[str], None]
) -> CommandResult:
    """Spawn a command, report its id once `write` and `signal` can reach it, and wait for it."""
    with session.spawn(**vars(given)) as process, cancellation.on_cancel(process.cancel):
        _running[process.id] = process
        try:
            on_start(process.id)
            return cancellation.Cancellation().run(process.wait)  # a cancelled one has a result
        finally:
            del _running[process.id]


@takes(_Write)
def write(_: object, given: _Write) -> bool:
    """Send input to a spawned command. Gives false if the command no longer reads."""
    if (process := _running.get(given.command_id)) is None:
        return False
    taken = process.write(given.data)
    if given.end:
        process.close_stdin()
    return taken


@takes(_Signal)
def signal(_: object, given: _Signal) -> None:
    """Send a signal to a spawned command, unless it has ended."""
    if process := _running.get(given.command_id):
        process.signal(given.number)
