"""A diff beside a command that renames, removes and rewrites."""

import subprocess
import sys

import pytest

from deltabox import Project
from tests.support.facilities import require_view
from tests.support.faults import Pause, fault

_CHURN = """
import itertools, os, shutil
for n in itertools.count():
    os.rename(f"moving{n}", f"moving{n + 1}")
    if n == 0:
        print(flush=True)
    os.makedirs("d", exist_ok=True)
    for name in "d/a", "d/b", "rewritten":
        with open(name, "w") as file:
            file.write(f"{n}\\n" * (n % 50))
    shutil.rmtree("d")
"""


@pytest.mark.parametrize("view", ["fuse", "clone", "direct"])
def test_every_form_of_a_diff_works_while_files_come_and_go(box, view, monkeypatch):
    require_view(view)
    box.write({"moving0": "the same bytes\n", "rewritten": "base\n"})
    box.sh(":", "s", "--view", view)  # the first command names the host's gaps
    checkpoint = box.run("checkpoint", "s").stdout.strip()
    command = box.spawn("exec", "s", "--", sys.executable, "-c", _CHURN, stderr=subprocess.STDOUT)
    command.stdout.readline()
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    session = Project(box.project).connect("s")
    for _ in range(8):
        for diff in session.diff(), session.diff(since=checkpoint):
            assert session.status().state == "running"
            assert diff.stat() and diff.patch() and str(diff)
            moved = [change.kind for change in diff.changes if change.path.startswith("moving")]
            assert moved == ["renamed"]
    assert command.poll() is None


@pytest.mark.parametrize("form", [(), ("--patch",)])
def test_a_piped_diff_starts_over_if_a_new_command_outdates_it(box, form):
    box.write({"a": "old\n", "z": "old\n"})
    box.sh("echo first > a; echo first > z", "s", "--view", "clone")
    with Pause("diff.made") as pause:
        diff = box.spawn("diff", "s", *form, env=pause.env)
        pause.wait()
        box.sh("echo second > z", "s")
    added = [line for line in diff.communicate()[0].splitlines() if line[1:] in ("first", "second")]
    assert (diff.returncode, added) == (0, ["+first", "+second"])


_RENAMING = """
import os
print(flush=True)
while not os.path.exists("stop"):
    os.rename("here/d", "there/d")
    os.rename("there/d", "here/d")
"""


@pytest.fixture
def renaming(box):
    box.write({f"here/d/{n}": f"{n}\n" for n in range(20)} | {"here/x": "", "there/y": ""})
    box.run("session", "start", "--name", "s", "--view", "clone")
    command = box.spawn("exec", "s", "--", sys.executable, "-c", _RENAMING)
    command.stdout.readline()
    yield
    box.sh("touch stop", "s")
    assert command.wait(30) == 0, "it was left paused"


def test_a_directory_on_the_move_is_shown_and_published_whole(box, renaming):
    for _ in range(6):
        files = [c for c in box.json("diff", "s")["changes"] if not c["path"].endswith("/d")]
        assert [change["kind"] for change in files] in ([], ["renamed"] * 20)
    box.run("commit", "s")
    assert len(list(box.project.glob("*/d/*"))) == 20


def test_a_diff_that_is_killed_leaves_nothing_paused(box, renaming):
    assert any(
        box.run("diff", "s", env=fault("changes.paused"), status=None).returncode for _ in range(20)
    )
