"""What diff, commit, abort, sync and checkpoints cost."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, check, compare, run, sh
from bench.site import GIT_COMMIT, Site
from bench.workloads.starting import run_and_abort

SHELL = "sh -c :"
GIT = "git add -A && git commit -qm change"
MIB = 1 << 20


def fill(directories: int) -> str:
    """A script that makes so many directories of a hundred small files."""
    files = "for f in $(seq 100); do echo $d $f > $d/$f; done"
    return f"for d in $(seq {directories}); do mkdir $d; {files}; done"


def after_one_edit(site: Site, project: Path, session: str, verb: str) -> float:
    mark = site.name()
    site.inside(project, session, f"echo {mark} > README.rst")
    elapsed, output = site.deltabox(project, verb, session)
    check((mark in (project / "README.rst").read_text()) == (verb == "commit"), "the right README")
    check(verb != "diff" or f"+{mark}" in output, "the edit in the diff")
    return elapsed


def one_file(site: Site) -> Iterator[Result]:
    with site.copy_of(site.django) as project, site.session(project) as session:
        for verb in ("diff", "commit", "abort"):
            contenders = {
                SHELL: lambda: sh(project, ":")[0],
                SUBJECT: partial(after_one_edit, site, project, session, verb),
            }
            yield compare(f"{verb}, one file", contenders, site.rounds(40), Target(SHELL, 12))


def project_size(site: Site) -> Iterator[Result]:
    projects = {"1,000 files": site.project_of(1000), SUBJECT: site.project_of(100_000)}
    flat = Target("1,000 files", 1.2)
    starts = {name: partial(run_and_abort, site, path) for name, path in projects.items()}
    yield compare("run --abort, 100,000 files", starts, site.rounds(30), flat)
    with ExitStack() as stack:
        sessions = {path: stack.enter_context(site.session(path)) for path in projects.values()}
        for verb in ("diff", "commit", "abort"):
            contenders = {
                name: partial(after_one_edit, site, path, sessions[path], verb)
                for name, path in projects.items()
            }
            yield compare(f"{verb}, 100,000 files", contenders, site.rounds(30), flat)


def gate(site: Site) -> Iterator[Result]:
    def land(project: Path, session: str) -> float:
        mark = site.name()
        site.inside(project, session, f"echo {mark} > README.rst")
        elapsed, _ = site.deltabox(project, "commit", session, "--gate", "true")
        check(mark in (project / "README.rst").read_text(), "the edit in the project")
        return elapsed

    with ExitStack() as stack:
        contenders = {}
        for name, files in {"1,000 files": 1000, SUBJECT: 100_000}.items():
            project = site.project_of(files)
            session = stack.enter_context(site.session(project))
            contenders[name] = partial(land, project, session)
        work = "commit --gate true, 100,000 files"
        yield compare(work, contenders, site.rounds(10), Target("1,000 files", 1.5))


def hundred_files(site: Site) -> Iterator[Result]:
    names = sh(site.django, "git ls-files 'django/*.py' | head -100")[1].split()
    edit = f"for f in {' '.join(names)}; do echo '# more' >> $f; done"
    with (
        site.copy_of(site.django) as plain,
        site.copy_of(site.django) as project,
        site.session(project) as session,
    ):

        def diff(cwd: Path, *argv: str) -> float:
            elapsed, output = run(cwd, *argv)
            check(output.count("+# more") == 100, "100 added lines")
            return elapsed

        def diff_as_json() -> float:
            elapsed, output = site.deltabox(project, "diff", session, "--json")
            check(output.count('"modified"') == 100, "100 modified files")
            return elapsed

        def git_commit() -> float:
            sh(plain, edit)
            return sh(plain, GIT)[0]

        def commit() -> float:
            site.inside(project, session, edit)
            size = (project / names[-1]).stat().st_size
            elapsed, _ = site.deltabox(project, "commit", session)
            check((project / names[-1]).stat().st_size > size, "the edit in the project")
            return elapsed

        sh(plain, edit)
        site.inside(project, session, edit)
        diffs = {
            "git": partial(diff, plain, "git", "diff"),
            SUBJECT: partial(diff, project, "deltabox", "diff", session),
        }
        yield compare("diff, 100 files", diffs, site.rounds(15), Target("git", 1))
        diffs[SUBJECT] = diff_as_json
        yield compare("diff --json, 100 files", diffs, site.rounds(15), Target("git", 1))
        commits = {"git": git_commit, SUBJECT: commit}
        yield compare("commit, 100 files", commits, site.rounds(11), Target("git", 1))


def _copy_time(project: Path, name: str) -> float:
    os.sync()
    elapsed, _ = run(project, "cp", "--reflink=never", name, "copy")
    (project / "copy").unlink()
    return elapsed


def _patch_and_commit(site: Site, project: Path, session: str, **env: str) -> float:
    mark = site.name()
    write = f"echo {mark} | dd of=big bs=4k seek=1000 conv=notrunc,sync status=none"
    os.sync()
    elapsed = site.inside(project, session, write, **env)[0]
    elapsed += site.deltabox(project, "commit", session, **env)[0]
    with open(project / "big", "rb") as big:
        check(os.pread(big.fileno(), len(mark), 4096_000) == mark.encode(), "the written block")
    return elapsed


def large_files(site: Site) -> Iterator[Result]:
    with site.scratch() as project:
        sh(project, "head -c 64M /dev/urandom > seed; cat seed seed seed seed > big")
        with site.session(project) as session:

            def commit_new() -> float:
                name = site.name()
                site.inside(project, session, f"cp seed {name}")
                os.sync()
                elapsed, _ = site.deltabox(project, "commit", session)
                run(project, "cmp", "seed", name)
                return elapsed

            new = {"cp": partial(_copy_time, project, "seed"), SUBJECT: commit_new}
            yield compare("commit a new 64 MiB file", new, site.rounds(15), Target("cp", 1))
            patched = {
                "cp": partial(_copy_time, project, "big"),
                SUBJECT: partial(_patch_and_commit, site, project, session),
            }
            work = "write 4 KiB into 256 MiB and commit"
            yield compare(work, patched, site.rounds(15), Target("cp", 1.2))
    result = Result(f"{work}: space taken on XFS", [Target(None, 1)], unit="MiB")
    if site.xfs:
        result.samples[SUBJECT] = [_space_for_a_patch(site, site.xfs)]
    yield result


def _space_for_a_patch(site: Site, xfs: Path) -> float:
    state = xfs / "state"
    with site.scratch(xfs) as project:
        sh(project, "head -c 256M /dev/urandom > big")
        try:
            with site.session(project, DELTABOX_STATE_DIR=str(state)) as session:
                os.sync()
                before = shutil.disk_usage(xfs).used
                _patch_and_commit(site, project, session, DELTABOX_STATE_DIR=str(state))
                os.sync()
                return (shutil.disk_usage(xfs).used - before) / MIB
        finally:
            site.go_cold(state)


def _grow_log(project: Path, entries: int) -> None:
    from deltabox.state.layout import ProjectPaths
    from deltabox.store.log import Step
    from deltabox.store.stage import Staging
    from deltabox.store.transaction import publishing

    paths = ProjectPaths.of(str(project))
    for number in range(entries):
        with Staging(paths) as staging, publishing(paths) as held:
            step = Step(b"n", held.tree.look(b"n"), staging.add_bytes(b"%d" % number))
            held.publish([step], staging, session="filler", session_id="filler")


def log_length(site: Site) -> Iterator[Result]:
    with ExitStack() as stack:
        sides = {}
        for name, entries in {"10 entries": 10, SUBJECT: 10_000}.items():
            project = stack.enter_context(site.scratch())
            (project / "README.rst").write_text("start\n")
            run_and_abort(site, project)
            _grow_log(project, entries)
            sides[name] = project, *(stack.enter_context(site.session(project)) for _ in "ab")
        os.sync()

        def commit(project: Path, writer: str, _: str) -> float:
            return after_one_edit(site, project, writer, "commit")

        def sync(project: Path, writer: str, reader: str) -> float:
            commit(project, writer, reader)
            elapsed, output = site.deltabox(project, "sync", reader, "--json")
            check("README.rst" in output, "a fast-forward")
            return elapsed

        for step in (commit, sync):
            contenders = {name: partial(step, *side) for name, side in sides.items()}
            work = f"{step.__name__}, 10,000 log entries"
            yield compare(work, contenders, site.rounds(30), Target("10 entries", 1.2))


def checkpoints(site: Site) -> Iterator[Result]:
    def git() -> float:
        with site.scratch() as plain:
            sh(plain, f"touch README.rst && {GIT_COMMIT} && {fill(100)}")
            return sh(plain, GIT)[0]

    with site.scratch() as project, site.session(project) as session:
        site.inside(project, session, fill(100))

        def checkpoint() -> float:
            site.inside(project, session, f"echo {site.name()} > 1/1")
            return site.deltabox(project, "checkpoint", session)[0]

        def restore() -> float:
            label = site.name()
            site.inside(project, session, f"echo {label} > 1/1")
            site.deltabox(project, "checkpoint", session, "--label", label)
            site.inside(project, session, "echo later > 1/1")
            elapsed, _ = site.deltabox(project, "restore", session, label)
            check(site.inside(project, session, "cat 1/1")[1].strip() == label, "the old content")
            return elapsed

        contenders = {"git": git, "checkpoint": checkpoint, "restore": restore}
        targets = (Target("git", 0.1, verb) for verb in ("checkpoint", "restore"))
        yield compare("10,000 files pending", contenders, site.rounds(5), *targets)
