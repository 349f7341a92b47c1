"""What agents do to existing files, on SymPy's tree, in a new sandbox for each sample."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, compare, sh
from bench.sandboxes import KERNEL_OVERLAY, NATIVE, OVERLAY
from bench.site import Site
from bench.workloads.commands import AS_OVERLAY, GREP, fresh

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
    wanted = (NATIVE, SUBJECT, OVERLAY, KERNEL_OVERLAY)
    chosen = {name: sampler for name, sampler in samplers.items() if name in wanted}
    return compare(work, chosen, site.rounds(5), Target(NATIVE, limit), AS_OVERLAY, warm=False)


def _row(name: str, site: Site) -> Iterator[Result]:
    yield _beside_overlays(site, _sympy(site), *ROWS[name])


WORKLOADS: dict[str, Callable[[Site], Iterator[Result]]] = {n: partial(_row, n) for n in ROWS}
