"""The programs that a helper itself runs in a session: the browser, and the engine of --docker.

They are confined and paused as commands are, but are not in the history, and keep no session busy.
"""

import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import trio

from deltabox.client import command, wire
from deltabox.errors import UnavailableError
from deltabox.helper.commands import CommandTable, Peer
from deltabox.helper.live_session import LiveSession
from deltabox_isolation.process import Command, Process

START_SECONDS = 120
_KEPT_BYTES = 64 << 10
_SHOWN_LINES = 4


class Service(NamedTuple):
    name: str  # the flag that asks for it
    argv: Sequence[str]
    ready: bytes  # what it prints once it can be used
    hint: str


_DOCKERD = r"""
    command -v dockerd >/dev/null || { echo 'the image has no dockerd'; exit 1; }
    exec sudo sh -c '
        rm -f /var/run/docker.pid /var/run/docker/containerd/containerd.pid
        # With cgroups v2, only a group with no process of its own can give limits to others.
        if cd /sys/fs/cgroup && [ -f cgroup.controllers ] && mkdir -p commands; then
            for pid in $(cat cgroup.procs); do echo $pid > commands/cgroup.procs; done
            for each in $(cat cgroup.controllers); do echo +$each > cgroup.subtree_control; done
        fi 2>/dev/null
        cd /; mount --make-rshared / 2>/dev/null
        exec dockerd --group $0' "$(id -g)"
"""
_DOCKER = Service(
    "--docker",
    ("/bin/sh", "-c", _DOCKERD),
    b"API listen on",
    "Use `--image default`, or an image with Docker, on an engine that can nest containers.",
)


class Services:
    def __init__(self, live: LiveSession, commands: CommandTable, nursery: trio.Nursery) -> None:
        self._live, self._commands, self._nursery = live, commands, nursery
        self.stopped = [_DOCKER] * live.policy.docker  # those for `start` to start
        self._starting = trio.Lock()

    async def start(self, *, must: bool) -> None:
        """Start those that are not running. Unless they `must`, a failure stops no command."""
        async with self._starting:
            while self.stopped:
                try:
                    await self._nursery.start(self._run, self.stopped.pop())
                except UnavailableError as error:
                    if must:
                        raise
                    self._live.notices += error.message.splitlines()

    @asynccontextmanager
    async def spawned(
        self, argv: Sequence[str], *, errors: bool = True
    ) -> AsyncIterator[trio.SocketStream]:
        """Run a program until the block ends. The stream is its input and output."""
        (helper, client), (ours, theirs) = socket.socketpair(), socket.socketpair()
        granted = Command("", b"", "/", wire.join(argv), self._commands.plain_environment())

        def launch() -> None:
            with client, theirs, open(os.devnull, "wb") as nowhere:
                grant, own = wire.receive(client), theirs.fileno()
                fds = [own, own, own if errors else nowhere.fileno(), client.fileno()]
                run = wire.Message("run", [b"background", b"0"], fds)
                try:
                    started = command.Command(run, grant, None)
                finally:
                    wire.close_all(grant.fds)
            started.wait()

        async def follow(process: Process) -> None:
            self._commands.services.add(process)
            try:
                with helper, suppress(ConnectionError):
                    await process.wait()
            finally:
                self._commands.services.discard(process)

        async def launch_aside() -> None:
            with suppress(OSError):
                await trio.to_thread.run_sync(launch, abandon_on_cancel=True)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(follow, process := self._live.sandbox.spawn(granted, Peer(helper)))
            nursery.start_soon(launch_aside)
            async with trio.SocketStream(trio.socket.from_stdlib_socket(ours)) as stream:
                yield stream
            process.signal("cancel")

    async def _run(self, service: Service, task_status: trio.TaskStatus[None]) -> None:
        """Start a service, and follow it until it ends. Raises if it never gets ready."""
        said = b""
        async with self.spawned(service.argv) as output:
            with trio.move_on_after(START_SECONDS), suppress(trio.BrokenResourceError):
                while service.ready not in said and (more := await output.receive_some()):
                    said = said[-_KEPT_BYTES:] + more
            if service.ready in said:
                task_status.started()
                with suppress(trio.BrokenResourceError):
                    async for _ in output:
                        pass
                return self.stopped.append(service)
        lines = said.decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:]
        cause = "\n".join(line[:400] for line in lines) or f"no answer in {START_SECONDS} s"
        raise UnavailableError(f"{service.name} cannot start: {cause}", service.hint)
