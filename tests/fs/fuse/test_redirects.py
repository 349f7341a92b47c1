"""Renaming an ignored directory, which records the directory and not each entry."""

import os
import sqlite3
from contextlib import closing

import pytest

from deltabox_fs.view import Revert, Thaw
from tests.fs.rig import GIT
from tests.support.trees import tree

FILES = {"out/a": "one", "out/d/b": "two", "out/d/e/c": "three"}
FLAT = ["", "/a", "/d", "/d/b", "/d/e", "/d/e/c"]


@pytest.fixture
def rig(rig):
    rig.overrides = {"ignored": lambda view: lambda directory: directory.startswith(b"out")}
    return rig


def outline(rig):
    return [change.path.decode() for change in rig.view.changes(outline=True)]


@pytest.mark.parametrize("before", [":", "grep -r o out"], ids=["unvisited", "visited"])
def test_entries_get_rows_only_once_they_are_looked_at(rig, before):
    rig.start(FILES)
    rig.sh(f"{before}; mv out out2; mv out2 out3")
    assert outline(rig) == ["out", "out3"]
    assert rig.ask("touched") == ["out", "out2", "out3"]
    assert rig.sh("stat -c %h out3; ls out3; test ! -e out3/z") == "3\na\nd\n"
    assert outline(rig) == ["out", "out/a", "out/d", "out3", "out3/a", "out3/d"]
    assert rig.ask("touched") == []
    assert list(rig.pending()) == [top + path for top in ("out", "out3") for path in FLAT]


def test_a_command_inside_the_directory_goes_on_under_its_new_name(rig):
    rig.start(FILES)
    rig.sh("cd out/d/e; exec 3>>c; mv ../../../out ../../../out2; printf + >&3; echo >f")
    rig.kill()
    pending = rig.pending()
    assert (pending["out2/d/e/c"], pending["out2/d/e/f"]) == ((None, "three+"), (None, "\n"))
    assert pending["out/d/e/c"] == ("three", None)


def test_a_new_directory_with_the_old_name_is_empty(rig):
    rig.start(FILES)
    assert rig.sh("mv out out2; mkdir -p out/d; stat -c %h out/d; find out") == "2\nout\nout/d\n"
    assert rig.sh("printf new >out/d/b; cat out2/d/b") == "two"


def test_renaming_it_back_leaves_nothing_below_it(rig):
    rig.start(FILES)
    rig.sh("mv out out2; mv out2 out")
    assert [change.path for change in rig.view.changes()] == [b"out"]
    assert tree(rig.top) == tree(rig.project)


def test_an_outline_shows_two_directories_that_changed_places(rig):
    rig.start({"out1/a": "one", "out2/a": "two"})
    rig.sh("mv out1 out; mv out2 out1; mv out out2")
    assert {"out1/a", "out2/a"} <= set(outline(rig))
    assert rig.pending() == {"out1/a": ("one", "two"), "out2/a": ("two", "one")}


def test_leaving_the_ignored_directories_copies_every_file(rig):
    rig.start(FILES)
    rig.sh("mv out out2; mv out2 kept")
    rig.host("rm -r out")
    assert rig.sh("cat kept/a kept/d/e/c") == "onethree"


def test_a_restore_takes_away_what_the_kernel_knew_below_an_emptied_directory(rig):
    view = rig.start(FILES)
    rig.sh("mv out out2; mkdir out")
    view.checkpoint("moved")
    view.update([Revert(b"")])
    assert tree(rig.top) == tree(rig.project)
    view.restore("moved")
    assert rig.sh("test ! -e out/a; ls out; cat out2/d/b") == "two"


def test_an_outside_edit_shows_in_a_directory_that_was_listed_before_its_rename(rig):
    rig.start(FILES)
    rig.sh("ls -R out; mv out out2")
    rig.host("printf new >out/d/n; rm out/d/b")
    assert rig.sh("ls out2/d") == "e\nn\n"


def test_a_siblings_commit_does_not_reach_the_renamed_directory(rig):
    rig.start(FILES)
    rig.sh("mv out out2")
    rig.publish({"out/d/b": "sibling", "out/d/n": "sibling"})
    rig.sync()
    assert rig.sh("ls out2/d; cat out2/d/b") == "b\ne\ntwo"


def test_a_repository_and_a_database_inside_it_are_copied_when_they_are_reached(rig):
    (rig.project / "out").mkdir()
    with closing(sqlite3.connect(rig.project / "out/db")) as database:
        database.execute("create table t (c)")
    rig.start({"out/db-wal": "rows", **{f"out/{path}": text for path, text in GIT.items()}})
    rig.sh("mv out out2; ls out2")
    rig.host("rm -r out")
    rig.view.update([Thaw(b"out/.git")])
    assert rig.sh("cat out2/db-wal out2/.git/refs/heads/main out2/.git/objects/aa/1") == "rows11"
    assert os.path.getsize(rig.top / "out2/db") == 8192
