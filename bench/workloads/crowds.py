"""Many sessions at once."""

import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, check, compare, run, sh
from bench.site import COMMAND, Site

CROWD, THRONG, LANDINGS = 8, 64, 3
WORKTREES = "git worktrees"
# As `commit --sync --ours` does, the later writer's side wins. The trunk is a branch that no
# worktree has checked out, so git is spared the update of the project's files.
GIT_LANDING = """git commit -qam change
until git rebase -q -X theirs trunk && git push -q . HEAD:trunk; do :; done"""


def timed(cwd: Path, *argv: str) -> float:
    start = time.perf_counter()
    done = subprocess.run(argv, cwd=cwd, capture_output=True, stdin=subprocess.DEVNULL, timeout=300)
    check(done.returncode == 0, f"success, not {done.stderr[-200:]!r}")
    return (time.perf_counter() - start) * 1000


def together(work: Callable[[int], list[float]], size: int = CROWD) -> list[float]:
    with ThreadPoolExecutor(size) as pool:
        return [sample for samples in pool.map(work, range(size)) for sample in samples]


def eight_sessions(site: Site) -> Iterator[Result]:
    with site.copy_of(site.django) as project, ExitStack() as stack:

        def start(size: int) -> float:
            time.sleep(0.3)  # let the last sample's helpers finish ending
            argv = COMMAND, "run", "--abort", "--", "true"
            began = time.perf_counter()
            together(lambda _: [timed(project, *argv)], size)
            return (time.perf_counter() - began) * 1000

        starts = {"one start": partial(start, 1), SUBJECT: partial(start, CROWD)}
        yield compare("eight starts at once", starts, site.rounds(21), Target("one start", 5))

        sessions = [stack.enter_context(site.session(project)) for _ in range(CROWD)]
        trees = [stack.enter_context(site.scratch()) for _ in range(CROWD)]
        run(project, "git", "branch", "trunk")
        for tree in trees:
            run(project, "git", "worktree", "add", "-q", "--detach", tree)

        def land(n: int) -> float:
            write = f"echo {site.name()} > README.rst"
            timed(project, COMMAND, "exec", sessions[n], "--", "sh", "-c", write)
            return timed(project, COMMAND, "commit", sessions[n], "--sync", "--ours")

        def land_with_git(n: int) -> float:
            (trees[n] / "README.rst").write_text(site.name())
            return timed(trees[n], "sh", "-ec", GIT_LANDING)

        def crowd(landing: Callable[[int], float], count: str) -> list[float]:
            before = int(sh(project, count)[1])
            samples = together(lambda n: [landing(n) for _ in range(LANDINGS)])
            check(int(sh(project, count)[1]) == before + CROWD * LANDINGS, "every change to land")
            return samples

        published = """deltabox log --json | grep -o '"seq"' | wc -l"""
        contenders = {
            WORKTREES: partial(crowd, land_with_git, "git rev-list --count trunk"),
            SUBJECT: partial(crowd, land, published),
        }
        target = Target(WORKTREES, 0.5, tail=True)
        yield compare("eight sessions land on one file", contenders, site.rounds(2), target)


def busy_sessions(site: Site) -> Iterator[Result]:
    """Each session writes a file of its own and commits, again and again."""
    with site.copy_of(site.project_of(1000)) as project, ExitStack() as stack:
        sessions = [stack.enter_context(site.session(project)) for _ in range(THRONG)]

        def land(n: int) -> float:
            write = f"echo {site.name()} > file-{n}"
            timed(project, COMMAND, "exec", sessions[n], "--", "sh", "-c", write)
            return timed(project, COMMAND, "commit", sessions[n])

        contenders = {
            "alone": lambda: [land(0) for _ in range(LANDINGS)],
            SUBJECT: lambda: together(lambda n: [land(n) for _ in range(LANDINGS)], THRONG),
        }
        # Commits take turns, so the last of 64 cannot be quicker than 64 that are alone.
        turns = Target("alone", THRONG)
        yield compare("commit among 64 busy sessions", contenders, site.rounds(1), turns)
        check(len(list(project.glob("file-*"))) == THRONG, "every session's file")
