"""Timing contenders in turn, and judging the result against a target."""

import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

SUBJECT = "deltabox"


class WrongResultError(Exception):
    """A contender failed, or did not do the work."""


@dataclass(frozen=True)
class Target:
    """`subject` may take at most `limit` times `reference`; with no reference, `limit` itself."""

    reference: str | None
    limit: float
    subject: str = SUBJECT
    tail: bool = False  # compare the 95th percentiles instead of the medians


@dataclass
class Result:
    work: str
    targets: Sequence[Target]
    samples: dict[str, list[float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    unit: str = "ms"

    def median(self, name: str) -> float:
        return statistics.median(self.samples[name])

    def p95(self, name: str) -> float:
        ordered = sorted(self.samples[name])
        return ordered[math.ceil(len(ordered) * 0.95) - 1]

    def figure(self, target: Target) -> float | None:
        """The number that the target limits, or None if a side of it was not measured."""
        if any(name and name not in self.samples for name in (target.subject, target.reference)):
            return None
        statistic = self.p95 if target.tail else self.median
        return statistic(target.subject) / (statistic(target.reference) if target.reference else 1)


Sampler = Callable[[], float | list[float]]


def compare(
    work: str, contenders: Mapping[str, Sampler], rounds: int, *targets: Target, warm: bool = True
) -> Result:
    """Sample each contender once a round, in rotating order, so that drift hits all alike."""
    result = Result(work, targets, {name: [] for name in contenders})
    for number in range(-1 if warm else 0, rounds):
        names = list(result.samples)
        first = number % (len(names) or 1)
        for name in names[first:] + names[:first]:
            try:
                sample = contenders[name]()
            except WrongResultError as error:
                result.failures[name] = str(error)
                del result.samples[name]
                continue
            if number >= 0:
                result.samples[name] += sample if isinstance(sample, list) else [sample]
    return result


def check(condition: object, wanted: str) -> None:
    if not condition:
        raise WrongResultError(f"expected {wanted}")


def run(cwd: Path, *argv: str | Path, **env: str) -> tuple[float, str]:
    """Milliseconds and output. `subprocess` would add a third of a shell's start to each side."""
    os.chdir(cwd)
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, out.fileno(), 1),
            (os.POSIX_SPAWN_DUP2, err.fileno(), 2),
        ]
        environment = {**os.environ, **env}
        start = time.perf_counter()
        pid = os.posix_spawnp(argv[0], argv, environment, file_actions=streams)
        _, status = os.waitpid(pid, 0)
        elapsed = (time.perf_counter() - start) * 1000
        out.seek(0)
        err.seek(0)
        if status:
            said = (err.read() or out.read()).decode(errors="replace").strip()[-300:]
            raise WrongResultError(f"exit status {os.waitstatus_to_exitcode(status)}: {said}")
        return elapsed, out.read().decode(errors="replace")


def sh(cwd: Path, script: str) -> tuple[float, str]:
    return run(cwd, "sh", "-ec", script)
