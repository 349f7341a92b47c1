"""Names on a disk that ignores case and keeps it. `python -m tests.mac` gives Linux one."""

import os
import sys
import zipfile

import pytest

from deltabox import Project, UsageError

pytestmark = pytest.mark.skipif(sys.platform != "darwin", reason="needs a Mac, or its stand-in")
MOVE = 'move() { mv "$1" between; mv between "$2"; }; '  # GNU's mv refuses to do it in one step


def listed(box, session=None):
    script = "find . -name .git -prune -o ! -name . -print | LC_ALL=C sort"
    return (box.sh(script, session) if session else box.host(script)).replace("./", "").split()


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("move New.txt new.txt", ["Dir", "Dir/a", "new.txt"]),
        ("move New.txt new.txt; echo more >> new.txt", ["Dir", "Dir/a", "new.txt"]),
        ("rm New.txt; echo other > new.txt", ["Dir", "Dir/a", "new.txt"]),
        ("move Dir dir", ["New.txt", "dir", "dir/a"]),
        ("move Dir dir; move dir/a dir/A; echo more >> DIR/a", ["New.txt", "dir", "dir/A"]),
        ("git mv New.txt new.txt; git commit -qm moved", ["Dir", "Dir/a", "new.txt"]),
    ],
)
def test_a_change_of_case_lands_reaches_a_sibling_and_is_undone(box, script, names):
    box.git_project({"New.txt": "text\n", "Dir/a": "a\n"})
    before = box.tree()
    box.run("session", "start", "--name", "sibling")
    box.sh(MOVE + script, "s")
    box.run("commit", "s")
    box.run("sync", "sibling")
    assert listed(box) == listed(box, "s") == listed(box, "sibling") == names
    assert box.changes("s") == box.changes("sibling") == {}
    box.run("undo")
    assert box.tree() == before


@pytest.mark.parametrize("between", [("status",), ("checkpoint",), ("commit",)])
def test_a_new_file_changes_case_after_deltabox_has_seen_it(box, between):
    box.sh("echo text > New.txt", "s")
    box.run(*between, "s")
    box.sh(MOVE + "move New.txt new.txt", "s")
    assert "new.txt" in box.changes("s")
    box.run("commit", "s")
    assert os.listdir(box.project) == ["new.txt"]


def test_an_abort_and_a_restore_bring_each_spelling_back(box):
    box.write({"New.txt": "text\n", "Dir/a": "a\n"})
    box.sh(MOVE + "move New.txt new.txt; move Dir dir", "s")
    way_back = box.json("abort", "s")["checkpoint"]
    assert listed(box, "s") == ["Dir", "Dir/a", "New.txt"]
    box.run("restore", "s", way_back)
    assert listed(box, "s") == ["dir", "dir/a", "new.txt"]


def test_two_spellings_of_one_new_name_are_a_conflict(box):
    box.sh("echo ours > new.txt", "s")
    box.sh("echo theirs > New.txt", "t", "--commit")
    for flags in (), ("--sync",):
        assert "one name" in box.run("commit", "s", *flags, status=3).stderr
    assert (box.read("New.txt"), box.sh("cat new.txt", "s")) == ("theirs\n", "ours\n")


@pytest.mark.parametrize("view", ["clone", "direct"])
def test_the_person_changes_case_and_a_file_is_written_under_the_other(box, view):
    box.write({"New.txt": "text\n"})
    box.sh("touch other", "s", "--view", view)
    box.host(MOVE + "move New.txt new.txt")
    box.run("sync", "s")
    box.run("write", "s", "NEW.txt", input="written\n")
    box.run("commit", "s")
    assert listed(box) == listed(box, "s") == ["new.txt", "other"]
    assert box.read("new.txt") == "written\n"


def test_a_rename_or_an_upload_under_another_spelling_loses_nothing(box):
    box.write({"a": "a", "Dir/b": "b"})
    files = Project(box.project, state_dir=box.state).create("s").files
    with pytest.raises(UsageError, match="Dir/b exists"):
        files.rename("a", "DIR/B")
    files.rename("a", "A")
    with zipfile.ZipFile(archive := box.root / "upload.zip", "w") as upload:
        upload.writestr("dir/B", "uploaded")
    files.upload(archive)
    assert (listed(box, "s"), files.read("dir/b")) == (["A", "Dir", "Dir/b"], b"uploaded")
    with zipfile.ZipFile(archive, "a") as upload:
        upload.writestr("dir/b", "another")
    with pytest.raises(UsageError, match="only in case"):
        files.upload(archive)
