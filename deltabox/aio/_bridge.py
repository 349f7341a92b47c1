"""Awaiting a blocking call of the SDK, under asyncio or trio.

Each call has a thread of its own: in a pool, a few long commands would starve every other call.
"""

import asyncio
import inspect
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, Generic, TypeVar

from deltabox.sdk.cancellation import Cancellation, Cancelled

T = TypeVar("T")


class _Bell:
    """Lets any thread wake the task that made it."""

    def __init__(self) -> None:
        self._trio = trio = sys.modules.get("trio")
        self._soon: Callable[[Callable[[], None]], object]
        try:
            if trio is None:
                raise RuntimeError
            trio.lowlevel.current_task()
            self._soon, self._kind = trio.lowlevel.current_trio_token().run_sync_soon, trio.Event
        except RuntimeError:
            self._trio = None
            self._soon, self._kind = asyncio.get_running_loop().call_soon_threadsafe, asyncio.Event
        self._event = self._kind()

    def ring(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._soon(lambda: self._event.set())

    async def wait(self) -> None:
        await self._event.wait()
        self._event = self._kind()

    async def checkpoint(self) -> None:
        await (self._trio or asyncio).sleep(0)

    def shield(self) -> AbstractContextManager[object]:
        return self._trio.CancelScope(shield=True) if self._trio else nullcontext()


class Call(Generic[T]):
    """Cancelling the task ends the call's commands, and waits until the call has returned.

    So nothing goes on behind a cancelled task's back, and a commit is never cut in two.
    """

    def __init__(self) -> None:
        self._bell = _Bell()
        self._cancellation = Cancellation()
        self._outcome: Future[T] = Future()
        self._errands: deque[tuple[Callable[[], object], threading.Event]] = deque()

    def in_task(self, callback: Callable[..., object]) -> Callable[..., None]:
        """For the thread to call. The task runs `callback`, which may be async, while it waits."""

        def relay(*arguments: Any) -> None:
            done = threading.Event()
            self._errands.append((partial(callback, *arguments), done))
            self._bell.ring()
            done.wait()

        return relay

    async def run(self, work: Callable[[], T], *, cleans_up: bool = False) -> T:
        """With `cleans_up`, the work is done even in a task that is already cancelled."""
        if not cleans_up:
            await self._bell.checkpoint()
        threading.Thread(target=self._work, args=[work, cleans_up], name="deltabox").start()
        try:
            while not self._outcome.done():
                await self._bell.wait()
                await self._run_errands()
        except BaseException:
            self._cancellation.cancel()
            await self._see_out()
            raise
        return self._outcome.result()

    def _work(self, work: Callable[[], T], cleans_up: bool) -> None:
        try:
            self._outcome.set_result(work() if cleans_up else self._cancellation.run(work))
        except (Exception, Cancelled) as error:
            self._outcome.set_exception(error)
        self._bell.ring()

    async def _run_errands(self) -> None:
        while self._errands:
            errand, done = self._errands.popleft()
            try:
                if inspect.isawaitable(pending := errand()):
                    await pending
            finally:
                done.set()

    async def _see_out(self) -> None:
        with self._bell.shield():
            while not self._outcome.done():
                while self._errands:
                    self._errands.popleft()[1].set()
                with suppress(asyncio.CancelledError):  # the first one is raised again
                    await self._bell.wait()
