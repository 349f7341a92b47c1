"""Siblings' publications, outside edits, and frozen git directories."""

import pytest

from deltabox_fs.git.frozen import tokens
from deltabox_fs.version import Stale
from deltabox_fs.view import Revert, Thaw
from tests.fs.rig import DIRECTORY, GIT
from tests.support.trees import tree

FILES = {"edit": "old", "gone": "bye", "d/a": "one", "flat": "file"}
PUBLISHED = {
    "edit": "new",
    "gone": None,
    "d/a": None,
    "d": "now a file",
    "flat": DIRECTORY,
    "flat/in": "in",
    "x": DIRECTORY,
    "x/add": "hi",
}


def test_a_publication_shows_only_once_the_baseline_moves(private):
    view = private.start(FILES)
    before = tree(private.project)
    seq = private.publish(PUBLISHED)
    assert private.tree() == before
    assert private.sync() == []
    assert private.tree() == tree(private.project) != before
    assert (view.baseline, view.changes()) == (seq, [])


def test_a_view_made_after_a_publication_can_start_before_it(private):
    private.host("mkdir d; printf old >edit; printf bye >gone; printf one >d/a; printf file >flat")
    before = tree(private.project)
    private.publish(PUBLISHED)
    private.publish({"edit": "newer"})
    view = private.start(baseline=0)
    assert (private.tree(), view.changes()) == (before, [])


def test_a_move_stops_at_the_baseline_that_was_asked_for(private):
    view = private.start({"a": "0"})
    first = private.publish({"a": "1"})
    private.publish({"a": "2", "b": "2"})
    view.update([], baseline=first)
    assert private.sh("ls; cat a") == "a\n1"


def test_a_changed_path_keeps_its_content_and_base_across_a_move(private):
    private.start({"a": "one", "b": "two"})
    private.sh("printf ours >a; rm b")
    private.publish({"a": "theirs", "b": "theirs"})
    private.sync()
    assert private.pending() == {"a": ("one", "ours"), "b": ("two", None)}


def test_a_change_made_after_a_publication_starts_from_the_snapshot(private):
    private.start({"a": "one"})
    private.publish({"a": "theirs"})
    private.sh("printf +ours >>a")
    assert private.pending() == {"a": ("one", "one+ours")}


def test_revert_shows_the_snapshot_and_not_the_live_project(private):
    view = private.start({"a": "0"})
    private.sh("printf ours >a")
    private.publish({"a": "1"})
    private.sync()
    private.publish({"a": "2"})
    view.update([Revert(b"a")])
    assert (private.sh("cat a"), view.changes()) == ("1", [])


def test_outside_edits_are_taken_in_at_a_move(private):
    private.start(FILES)
    private.sh("cat edit gone d/a")
    private.host("printf new >edit; rm -r gone d; mkdir x; printf hi >x/add")
    arrived = private.sync()
    assert b"edit" in arrived or private.kind == "fuse"  # where it may have shown through already
    assert private.tree() == tree(private.project)
    private.sh("printf ours >edit")
    change = private.change(b"edit")
    assert (private.pending(), change.base_gone) == ({"edit": ("new", "ours")}, False)


def test_the_base_of_a_text_file_outlives_an_outside_edit(private):
    private.start({"a": "one"})
    private.sh("printf ours >a")
    private.host("printf theirs >a")
    assert private.pending() == {"a": ("one", "ours")}


def test_an_outside_edit_before_the_first_write_never_passes_for_the_base(private):
    private.start({"a": "one"})
    private.sh("cat a")
    private.host("printf theirs >a")
    private.sh("printf ours >a")
    assert private.change(b"a").base_gone or private.pending() == {"a": ("one", "ours")}


def test_a_directory_that_the_project_lost_is_added_again_by_a_change_in_it(private):
    private.start({"d/e/a": "one"})
    private.sh("printf new >d/e/b")
    private.host("rm -r d")
    expected = {"d": (None, "directory"), "d/e": (None, "directory"), "d/e/b": (None, "new")}
    assert private.pending() == expected
    private.sync()
    assert private.pending() == expected
    assert set(private.tree()) == set(expected)


def test_what_arrives_in_a_removed_directory_shows_once_that_is_reverted(private):
    view = private.start({"d/a": "one"})
    private.sh("rm -r d")
    private.publish({"d/b": "two"})
    private.sync()
    assert private.tree() == {}
    view.update([Revert(b"d")])
    assert (private.tree(), view.changes()) == (tree(private.project), [])


def test_refs_stay_frozen_across_a_move_while_objects_arrive(private):
    view = private.start(GIT)
    private.sh("cat .git/HEAD")
    private.host("printf 2 >.git/refs/heads/main; printf 2 >.git/objects/aa/2")
    private.sync()
    assert view.frozen() == [b".git"]
    assert private.sh("cat .git/refs/heads/main .git/objects/aa/2") == "12"
    assert private.pending() == {}


def test_a_frozen_ref_is_the_base_however_the_project_moves(private):
    view = private.start(GIT)
    private.sh("cat .git/HEAD")
    private.host("printf 2 >.git/refs/heads/main")
    private.sh("printf 3 >.git/refs/heads/main")
    assert private.pending() == {".git/refs/heads/main": ("1", "3")}
    view.update([Revert(b"")])
    assert private.sh("cat .git/refs/heads/main") == "1"


def test_thaw_takes_the_projects_refs_and_keeps_the_sessions_objects(private):
    view = private.start({**GIT, "a": "1"})
    private.sh("printf 3 >.git/refs/heads/main; : >.git/refs/heads/t; printf 3 >.git/objects/aa/3")
    private.host("printf 2 >.git/refs/heads/main; printf 2 >.git/objects/aa/2; printf 2 >a")
    view.update([Thaw(b".git")])
    assert private.sh("cat .git/refs/heads/* .git/objects/aa/2 a") == "222"
    assert private.pending() == {".git/objects/aa/3": (None, "3")}


@pytest.mark.parametrize("later", ["printf 44 >.git/refs/heads/main", ": >.git/objects/aa/4"])
def test_a_thaw_whose_tokens_are_outdated_changes_nothing(private, later):
    view = private.start(GIT)

    def thaw():
        return Thaw(b".git", tokens(b".git", ((c.path, c.token) for c in view.changes())))

    private.sh("printf 3 >.git/refs/heads/main; printf 1 >a")
    outdated = thaw()
    private.sh(later)
    before = private.pending()
    with pytest.raises(Stale):
        view.update([Revert(b"a"), outdated])
    assert private.pending() == before
    view.update([thaw()])
    assert private.sh("cat .git/refs/heads/main") == "1"


def test_an_outside_root_freezes_and_thaws_too(private):
    view = private.start({}, 'mkdir -p "$OUTSIDE/objects"; printf 1 >"$OUTSIDE/HEAD"')
    private.sh('cat "$OUTSIDE/HEAD"')
    private.host('printf 2 >"$OUTSIDE/HEAD"')
    private.sync()
    assert private.sh('cat "$OUTSIDE/HEAD"') == "1"
    view.update([Thaw(bytes(private.outside))])
    assert private.sh('cat "$OUTSIDE/HEAD"') == "2"


def test_a_lost_directory_goes_with_the_last_change_in_it(private):
    view = private.start({"d/e/a": "one"})
    private.sh("printf ours >d/e/a")
    private.publish({"d/e/a": None, "d/e": None, "d": None})
    private.sync()
    view.update([Revert(b"d/e/a")])
    assert (private.tree(), view.changes()) == ({}, [])
