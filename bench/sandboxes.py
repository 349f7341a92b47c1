"""Each way to run a shell script on a private copy of a project, behind one signature."""

import importlib.util
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from bench.measure import SUBJECT, WrongResultError, check, run, sh
from bench.site import Site

Shell = Callable[[str], tuple[float, str]]
Sandbox = Callable[[Site, Path], AbstractContextManager[Shell]]
NATIVE, CLONE, OVERLAY = "native", "deltabox clone", "fuse-overlayfs"
KERNEL_OVERLAY = "overlayfs"


@contextmanager
def native(site: Site, project: Path) -> Iterator[Shell]:
    with site.copy_of(project) as copy:
        yield lambda script: sh(copy, script)


@contextmanager
def deltabox(site: Site, project: Path, *flags: str) -> Iterator[Shell]:
    with site.session(project, *flags) as session:
        yield lambda script: site.inside(project, session, script)


@contextmanager
def _layers(site: Site) -> Iterator[tuple[Path, Path, Path]]:
    with site.scratch() as top:
        upper, work, spare = top / "upper", top / "work", top / "spare"
        for path in (upper, work, spare):
            path.mkdir()
        yield upper, work, spare


@contextmanager
def fuse_overlayfs(site: Site, project: Path) -> Iterator[Shell]:
    with _layers(site) as (upper, work, merged):
        run(work, OVERLAY, "-o", f"lowerdir={project},upperdir={upper},workdir={work}", merged)
        try:
            yield lambda script: sh(merged, script)
        finally:
            run(site.root, "fusermount3", "-uz", merged)


@contextmanager
def kernel_overlayfs(site: Site, project: Path) -> Iterator[Shell]:
    """Mounted by the user, in namespaces that one process holds and each command enters."""
    with _layers(site) as (upper, work, merged):
        options = f"lowerdir={project},upperdir={upper},workdir={work},userxattr"
        script = f"mount -t overlay -o {options} overlay {merged}; echo mounted; read line"
        argv = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", script]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            check(holder.stdout and holder.stdout.readline(), "an overlay mount")
            enter = ["nsenter", f"-t{holder.pid}", "-U", "-m", "--preserve-credentials"]
            yield lambda script: run(project, *enter, "sh", "-ec", f"cd {merged}; {script}")


@contextmanager
def bubblewrap(site: Site, project: Path) -> Iterator[Shell]:
    with _layers(site) as (upper, work, spare):
        argv: list[str | Path] = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev"]
        argv += ["--proc", "/proc", "--bind", spare, spare, "--setenv", "TMPDIR", spare]
        argv += ["--overlay-src", project, "--overlay", upper, work, project, "--chdir", project]
        yield lambda script: run(project, *argv, "sh", "-ec", script)


@contextmanager
def sandlock(site: Site, project: Path) -> Iterator[Shell]:
    """Its PyPI package is a library, so no start of a command line is counted against it."""
    library = importlib.import_module("sandlock")
    system = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/proc", "/dev", sys.prefix, site.root]

    def shell(script: str) -> tuple[float, str]:
        start = time.perf_counter()
        result = library.Sandbox(
            fs_readable=[str(path) for path in system if Path(path).exists()],
            fs_writable=[str(project), str(spare), "/dev/null"],
            workdir=str(project),
            cwd=str(project),
            env={"TMPDIR": str(spare)},
            on_exit=library.BranchAction.ABORT,
        ).run(["sh", "-ec", script], timeout=120)
        elapsed = (time.perf_counter() - start) * 1000
        if not result.success:
            raise WrongResultError(result.error or result.stderr.decode(errors="replace")[-300:])
        return elapsed, result.stdout.decode(errors="replace")

    with site.scratch() as spare:
        yield shell


def _bubblewrap_has_overlay() -> bool:
    if not shutil.which("bwrap"):
        return False
    return b"--overlay" in subprocess.run(["bwrap", "--help"], capture_output=True).stdout


def missing_peers() -> dict[str, str]:
    """Each peer that is not installed, with how to get it."""
    peers = {
        OVERLAY: (shutil.which(OVERLAY), "install the package fuse-overlayfs"),
        "bubblewrap": (_bubblewrap_has_overlay(), "needs 0.11 or later, which has --overlay"),
        "sandlock": (importlib.util.find_spec("sandlock"), "pip install sandlock"),
    }
    return {name: how for name, (present, how) in peers.items() if not present}


def sandboxes(site: Site) -> dict[str, Sandbox]:
    found: dict[str, Sandbox] = {
        NATIVE: native,
        SUBJECT: deltabox,
        CLONE: lambda site, project: deltabox(site, project, "--view", "clone"),
        OVERLAY: fuse_overlayfs,
        KERNEL_OVERLAY: kernel_overlayfs,
    }
    if not site.few_peers:
        found |= {"bubblewrap": bubblewrap, "sandlock": sandlock}
    missing = missing_peers()
    return {name: sandbox for name, sandbox in found.items() if name not in missing}
