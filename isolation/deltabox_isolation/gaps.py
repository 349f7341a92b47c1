"""A host's gaps and facilities. Their ids appear in policies and JSON, and never change."""

from collections.abc import Iterable
from typing import NamedTuple

from deltabox_isolation.errors import IsolationError

PROTECTIONS = {
    "namespaces": "the view has the project's own path, and /tmp and the process list are private",
    "landlock": "Landlock checks file access, as well as the mount tree",
    "seccomp": "dangerous system calls, and typing into the terminal, are refused",
    "metadata": "modes, times and xattrs of files outside the view cannot be changed",
    "truncate": "files outside the view cannot be truncated",
    "signals": "processes outside the session cannot be signalled",
    "unix-sockets": "the host's unix sockets cannot be reached by path",
    "abstract-sockets": "the host's abstract unix sockets cannot be reached",
    "shared-memory": "shared memory is private to the session",
    "terminals": "the user's other terminals cannot be opened",
    "loopback": "a session with a restricted network has a loopback of its own",
    "network-addresses": "the allowlist holds for every address, not only by port",
    "process-limit": "max_processes is enforced",
    "memory-limit": "max_memory_bytes is enforced, for each process",
    "cpu-limit": "a container's --cpus is enforced",
    "total-memory-limit": "a container's --memory is enforced",
    "unprivileged": "a container has no power over the kernel that it shares with the host",
}


class Gap(NamedTuple):
    """A protection that this host cannot give to this session."""

    id: str  # a key of PROTECTIONS
    message: str  # what a command can do, or cannot, as a result
    remedy: str  # how to get the protection


def refuse_required(gaps: Iterable[Gap], require: Iterable[str]) -> None:
    """Raise if a required protection is among the gaps, or is not one that we know."""
    required = set(require)
    if unknown := sorted(required - PROTECTIONS.keys()):
        raise IsolationError(
            f"the policy requires an unknown protection: {', '.join(map(repr, unknown))}",
            f"Choose from: {', '.join(PROTECTIONS)}.",
        )
    if fatal := [gap for gap in gaps if gap.id in required]:
        lacking = "; ".join(f"{gap.id} ({gap.message})" for gap in fatal)
        raise IsolationError(
            f"the policy requires what this host lacks: {lacking}",
            " ".join(dict.fromkeys(gap.remedy for gap in fatal)),
        )


class Facility(NamedTuple):
    """The result of trying something that deltabox needs from the host."""

    id: str  # "namespaces", "fuse", "landlock", "seccomp"; on macOS "seatbelt"
    available: bool
    detail: str  # what was found, or what went wrong
    remedy: str | None = None  # how to get it, if it is missing or old

    def to_json(self) -> dict[str, object]:
        return self._asdict()


class Fix(NamedTuple):
    """A system file that gives a host a facility. Only root can apply it."""

    cause: str  # a sentence on why the facility is missing
    path: str
    content: str
    load: tuple[str, ...]  # a command that reads the content, and makes it hold at once
