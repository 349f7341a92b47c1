"""How the verbs' costs grow with the number, depth and size of files, and with sessions."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, check, compare, run, sh
from bench.site import GIT_COMMIT, Site
from bench.workloads.memory import mebibytes
from bench.workloads.publishing import GIT, fill

_NEST = "import os\nfor _ in range({}): os.mkdir('d'); os.chdir('d'); open('f', 'w').close()"


def many_files(site: Site) -> Iterator[Result]:
    def git() -> float:
        with site.scratch() as plain:
            sh(plain, f"touch README.rst && {GIT_COMMIT} && {fill(100)} && sync")
            return sh(plain, GIT)[0]

    def commit() -> float:
        with site.scratch() as project:
            sh(project, f"touch README.rst && {GIT_COMMIT}")
            with site.session(project) as session:
                site.inside(project, session, fill(100))
                run(project, "sync")
                elapsed, _ = site.deltabox(project, "commit", session)
            check(sh(project, "cat */* | wc -l")[1].strip() == "10000", "10,000 files")
            return elapsed

    contenders = {"git": git, SUBJECT: commit}
    work = "commit, 10,000 new files"
    yield compare(work, contenders, site.rounds(3), Target("git", 0.5), warm=False)


def deep_trees(site: Site) -> Iterator[Result]:
    def commit(depth: int) -> float:
        with site.scratch() as project:
            sh(project, f"touch README.rst && {GIT_COMMIT}")
            with site.session(project) as session:
                site.deltabox(project, "exec", session, "--", "python", "-c", _NEST.format(depth))
                elapsed, _ = site.deltabox(project, "commit", session)
            check((project / ("d/" * depth) / "f").exists(), "the deepest file")
            run(project, "rm", "-r", "d")
            return elapsed

    contenders = {f"{depth} deep": partial(commit, depth) for depth in (250, 500)}
    contenders[SUBJECT] = partial(commit, 1000)
    yield compare("commit, a tree 1,000 deep", contenders, site.rounds(3), Target("250 deep", 4))


def tracked_move(site: Site) -> Iterator[Result]:
    """One sample, as it takes a minute. Unlike ignored files, these are each copied."""
    project, work = site.project_of(100_000), "mv of 100,000 tracked files"
    site.go_cold()
    with site.session(project) as session:
        times = {work: site.inside(project, session, "mkdir moved; mv [0-9] moved")[0]}
        times[f"status after the {work}"], said = site.deltabox(project, "status", session)
        check("moved/" in said, "the directory in the status")
        size = mebibytes()
        times[f"abort after the {work}"], _ = site.deltabox(project, "abort", session)
    for name, elapsed in times.items():
        yield Result(name, [Target(None, 1000)], {SUBJECT: [elapsed]})
    yield Result(f"memory after the {work}", [Target(None, 100)], {SUBJECT: [size]}, unit="MiB")


def sparse_file(site: Site) -> Iterator[Result]:
    def status(project: Path, session: str) -> float:
        elapsed, output = site.deltabox(project, "status", session, "--json")
        check(json.loads(output)["changed"] == [{"path": "sparse"}], "the file to be listed")
        return elapsed

    with site.scratch() as project, ExitStack() as stack:
        contenders = {}
        for name, view in {SUBJECT: "fuse", f"{SUBJECT} clone": "clone"}.items():
            session = stack.enter_context(site.session(project, "--view", view))
            site.inside(project, session, "truncate -s 8G sparse")
            contenders[name] = partial(status, project, session)
        targets = (Target(None, 100, name) for name in contenders)
        yield compare("status, a sparse file of 8 GiB", contenders, site.rounds(11), *targets)
