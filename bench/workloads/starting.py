"""What it costs to get a private copy of a project."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, check, compare, run, sh
from bench.sandboxes import CLONE
from bench.site import Site

WORKTREE = "git worktree add"


def run_and_abort(site: Site, project: Path) -> float:
    return site.deltabox(project, "run", "--abort", "--", "test", "-f", "README.rst")[0]


def warm_and_cold(site: Site) -> Iterator[Result]:
    project = site.django

    def worktree() -> float:
        path = site.root / site.name()
        elapsed, _ = run(project, "git", "worktree", "add", "-q", "--detach", path)
        run(project, "git", "worktree", "remove", path)
        return elapsed

    def warm() -> list[float]:
        return [run_and_abort(site, project) for _ in range(6)][2:]

    def cold() -> float:
        site.go_cold()
        return run_and_abort(site, project)

    for state, sampler, limit in ("server warm", warm, 1 / 50), ("nothing warm", cold, 1 / 3):
        contenders = {WORKTREE: worktree, SUBJECT: sampler}
        yield compare(f"run --abort, {state}", contenders, site.rounds(5), Target(WORKTREE, limit))


def clone_view(site: Site) -> Iterator[Result]:
    project = site.django

    def copy() -> float:
        with site.scratch() as to:
            return run(project, "cp", "-a", "--reflink=auto", f"{project}/.", to)[0]

    def start() -> float:
        elapsed, name = site.deltabox(project, "session", "start", "--view", "clone")
        site.inside(project, name.strip(), "test -f tests/runtests.py")
        site.stop(project, name.strip())
        return elapsed

    contenders = {"cp -a": copy, CLONE: start}
    yield compare("start a clone session", contenders, site.rounds(5), Target("cp -a", 1.2, CLONE))

    with site.copy_of(project) as plain, site.session(project, "--view", "clone") as session:
        sh(plain, "echo more >> README.rst")
        site.inside(project, session, "echo more >> README.rst")
        samplers = {
            "git status": partial(_naming_readme, plain, "git", "status", "--porcelain"),
            CLONE: partial(_naming_readme, project, "deltabox", "diff", session),
        }
        target = Target("git status", 1.5, CLONE)
        yield compare("diff of a clone session", samplers, site.rounds(15), target)


def _naming_readme(cwd: Path, *argv: str) -> float:
    elapsed, output = run(cwd, *argv)
    check("README.rst" in output, "README.rst to be listed")
    return elapsed
