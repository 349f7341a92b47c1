"""The process that carries out one verb for a session's command, outside the sandbox.

It is `deltabox.cli.inside`, so that no verb's work or failure holds up the helper's event loop.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import trio

from deltabox.client import wire
from deltabox.client.launcher import LAUNCHER
from deltabox.helper.live_session import LiveSession
from deltabox.helper.request import Request
from deltabox.state.record import load_record

OnOutput = Callable[[str, bytes], Awaitable[None]]  # "out" or "err", and the data

_PARTING_SECONDS = 5


async def run_verb(
    live: LiveSession, owner: Request, call: Mapping[str, Any], on_output: OnOutput
) -> int:
    """Run it with the environment of `owner`, a command that the session's owner started.

    `call` has fields of `deltabox.cli.inside.Call`. Returns the exit status.
    """
    project, record = live.session.project, load_record(live.session)  # `default`'s can change
    fields = {
        "project": project.root,
        "session": live.session.name,
        "top": live.locate(project.root),
        "allow_commit": record.allow_commit,
        "gate": record.gate,
        "env": wire.split_environment(owner.explicit),
        **call,
    }
    environ = wire.split_environment(owner.environ)
    environ.update(DELTABOX_STATE_DIR=project.state, DELTABOX_SESSION=live.session.name)

    async def relay(kind: str, stream: trio.abc.ReceiveStream) -> None:
        async with stream:
            async for data in stream:
                await on_output(kind, bytes(data))

    start = partial(
        trio.run_process,
        [LAUNCHER, "--internal-verb", sys.executable],
        stdin=json.dumps(fields).encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        check=False,
        deliver_cancel=_interrupt,
        env=environ,
        cwd=os.sep,
        umask=0o022,  # a gate must not inherit the helper's
    )
    async with trio.open_nursery() as nursery:
        process = await nursery.start(start)
        assert isinstance(process, trio.Process) and process.stdout and process.stderr
        nursery.start_soon(relay, "out", process.stdout)
        nursery.start_soon(relay, "err", process.stderr)
    status = await process.wait()
    return status if status >= 0 else 128 - status


async def _interrupt(process: trio.Process) -> None:
    """End it as Ctrl-C would, so that a commit rolls back at once and a gate's fork goes."""
    process.send_signal(signal.SIGINT)
    await trio.sleep(_PARTING_SECONDS)
    process.kill()
