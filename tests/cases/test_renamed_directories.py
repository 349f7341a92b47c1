"""A session renames a directory, and a commit renames the project's."""

import os

import pytest

from tests.support.facilities import require_view
from tests.support.faults import fault
from tests.support.trees import tree

FILES = ["out/a", "out/d/b", "out/d/edited", "out/d/removed", "out/gone/c", "out/__pycache__/p.pyc"]
MIXED = "mv out out2; cd out2; echo + >>d/edited; rm -r d/removed gone; mkdir n; echo >n/new"


@pytest.fixture
def box(box):
    require_view("fuse")
    box.view = "fuse"
    box.git_project({".gitignore": "out*\n"})
    box.write({path: path for path in FILES})
    box.host("ln -s a out/link; find out -exec touch -h -d @1000000000 {} +")
    return box


def numbers(top):
    return [os.lstat(top / path).st_ino for path in (".", "a", "d/b", "link")]


def test_status_and_abort_name_only_the_directory_and_a_restore_brings_it_back(box):
    box.sh("mv out out2")
    assert [each["path"] for each in box.json("status")["changed"]] == ["out", "out2"]
    aborted = box.json("abort")
    assert aborted["discarded"] == ["out", "out2"]
    assert box.sh("ls; cat out/d/b") == "out\nout/d/b"
    box.run("restore", "default", aborted["checkpoint"])
    assert box.sh("ls; cat out2/d/b") == "out2\nout/d/b"


def test_a_commit_keeps_the_files_that_did_not_change_and_can_be_undone(box):
    before, inodes = tree(box.project), numbers(box.project / "out")
    box.sh("true", session="sibling")
    box.sh(MIXED)
    assert "out2/d/b" in box.json("commit")["published"]
    assert numbers(box.project / "out2") == inodes
    listing = "find out* ! -name __pycache__ ! -name '*.pyc' | sort; cat out2/d/*"
    expected = "out2 out2/a out2/d out2/d/b out2/d/edited out2/link out2/n out2/n/new"
    assert box.host(listing).split() == [*expected.split(), "out/d/bout/d/edited+"]
    assert box.sh(listing) == box.host(listing)
    assert box.sh("ls; cat out/d/b", session="sibling") == "out\nout/d/b"
    box.run("undo")
    assert tree(box.project).items() <= before.items()
    assert box.host("cat out/d/*") == "out/d/bout/d/editedout/d/removed"


@pytest.mark.parametrize("point", ["apply.rename", "apply.place@2", "publish.commit"])
def test_a_commit_that_is_killed_leaves_the_directory_as_it_was(box, point):
    before, inodes = tree(box.project), numbers(box.project / "out")
    box.sh(MIXED)
    box.run("commit", env=fault(point), status=-9)
    box.run("status")
    assert (tree(box.project), numbers(box.project / "out")) == (before, inodes)
    assert not box.json("commit")["held_back"]
    assert box.host("ls; cat out2/d/b") == "out2\nout/d/b"


def test_a_hidden_file_inside_it_is_not_renamed_along(box):
    box.write({"out/d/.env": "secret"})
    box.sh("mv out out2")
    assert "out" in [each["path"] for each in box.json("commit")["held_back"]]
    assert box.host("find . -name .env") == "./out/d/.env\n"


@pytest.mark.parametrize("view", ["fuse", "clone"])
def test_a_tracked_directory_is_renamed_too_and_shares_nothing_with_what_is_kept(box, view):
    box.host("mv out src; git add src; git commit -qm src; rm -r src/__pycache__")
    box.view, inodes = view, numbers(box.project / "src")
    box.sh("true", session="sibling")
    box.sh("mv src lib")
    box.run("commit")
    assert numbers(box.project / "lib") == inodes
    assert box.host("printf new >lib/a; stat -c %h lib/a") == "1\n"
    assert box.sh("cat src/a", session="sibling") == "out/a"
    box.run("undo", status=3)
    box.host("printf out/a >lib/a")
    box.run("undo")
    assert box.read("src/a") == "out/a"
