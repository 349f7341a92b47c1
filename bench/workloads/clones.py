"""What the verbs cost in the `clone` view, which is all that a Mac has."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measure import Result, Target, check, compare, run, sh
from bench.sandboxes import CLONE
from bench.site import Site
from bench.workloads.publishing import SHELL, after_one_edit, fill

VIEW = "--view", "clone"
STATUS, PYTHON = "git status", "python -c pass"
_WORK = "echo work > README.rst; echo work > django/left; rm -r docs/faq; git status --porcelain"
_NO_WORK = "test ! -e django/left; test -d docs/faq; git status --porcelain"


def reuse(site: Site) -> Iterator[Result]:
    with site.copy_of(site.django) as project:

        def begin(pending: str, *verb: str) -> float:
            elapsed, output = site.deltabox(project, *verb)
            name = output.strip()
            check(site.inside(project, name, _NO_WORK)[1] == pending, "no earlier session's work")
            site.inside(project, name, _WORK)
            site.deltabox(project, "session", "stop", name, "--force")
            return elapsed

        status = {STATUS: lambda: run(project, "git", "status", "--porcelain")[0]}
        rounds, target = site.rounds(7), Target(STATUS, 3, CLONE)
        start = partial(begin, "", "session", "start", *VIEW)
        work = "start a clone session after another has ended"
        yield compare(work, status | {CLONE: start}, rounds, target)
        with site.session(project, *VIEW) as session:
            site.inside(project, session, "echo more >> LICENSE")
            fork = partial(begin, " M LICENSE\n", "fork", session)
            work = "fork a clone session after another has ended"
            yield compare(work, status | {CLONE: fork}, rounds, target)


def empty_command(site: Site) -> Iterator[Result]:
    with site.session(site.django, *VIEW) as session:
        contenders = {
            SHELL: lambda: [sh(site.django, ":")[0] for _ in range(20)][10:],
            CLONE: lambda: [site.inside(site.django, session, ":")[0] for _ in range(40)][10:],
        }
        work = "exec in a clone session, back to back"
        yield compare(work, contenders, site.rounds(9), Target(SHELL, 4, CLONE))


def no_forks(site: Site) -> Iterator[Result]:
    """With the server that macOS has. The project is small, so that the walk does not count."""
    with site.copy_of(site.project_of(1000)) as project, site.session(project, *VIEW) as session:

        def verb(name: str, server: str) -> float:
            site.inside(project, session, f"echo {site.name()} > README.rst")
            elapsed, output = site.deltabox(project, name, session, DELTABOX_SERVER=server)
            check("README.rst" in output or "1 path" in output, "the edit to be named")
            return elapsed

        for name in ("status", "diff", "commit"):
            contenders = {
                PYTHON: lambda: run(project, sys.executable, "-c", "pass")[0],
                "no server": partial(verb, name, "0"),
                CLONE: partial(verb, name, "spawn"),
            }
            work = f"{name} of a clone session, with a server that never forks"
            yield compare(work, contenders, site.rounds(11), Target(PYTHON, 4, CLONE))


def checkpoints(site: Site) -> Iterator[Result]:
    with ExitStack() as stack:
        contenders = {}
        for name, count in {"20 checkpoints": 20, CLONE: 200}.items():
            project = stack.enter_context(site.copy_of(site.project_of(1000)))
            session = stack.enter_context(site.session(project, *VIEW))
            for number in range(count):
                site.inside(project, session, f"echo {site.name()} > 0/0/{number % 100}.txt")
                site.deltabox(project, "checkpoint", session)
            contenders[name] = partial(after_one_edit, site, project, session, "commit")
        work, flat = "commit, after 200 checkpoints", Target("20 checkpoints", 1.2, CLONE)
        yield compare(work, contenders, site.rounds(21), flat)


def sync(site: Site) -> Iterator[Result]:
    def take_in(directories: int) -> float:
        with site.scratch() as project, site.session(project, *VIEW) as session:
            sh(project, f"{fill(directories)} && sync")
            return _synced(site, project, session, directories * 100)

    contenders = {"5,000 files": partial(take_in, 50), CLONE: partial(take_in, 200)}
    linear = Target("5,000 files", 4.4, CLONE)
    yield compare("sync of 20,000 files", contenders, site.rounds(3), linear, warm=False)


def _synced(site: Site, project: Path, session: str, files: int) -> float:
    elapsed, output = site.deltabox(project, "sync", session, "--json")
    check(len(json.loads(output)["fast_forwarded"]) >= files, "every file to arrive")
    return elapsed
