"""The table in docs/toolchains.md: each toolchain, from a project set up outside to its landing."""

import os
import re
import shutil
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
SLOW_TO_FILL = (".cache/go-build", ".m2/repository")  # Go's own library, Maven's own plugins
IGNORED = ".venv\n__pycache__\nnode_modules\nout.js\ntarget\nbuild\n/app\n"


def in_the_manual(tool, host):
    header, _, *rows = re.search(r"(?m)^\| toolchain .*(\n\|.*)*", MANUAL.read_text())[0].split(
        "\n"
    )
    row = next(row for row in rows if row.startswith(f"| {tool} |"))
    return dict(zip(*(re.split(r" *\| *", line) for line in (header, row)), strict=True))[host]


@pytest.fixture(scope="module", params=PROJECTS)
def set_up(request, tmp_path_factory):
    """A tool, and a box whose home and project it has set up. Their copies lie in `saved`."""
    project = PROJECTS[request.param]
    require_view("fuse"), require_program(project.program)
    with registry(tmp_path_factory.mktemp("registry"), project.registry) as url, Box() as box:
        box.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
        box.env["MAVEN_OPTS"] = f"-Duser.home={box.home}"
        box.env["YARN_CACHE_FOLDER"] = f"{box.home}/.cache/yarn"  # root's is under /usr

        def filled(files):
            return {path: text.replace("@URL@", url) for path, text in files.items()}

        write_files(box.home, filled(project.settings))
        box.git_project({**filled(project.files), ".gitignore": IGNORED})
        box.host(f"{project.set_up} && export WANT=1 && {project.test}")
        box.host("git add -A; git commit -qm one --allow-empty")
        box.host("mkdir saved; cp -a home project saved", cwd=box.root)
        yield request.param, box


@pytest.mark.parametrize("host", HOSTS, ids=["namespaces", "no-namespaces", "clone"])
def test_a_project_set_up_outside_gains_a_dependency_inside_and_lands(set_up, host):
    tool, outside = set_up
    project, test = PROJECTS[tool], f"export WANT=2; {PROJECTS[tool].test}"
    outside.host("rm -rf home project; cp -a saved/* .", cwd=outside.root)
    with HOSTS[host]() as box:
        box.project, box.env = (
            outside.project,
            {**outside.env, "DELTABOX_STATE_DIR": str(box.state)},
        )
        box.run("session", "start", "--name", "s")
        for cache in filter(lambda cache: (outside.home / cache).exists(), SLOW_TO_FILL):
            shutil.copytree(outside.home / cache, next(box.state.glob("*/*/home/*/")) / cache)
        # It also adds a line: Python overlooks an edit that keeps the size and the second.
        edit = f"sed -i 's/\\bone\\b/two/g; $G' {project.source}"
        box.sh(f"{project.add} && {edit} && ({test})", "s")
        landed = box.json("commit", "s", "--gate", test)
        private = f"{box.state}/projects/[0-9a-f]*/(sessions|home/default.pnpm)"
    assert project.source in landed["published"]
    assert outside.host(f"grep -rlE '{private}' . || true") == ""
    outside.host(f"({test}) && {project.go_on or 'true'}")
    found = "lands; some is held back" if landed["held_back"] else "lands whole"
    assert found == in_the_manual(tool, host), landed["held_back"]
