"""What a container session costs, beside the engine alone."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.measure import SUBJECT, Result, Target, check, compare, run, sh
from bench.site import COMMAND, Site

IMAGE = "localhost/bench"
EXEC, RUN = "podman exec", "podman run"
OFFLINE = ("--network", "none")

_SETTINGS = """\
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
"""


@contextmanager
def _engine(site: Site) -> Iterator[dict[str, str]]:
    """The variables of a podman with a store of its own, which has an image of static busybox."""
    with site.scratch() as top:
        (top / "containers.conf").write_text(_SETTINGS)
        env = {"CONTAINERS_CONF": f"{top}/containers.conf", "XDG_RUNTIME_DIR": str(top)}
        env["XDG_DATA_HOME"] = str(top)
        sh(top, "mkdir bin; for n in sh true sleep; do cp $(command -v busybox) bin/$n; done")
        run(top, "tar", "cf", "root.tar", "bin")
        run(top, "podman", "import", "root.tar", IMAGE, **env)
        try:
            yield env
        finally:
            run(top, "podman", "rm", "--all", "--force", "--time", "0", **env)
            pause = next(top.rglob("pause.pid")).read_text()
            run(
                top,
                "podman",
                "unshare",
                "sh",
                "-c",
                "umount -l */*/overlay; rm -r */storage",
                **env,
            )
            run(top, "kill", pause)


def containers(site: Site) -> Iterator[Result]:
    if not (shutil.which("podman") and shutil.which("busybox")):
        print("missing peer: podman (apt install podman runc uidmap busybox-static)")
        return
    project, flags = site.django, ("--image", IMAGE, *OFFLINE)
    with _engine(site) as env:
        echo = partial(_echo, project, env)
        run(project, "podman", "run", "-d", "--name", "p", *OFFLINE, IMAGE, "sleep", "999", **env)
        with site.session(project, *flags, **env) as session:
            contenders = {
                EXEC: partial(echo, "podman", "exec", "p"),
                SUBJECT: partial(echo, COMMAND, "exec", session, "--"),
            }
            yield compare("exec in a container", contenders, site.rounds(30), Target(EXEC, 1 / 5))

        def start() -> float:
            elapsed = echo(COMMAND, "run", "-s", name := site.name(), *flags, "--")
            site.stop(project, name, **env)
            return elapsed

        def plain() -> float:
            elapsed = echo("podman", "run", "--name", name := site.name(), *OFFLINE, IMAGE)
            run(project, "podman", "rm", name, **env)
            return elapsed

        work = "start a container session and run a command"
        yield compare(work, {RUN: plain, SUBJECT: start}, site.rounds(15), Target(RUN, 1.5))


def _echo(project: Path, env: dict[str, str], *prefix: str) -> float:
    elapsed, output = run(project, *prefix, "sh", "-c", "echo ran", **env)
    check(output == "ran\n", "the command's output")
    return elapsed
