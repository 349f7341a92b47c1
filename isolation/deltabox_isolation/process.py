"""A command in a sandbox: how it enters, and the handle that signals it and waits for it.

The launcher starts it and supervises its descendants, because the launcher has the caller's streams
and terminal. native/launcher/entry.c and supervisor.c are the other end of these messages.
"""

import os
from collections import deque
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import trio

# Each acts on all of a command's processes. "cancel" and "stop" differ in the reason reported.
Signal = Literal["pause", "resume", "cancel", "stop"]

# Behind a wrapper, a shell starts the program, so that one which cannot start gives 126 or 127.
_THROUGH_SHELL = ("/bin/sh", "-c", 'exec "$@"', "deltabox")


class Command(NamedTuple):
    """What to run. Each list is a run of NUL-terminated strings."""

    id: str
    notices: bytes  # lines for the launcher to print first
    directory: str  # as commands see it
    argv: bytes
    environment: bytes


class Entry(NamedTuple):
    """How a process enters a sandbox, as data that C can apply without deciding.

    The descriptors belong to the `Sandbox`. Any step that fails must stop the command.

    1. `setns(fd, 0)` for each of `namespaces` in order, then fork, so as to be in the PID
       namespace. The child takes a process group of its own, or `kill(0)` would reach the caller.
    2. `chdir` to the working directory, by path.
    3. Set each of `rlimits`, soft and hard, but never above the present hard limit.
    4. Set `no_new_privs`; empty root's bounding set where allowed, then the other capability sets.
    5. Add a rule to `ruleset` for each of descriptors 0 to 2 that is a regular file or a device,
       with `stream_read` and `stream_write` as it was opened, so that /dev/stdout can be opened
       again. Failure here is harmless. Then `landlock_restrict_self(ruleset, 0)`.
    6. Load `seccomp` with SECCOMP_FILTER_FLAG_SPEC_ALLOW. Kernels before 5.16 otherwise switch on
       speculation mitigations that slow the whole command.
    7. Close all other descriptors, and execute `wrapper` followed by the command.
    """

    namespaces: tuple[int, ...] = ()  # the user namespace first
    ruleset: int | None = None
    stream_read: int = 0  # Landlock access bits
    stream_write: int = 0
    seccomp: bytes = b""  # an array of struct sock_filter
    rlimits: tuple[tuple[int, int], ...] = ()  # (RLIMIT_*, value)
    wrapper: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()  # for `Sandbox.environment`


class Launcher(Protocol):
    """The connection to the launcher that asked for a command."""

    def send(self, *fields: bytes | str | int, fds: Sequence[int] = ()) -> None: ...

    def tell(self, *fields: str) -> bool: ...

    async def drain(self) -> None: ...

    async def receive(self) -> tuple[str, list[bytes], list[int]]: ...


class Process:
    """A running command, with all that it has started."""

    def __init__(
        self, entry: Entry, command: Command, launcher: Launcher, relay: Sequence[int] = ()
    ) -> None:
        """With `relay`, the descriptors of native/launcher/relay.h, it runs at their other end."""
        self._launcher = launcher
        self._unanswered: deque[trio.Event] = deque()
        self._ended = trio.Event()
        wrapper = (*entry.wrapper, *_THROUGH_SHELL) if entry.wrapper else ()
        command = command._replace(argv=os.fsencode("\0".join((*wrapper, ""))) + command.argv)
        fds = [*entry.namespaces, *([] if entry.ruleset is None else [entry.ruleset]), *relay]
        rlimits = b"".join([b"%d\0%d\0" % pair for pair in entry.rlimits])
        # In the order of `enum grant_field`.
        limits = rlimits, entry.seccomp, entry.stream_read, entry.stream_write
        counts = len(fds), len(relay), len(wrapper)
        launcher.send("grant", *command, len(entry.namespaces), *limits, *counts, fds=fds)

    def signal(self, signal: Signal) -> trio.Event:
        """Send a signal. The event is set once it has taken effect, or the command has ended."""
        if self._launcher.tell(signal) and signal in ("pause", "resume"):
            self._unanswered.append(trio.Event())
            return self._unanswered[-1]
        return self._ended

    async def wait(self) -> tuple[int, int]:
        """The exit status, and the launcher's `enum ending`. Raises ConnectionError if it died."""
        try:
            await self._launcher.drain()
            while True:
                kind, fields, _ = await self._launcher.receive()
                if kind != "done":
                    return int(fields[0]), int(fields[1])
                self._unanswered.popleft().set()
        finally:
            for event in (*self._unanswered, self._ended):
                event.set()
