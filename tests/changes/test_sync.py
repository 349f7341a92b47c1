from pathlib import Path

import pytest

from deltabox.errors import StateError
from deltabox.results import Reason
from tests.support.crew import lines, symlink

SIDECAR = "x.deltabox-theirs"


@pytest.fixture
def stuck(box, crew):
    """A session whose first line of `x` a sync could not merge."""
    box.write({"x": lines()})
    s = crew.start("s").write({"x": lines((1, "ours"))})
    crew.publish({"x": lines((1, "theirs"), (9, "theirs"))})
    assert [conflict.sidecar for conflict in s.sync().conflicts] == [SIDECAR]
    return s


def test_sync_fast_forwards_and_merges_but_publishes_nothing(box, crew):
    box.write({"x": lines(), "gone": "x"})
    s = crew.start("s").write({"x": lines((1, "ours"))})
    crew.publish({"x": lines((9, "theirs")), "gone": None, "new": "x"})
    result = s.sync()
    assert (result.merged, result.fast_forwarded) == (("x",), ("gone", "new"))
    assert (s.read("x"), s.read("gone")) == (lines((1, "ours"), (9, "theirs")), None)
    assert box.read("x") == lines((9, "theirs"))
    assert s.commit().published == ("x",)


def test_an_outside_edit_merges_too(box, crew):
    box.write({"x": lines()})
    s = crew.start("s").write({"x": lines((1, "ours"))})
    box.write({"x": lines((9, "person"))})
    s.commit(sync=True)
    assert box.read("x") == lines((1, "ours"), (9, "person"))


def test_a_mode_merges_with_an_edit(box, crew):
    box.write({"x": "old"})
    s = crew.start("s").chmod("x", 0o755)
    crew.publish({"x": "theirs"})
    s.refused()
    s.commit(sync=True)
    assert box.tree() == {"x": ("file", 0o755, b"theirs")}


def test_no_merge_leaves_even_distant_edits_unresolved(box, crew):
    box.write({"x": lines()})
    s = crew.start("s").write({"x": lines((1, "ours"))})
    crew.publish({"x": lines((9, "theirs"))})
    assert s.sync(merge=False).conflicts[0].sidecar == SIDECAR
    s.refused(sync=True)


def test_an_unresolved_path_keeps_its_file_and_refuses_every_retry(box, stuck):
    assert (stuck.read("x"), stuck.read(SIDECAR)) == (lines((1, "ours")), box.read("x"))
    assert stuck.pending() == stuck.unresolved() == ["x"]
    for options in ({}, {"sync": True}, {"sync": True}, {}):
        error = stuck.refused(**options)
        assert "overlap" in error.message and "sibling1" in error.message and SIDECAR in error.hint


def test_a_refused_commit_keeps_its_sync(box, crew):
    box.write({"x": "base", "y": lines()})
    s = crew.start("s").write({"x": "ours", "y": lines((1, "ours"))})
    crew.publish({"x": "theirs", "y": lines((9, "theirs")), "z": "new"})
    result = s.refused(sync=True).result
    assert (result.merged, result.fast_forwarded, crew.log.head) == (("y",), ("z",), 1)
    assert (s.read("y"), s.read("z")) == (lines((1, "ours"), (9, "theirs")), "new")


def test_editing_the_file_and_removing_the_sidecar_settles_it(box, stuck):
    stuck.write({"x": "both", SIDECAR: None})
    assert stuck.unresolved() == []
    stuck.commit()
    assert box.tree() == {"x": ("file", 0o644, b"both")}


def test_editing_alone_does_not_settle_it(stuck):
    stuck.write({"x": "both"}).refused(sync=True)
    stuck.write({SIDECAR: None}).commit()


def test_removing_the_sidecar_is_not_consent(stuck):
    stuck.write({SIDECAR: None}).refused()
    stuck.chmod("x", 0o755).refused()
    stuck.write({"x": None}).refused()
    stuck.refused(sync=True)
    assert stuck.read(SIDECAR) is not None


def test_taking_the_change_back_lets_the_project_win(box, stuck):
    stuck.write({"x": lines()})
    assert not stuck.commit().committed
    assert (stuck.read("x"), stuck.read(SIDECAR)) == (box.read("x"), None)


def test_the_sidecar_is_renewed_and_earlier_edits_do_not_answer_it(crew, stuck):
    stuck.write({"x": lines((1, "both"))})
    crew.publish({"x": lines((1, "again"))})
    stuck.sync()
    assert stuck.read(SIDECAR) == lines((1, "again"))
    stuck.write({SIDECAR: None}).refused()


def test_a_settled_file_merges_with_what_came_after_its_sidecar(box, crew, stuck):
    stuck.write({"x": lines((1, "both"), (9, "theirs")), SIDECAR: None})
    crew.publish({"x": lines((1, "theirs"), (5, "later"), (9, "theirs"))})
    stuck.refused()
    stuck.commit(sync=True)
    assert box.read("x") == lines((1, "both"), (5, "later"), (9, "theirs"))


def test_a_settled_file_can_be_contested_again(box, crew, stuck):
    stuck.write({"x": lines((1, "both"), (9, "theirs")), SIDECAR: None})
    crew.publish({"x": lines((1, "later"))})
    stuck.refused(sync=True)
    stuck.refused()
    assert stuck.read(SIDECAR) == box.read("x")


