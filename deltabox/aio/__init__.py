"""The SDK for asyncio and trio: the same classes, with every method that does I/O awaitable.

    async with await deltabox.aio.Project().create() as session:
        await session.exec("make format")
        await session.commit()

Signatures and documentation come from the blocking methods. Results and errors are the same types.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
)
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import deltabox
from deltabox.aio._threads import Call
from deltabox.sdk import events
from deltabox.sdk.handle import AnyPath

__all__ = ["Files", "Process", "Project", "ReviewScope", "Session", "projects"]

P = ParamSpec("P")
R = TypeVar("R")
W = TypeVar("W")


def _wrapping(
    method: Callable[Concatenate[Any, P], R], wrap: Callable[[R], W], *, outlives: bool = False
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, W]]:
    """The awaitable form of a method. With `outlives`, `on_output` is called after it returns."""

    @wraps(method)
    async def call(self: _Wrapper[Any], /, *args: P.args, **kwargs: P.kwargs) -> W:
        running: Call[R] = Call()
        if callable(on_output := kwargs.get("on_output")):
            if not outlives:
                kwargs["on_output"] = running.in_task(on_output)
            elif inspect.iscoroutinefunction(on_output):
                raise deltabox.UsageError(
                    "spawn calls on_output from a thread, so it cannot be async",
                    "Run exec in a task of its own.",
                )
        return wrap(await running.run(partial(method, self.blocking, *args, **kwargs)))

    return call


def _awaitable(
    method: Callable[Concatenate[Any, P], R],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    return _wrapping(method, lambda result: result)


def _entered(
    method: Callable[Concatenate[Any, P], AbstractContextManager[None]],
) -> Callable[Concatenate[Any, P], AbstractAsyncContextManager[None]]:
    @asynccontextmanager
    @wraps(method)
    async def enter(
        self: _Wrapper[Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncIterator[None]:
        stack = ExitStack()
        try:
            await Call[None]().run(
                lambda: stack.enter_context(method(self.blocking, *args, **kwargs))
            )
            yield
        finally:
            await Call[None]().run(stack.close, cleans_up=True)

    return enter


class _Wrapper(Generic[R]):
    """Holds the object of the blocking SDK that an async one stands for."""

    def __init__(self, blocking: R) -> None:
        self.blocking = blocking

    def __repr__(self) -> str:
        return f"<async {repr(self.blocking).lstrip('<')}"


class _Scoped(_Wrapper[R]):
    """A wrapper of a context manager."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        blocking: Any = self.blocking
        await Call[None]().run(partial(blocking.__exit__, *details), cleans_up=True)


class Files(_Wrapper[deltabox.Files]):
    """The async form of `deltabox.Files`. `open` returns an ordinary, blocking file."""

    open = _awaitable(deltabox.Files.open)
    read = _awaitable(deltabox.Files.read)
    stat = _awaitable(deltabox.Files.stat)
    list = _awaitable(deltabox.Files.list)
    write = _awaitable(deltabox.Files.write)
    edit = _awaitable(deltabox.Files.edit)
    delete = _awaitable(deltabox.Files.delete)
    mkdir = _awaitable(deltabox.Files.mkdir)
    rename = _awaitable(deltabox.Files.rename)
    upload = _awaitable(deltabox.Files.upload)


class Process(_Scoped[deltabox.Process]):
    """The async form of `deltabox.Process`. Cancelling a `wait` leaves the command running."""

    wait = _awaitable(deltabox.Process.wait)
    write = _awaitable(deltabox.Process.write)
    close_stdin = _awaitable(deltabox.Process.close_stdin)

    @property
    def id(self) -> str:
        return self.blocking.id

    def poll(self) -> deltabox.CommandResult | None:
        return self.blocking.poll()

    def cancel(self) -> None:
        self.blocking.cancel()

    def signal(self, number: int) -> None:
        self.blocking.signal(number)


class ReviewScope(_Scoped[deltabox.ReviewScope]):
    """The async form of `deltabox.ReviewScope`. A cancelled block counts as one that raised."""

    diff = _awaitable(deltabox.ReviewScope.diff)
    keep = _awaitable(deltabox.ReviewScope.keep)
    discard = _awaitable(deltabox.ReviewScope.discard)

    @property
    def checkpoint(self) -> deltabox.Checkpoint:
        return self.blocking.checkpoint


