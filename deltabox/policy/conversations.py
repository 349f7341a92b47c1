"""Agents' conversations: each session has its own, and they follow its work out when that lands.

Agents file a conversation under their working directory. Where each view has a path of its own,
that keeps sessions apart. Where all have the project's, a directory of the session's name is bound
over the agent's.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from deltabox.errors import StateError
from deltabox.policy.home import home_directory, home_seen_at
from deltabox.policy.home_writer import PrivateHome
from deltabox.policy.host import read_regular, within
from deltabox.policy.login_format import parsed
from deltabox.policy.model import Policy
from deltabox.policy.profiles import PROFILES, Profile
from deltabox.state.files import load_json, save_json
from deltabox.state.layout import SessionPaths
from deltabox_fs.git.directories import git_dirs
from deltabox_isolation.confinement import Bind

MAX_TRANSCRIPT_BYTES = 256 << 20
MAX_FILES = 10_000  # looked at, among transcripts and in memory
_MAX_MEMORY_BYTES = 1 << 20
_LONGEST_NAME = 200


def directory(session: SessionPaths) -> str:
    """It goes by the session's name, so that each `default` goes on where the last one ended."""
    return session.project.file("conversations", session.name)


def binds(session: SessionPaths, policy: Policy) -> list[Bind]:
    home, found = home_directory(session.project, policy), []
    for path in (path for name in policy.profiles for path in PROFILES[name].conversations):
        os.makedirs(own := _own(session, path), 0o700, exist_ok=True)
        PrivateHome(home).make_directory(path)
        found.append(
            Bind(own, f"{home_seen_at(session.project, policy)}/{path}", only_with_own_root=True)
        )
    return found


def _own(session: SessionPaths, path: str) -> str:
    return os.path.join(directory(session), path.lstrip(".").replace("/", "-"))


class Place(NamedTuple):
    """How a session's commands run."""

    seen: str  # the project's path, as they see it
    bound: bool  # whether `binds` took effect


def note_place(session: SessionPaths, place: Place) -> None:
    os.makedirs(directory(session), 0o700, exist_ok=True)
    save_json(os.path.join(directory(session), "place.json"), place._asdict())


def _store(
    session: SessionPaths, policy: Policy, path: str, bound: bool
) -> tuple[PrivateHome, str]:
    """Where the host has an agent's directory `path`: a tree, and a prefix in that."""
    if bound:
        return PrivateHome(_own(session, path)), ""
    return PrivateHome(home_directory(session.project, policy)), f"{path}/"


def bring_memory(
    session: SessionPaths, policy: Policy, place: Place, environ: Mapping[str, str]
) -> None:
    """Copy in the files of the person's project memory that are newer than the session's."""
    root = session.project.root
    dirs = git_dirs(os.fsencode(root))  # the work trees of a repository share one memory
    main = os.fsdecode(dirs.common).removesuffix("/.git") if dirs else root
    for profile in (PROFILES[name] for name in policy.profiles if PROFILES[name].memory):
        path = profile.conversations[0]
        real = f"{profile.real_path(path, environ)}/{_folder(profile, main)}/{profile.memory}"
        store, prefix = _store(session, policy, path, place.bound)
        for name, status in PrivateHome(os.path.realpath(real)).files("", MAX_FILES):
            for key in {place.seen, main}:
                copy = f"{prefix}{_folder(profile, key)}/{profile.memory}/{name}"
                if (store.modified(copy) or 0) < status.st_mtime_ns:
                    data = read_regular(f"{real}/{name}", _MAX_MEMORY_BYTES)
                    store.write(copy, data or b"", 0o600)


