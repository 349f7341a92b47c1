from contextlib import closing

import pytest

from deltabox_fs.view import Revert
from tests.fs.rig import GIT, Rig
from tests.support import mounts
from tests.support.trees import tree


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path, "direct")) as rig:
        yield rig


def test_commands_change_the_project_at_once(rig):
    rig.start({"a": "one"})
    rig.sh("printf two >a")
    assert rig.host("cat a") == "two"


def test_revert_first_saves_what_it_discards_as_plain_files(rig):
    view = rig.start({"a": "one", "same": "same"})
    rig.sh("printf session >a; ln -s a link")
    rig.host("mkdir notes; printf person >notes/draft")
    view.update([Revert(b"")])
    assert set(tree(rig.project)) == {"a", "same"}
    (saved,) = (rig.directory / "discarded").iterdir()
    assert {path: what[2] for path, what in tree(saved).items()} == {
        "a": b"session",
        "link": "a",
        "notes": None,
        "notes/draft": b"person",
    }


def test_the_way_back_holds_everything_however_large(rig):
    view = rig.start({**GIT, "large": "x" * 3_000_000, "node_modules/m/index.js": "js"})
    before = rig.tree()
    rig.sh("rm -rf .git large node_modules")
    view.update([Revert(b"")])
    assert rig.tree() == before


def test_revert_spares_a_secret_and_the_directory_that_holds_it(rig):
    view = rig.start({"d/.env": "secret"})
    rig.host("printf newer >d/.env")
    view.update([Revert(b"")])
    assert rig.host("cat d/.env") == "newer"
    assert not any(b"secret" in f.read_bytes() for f in rig.directory.rglob("*") if f.is_file())


def test_the_state_may_be_on_another_filesystem(rig):
    with mounts.tmpfs() as other:
        rig.directory = other / "view"
        view = rig.start({"a": "one", "d/b": "two"}, "ln -s a link; chmod 755 a")
        before = rig.tree()
        rig.sh("rm -r d link; printf x >a")
        view.update([Revert(b"")])
        assert (rig.tree(), view.changes()) == (before, [])


def test_restoring_past_a_commit_is_a_change_from_that_commit(rig):
    view = rig.start({"a": "one"})
    view.checkpoint("start")
    rig.sh("printf two >a; printf new >b")
    rig.commit()
    view.restore("start")
    assert rig.pending() == {"a": ("two", "one"), "b": ("new", None)}


def test_a_fork_is_refused(rig):
    rig.start()
    with pytest.raises(OSError, match="cannot be forked"):
        rig.fork()
