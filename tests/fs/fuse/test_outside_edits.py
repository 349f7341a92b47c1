"""Outside edits to what a session has seen or borrowed, but holds no copy of."""

import pytest

from tests.support.facilities import require_view


@pytest.fixture(params=["1", "0"], ids=["native", "python"])
def box(box, request):
    require_view("fuse")
    box.view = "fuse"
    box.env["DELTABOX_FAST_PATH"] = request.param
    return box


def conflicts(box, *flags):
    return {c["path"]: c["reason"] for c in box.json("commit", *flags, status=3)["conflicts"]}


@pytest.mark.parametrize(("script", "path"), [("mv a b", "out/b"), ("chmod 700 a", "out/a")])
def test_an_ignored_file_whose_borrowed_bytes_are_removed_is_held_back(box, script, path):
    box.git_project({".gitignore": "out\n", "out/a": "one"})
    box.sh(f"cd out; {script}")
    box.host("rm out/a")
    assert [each["path"] for each in box.json("commit")["held_back"]] == ["out"]
    assert box.host("ls out") == ""
    box.sh(f"printf two >{path}")
    box.run("resolve", "--ours", "--", path, status=None)
    box.run("commit")
    assert box.read(path) == "two"


@pytest.mark.parametrize(("old", "new"), [("out/a", "d/a"), ("d/b", "out/b")])
def test_a_file_that_enters_or_leaves_an_ignored_directory_is_copied(box, old, new):
    box.git_project({".gitignore": "out\n", "out/a": "one", "d/b": "one"})
    box.sh(f"mv {old} {new}")
    box.host(f"rm {old}")
    assert box.sh(f"cat {new}") == "one"


def test_replacing_the_original_of_a_renamed_file_is_a_conflict(box):
    box.write({"a": "one"})
    box.sh("mv a b")
    box.host("printf host >new; mv new a")
    assert list(conflicts(box)) == ["a"]


@pytest.mark.parametrize("edit", ["printf edited >a", "rm a"])
@pytest.mark.parametrize("release", ["printf one >a", None], ids=["rewritten", "aborted"])
def test_a_renamed_file_stops_following_an_original_that_is_no_longer_deleted(box, release, edit):
    box.write({"a": "one"})
    box.sh("mv a b")
    if release:
        box.sh(release)
    else:
        box.run("abort", "--", "a")
    box.host(edit)
    assert box.sh("cat b") == "one"
    box.run("sync")
    box.run("commit")
    assert box.read("b") == "one"


@pytest.mark.parametrize("write", ["printf two >d/a", "printf two >d/new; mv d/new d/a"])
@pytest.mark.parametrize("removal", ["rm d/a", "rm -r d"])
def test_writing_a_file_that_a_person_removed_after_it_was_seen_is_a_conflict(box, removal, write):
    box.write({"d/a": "one"})
    box.sh("cat d/a; touch other")
    box.host(removal)
    box.sh(f"mkdir -p d; {write}")
    box.stop_helpers()
    assert list(conflicts(box)) == ["d/a"]
    box.run("resolve", "--ours", "--", "d/a")
    box.run("commit")
    assert box.read("d/a") == "two"


def test_a_removal_that_a_sync_has_taken_in_is_no_conflict(box):
    box.write({"a": "one"})
    box.sh("cat a; touch other")
    box.host("rm a")
    box.sh("test ! -e a")
    box.run("sync")
    box.sh("printf two >a")
    box.run("commit")
    assert box.read("a") == "two"
