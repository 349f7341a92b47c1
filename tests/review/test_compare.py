import base64
import json
import os

from deltabox.review.compare import compare
from deltabox.review.display import name_status, render
from deltabox_fs.version import Kind, Version
from tests.support.pairs import diff_of_files, diff_of_trees


def kinds(diff):
    return {change.path: change.kind for change in diff.changes}


def test_a_directory_is_listed_only_when_its_files_do_not_tell_the_story(tmp_path):
    for path in "old/was-empty", "new/empty", "old/closed", "new/closed", "new/open":
        (tmp_path / path).mkdir(parents=True)
    (tmp_path / "new/closed").chmod(0o700)
    (tmp_path / "new/open").chmod(0o777)
    diff = diff_of_files(tmp_path, {"gone/a": "1", "swap": "2"}, {"swap/b": "33", "open/c": "444"})
    assert kinds(diff) == {
        "closed": "modified",
        "empty": "added",
        "gone/a": "deleted",
        "open": "added",
        "open/c": "added",
        "swap": "deleted",
        "swap/b": "added",
        "was-empty": "deleted",
    }


def test_no_file_under_a_git_directory_is_listed(tmp_path):
    diff = diff_of_files(tmp_path, {"lib/.git/HEAD": "ref", "lib/a": "1"}, {})
    assert kinds(diff) == {"lib/a": "deleted"}
    assert "git (lib/.git): repository removed" in "".join(render(diff))


def test_json_gives_the_exact_bytes_of_a_name_that_is_not_utf8(tmp_path):
    diff = diff_of_files(tmp_path, {b"\xfe": "same"}, {b"\xff": "same"}, digest="blake3:00")
    result = json.loads(json.dumps(diff.to_json(), ensure_ascii=False).encode())
    (change,) = result["changes"]
    assert (result["digest"], change["kind"], change["similarity"]) == ("blake3:00", "renamed", 100)
    assert base64.b64decode(change["path_b64"]) == b"\xff"
    assert base64.b64decode(change["old_path_b64"]) == b"\xfe"
    assert change["new"]["digest"] == change["old"]["digest"]


def test_listing_changes_reads_no_content():
    before, after = (Version(Kind.FILE, 0o644, 9, 0, d, source=b"/nowhere") for d in "ab")
    diff = compare([(b"f", before, after)])
    assert "".join(name_status(diff)) == "M\tf\n"
    assert diff.to_json()["changes"][0]["kind"] == "modified"


def test_a_mode_change_has_no_hunks_and_a_binary_file_has_none_to_show(tmp_path):
    diff_of_files(tmp_path, {"bin": b"\0a", "run": "x"}, {"bin": b"\0b", "run": "x"})
    os.chmod(tmp_path / "new/run", 0o755)
    binary, script = diff_of_trees(tmp_path / "old", tmp_path / "new").changes
    assert (binary.hunks(), script.hunks()) == (None, ())


def test_a_file_moved_into_an_ignored_directory_is_not_folded_away(tmp_path):
    diff = diff_of_files(
        tmp_path,
        {"src.py": "code"},
        {"build/src.py": "code", "build/out": "x"},
        ignored=lambda directory: directory,
    )
    folded = {change.path: change.ignored_directory for change in diff.changes}
    assert folded == {"build/out": "build", "build/src.py": None}
