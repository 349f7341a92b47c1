from deltabox.changes import renames
from deltabox.changes.renames import find_renames
from tests.support.pairs import versions
from tests.support.trees import write_files


def body(tag, lines=10):
    return "".join(f"{tag} line {n}\n" for n in range(lines))


def found(tmp_path, deleted, added):
    write_files(tmp_path / "old", deleted)
    write_files(tmp_path / "new", added)
    pairs = find_renames(versions(tmp_path / "old"), versions(tmp_path / "new"))
    return {(old.decode(), new.decode()): similarity for old, new, similarity in pairs}


def test_equal_files_pair_up_by_their_last_name(tmp_path):
    pairs = found(tmp_path, {"a/x": "1", "a/y": "1", "a/z": "1"}, {"b/w": "1", "b/x": "1"})
    assert pairs == {("a/x", "b/x"): 100, ("a/y", "b/w"): 100}


def test_an_edited_file_goes_to_its_closest_match(tmp_path):
    added = {"near": body("a", 9), "far": body("a", 6), "other": body("c")}
    assert found(tmp_path, {"a": body("a"), "b": body("b")}, added) == {("a", "near"): 90}


def test_empty_files_and_files_under_half_alike_are_no_renames(tmp_path):
    deleted, added = {"a": "", "b": body("b")}, {"c": "", "d": body("b", 4) + body("d", 6)}
    assert found(tmp_path, deleted, added) == {}


def test_many_edited_files_with_a_common_header_are_all_paired(tmp_path):
    deleted = {f"old{n}": body("licence") + body(n) for n in range(300)}
    added = {f"new{n}": body("licence") + body(n, 9) for n in range(300)}
    assert set(found(tmp_path, deleted, added)) == {(f"old{n}", f"new{n}") for n in range(300)}


def test_past_the_limit_only_equal_content_is_paired(tmp_path, monkeypatch):
    monkeypatch.setattr(renames, "MAX_SIDE_BYTES", 10)
    deleted, added = {"a": body("a"), "b": body("b")}, {"c": body("a"), "d": body("b", 9)}
    assert found(tmp_path, deleted, added) == {("a", "c"): 100}