class Session(_Scoped[deltabox.Session]):
    """The async form of `deltabox.Session`, without `attach`, which needs the main thread."""

    status = _awaitable(deltabox.Session.status)
    exec = _awaitable(deltabox.Session.exec)
    spawn = _wrapping(deltabox.Session.spawn, Process, outlives=True)
    detach = _awaitable(deltabox.Session.detach)
    diff = _awaitable(deltabox.Session.diff)
    commit = _awaitable(deltabox.Session.commit)
    land = _awaitable(deltabox.Session.land)
    swarm = _awaitable(deltabox.Session.swarm)
    sync = _awaitable(deltabox.Session.sync)
    resolve = _awaitable(deltabox.Session.resolve)
    abort = _awaitable(deltabox.Session.abort)
    checkpoint = _awaitable(deltabox.Session.checkpoint)
    checkpoints = _awaitable(deltabox.Session.checkpoints)
    drop_checkpoint = _awaitable(deltabox.Session.drop_checkpoint)
    restore = _awaitable(deltabox.Session.restore)
    begin = _wrapping(deltabox.Session.begin, ReviewScope)
    fork = _wrapping(deltabox.Session.fork, lambda forked: Session(forked))
    path = _awaitable(deltabox.Session.path)
    close_path = _awaitable(deltabox.Session.close_path)
    allow = _awaitable(deltabox.Session.allow)
    denials = _awaitable(deltabox.Session.denials)
    cancel = _awaitable(deltabox.Session.cancel)
    pause = _awaitable(deltabox.Session.pause)
    resume = _awaitable(deltabox.Session.resume)
    stop = _awaitable(deltabox.Session.stop)
    history = _awaitable(deltabox.Session.history)

    @property
    def name(self) -> str:
        return self.blocking.name

    @property
    def project(self) -> Project:
        return Project._of(self.blocking.project)

    @property
    def notices(self) -> tuple[str, ...]:
        return self.blocking.notices

    @property
    def files(self) -> Files:
        return Files(self.blocking.files)


class Project(_Wrapper[deltabox.Project]):
    """The async form of `deltabox.Project`."""

    def __init__(
        self, path: AnyPath | None = None, *, state_dir: AnyPath | None = None, actor: str = "sdk"
    ) -> None:
        super().__init__(deltabox.Project(path, state_dir=state_dir, actor=actor))

    create = _wrapping(deltabox.Project.create, Session)
    connect = _wrapping(deltabox.Project.connect, Session)
    sessions = _wrapping(deltabox.Project.sessions, lambda live: [Session(each) for each in live])
    claim = _entered(deltabox.Project.claim)
    log = _awaitable(deltabox.Project.log)
    diff = _awaitable(deltabox.Project.diff)
    undo = _awaitable(deltabox.Project.undo)
    history = _awaitable(deltabox.Project.history)
    gc = _awaitable(deltabox.Project.gc)
    repair = _awaitable(deltabox.Project.repair)
    sessions_left_behind = _awaitable(deltabox.Project.sessions_left_behind)

    @property
    def root(self) -> str:
        return self.blocking.root

    async def follow(
        self, session: str | None = None, *, after: int | None = None
    ) -> AsyncIterator[deltabox.Event]:
        """Every event after an id (default: from the first iteration on), as it happens."""
        paths = self.blocking._paths
        last = await Call[int]().run(partial(events.last_id, paths)) if after is None else after
        while True:
            more = partial(events.next_page, paths, session, last)
            for event in await Call[list[deltabox.Event]]().run(more):
                last = event.id
                yield event

    @classmethod
    def _of(cls, blocking: deltabox.Project) -> Project:
        project = cls.__new__(cls)
        project.blocking = blocking
        return project


async def projects(*, state_dir: AnyPath | None = None, actor: str = "sdk") -> list[Project]:
    """Every project in which this user has started a session, by path."""
    found = partial(deltabox.projects, state_dir=state_dir, actor=actor)
    return [Project._of(each) for each in await Call[list[deltabox.Project]]().run(found)]
