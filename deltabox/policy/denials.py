"""Denials: what a failed command was refused, and the flag that would allow it."""

import os
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from deltabox.errors import StateError
from deltabox.policy.host import SYSTEM, within, within_any
from deltabox.policy.model import Policy
from deltabox.state.files import load_json, names_in, save_json
from deltabox.state.layout import SessionPaths

MAX_SHOWN = 5  # of each kind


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
) -> list[str]:
    """Lines for a person, about what was refused after the time `since`.

    Commands that run side by side in a session share their denials.
    """
    lines = [
        *_some(list(_hidden(session, since)), "hidden paths"),
        *_some(list(dict.fromkeys(_hosts(session, since))), "refused hosts"),
        *_program(session, policy, command, environ),
    ]
    if any("--" in line for line in lines):
        lines.append("a policy is fixed when a session starts, so give such flags to a new one")
    return lines


def _some(lines: list[str], what: str) -> list[str]:
    more = len(lines) - MAX_SHOWN
    return [*lines[:MAX_SHOWN], f"and {more} more {what}"] if more > 0 else lines


def _hidden(session: SessionPaths, since: float) -> Iterator[str]:
    records = []
    for name in names_in(session.file("denials")):
        with suppress(FileNotFoundError, StateError):
            records.append(load_json(session.file("denials", name)))
    for record in sorted(records, key=lambda record: record["time"]):
        path = record["path"]
        if record["time"] < since:
            continue
        if record["by_policy"]:
            yield f"the command asked for {path}, which filesystem.deny hides"
        else:
            flag = shlex.join(["--allow-read", os.path.join(session.project.root, path)])
            yield f"the command asked for {path}, a secret that git does not track; {flag} shows it"


def _hosts(session: SessionPaths, since: float) -> Iterator[str]:
    from deltabox.policy.confinement import sandbox_directory
    from deltabox_isolation.network.traffic import Traffic

    for visit in Traffic(sandbox_directory(session)).refused_since(since):
        refusal = f"the command asked for {_endpoint(visit.host, visit.port)}"
        if visit.reason == "denied":
            yield f"{refusal}, which network.deny refuses"
        elif visit.address:
            flag = shlex.join(["--allow-host", _endpoint(visit.address, visit.port)])
            yield f"{refusal}, which leads to a private address; {flag} allows it"
        else:
            rule = visit.host if visit.port in (80, 443) else _endpoint(visit.host, visit.port)
            yield f"{refusal}, which is not listed; --allow-host {shlex.quote(rule)} allows it"


def _endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _program(
    session: SessionPaths, policy: Policy, command: Sequence[str], environ: Mapping[str, str]
) -> Iterator[str]:
    """Name a program that the session cannot read. Inside, it is merely 'not found'."""
    import shutil

    found = shutil.which(command[0], path=environ.get("PATH", "")) if command else None
    if found and os.path.isabs(found):
        real = os.path.realpath(found)
        listed = map(os.path.realpath, (*policy.toolchains, *policy.read, *policy.write))
        in_home = policy.real_home not in (None, "/") and within(real, str(policy.real_home))
        if not within_any(real, (session.project.root, *listed, *(() if in_home else SYSTEM))):
            yield f"the session cannot read the program; --allow-read {shlex.quote(real)} allows it"
