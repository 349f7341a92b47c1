"""Run the launcher, and start the processes that belong on the caller's terminal.

A warm worker is no child of the caller's, and has no controlling terminal. It asks the launcher,
which has both, to start these. Any other process starts them itself.
"""

import os
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from deltabox.client import wire
from deltabox.errors import UnavailableError

LAUNCHER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_native", "deltabox")

# The launcher passes these to its worker, and a Python process to its foreground command.
FORWARDED_SIGNALS = (
    *(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP),
    *(signal.SIGUSR1, signal.SIGUSR2),
)

_launcher: socket.socket | None = None


def adopt_launcher(connection: socket.socket) -> None:
    global _launcher
    _launcher = connection


def run_launcher(
    *arguments: str, stdin: socket.socket, stderr: int | None = None, own_session: bool
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            [LAUNCHER, *arguments],
            stdin=stdin.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL if stderr is None else stderr,
            cwd="/",
            start_new_session=own_session,
        )
    except (FileNotFoundError, PermissionError) as error:
        raise UnavailableError(
            f"deltabox's launcher, {LAUNCHER}, cannot be run: {error.strerror}",
            "Install deltabox again. In a checkout, run `make -C native`.",
        ) from None


def start_runner(channel: socket.socket, *, foreground: bool) -> "subprocess.Popen[bytes] | None":
    """Start native/launcher/runner.c on a socket. Returns the child, if it is ours to reap."""
    if foreground and _launcher is not None:
        wire.send(_launcher, "runner", fds=[channel.fileno()])
        return None
    return run_launcher("--internal-run", stdin=channel, own_session=not foreground)


def pass_on_interrupt_at_exit() -> None:
    """At exit, send the caller's shell the Ctrl-C that went to the command alone."""
    if _launcher is None and os.getsid(0) != os.getpid():
        import atexit

        atexit.register(_interrupt_group)


def _interrupt_group() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.killpg(0, signal.SIGINT)


@contextmanager
def pager(argv: Sequence[str], env: Mapping[str, str]) -> Iterator[int]:
    """Yield the descriptor of a pager's input. On leaving, close it and wait for the pager."""
    reading, writing = os.pipe()
    with ExitStack() as running, open(writing, "wb"):
        with open(reading, "rb"):
            running.enter_context(_on_terminal(argv, env, reading))
        yield writing


def run_on_terminal(argv: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a program of the person's, such as an editor, and return its exit status."""
    with _on_terminal(argv, env, 0) as status:
        pass
    return status[0]


@contextmanager
def _on_terminal(argv: Sequence[str], env: Mapping[str, str], stdin: int) -> Iterator[list[int]]:
    """Start a program. On leaving, wait for it, and put its exit status in the list."""
    status: list[int] = []
    process = alive = None
    if _launcher is None:
        process = subprocess.Popen(argv, env=env, stdin=stdin)
    else:
        alive, held = os.pipe()
        wire.send(
            _launcher, "pager", wire.join(argv), wire.join_environment(env), fds=[stdin, held]
        )
        os.close(held)
    # Ctrl-C is the program's, and it must not be left running behind the shell's prompt.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield status
    finally:
        if process is not None:
            status.append(code if (code := process.wait()) >= 0 else 128 - code)
        if alive is not None:
            status.append((os.read(alive, 1) or b"\1")[0])
            os.close(alive)
        signal.signal(signal.SIGINT, interrupt)
