"""Start and instruct a sandbox's PID 1, which is native/init/main.c."""

import contextlib
import enum
import errno
import os
import select
import signal
import socket
import struct
import sys
from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from deltabox_isolation import system
from deltabox_isolation.confinement import Confinement
from deltabox_isolation.errors import FuseUnavailableError, IsolationError
from deltabox_isolation.layout import Layout, lay_out
from deltabox_isolation.linux import ruleset, syscalls
from deltabox_isolation.linux.fuse import GET_DEVICE
from deltabox_isolation.linux.mounts import render_steps, render_tree

assert sys.platform == "linux"

PROGRAM = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_native", "init")

_ANSWER = struct.Struct("=iii")
_CONTROL_BYTES = socket.CMSG_SPACE(8 * array("i").itemsize)
_SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
# How long `close` waits to reap the init. Its exit waits in turn for the session's commands to be
# reaped by their own parents, which are not ours to hurry.
_REAP_PATIENCE_MS = 50


class NamespacesRefusedError(IsolationError):
    """This host gives us no usable namespaces. A sandbox can do without."""


class _Stage(enum.IntEnum):
    CREATING = 1
    CLAIMING = 2
    OPENING_FUSE = 3
    MOUNTING_FUSE = 4
    PLACING = 5
    BUILDING = 6
    HANDING_OVER = 7


Adjust = Callable[[Layout], Layout]


class Plan(NamedTuple):
    paths: list[str]  # of each step
    request: bytes  # to build the root


