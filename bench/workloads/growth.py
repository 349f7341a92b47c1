"""How the verbs' costs grow with the number, depth and size of files, and with sessions."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, check, compare, run, sh
from bench.site import GIT_COMMIT, Site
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
