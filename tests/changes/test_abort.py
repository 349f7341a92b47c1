import pytest

from deltabox.errors import NotFoundError, UsageError


def test_abort_drops_everything_and_can_be_taken_back(box, crew):
    box.write({"x": "old", "d/y": "old"})
    s = crew.start("s").write({"x": "new", "d": None, "z": "new"})
    digest = s.digest()
    assert s.abort(checkpoint="saved") == (("d", "d/y", "x", "z"), "saved")
    assert (s.pending(), s.read("x"), s.read("d/y")) == ([], "old", "old")
    s.restore("saved")
    assert s.digest() == digest


def test_an_abort_that_loses_nothing_takes_no_checkpoint(box, crew):
    box.write({"x": "same"})
    s = crew.start("s").write({"x": "same", "__pycache__/m.pyc": "x"})
    assert s.abort(checkpoint="saved") == ((), None)


def test_abort_does_not_move_the_baseline(box, crew):
    box.write({"x": "old"})
    s = crew.start("s").write({"x": "ours"})
    crew.publish({"x": "theirs"})
    s.abort()
    assert s.read("x") == "old"


def test_abort_by_path_brings_back_one_file_of_a_removed_directory(box, crew):
    box.write({"d/e/x": "old", "d/e/y": "old"})
    s = crew.start("s").write({"d": None, "dd": "new"})
    assert s.abort("d/e/x").discarded == ("d/e/x",)
    assert (s.read("d/e/x"), s.pending()) == ("old", ["d/e/y", "dd"])


def test_abort_by_path_does_not_drop_a_file_that_is_in_the_way(box, crew):
    box.write({"d/x": "old"})
    s = crew.start("s").write({"d": "a file now"})
    with pytest.raises(UsageError, match="Name d as well"):
        s.abort("d/x")
    assert s.read("d") == "a file now"


@pytest.mark.parametrize("paths", [(), ("x",)])
def test_abort_settles_an_unresolved_path(crew, paths):
    s = crew.start("s").write({"x": "ours"})
    crew.publish({"x": "theirs"})
    s.sync()
    s.abort(*paths)
    assert (s.unresolved(), s.read("x"), s.read("x.deltabox-theirs")) == ([], "theirs", None)


@pytest.mark.parametrize(("path", "error"), [("typo", NotFoundError), (".git/HEAD", UsageError)])
def test_a_bad_path_aborts_nothing(crew, path, error):
    s = crew.start("s").write({"x": "new"})
    with pytest.raises(error):
        s.abort("x", path)
    assert s.pending() == ["x"]
