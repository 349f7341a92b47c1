import pytest

from deltabox.errors import NotFoundError, UsageError
from tests.support.crew import directory, symlink

SIDES = {
    "edit": {"d/x": "edited by {}"},
    "delete": {"d/x": None},
    "link": {"d/x": symlink("elsewhere")},
    "directory": {"d/x": None, "d/x/in": "{}"},
    "remove parent": {"d": None},
    "parent to file": {"d": "{}"},
    "add": {"d/new/y": "{}"},
}
PAIRS = [
    ("edit", "edit"),
    *[pair for other in list(SIDES)[1:6] for pair in (("edit", other), (other, "edit"))],
    *[pair for other in list(SIDES)[4:6] for pair in (("add", other), (other, "add"))],
]


def change(side, who):
    return {p: v.format(who) if isinstance(v, str) else v for p, v in SIDES[side].items()}


def contents(box):
    return {path: data for path, (kind, _, data) in box.tree().items() if kind != "directory"}


def alone(side, who):
    """What the project would hold had this been the only change."""
    files = {"d/x": b"base"}
    for path, value in change(side, who).items():
        files = {p: data for p, data in files.items() if not f"{p}/".startswith(f"{path}/")}
        if value is not None:
            files[path] = value.encode() if isinstance(value, str) else value.target.decode()
    return files


@pytest.mark.parametrize("take_ours", [True, False], ids=["ours", "theirs"])
@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_resolve_settles_every_kind_of_conflict(box, crew, ours, theirs, take_ours):
    box.write({"d/x": "base"})
    s = crew.start("s").write(change(ours, "ours"))
    crew.publish(change(theirs, "theirs"))
    s.refused(sync=True)
    assert s.resolve("d", ours=take_ours).conflicts == ()
    s.commit()
    expected = alone(ours, "ours") if take_ours else alone(theirs, "theirs")
    if take_ours and ours == "add":
        del expected["d/x"]  # the sibling's deletion of it was never contested
    assert contents(box) == expected
    assert s.pending() == s.unresolved() == []


@pytest.mark.parametrize(("ours", "winner"), [(True, "ours"), (False, "theirs")])
def test_resolve_needs_no_sync_and_moves_no_baseline(box, crew, ours, winner):
    box.write({"x": "base"})
    s = crew.start("s").write({"x": "ours", "y": "ours"})
    crew.publish({"x": "theirs", "y": "theirs", "z": "theirs"})
    assert [conflict.path for conflict in s.resolve("x", ours=ours).conflicts] == ["y"]
    assert (s.read("x"), s.read("z")) == (winner, None)
    s.abort("y")
    s.commit()
    assert box.read("x") == winner


def test_resolving_answers_only_the_version_that_was_shown(box, crew):
    s = crew.start("s").write({"x": "ours"})
    crew.publish({"x": "shown"})
    s.sync()
    box.write({"x": "never shown"})
    s.resolve("x", ours=True)
    s.refused(sync=True)
    assert box.read("x") == s.read("x.deltabox-theirs") == "never shown"


def test_theirs_on_a_directory_mode_keeps_the_work_inside(box, crew):
    box.write({"d/x": "base"})
    s = crew.start("s").write({"d": directory(0o700), "d/x": "ours"})
    crew.publish({"d": directory(0o750)})
    s.resolve("d", ours=False)
    s.commit()
    assert box.tree() == {"d": ("directory", 0o750, None), "d/x": ("file", 0o644, b"ours")}


def test_ours_removes_all_of_a_directory_but_its_secrets(box, crew):
    box.write({"d/e/.env": "secret", "d/e/x": "x", "d/y": "x"})
    s = crew.start("s").write({"d": None})
    box.write({"d/e/late": "x"})
    s.resolve("d", ours=True)
    s.commit()
    assert sorted(box.tree()) == ["d", "d/e", "d/e/.env"]


def test_ours_cannot_replace_a_secret(box, crew):
    box.write({".env": "secret"})
    s = crew.start("s").write({".env": "ours"})
    with pytest.raises(UsageError, match="hidden"):
        s.resolve(".env", ours=True)
    s.resolve(".env", ours=False)
    assert (s.read(".env"), s.pending()) == (None, [])


def test_a_path_that_is_not_in_conflict_is_left_alone(crew):
    s = crew.start("s").write({"x": "ours"})
    with pytest.raises(NotFoundError, match="in conflict"):
        s.resolve("x", ours=False)
    assert s.read("x") == "ours"
