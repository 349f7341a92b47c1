"""A tree that nests deeper than Python recurses."""

import sys

import pytest

from tests.support.facilities import linux_only
from tests.support.hosts import lacking

DEPTH = 1100
NEST = f"import os\nfor _ in range({DEPTH}): os.mkdir('d'); os.chdir('d')\nopen('f', 'w').close()"

pytestmark = linux_only


@pytest.fixture
def deep(box):
    box.git_project({"a": ""})
    box.run("run", "-s", "s", "--view", "fuse", "--", sys.executable, "-c", NEST)
    yield box
    box.run("session", "stop", "s", "--force")
    box.host("rm -rf d")


def test_it_is_committed_and_undone(deep):
    deep.run("commit", "s", "--", "d")
    assert (deep.project / ("d/" * DEPTH) / "f").is_file()
    deep.run("undo")
    assert not (deep.project / "d").exists()
    deep.run("sync", "s")
    assert deep.sh("ls", "s") == "a\n"


def test_a_command_runs_beside_it_where_the_view_has_another_path():
    with lacking(namespaces=True, view="fuse") as box:
        box.git_project({"a": "a"})
        box.host(f"{sys.executable} -", input=NEST)
        try:
            assert box.sh("cat a") == "a"
        finally:
            box.host("rm -rf d")


@pytest.mark.parametrize("verb", ["commit s --gate true", "commit s --branch b"])
def test_what_cannot_reach_that_deep_says_so_and_keeps_the_work(deep, verb):
    if "--gate" in verb:  # it walks the project
        deep.run("commit", "s")
        deep.sh("touch new", "s")
    said = deep.run(*verb.split(), status=1).stderr
    assert "directories nest" in said and "Traceback" not in said
    assert deep.json("status", "s")["pending"]