def carry_out(
    session: SessionPaths, policy: Policy, environ: Mapping[str, str] = os.environ
) -> None:
    """Put the session's conversations where their agents look for them outside.

    No file is replaced, unless this wrote it and it has not been continued since.
    """
    seen, bound = Place(**load_json(os.path.join(directory(session), "place.json")))
    record = os.path.join(directory(session), "carried.json")
    carried: dict[str, Any] = {}
    with suppress(FileNotFoundError, StateError):
        carried = load_json(record)
    before = dict(carried)
    for profile in (PROFILES[name] for name in policy.profiles if PROFILES[name].transcripts):
        store, prefix = _store(session, policy, profile.conversations[0], bound)
        real = profile.real_path(profile.conversations[0], environ)
        for name, status in _transcripts(profile, store, prefix):
            key, stamp = f"{real}:{name}", [status.st_size, status.st_mtime_ns]
            last_stamp, digest = carried.get(key, (None, None))
            data = stamp != last_stamp and store.read(prefix + name, MAX_TRANSCRIPT_BYTES)
            cwd, text = _for_outside(profile, data or b"", seen, session.project.root)
            if cwd is not None:
                by_cwd = f"{_folder(profile, cwd)}/{os.path.basename(name)}"
                target = f"{real}/{by_cwd if profile.folder else name}"
                if _put(target, text, digest, status.st_mtime_ns):
                    carried[key] = stamp, hashlib.sha256(text).hexdigest()
    if carried != before:
        save_json(record, carried)


def _transcripts(
    profile: Profile, store: PrivateHome, prefix: str
) -> Iterator[tuple[str, os.stat_result]]:
    assert profile.transcripts
    for name, status in store.files(prefix.rstrip("/"), MAX_FILES):
        if re.fullmatch(profile.transcripts.names, name) and status.st_size <= MAX_TRANSCRIPT_BYTES:
            yield name, status


def _for_outside(profile: Profile, data: bytes, seen: str, root: str) -> tuple[str | None, bytes]:
    """A transcript's directory outside, if it is this session's, and the lines that may go."""
    assert profile.transcripts
    _, types, dropped = profile.transcripts
    inner, outer = (json.dumps(path, ensure_ascii=False)[1:-1] for path in (seen, root))
    cwd, lines = None, []
    for line in data.decode(errors="replace").split("\n"):
        moved = parsed(line.replace(inner, outer)) or {}
        payload = _payload(moved)
        if cwd is None and isinstance(payload.get("cwd"), str):
            cwd, was = os.path.normpath(payload["cwd"]), _payload(parsed(line) or {}).get("cwd")
            if not (within(cwd, root) and within(str(was), seen)):
                return None, b""
        if moved.get("type") in types and payload.get("type") not in dropped:
            for name in dropped:
                payload.pop(name, None)
            lines.append(json.dumps(moved, separators=(",", ":")) + "\n")
    return cwd, "".join(lines).encode()


def _payload(line: dict[str, Any]) -> dict[str, Any]:
    payload = line.get("payload")
    return payload if isinstance(payload, dict) else line


def _put(target: str, text: bytes, ours: str | None, mtime_ns: int) -> bool:
    if os.path.lexists(target):
        present = read_regular(target, MAX_TRANSCRIPT_BYTES * 6) or b""
        if hashlib.sha256(present).hexdigest() != ours:
            return False
    os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
    temporary = f"{target}.deltabox"
    with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(text)
    mtime_ns = min(mtime_ns, os.stat(temporary).st_mtime_ns)  # agents continue the newest
    os.utime(temporary, ns=(mtime_ns, mtime_ns))
    os.rename(temporary, target)
    return True


def _folder(profile: Profile, cwd: str) -> str:
    """The name under which an agent files a directory's conversations."""
    if profile.folder == "pi":
        return f"--{re.sub(r'[/:]', '-', cwd[1:].replace(chr(92), '-'))}--"
    units = memoryview(cwd.encode("utf-16", "replace")[2:]).cast("H")  # as JavaScript counts
    name = re.sub("[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _LONGEST_NAME:
        return name
    number, digits = 0, ""
    for unit in units:
        number = (number * 31 + unit) & 0xFFFFFFFF
    number = min(number, (1 << 32) - number)
    while number:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_NAME]}-{digits}"
