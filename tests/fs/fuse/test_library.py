"""With a pyfuse3 that cannot load, new sessions use the clone view and old ones lose nothing."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.box import Box
from tests.support.facilities import require_view
from tests.support.installation import Installation


@pytest.fixture
def installation():
    require_view("fuse")
    with Box(own_servers=True) as box:
        box.write({"a": "one\n"})
        yield Installation(box)


def _missing(installation):
    installation.shadow("raise ModuleNotFoundError(\"No module named 'pyfuse3'\")")
    return "No module named 'pyfuse3'"


def _without_libfuse(installation):
    import pyfuse3

    copy = shutil.copytree(Path(pyfuse3.__file__).parent, installation.packages / "pyfuse3")
    (extension,) = copy.glob("*.so")
    extension.write_bytes(extension.read_bytes().replace(b"libfuse3", b"libgone3"))
    return "libgone3"


def _other_layout(installation):
    installation.shadow("InodeT = int\nclass EntryAttributes: pass\n__getattr__ = lambda _: object")
    return "in an unknown way"


def _other_build(installation):
    installation.shadow("raise ValueError('size changed')")
    return "size changed"


@pytest.mark.parametrize("breakage", [_missing, _without_libfuse, _other_layout, _other_build])
def test_a_new_session_falls_back_to_clone_and_says_so_once(installation, breakage):
    cause = breakage(installation)
    first = installation.run("run", "-s", "s", "--", "cp", "a", "b")
    assert first.stderr.count("using the clone view") == 1 and cause in first.stderr
    assert "clone" not in installation.run("run", "-s", "s", "--commit", "--", "true").stderr
    assert installation.box.read("b") == "one\n"


def test_a_fuse_session_is_refused_with_the_cause_and_its_work_can_be_committed(installation):
    installation.run("run", "-s", "old", "--", "cp", "a", "b")
    cause = _other_build(installation)
    for flags in (["-s", "old"], ["-s", "new", "--view", "fuse"]):
        refused = installation.run("run", *flags, "--", "echo", "ran", status=125)
        assert cause in refused.stderr and "bug" not in refused.stderr and not refused.stdout
    doctor = json.loads(installation.run("doctor", "--json").stdout)
    (fuse,) = (each for each in doctor["facilities"] if each["id"] == "fuse")
    assert doctor["view"] == "clone" and cause in fuse["detail"]
    assert cause in installation.run("session", "start").stderr
    installation.run("commit", "old")
    assert installation.box.read("b") == "one\n"