def test_a_restore_does_not_read_as_an_edit_that_settles(box, crew):
    box.write({"x": "base"})
    s = crew.start("s").write({"x": "early"})
    s.checkpoint("early")
    s.write({"x": "late"})
    crew.publish({"x": "theirs"})
    s.sync()
    s.checkpoint("stuck")
    s.restore("early")
    s.refused()
    s.restore("stuck")
    assert s.unresolved() == ["x"]
    s.write({"x": "both", SIDECAR: None}).commit()


def test_a_name_with_no_room_for_a_sidecar_is_still_unresolved(crew):
    name = "n" * 255
    s = crew.start("s").write({name: "ours"})
    crew.publish({name: "theirs"})
    assert [conflict.sidecar for conflict in s.sync().conflicts] == [None]
    s.write({name: "edited"}).refused()
    s.resolve(name, ours=True)
    assert s.commit().committed


def test_ours_settles_an_unresolved_path_hunk_by_hunk(box, stuck):
    assert stuck.commit(ours=True).overridden == ("x",)
    assert box.read("x") == lines((1, "ours"), (9, "theirs"))
    assert (stuck.read(SIDECAR), stuck.pending()) == (None, [])


def test_ours_without_merging_takes_the_whole_file(box, stuck):
    stuck.commit(ours=True, merge=False)
    assert box.read("x") == lines((1, "ours"))


@pytest.mark.parametrize("ours", [b"\0ours", symlink("ours"), None])
def test_ours_takes_the_whole_of_what_is_not_text(box, crew, ours):
    box.write({"x": b"\0base"})
    s = crew.start("s").write({"x": ours})
    crew.publish({"x": b"\0one"})
    crew.publish({"x": b"\0two"})
    assert s.commit(ours=True).published == ("x",)


@pytest.mark.parametrize("order", ["person sibling", "sibling person", "sibling person sibling"])
def test_ours_never_overrides_a_chain_with_an_outside_edit_in_it(box, crew, order):
    box.write({"x": "base"})
    s = crew.start("s").write({"x": "ours"})
    for number, who in enumerate(order.split()):
        (box.write if who == "person" else crew.publish)({"x": f"{who} {number}"})
    last = box.read("x")
    assert s.refused(ours=True).conflicts[0].outside_edit
    assert box.read("x") == last


def test_ours_does_not_undo_a_deletion(box, crew):
    box.write({"x": "base"})
    s = crew.start("s").write({"x": "ours"})
    crew.publish({"x": None})
    assert s.reasons(ours=True) == {"x": Reason.DELETED_IN_PROJECT}


@pytest.mark.parametrize("renamer", ["session", "sibling"])
@pytest.mark.parametrize("also", [(), ((5, "renamer"),)])
def test_an_edit_follows_a_rename(box, crew, renamer, also):
    box.write({"old/x": lines(count=30)})
    rename, edit = (
        {"old": None, "new/x": lines(*also, count=30)},
        {"old/x": lines((1, "editor"), count=30)},
    )
    s = crew.start("s").write(rename if renamer == "session" else edit)
    crew.publish(edit if renamer == "session" else rename)
    s.refused()
    assert s.commit(sync=True).merged == ("new/x",)
    assert sorted(box.tree()) == ["new", "new/x"]
    assert box.read("new/x") == lines((1, "editor"), *also, count=30)
    assert s.pending() == []


def test_an_edit_that_clashes_across_a_rename_is_a_conflict(box, crew):
    box.write({"a": lines(count=30)})
    s = crew.start("s").write({"a": None, "b": lines((1, "ours"), count=30)})
    crew.publish({"a": lines((1, "theirs"), count=30)})
    result = s.refused(sync=True).result
    assert [conflict.path for conflict in result.conflicts] == ["a"]
    assert "renamed here to b" in result.notes[0]
    s.commit(ours=True)
    assert sorted(box.tree()) == ["b"]


def test_recreating_a_contested_addition_does_not_adopt_the_projects_file_as_its_base(box, crew):
    s = crew.start("s").write({"x": "ours", "y": "ours"})
    crew.publish({"x": "theirs"})
    s.commit("y")
    s.write({"x": None}).write({"x": "ours again"}).refused()
    assert box.read("x") == "theirs"


def test_a_damaged_ledger_is_named_and_a_lost_one_settles_nothing(stuck):
    ledger = Path(stuck.paths.file("merge", "ledger.json"))
    stuck.write({"x": "edited", SIDECAR: None})
    ledger.write_text('{"unresolved": [1]}')
    with pytest.raises(StateError, match=r"ledger\.json"):
        stuck.commit()
    ledger.write_text("")
    stuck.refused(sync=True)


def test_a_base_too_large_for_the_view_to_keep_comes_from_the_siblings_publication(box, crew):
    body = "".join(f"{number:0999}\n" for number in range(9000))
    box.write({"x": body})
    s = crew.start("s").write({"x": "ours\n" + body})
    crew.publish({"x": body + "theirs\n"})
    s.commit(sync=True)
    assert box.read("x") == f"ours\n{body}theirs\n"


def test_a_sync_can_take_ours_without_publishing(box, stuck):
    assert stuck.sync(ours=True).overridden == ("x",)
    assert stuck.read("x") == lines((1, "ours"), (9, "theirs")) != box.read("x")
