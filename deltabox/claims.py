"""Path claims: advisory locks on glob patterns, for loops that would rather wait than merge.

A pattern starts at the project's top. `*`, `?` and `[...]` stay within a name; `**` crosses names.

A claim is a file in the project's `claims/`, on which its process holds a lock. The kernel drops
that lock when the process dies, so a claim whose file can be locked has lapsed. A lock on the
directory makes looking and claiming one step. No other lock is taken under it.
"""

import fcntl
import json
import math
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from deltabox import faults
from deltabox.errors import BusyError, UsageError
from deltabox.state.layout import ProjectPaths

MAX_PATTERNS = 256
MAX_PATTERN_LENGTH = 512

_TOKEN = re.compile(r"\[!?\]?[^\]]*\]|.", re.DOTALL)


def split_patterns(text: str) -> list[str]:
    """The patterns in `src/**,docs/**`."""
    if "{" in text:
        raise UsageError(
            f"'{text}' has braces, which a claim does not expand", "List each pattern: a/**,b/**."
        )
    patterns = [part.strip() for part in text.split(",") if part.strip()]
    if not patterns:
        raise UsageError("there is no path to claim", "Give patterns such as 'src/**,docs/**'.")
    return patterns


def normalised(pattern: str, root: str) -> str:
    """A pattern relative to the project. One that names a directory covers all below it."""
    relative = pattern[len(root) :].lstrip("/") if f"{pattern}/".startswith(f"{root}/") else pattern
    parts = [part for part in relative.split("/") if part not in ("", ".")]
    if not pattern or relative.startswith(("/", "!")) or ".." in parts or "\0" in pattern:
        raise UsageError(
            f"cannot claim '{pattern}'", "Name paths from the project's top, such as 'src/**'."
        )
    if len(relative) > MAX_PATTERN_LENGTH:
        raise UsageError(
            f"a claim's pattern is longer than {MAX_PATTERN_LENGTH} characters",
            "Claim a directory above it.",
        )
    path = os.path.join(root, *parts)
    is_directory = pattern.endswith("/") or os.path.isdir(path)
    if is_directory or ("." not in parts[-1] and not os.path.isfile(path)):
        parts += [] if parts[-1:] == ["**"] else ["**"]
    return "/".join(parts)


def overlap(first: str, second: str) -> bool:
    """Whether some path matches both. Two `[...]` in one place are taken to share a character."""
    if sys.platform == "darwin":
        first, second = first.lower(), second.lower()
    return _meet(first.split("/"), second.split("/"), "**", _names_meet)


def _names_meet(first: str, second: str) -> bool:
    return first == second or _meet(
        _TOKEN.findall(first), _TOKEN.findall(second), "*", _characters_meet
    )


def _characters_meet(first: str, second: str) -> bool:
    if "?" in (first, second) or (len(first) > 1 and len(second) > 1):
        return True
    character, other = sorted((first, second), key=len)
    return character == other if len(other) == 1 else fnmatchcase(character, other)


def _meet(
    first: Sequence[str], second: Sequence[str], star: str, same: Callable[[str, str], bool]
) -> bool:
    """Whether two patterns share a match. A star may end, or swallow the other's next item."""
    seen, pending = set(), [(0, 0)]
    while pending:
        if (place := pending.pop()) in seen:
            continue
        seen.add(place)
        i, j = place
        more_first, more_second = i < len(first), j < len(second)
        if not more_first and not more_second:
            return True
        if (more_first and first[i] == star) or (more_second and second[j] == star):
            pending += [(i + 1, j)] * more_first + [(i, j + 1)] * more_second
        elif more_first and more_second and same(first[i], second[j]):
            pending.append((i + 1, j + 1))
    return False


MAX_OWNER_LENGTH = 200
_POLL_SECONDS = 0.05


class Claim(NamedTuple):
    id: str  # sorts by the time of asking
    owner: str
    pid: int
    thread: int
    patterns: tuple[str, ...]
    held: bool = False  # else it is waiting
    expires: float | None = None


_descriptors: set[int] = set()


def _forget_in_child() -> None:
    """Close claims in a forked child, so that it does not keep a dead parent's alive."""
    while _descriptors:
        os.close(_descriptors.pop())


os.register_at_fork(after_in_child=_forget_in_child)


