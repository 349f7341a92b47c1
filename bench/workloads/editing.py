"""What agents do to existing files, on SymPy's tree, in a new sandbox for each sample."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, check, compare, run, sh
from bench.sandboxes import KERNEL_OVERLAY, NATIVE, OVERLAY
from bench.site import Site
from bench.workloads.commands import AS_OVERLAY, GREP, fresh
from bench.workloads.memory import mebibytes

BESIDE = (NATIVE, SUBJECT, OVERLAY, KERNEL_OVERLAY)
MOVE = "mv node_modules node_modules.old; test ! -e node_modules"
PYTHON = f"{os.path.realpath(sys.executable)} -IS"
FORMATTER = """
import pathlib
for path in pathlib.Path("sympy").rglob("*.py"):
    path.write_bytes(path.read_bytes() + b"# formatted\\n")
"""
APPENDER = """
log = open("app.log", "ab", buffering=0)
for n in range(100_000):
    log.write(b"line %d\\n" % n)
"""
SED = "find sympy -name '*.py' -print0 | xargs -0 sed -i '1i # edited'"
EDITED = "cksum sympy/abc.py sympy/vector/vector.py"
COPIED = "cksum new/abc.py new/vector/vector.py"

# By name: the work, its script, and the most that it may take as a multiple of native.
ROWS = {
    "format": ("a formatter rewrites every source file", f"{PYTHON} -c '{FORMATTER}'; {EDITED}", 2),
    "sed": ("sed -i on every source file", f"{SED}; {EDITED}", 2.5),
    "switch": ("git switch, every source file differs", f"git switch -q edited; {EDITED}", 1.5),
    "grep": ("grep -r, first, on SymPy", GREP, 2.5),
    "copy": ("cp -r of the source", f"cp -r sympy new; {COPIED}", 2),
    "untar": ("untar of the source", f"mkdir new; tar xf source.tar -C new; {COPIED}", 2),
    "link": ("cp -rl of the source", f"cp -rl sympy new; {COPIED}", 6),
    "append": ("100,000 appends to a log", f"{PYTHON} -c '{APPENDER}'; wc -c < app.log", 1.5),
}


@cache
def _sympy(site: Site) -> Path:
    project = site.repository_of("sympy")
    sh(project, f"git switch -qc edited; {SED}; git commit -qam edited; git switch -q -; git gc -q")
    sh(project, "tar cf source.tar -C sympy .; sleep 1; git status --porcelain; sync")
    return project


def _beside_overlays(site: Site, project: Path, work: str, script: str, limit: float) -> Result:
    with site.copy_of(project) as copy:
        expected = sh(copy, script)[1]
    samplers = fresh(site, project, script, expected)
    chosen = {name: sampler for name, sampler in samplers.items() if name in BESIDE}
    return compare(work, chosen, site.rounds(5), Target(NATIVE, limit), AS_OVERLAY, warm=False)


def _row(name: str, site: Site) -> Iterator[Result]:
    yield _beside_overlays(site, _sympy(site), *ROWS[name])


@cache
def _with_ignored(site: Site, files: int) -> Path:
    """SymPy's tree, and an ignored directory of so many small files, a hundred to a directory."""
    project = site.root / f"ignoring-{files}"
    run(site.root, "cp", "-a", _sympy(site), project)
    for number in range(files):
        directory = project / "node_modules" / str(number // 100)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{number}.js").write_text(f"{number}\n")
    sh(project, "echo 'node_modules*' > .gitignore; git status --porcelain; sync")
    return project


def _move(site: Site) -> Iterator[Result]:
    """Natively it is moved back and forth, as a copy of so many files for each sample is slow."""
    project = _with_ignored(site, 20_000)

    def native() -> float:
        elapsed = sh(project, MOVE)[0]
        sh(project, "mv node_modules.old node_modules")
        return elapsed

    others = fresh(site, project, MOVE, "")
    samplers = {NATIVE: native} | {name: others[name] for name in BESIDE[1:] if name in others}
    work = "mv of an ignored directory of 20,000 files"
    yield compare(work, samplers, site.rounds(3), Target(NATIVE, 10), AS_OVERLAY, warm=False)


def _link_ignored(site: Site) -> Iterator[Result]:
    script = "cp -rl node_modules node_modules.new; cat node_modules.new/7/700.js"
    work = "cp -rl of 2,000 ignored files"
    yield _beside_overlays(site, _with_ignored(site, 2_000), work, script, 6)


def _after_a_move(site: Site) -> Iterator[Result]:
    project, work = _with_ignored(site, 100_000), "after the mv of 100,000 ignored files"
    results = {verb: Result(f"{verb} {work}", [Target(None, 1000)]) for verb in ("status", "abort")}
    results["mv"] = Result("mv of 100,000 ignored files", [Target("20,000 files", 1.2)])
    for _ in range(site.rounds(5)):
        with site.session(smaller := _with_ignored(site, 20_000)) as session:
            elapsed = site.inside(smaller, session, MOVE)[0]
            results["mv"].samples.setdefault("20,000 files", []).append(elapsed)
        with site.session(project) as session:
            times = {"mv": site.inside(project, session, MOVE)[0]}
            for verb in ("status", "abort"):
                times[verb], said = site.deltabox(project, verb, session, "--json")
                check("node_modules.old" in said, f"the directory in the {verb}")
        for verb, elapsed in times.items():
            results[verb].samples.setdefault(SUBJECT, []).append(elapsed)
    yield from results.values()
    site.go_cold()
    with site.session(project) as session:
        site.inside(project, session, MOVE)
        site.deltabox(project, "status", session)
        yield Result(f"memory {work}", [Target(None, 100)], {SUBJECT: [mebibytes()]}, unit="MiB")


def _commit_a_move(site: Site) -> Iterator[Result]:
    project = _with_ignored(site, 20_000)

    def commit() -> float:
        inode = (project / "node_modules/0/0.js").stat().st_ino
        with site.session(project) as session:
            site.inside(project, session, MOVE)
            elapsed, _ = site.deltabox(project, "commit", session)
        check((project / "node_modules.old/0/0.js").stat().st_ino == inode, "a rename")
        sh(project, "mv node_modules.old node_modules")
        return elapsed

    work = "commit after the mv of 20,000 ignored files"
    yield compare(work, {SUBJECT: commit}, site.rounds(3), Target(None, 1000), warm=False)


WORKLOADS: dict[str, Callable[[Site], Iterator[Result]]] = {
    **{name: partial(_row, name) for name in ROWS},
    "link-ignored": _link_ignored,
    "move": _move,
    "moved": _after_a_move,
    "move-commit": _commit_a_move,
}
