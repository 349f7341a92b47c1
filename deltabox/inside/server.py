"""The server of a session's inside socket. All that arrives here is untrusted.

A request is one message. Its answer is any number of "out" and "err" messages, and then "exit".
native/launcher/inside.c is the client.
"""

import json
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from hmac import compare_digest
from typing import TYPE_CHECKING, NamedTuple

import trio

from deltabox.client import sockets, wire
from deltabox.errors import BusyError, DeltaboxError, UsageError
from deltabox.helper.commands import CommandTable, Peer, as_error
from deltabox.helper.live_session import LiveSession
from deltabox.inside.verb_process import run_verb

if TYPE_CHECKING:
    from deltabox.inside.conversation import Conversation
    from deltabox.inside.steps import Steps

MAX_REQUEST_BYTES = 1 << 20
MAX_WORDS = 1000  # argparse takes quadratic time
MAX_CONNECTIONS = 32
REQUEST_SECONDS = 10
RATES = {"verb": (100, 10), "hook": (2000, 20)}  # how many at once, and how many a second after


class InsideRequest(NamedTuple):
    kind: str  # a key of RATES
    agent: str  # the id of the agent's command, if the caller is one or descends from one
    directory: str
    words: list[str]
    input: bytes


def parse(message: wire.Message, key: bytes) -> InsideRequest:
    if message.kind not in RATES or len(message.fields) != 5:
        raise UsageError("that is not a request for this socket", "Use the `deltabox` on PATH.")
    given, agent, directory, words, input = message.fields
    if not compare_digest(given, key):
        raise UsageError("that is not this session's key", "Use the `deltabox` on PATH.")
    if words.count(0) > MAX_WORDS:
        raise _too_large()
    return InsideRequest(
        message.kind, os.fsdecode(agent), os.fsdecode(directory), wire.split(words), input
    )


def _too_large() -> UsageError:
    return UsageError(
        f"inside a session, a command line holds {MAX_WORDS:,} words and 1 MiB",
        "Name a directory instead of its files.",
    )


class Allowance:
    """A token bucket."""

    def __init__(self, burst: int, per_second: int) -> None:
        self._burst, self._per_second = burst, per_second
        self._left, self._counted = float(burst), time.monotonic()

    def spend(self) -> None:
        now = time.monotonic()
        self._left = min(self._left + (now - self._counted) * self._per_second, self._burst)
        self._counted = now
        if self._left < 1:
            raise BusyError(
                f"after its first {self._burst:,}, a session has {self._per_second} calls a second",
                "Wait a moment, then try again.",
            )
        self._left -= 1


class InsideServer:
    def __init__(self, live: LiveSession, commands: CommandTable) -> None:
        self._live, self._commands = live, commands
        self._allowances = {kind: Allowance(*rate) for kind, rate in RATES.items()}
        self._connections = 0
        self._steps: Steps | None = None
        self._conversations: dict[str, Conversation] = {}  # by the id of the agent's command
        # Verbs take turns, or their overlapping shared locks could keep the owner out for good.
        # Commits have a queue of their own, since a gate may take minutes.
        self._turn, self._commit_turn = trio.Semaphore(1), trio.Semaphore(1)

    async def serve(self, task_status: trio.TaskStatus[None]) -> None:
        try:
            listener = sockets.listen(self._live.inside.file("socket"))
        except OSError:  # on a full disk, commands must still run
            return task_status.started()
        with listener:
            listener.setblocking(False)
            task_status.started()
            async with trio.open_nursery() as nursery:
                while True:
                    await trio.lowlevel.wait_readable(listener)
                    try:
                        nursery.start_soon(self._serve_client, listener.accept()[0])
                    except OSError:  # out of descriptors, or the caller gave up
                        await trio.sleep(0.01)

    async def _serve_client(self, connection: socket.socket) -> None:
        self._connections += 1
        with connection, suppress(OSError):
            peer = Peer(connection)
            try:
                request = await self._receive(peer)
                answer = self._verb if request.kind == "verb" else self._hook
                peer.send("exit", await answer(peer, request))
                await peer.drain()
            except Exception as failure:  # no request may end the helper
                error = as_error(failure)
                text = "deltabox: " + str(error).replace("\n", "\n  ") + "\n"
                peer.send("err", text)
                peer.send("exit", error.exit_status)
            finally:
                self._connections -= 1

    async def _receive(self, peer: Peer) -> InsideRequest:
        if self._connections > MAX_CONNECTIONS:
            raise BusyError(
                f"this session has {MAX_CONNECTIONS} calls open, which is the limit",
                "Wait for some to end.",
            )
        with trio.move_on_after(REQUEST_SECONDS):
            try:
                message = await peer.receive(MAX_REQUEST_BYTES)
            except wire.TooLargeError:
                raise _too_large() from None
            request = parse(message, self._live.inside.key)
            self._allowances[request.kind].spend()
            return request
        raise DeltaboxError(f"no request came within {REQUEST_SECONDS} seconds", "Try again.")

    async def _hook(self, peer: Peer, request: InsideRequest) -> int:
        from deltabox.inside.conversation import Conversation
        from deltabox.inside.hooks import STOP
        from deltabox.inside.steps import Steps

        id, running = request.agent, self._commands.requests
        if id not in running:
            raise UsageError("that hook is of no running agent", "Start one with 'deltabox run'.")
        self._steps = self._steps or Steps(self._live)
        self._conversations = {k: each for k, each in self._conversations.items() if k in running}
        if id not in self._conversations:
            self._conversations[id] = Conversation(self._live, self._steps, id, running[id])
        answer = partial(self._conversations[id].answer, request.words, request.input)
        if STOP in request.words and running[id].auto_commit:
            self._allowances["verb"].spend()
            async with _while_present(peer), self._commit_turn:
                peer.send("out", json.dumps(await answer()))
        else:  # a step is finished even if its hook is killed
            peer.send("out", json.dumps(await answer()))
        return 0

    async def _verb(self, peer: Peer, request: InsideRequest) -> int:
        turn = self._commit_turn if request.words[:1] == ["commit"] else self._turn
        sending, has_turn = trio.Lock(), True

        def end_turn() -> None:
            nonlocal has_turn
            if has_turn:
                has_turn = False
                turn.release()

        async def on_output(kind: str, data: bytes) -> None:
            if kind == "out":  # the work is done, and a slow reader must hold up nobody
                end_turn()
            async with sending:
                peer.send(kind, data)
                await peer.drain()

        status, call = 1, {"directory": request.directory, "words": request.words}
        async with _while_present(peer):
            await turn.acquire()
            try:
                owner = self._commands.owner(request.agent)
                status = await run_verb(self._live, owner, call, on_output)
            finally:
                end_turn()
        return status


@asynccontextmanager
async def _while_present(peer: Peer) -> AsyncIterator[None]:
    """Cancel the block if the caller leaves."""

    async def watch() -> None:
        await trio.lowlevel.wait_readable(peer.socket)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        yield
        nursery.cancel_scope.cancel()