@contextmanager
def claim_paths(
    project: ProjectPaths,
    patterns: Sequence[str],
    *,
    owner: str | None = None,
    ttl: float | None = None,
    wait: float | None = 0,
    on_wait: Callable[[str], None] | None = None,
) -> Iterator[Claim]:
    """Hold all of `patterns`, or none, until the block ends, `ttl` passes or this process dies.

    Waiters are served in the order they came. Raises BusyError after `wait` seconds, or at once if
    waiting would close a cycle of owners. `on_wait` is told once whom this is waiting for.
    """
    if wait is not None and not wait >= 0:
        raise UsageError(f"cannot wait {wait} seconds for a claim", "Give 0 not to wait at all.")
    claim = _asked(project, patterns, owner, ttl)
    directory = project.file("claims")
    os.makedirs(directory, 0o700, exist_ok=True)
    path = os.path.join(directory, claim.id)
    deadline = time.monotonic() + (wait or 0)
    with _guard(directory):
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        _descriptors.add(fd)
        fcntl.flock(fd, fcntl.LOCK_EX)
    try:
        while True:
            with _guard(directory):
                others = [other for other in _live(directory) if other.id != claim.id]
                if not (blockers := _blockers(claim, others)):
                    claim = claim._replace(held=True, expires=ttl and time.time() + ttl)
                    _write(fd, claim)
                    break
                why = _describe(claim, blockers[0])
                if time.monotonic() >= deadline:
                    raise BusyError(why, "Wait for it with --lock-wait, such as 5m.")
                if cycle := _cycle(claim, others):
                    os.ftruncate(fd, 0)  # so that only one waiter of the cycle gives up
                    raise BusyError(
                        f"{why}, and waiting would never end: " + " waits for ".join(cycle),
                        "Release your other claims, then claim all the paths at once.",
                    )
                _write(fd, claim)
            if on_wait:
                on_wait(f"waiting: {why}")
                on_wait = None
            faults.point("claims.waiting")
            time.sleep(max(0, min(_POLL_SECONDS, deadline - time.monotonic())))
        yield claim
    finally:
        if fd in _descriptors:
            with suppress(FileNotFoundError):
                os.unlink(path)
            _descriptors.remove(fd)
            os.close(fd)


def _asked(
    project: ProjectPaths, patterns: Sequence[str], owner: str | None, ttl: float | None
) -> Claim:
    patterns = [patterns] if isinstance(patterns, str) else patterns
    if not 0 < len(patterns) <= MAX_PATTERNS:
        raise UsageError(
            f"a claim takes 1 to {MAX_PATTERNS} patterns", "Claim directories, such as 'src/**'."
        )
    if ttl is not None and not 0 < ttl < math.inf:
        raise UsageError(
            f"a claim's time to live must be above 0 and finite, not {ttl:g}",
            "Give one such as 30m, or none for no limit.",
        )
    if owner and len(owner) > MAX_OWNER_LENGTH:
        raise UsageError(f"an owner's name has at most {MAX_OWNER_LENGTH} characters")
    thread = threading.get_native_id()
    return Claim(
        id=f"{time.time_ns():020d}-{os.urandom(4).hex()}",
        owner=owner or f"thread {thread}",
        pid=os.getpid(),
        thread=thread,
        patterns=tuple(normalised(pattern, project.root) for pattern in patterns),
    )


@contextmanager
def _guard(directory: str) -> Iterator[None]:
    fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    _descriptors.add(fd)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        _descriptors.remove(fd)
        os.close(fd)


def _write(fd: int, claim: Claim) -> None:
    os.ftruncate(fd, 0)
    with open(fd, "w", closefd=False) as file:
        file.seek(0)
        json.dump(claim._asdict(), file)


def _live(directory: str) -> list[Claim]:
    claims = []
    for name in sorted(os.listdir(directory)):
        with suppress(FileNotFoundError), open(os.path.join(directory, name), "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                with suppress(ValueError):  # it is empty until its process has decided
                    fields = json.load(file)
                    claims.append(Claim(**{**fields, "patterns": tuple(fields["patterns"])}))
            else:
                os.unlink(file.name)
    now = time.time()
    return [claim for claim in claims if claim.expires is None or claim.expires > now]


@lru_cache(maxsize=256)
def _clash(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, str] | None:
    return next(((a, b) for a in ours for b in theirs if overlap(a, b)), None)


def _blockers(claim: Claim, others: Sequence[Claim]) -> list[Claim]:
    """The overlapping claims that this one must wait for.

    Holders come first, then earlier waiters. An owner that holds something skips the queue:
    those in it may be waiting for that very claim.
    """
    queues = not any(other.held and other.owner == claim.owner for other in others)
    ahead = [other for other in others if other.held or (queues and other.id < claim.id)]
    clashing = [other for other in ahead if _clash(claim.patterns, other.patterns)]
    return sorted(clashing, key=lambda other: not other.held)


def _cycle(claim: Claim, others: Sequence[Claim]) -> list[str] | None:
    """Owners that wait for each other in a ring, from this claim's owner back to it.

    Another thread's claim under the same owner will end by itself, so it is no ring.
    """
    pending, seen = [(claim, [claim.owner])], {claim.id}
    while pending:
        waiter, chain = pending.pop()
        for blocker in _blockers(waiter, others):
            if blocker.owner == waiter.owner and blocker.thread != waiter.thread:
                continue
            if blocker.owner == claim.owner and blocker.held:
                return [*chain, blocker.owner]
            for other in others:
                if not other.held and other.owner == blocker.owner and other.id not in seen:
                    seen.add(other.id)
                    pending.append((other, [*chain, other.owner]))
    return None


def _describe(claim: Claim, blocker: Claim) -> str:
    ours, theirs = _clash(claim.patterns, blocker.patterns) or ("", "")
    verb = "holds" if blocker.held else "is first in line for"
    left = (
        f" for {math.ceil(blocker.expires - time.time())}s more at most" if blocker.expires else ""
    )
    return f"cannot claim {ours}: {blocker.owner} (process {blocker.pid}) {verb} {theirs}{left}"
