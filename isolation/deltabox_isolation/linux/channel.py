"""Messages between a helper and its sandbox's init: a word or two, and descriptors."""

import marshal
import os
import socket
from collections.abc import Sequence

from deltabox_isolation.errors import FuseUnavailableError, IsolationError

_MAX_BYTES = 65536
MAX_DESCRIPTORS = 250  # the kernel takes 253 in a message


class NamespacesRefusedError(IsolationError):
    """This host gives us no usable namespaces. A sandbox can do without."""


_ERRORS = {
    kind.__name__: kind for kind in (IsolationError, FuseUnavailableError, NamespacesRefusedError)
}


def send(channel: socket.socket, fds: Sequence[int]) -> None:
    socket.send_fds(channel, [marshal.dumps(None)], fds)


def send_error(channel: socket.socket, error: IsolationError) -> None:
    channel.send(marshal.dumps((type(error).__name__, error.message, error.hint)))


def receive(channel: socket.socket) -> list[int]:
    """The descriptors of the next message. Raises the error that was sent instead, if any."""
    try:
        data, fds, flags, _ = socket.recv_fds(channel, _MAX_BYTES, MAX_DESCRIPTORS)
    except ConnectionError:
        data, fds, flags = b"", [], 0
    for fd in fds:
        os.set_inheritable(fd, False)
    if flags & socket.MSG_CTRUNC:
        for fd in fds:
            os.close(fd)
        raise IsolationError("too many open files", "Raise the limit with `ulimit -n`.")
    if not data:
        raise IsolationError("the sandbox's init has ended", "Run the command again.")
    if error := marshal.loads(data):
        kind, message, hint = error
        raise _ERRORS[kind](message, hint)
    return fds
