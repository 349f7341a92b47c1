"""What sessions hold in memory: the proportional set size of every process the run has started."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, check
from bench.site import Site


def _descendants(pid: int) -> Iterator[int]:
    for task in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, task.read_text().split()):
                yield child
                yield from _descendants(child)


def mebibytes() -> float:
    """The benchmark is a subreaper, so helpers that detach are still its descendants."""
    time.sleep(1)
    total = 0
    for pid in _descendants(os.getpid()):
        with suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    check(total, "deltabox's processes to be readable")
    return total / 1024


def memory(site: Site) -> Iterator[Result]:
    def result(work: str, size: float, limit: float) -> Result:
        check(size > 0, "memory to grow")
        return Result(work, [Target(None, limit)], {SUBJECT: [size]}, unit="MiB")

    project = site.project_of(100_000)
    site.go_cold()  # or the spare workers of an earlier workload would leave meanwhile
    with site.session(project) as session:
        before = mebibytes()
        visited = site.inside(project, session, "find [0-9] -type f -size +0 | wc -l")[1]
        check(int(visited) == 100_000, "100,000 files")
        yield result("memory for 100,000 visited files", mebibytes() - before, 60)
    with ExitStack() as stack:
        before = mebibytes()
        sessions = [stack.enter_context(site.session(project)) for _ in range(64)]
        for session in sessions:
            site.inside(project, session, f"echo {session} > README.rst")
        for session in sessions:
            seen = site.inside(project, session, "cat README.rst")[1]
            check(seen.strip() == session, "each session to see its own file")
        yield result("memory for each of 64 live sessions", (mebibytes() - before) / 64, 40)
