"""The table in docs/toolchains.md: each toolchain, from a project set up outside to its landing."""

import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.box import Box
from tests.support.facilities import linux_only, require_program, require_view
from tests.support.hosts import lacking
from tests.support.projects import PROJECTS
from tests.support.registry import registry
from tests.support.trees import write_files

pytestmark = linux_only

MANUAL = Path(__file__).parents[2] / "docs/toolchains.md"
HOSTS = {
    "with namespaces": lambda: Box(view="fuse"),
    "without": lambda: lacking(namespaces=True, ordinary_user=False, view="fuse"),
    "`clone`, without": lambda: lacking(namespaces=True, ordinary_user=False, view="clone"),
}
IGNORED = ".venv\n__pycache__\nnode_modules\nout.js\ntarget\nbuild\n/app\n"


def in_the_manual(tool, host):
    lines = (line for line in MANUAL.read_text().splitlines() if line.startswith("|"))
    rows = {cells[0]: cells for cells in (re.split(r" *\| *", line)[1:] for line in lines)}
    return rows[tool][rows["toolchain"].index(host)]


@pytest.mark.parametrize("host", HOSTS, ids=["namespaces", "no-namespaces", "clone"])
@pytest.mark.parametrize("tool", PROJECTS)
def test_a_project_set_up_outside_gains_a_dependency_inside_and_lands(tool, host, tmp_path):
    project = PROJECTS[tool]
    require_view("fuse"), require_program(project.program)
    with ExitStack() as stack:
        url = stack.enter_context(registry(tmp_path, project.registry))
        box = stack.enter_context(HOSTS[host]())
        box.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
        box.env["MAVEN_OPTS"] = f"-Duser.home={box.home}"
        box.env["YARN_CACHE_FOLDER"] = f"{box.home}/.cache/yarn"  # root's is under /usr

        def filled(files):
            return {path: text.replace("@URL@", url) for path, text in files.items()}

        write_files(box.home, filled(project.settings))
        box.git_project({**filled(project.files), ".gitignore": IGNORED})
        box.host(f"{project.set_up} && export WANT=1 && {project.test}")
        box.host("git add -A; git commit -qm one --allow-empty")

        test = f"export WANT=2; {project.test}"
        box.run("session", "start", "--name", "s")
        for cache in box.home.glob(".cache/go-build"):  # or Go would compile its runtime again
            shutil.copytree(cache, next(box.state.glob("projects/*/home/*/")) / ".cache/go-build")
        inside = f"{project.add} && sed -i 's/\\bone\\b/two/g' {project.source} && ({test})"
        box.sh(inside, "s")
        landed = box.json("commit", "s", "--gate", test)

        assert project.source in landed["published"]
        private = f"{box.state}/projects/[0-9a-f]*/(sessions|home/default.pnpm)"
        assert box.host(f"grep -rlE '{private}' . || true") == ""
        box.run("session", "stop", "s", "--force")
        box.stop_helpers()
        box.state.rename(box.root / "gone")
        box.host(f"({test}) && {project.go_on or 'true'}")
    found = "lands; some is held back" if landed["held_back"] else "lands whole"
    assert found == in_the_manual(tool, host), landed["held_back"]
