"""Denials: what a failed command was refused, and the line that would allow it."""

import os
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from deltabox.errors import StateError
from deltabox.policy.host import SYSTEM, within, within_any
from deltabox.policy.model import ALLOWED_LATER, Policy
from deltabox.state.files import load_json, names_in, save_json
from deltabox.state.layout import SessionPaths

MAX_SHOWN = 5  # of each kind
_FLAGS = {"read": "--allow-read", "hosts": "--allow-host"}


class Denial(NamedTuple):
    """Something that was refused. `allow` with `value` as its `option` allows it, if any can."""

    message: str
    option: str | None = None
    value: str | None = None

    def line(self, session: str) -> str:
        if self.option is None or self.value is None:
            return self.message
        flag = _FLAGS[self.option]
        words = [f"{flag}={self.value}"] if self.value.startswith("-") else [flag, self.value]
        return f"{self.message}; to allow it: deltabox policy allow {shlex.join([session, *words])}"


def record_hidden(session: SessionPaths, path: bytes, *, by_policy: bool) -> None:
    """Record when a hidden path was last asked for. Asking again takes no more space."""
    import hashlib

    record = {"path": os.fsdecode(path), "time": time.time(), "by_policy": by_policy}
    with suppress(OSError):  # an explanation is not worth failing a lookup for
        with suppress(FileExistsError):
            os.mkdir(session.file("denials"), 0o700)
        save_json(session.file("denials", hashlib.sha256(path).hexdigest()[:32]), record)


def explain(
    session: SessionPaths,
    policy: Policy,
    since: float,
    *,
    command: Sequence[str] = (),
    environ: Mapping[str, str] = os.environ,
    owner: str | None = None,
    links: Mapping[str, str] | None = None,
) -> list[str]:
    """Lines for a person, about what was refused after the time `since`.

    Commands that run side by side in a session share their denials. `owner` is the session to
    widen, if this one is its throw-away fork. `links` lead out of the project, each to a path.
    """
    kinds = {
        "hidden paths": _hidden(session, since),
        "refused hosts": _hosts(session, since),
        "programs": _program(session, policy, () if policy.image else command, environ),
        "links": (
            Denial(f"{link} leads out of the project, where the session cannot read", "read", path)
            for link, path in (links or {}).items()
            if not _is_readable(os.path.realpath(path), policy)
        ),
    }
    lines = []
    for what, denials in kinds.items():
        found = [denial.line(owner or session.name) for denial in _unmet(denials, policy)]
        more = len(found) - MAX_SHOWN
        lines += [*found[:MAX_SHOWN], f"and {more} more {what}"] if more > 0 else found
    return lines


def outstanding(session: SessionPaths, policy: Policy) -> list[Denial]:
    """The paths and hosts that the session was ever refused, but for those allowed since."""
    return _unmet([*_hidden(session, 0), *_hosts(session, 0)], policy)


def _unmet(denials: Iterable[Denial], policy: Policy) -> list[Denial]:
    allowed = {origin.value for origin in policy.origins if origin.source == ALLOWED_LATER}
    return [denial for denial in dict.fromkeys(denials) if denial.value not in allowed]


def _hidden(session: SessionPaths, since: float) -> Iterator[Denial]:
    records = []
    for name in names_in(session.file("denials")):
        with suppress(FileNotFoundError, StateError):
            records.append(load_json(session.file("denials", name)))
    for record in sorted(records, key=lambda record: record["time"]):
        path = record["path"]
        if record["time"] < since:
            continue
        if record["by_policy"]:
            yield Denial(f"the command asked for {path}, which filesystem.deny hides")
        else:
            message = f"the command asked for {path}, a secret that git does not track"
            yield Denial(message, "read", os.path.join(session.project.root, path))


def _hosts(session: SessionPaths, since: float) -> Iterator[Denial]:
    from deltabox.policy.confinement import sandbox_directory
    from deltabox_isolation.network.traffic import Traffic

    for visit in Traffic(sandbox_directory(session)).refused_since(since):
        refusal = f"the command asked for {_endpoint(visit.host, visit.port)}"
        if visit.reason == "denied":
            yield Denial(f"{refusal}, which network.deny refuses")
        elif visit.address:
            rule = _endpoint(visit.address, visit.port)
            yield Denial(f"{refusal}, which leads to a private address", "hosts", rule)
        else:
            rule = visit.host if visit.port in (80, 443) else _endpoint(visit.host, visit.port)
            yield Denial(f"{refusal}, which is not listed", "hosts", rule)


def _endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _program(
    session: SessionPaths, policy: Policy, command: Sequence[str], environ: Mapping[str, str]
) -> Iterator[Denial]:
    """Name a program that the session cannot read. Inside, it is merely 'not found'."""
    import shutil

    found = shutil.which(command[0], path=environ.get("PATH", "")) if command else None
    if found and os.path.isabs(found):
        real = os.path.realpath(found)
        if not within(real, session.project.root) and not _is_readable(real, policy):
            yield Denial("the session cannot read the program", "read", real)


def _is_readable(real: str, policy: Policy) -> bool:
    listed = map(os.path.realpath, (*policy.toolchains, *policy.read, *policy.write))
    in_home = policy.real_home not in (None, "/") and within(real, str(policy.real_home))
    return within_any(real, (*listed, "/dev", "/proc", *(() if in_home else SYSTEM)))
