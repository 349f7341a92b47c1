"""The threads in which asyncio and trio tasks run blocking calls of the SDK.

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


class _Waker:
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

    def wake(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._soon(lambda: self._event.set())

    async def wait(self) -> None:
        await self._event.wait()
        self._event = self._kind()

    async def checkpoint(self) -> None:
        await (self._trio or asyncio).sleep(0)

    def shield(self) -> AbstractContextManager[object]:
        """Without one, anyio would cancel an asyncio task again at every turn of the loop."""
        library = self._trio or sys.modules.get("anyio")
        return library.CancelScope(shield=True) if library else nullcontext()


class Call(Generic[T]):
    """One blocking call, which a task awaits.

    Cancelling the task ends the call's commands, and waits until the call has returned. So nothing
    goes on after a task is cancelled, and a commit is never cut in two.
    """

    def __init__(self) -> None:
        self._waker = _Waker()
        self._cancellation = Cancellation()
        self._outcome: Future[T] = Future()
        self._callbacks: deque[tuple[Callable[[], object], threading.Event]] = deque()

    def in_task(self, callback: Callable[..., object]) -> Callable[..., None]:
        """Wrap `callback`, which may be async, so that the thread can have the task run it."""

        def relay(*arguments: Any) -> None:
            done = threading.Event()
            self._callbacks.append((partial(callback, *arguments), done))
            self._waker.wake()
            done.wait()

        return relay

    async def run(self, work: Callable[[], T], *, cleans_up: bool = False) -> T:
        """Run `work` in a thread. With `cleans_up`, even if the task is already cancelled."""
        if not cleans_up:
            await self._waker.checkpoint()
        threading.Thread(target=self._work, args=[work, cleans_up], name="deltabox").start()
        try:
            while not self._outcome.done():
                await self._waker.wait()
                await self._run_callbacks()
        except BaseException:
            self._cancellation.cancel()
            await self._wait_for_thread()
            raise
        return self._outcome.result()

    def _work(self, work: Callable[[], T], cleans_up: bool) -> None:
        try:
            self._outcome.set_result(work() if cleans_up else self._cancellation.run(work))
        except (Exception, Cancelled) as error:
            self._outcome.set_exception(error)
        self._waker.wake()

    async def _run_callbacks(self) -> None:
        while self._callbacks:
            callback, done = self._callbacks.popleft()
            try:
                if inspect.isawaitable(pending := callback()):
                    await pending
            finally:
                done.set()

    async def _wait_for_thread(self) -> None:
        with self._waker.shield():
            while not self._outcome.done():
                while self._callbacks:
                    self._callbacks.popleft()[1].set()
                with suppress(asyncio.CancelledError):  # the first one is raised again
                    await self._waker.wait()