class Init:
    """A running init, and the channel to it.

    Call `handles` first. Each `ask_` is followed by the call that takes its answer.
    Those calls block until the init has answered, which makes this object readable.
    """

    def __init__(self, confinement: Confinement, abi: int, adjust: Adjust | None = None) -> None:
        self.pidfd = -1  # until its first answer
        self._paths = ["/"]
        arguments = ["deltabox-init", "host" if confinement.network.mode == "open" else "own"]
        if wanted := confinement.fuse:
            arguments += [wanted.mountpoint, ",".join(wanted.options)]
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(True)
        try:
            with theirs:
                theirs.setblocking(True)
                starter = _spawn(arguments, theirs)
            try:
                self._paths, self._plan = plan(confinement, abi, adjust)  # while it starts
            finally:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(starter, 0)  # it exits as soon as it has made the init our child
        except BaseException:
            self.close()
            raise

    def fileno(self) -> int:
        """The channel, which is readable when the init has answered or ended."""
        return self._channel.fileno()

    def handles(self) -> list[int]:
        """The namespaces, then the FUSE connection if one was asked for. The caller closes them."""
        return self._answer()

    def ask_to_build(self) -> None:
        self._ask(self._plan)

    def built(self) -> int | None:
        """The Landlock ruleset, if any. It does not come until the FUSE mount is being served."""
        return next(iter(self._answer()), None)

    def ask_for_socket(self, family: int) -> None:
        self._ask(_request(("socket", family)))

    def new_socket(self) -> socket.socket:
        """A TCP socket of the session's network. Raises OSError as making one here would."""
        return socket.socket(fileno=self._answer()[0])

    def ask_to_open(self, directory: str) -> None:
        self._ask(_request(("open", directory)))

    def opened(self) -> int:
        """An O_PATH descriptor of a directory in the sandbox."""
        return self._answer()[0]

    def close(self) -> None:
        """End the init, which kills every process in the sandbox."""
        with self._channel:
            if self.pidfd < 0:  # its first answer, which holds that, is unread
                with contextlib.suppress(IsolationError, OSError):
                    self._channel.shutdown(socket.SHUT_WR)
                    _close_all(self._answer())
        if self.pidfd >= 0:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                syscalls.syscall("pidfd_send_signal", self.pidfd, signal.SIGKILL, None, 0)
                ended = select.poll()
                ended.register(self.pidfd)
                ended.poll(_REAP_PATIENCE_MS)
                os.waitid(syscalls.P_PIDFD, self.pidfd, os.WEXITED | os.WNOHANG)
            os.close(self.pidfd)

    def _ask(self, request: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # the lack of an answer will tell
            self._channel.sendall(request, socket.MSG_NOSIGNAL)

    def _answer(self) -> list[int]:
        try:
            data, control, flags, _ = self._channel.recvmsg(
                _ANSWER.size, _CONTROL_BYTES, socket.MSG_CMSG_CLOEXEC
            )
        except ConnectionError:
            data, control, flags = b"", [], 0
        fds = [fd for _, _, packed in control for fd in array("i", packed)]
        if fds and self.pidfd < 0:
            self.pidfd = fds.pop(0)
        try:
            if flags & socket.MSG_CTRUNC:
                raise IsolationError("too many open files", "Raise the limit with `ulimit -n`.")
            if not data:
                raise IsolationError("the sandbox's init has ended", "Run the command again.")
            stage, step, code = _ANSWER.unpack(data)
            if stage:
                raise _failure(_Stage(stage), code, self._paths[step])
        except BaseException:
            _close_all(fds)
            raise
        return fds


def build_another_root(plan: Plan, user: int, first_root: int) -> list[int]:
    """A new mount namespace in a running init's user namespace, then its ruleset, if any."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            for end in (ours, theirs):
                end.setblocking(True)
            builder = _spawn(["deltabox-init", "beside"], theirs, (user, first_root))
        try:
            with contextlib.suppress(ConnectionError):  # the answer will tell
                ours.sendall(plan.request, socket.MSG_NOSIGNAL)
            data, fds, _, _ = socket.recv_fds(ours, _ANSWER.size, 2, socket.MSG_CMSG_CLOEXEC)
        finally:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(builder, 0)
    stage, step, code = _ANSWER.unpack(data) if data else (_Stage.BUILDING, 0, errno.EPIPE)
    if stage:
        _close_all(fds)
        raise _failure(_Stage(stage), code, plan.paths[step])
    return fds


def _spawn(arguments: list[str], channel: socket.socket, as_output: Sequence[int] = ()) -> int:
    """Start the program. `as_output` become its descriptors 1 and 2, as it prints nothing."""
    streams = [
        (os.POSIX_SPAWN_DUP2, channel.fileno(), 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
        (os.POSIX_SPAWN_DUP2, 1, 2),
        *((os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(as_output, 1)),
    ]
    try:
        return os.posix_spawn(PROGRAM, arguments, {}, file_actions=streams)
    except OSError as error:
        if error.errno in _SHORTAGES:
            raise _failure(_Stage.CREATING, error.errno, "") from None
        raise IsolationError(
            f"deltabox's init, {PROGRAM}, cannot be run: {error.strerror}",
            "Install deltabox again. In a checkout, run `make -C native`.",
        ) from None


def plan(
    confinement: Confinement, abi: int, adjust: Adjust | None, kept: Collection[str] = ()
) -> Plan:
    """How to build a root. What is at the `kept` paths is taken over from the first root."""
    layout = lay_out(confinement, system.LINUX_READ, system.linux_secrets())
    layout = adjust(layout) if adjust else layout
    memory = confinement.limits.max_memory_bytes
    operations = render_tree(layout, as_root=os.geteuid() == 0, shm_bytes=memory)
    steps = render_steps(operations)
    words: list[str | int] = ["build", len(steps)]
    for path, step in steps.items():
        words += step._replace(kind="kept", source=path) if path in kept else step
    if abi:
        # Each command is a Landlock domain of its own, so a scope also parts it from the session's
        # other commands. Scopes are therefore used only where no namespace does their work.
        scopes = ruleset.SCOPE_ABSTRACT_UNIX_SOCKET if confinement.network.mode == "open" else 0
        words += ruleset.handled_rights(abi), ruleset.known_scopes(abi, scopes), ruleset.FILE_RIGHTS
        for rule in ruleset.rules_for_tree(operations, layout):
            words += rule
    return Plan(list(steps), _request(words))


def _request(words: Iterable[str | int]) -> bytes:
    body = os.fsencode("".join([f"{w}\0" if isinstance(w, str) else f"{w:d}\0" for w in words]))
    return struct.pack("=I", len(body)) + body


def _failure(stage: _Stage, code: int, path: str) -> Exception:
    cause = os.strerror(code)
    match stage:
        case _Stage.CREATING | _Stage.CLAIMING if code in _SHORTAGES:
            # A passing shortage must not give a session the weaker sandbox.
            return IsolationError(
                f"cannot start the sandbox: {cause}",
                "This host is short of processes, memory or descriptors. Free some, and try again.",
            )
        case _Stage.CREATING | _Stage.CLAIMING:
            what = "cannot create them" if stage == _Stage.CREATING else "they come with no rights"
            limit = "the limit on their number is reached"
            return NamespacesRefusedError(f"{what}: {limit if code == errno.ENOSPC else cause}")
        case _Stage.OPENING_FUSE:
            return FuseUnavailableError(f"cannot open /dev/fuse: {cause}", GET_DEVICE)
        case _Stage.MOUNTING_FUSE:
            return FuseUnavailableError(f"cannot mount FUSE: {cause}", GET_DEVICE)
        case _Stage.PLACING if code == errno.ESTALE:
            return IsolationError(f"{path!r} changed while the sandbox was built", "Try again.")
        case _Stage.PLACING:
            return IsolationError(
                f"cannot put {path!r} into the sandbox: {cause}",
                "Check that path, or take it out of the policy. `deltabox doctor` tests this host.",
            )
        case _Stage.HANDING_OVER:
            return OSError(code, cause)
    return IsolationError(
        f"cannot build the sandbox: {cause}", "`deltabox doctor` tests this host."
    )


def _close_all(fds: Iterable[int]) -> None:
    for fd in fds:
        os.close(fd)
