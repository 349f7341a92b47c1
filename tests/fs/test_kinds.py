"""The table of views: a new kind needs its own package and one entry, and nothing else."""

import json
import subprocess
import sys

import pytest

from deltabox import Project, UsageError
from deltabox_fs import kinds
from tests.support.box import Box
from tests.support.installation import Installation

# What one more word in `ViewKind` does, for a package that lies elsewhere.
ENTRY = (
    "import typing, deltabox_fs.kinds as k; k.PACKAGES['made-up'] = 'made_up'; "
    "k.ViewKind = typing.Literal[k.ViewKind, 'made-up']\n"
)
MADE_UP = """
import os

from deltabox_fs.clone.view import CloneBackend


class MadeUp(CloneBackend):
    kind = "made-up"
    enforces_rules = False

    def obstacle(self, cache):
        return "it is switched off" if os.path.exists(__file__ + ".off") else None


BACKEND = MadeUp()
"""


@pytest.fixture
def installation():
    with Box(own_servers=True) as box:
        box.write({"a": "one\n", "deltabox.toml": '[filesystem]\ndeny = ["x"]\n'})
        python = Installation(box)
        (python.packages / "made_up.py").write_text(MADE_UP)
        (python.packages / "table.pth").write_text(ENTRY)
        yield python


def test_a_made_up_kind_runs_forks_and_commits(installation):
    box, run = installation.box, installation.run
    started = run("run", "-s", "s", "--view", "made-up", "--", "cp", "a", "b")
    assert "filesystem.deny is not enforced in the made-up view" in started.stderr
    assert "b" not in box.tree()
    fork = run("fork", "s").stdout.strip()
    assert json.loads(run("status", fork, "--json").stdout)["view"] == "made-up"
    run("commit", fork)
    assert box.read("b") == "one\n"


def test_a_kind_that_the_host_cannot_have_is_refused_with_its_reason(installation):
    (installation.packages / "made_up.py.off").touch()
    refused = installation.run("run", "--view", "made-up", "--", "true", status=125)
    assert "the made-up view cannot be used here: it is switched off" in refused.stderr


def test_an_unknown_kind_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="there is no 'delta' view"):
        kinds.backend("delta")  # a package, but no view
    (tmp_path / "project").mkdir()
    with pytest.raises(UsageError, match="there is no 'overlay' view"):
        Project(tmp_path / "project", state_dir=tmp_path / "state").create(view="overlay")


@pytest.mark.parametrize("kind", kinds.PACKAGES)
def test_every_kind_states_every_ability(kind):
    backend = kinds.backend(kind)
    assert backend.kind == kind
    assert all(hasattr(backend, ability) for ability in kinds.Backend.__annotations__)


def test_importing_the_table_imports_no_view():
    script = "import sys, deltabox_fs.kinds; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name for name in loaded if name.startswith("deltabox_fs.")} == {"deltabox_fs.kinds"}
