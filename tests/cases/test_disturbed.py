"""A commit moves the ctime of each file that it keeps, before any session hears of the commit."""

import pytest

from tests.support.crew import lines
from tests.support.faults import Pause, fault

CHANGES = {
    "write": "echo ours > x",
    "replace": "echo ours > new; mv new x",
    "remove": "rm x",
}


@pytest.fixture
def box(box, view):
    box.view = view
    box.write({"x": lines()})
    box.sh("cat x", "ours")
    box.sh("sed -i 9s/.*/theirs/ x", "theirs")
    return box


def change_once_kept(box, script):
    with Pause("publish.intent") as pause:
        commit = box.spawn("commit", "theirs", env=pause.env)
        pause.wait()
        box.sh(script, "ours")
    commit.communicate()
    assert commit.returncode == 0


def test_an_edit_made_while_a_sibling_keeps_the_file_merges(box):
    change_once_kept(box, "sed -i 1s/.*/ours/ x")
    assert box.json("commit", "ours", "--sync")["merged"] == ["x"]
    assert box.read("x") == lines((1, "ours"), (9, "theirs"))


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_made_then_meets_the_sibling_and_no_outside_edit(box, change):
    change_once_kept(box, CHANGES[change])
    (conflict,) = box.json("commit", "ours", status=3)["conflicts"]
    assert (conflict["sessions"], conflict["outside_edit"]) == (["theirs"], False)


@pytest.mark.parametrize("point", ["publish.intent", "publish.commit"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_siblings_failed_commit_is_no_outside_edit(box, point, change):
    for _ in range(2):
        box.run("commit", "theirs", env=fault(point, "EIO"), status=1)
    box.sh(CHANGES[change], "ours")
    assert box.json("commit", "ours")["published"] == ["x"]


def test_an_edit_that_lands_after_a_failed_commit_and_its_repeat_merges(box):
    box.run("commit", "theirs", env=fault("publish.commit", "EIO"), status=1)
    box.run("commit", "theirs")
    box.sh("sed -i 1s/.*/ours/ x", "ours")
    assert box.json("commit", "ours", "--sync")["merged"] == ["x"]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_failed_commit_hides_no_outside_edit_with_its_time_put_back(box, when, change):
    edit = "touch -r x ../then; printf P | dd of=x conv=notrunc status=none; touch -r ../then x"
    if when == "before":
        box.host(edit)
    box.run("commit", "theirs", "--sync", env=fault("publish.commit", "EIO"), status=1)
    if when == "after":
        box.host(edit)
    box.sh(CHANGES[change], "ours")
    (conflict,) = box.json("commit", "ours", status=3)["conflicts"]
    assert conflict["outside_edit"]
    assert box.read("x").startswith("P")


def test_a_symlink_that_a_failed_commit_put_back_has_had_no_outside_edit(box):
    box.sh("ln -s old link", "maker", "--commit")
    for name in "theirs", "ours":
        box.run("sync", name)
    box.sh("ln -sf theirs link", "theirs")
    box.run("commit", "theirs", env=fault("publish.commit", "EIO"), status=1)
    box.sh("ln -sf ours link", "ours")
    assert box.json("commit", "ours")["published"] == ["link"]
