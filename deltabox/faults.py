"""Named points at which a test can crash, fail or pause deltabox.

`DELTABOX_FAULT` holds rules separated by `;`, each `PATTERN[@N]=ACTION`. A rule fires the Nth time
(default: the first) that this process passes a point whose name matches the fnmatch pattern.

    crash          die by SIGKILL
    ENOSPC, ...    raise that OSError
    pause:SOCKET   connect to the unix socket, and wait until the other end closes
    trace:FILE     append the point's name to the file, every time
"""

import errno
import os

_passes: dict[str, int] = {}


def point(name: str) -> None:
    rules = os.environ.get("DELTABOX_FAULT")
    if rules:
        for rule in rules.split(";"):
            _apply(rule, name)


def is_armed() -> bool:
    """Passes are counted for a process, so one that has had rules must take no other work."""
    return bool(os.environ.get("DELTABOX_FAULT"))


def _apply(rule: str, name: str) -> None:
    from fnmatch import fnmatchcase

    where, _, action = rule.partition("=")
    pattern, _, nth = where.partition("@")
    action, _, argument = action.partition(":")
    if not fnmatchcase(name, pattern):
        return
    if action == "trace":
        with open(argument, "a") as trace:
            trace.write(name + "\n")
        return
    _passes[rule] = _passes.get(rule, 0) + 1
    if _passes[rule] != int(nth or 1):
        return
    if action == "crash":
        os.kill(os.getpid(), 9)
    elif action == "pause":
        import socket

        with socket.socket(socket.AF_UNIX) as test:
            test.connect(argument)
            test.recv(1)
    else:
        number = getattr(errno, action)
        raise OSError(number, os.strerror(number))
