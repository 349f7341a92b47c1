"""Projects on a disk that ignores case. This one lists every name in lower case."""

import os

import pytest

from deltabox.changes.undo import undo
from deltabox.errors import UsageError
from tests.support.box import Box
from tests.support.crew import directory
from tests.support.faults import fault
from tests.support.mounts import ignoring_case

FILES = {"docs/a": "a", "docs/deep/b": "b", "readme": "r"}


@pytest.fixture(scope="module")
def disk():
    with ignoring_case() as path:
        yield path


@pytest.fixture(params=["state beside it", "state elsewhere"])
def box(request, disk, tmp_path):
    with Box(under=disk if request.param == "state beside it" else None) as box:
        if request.param == "state elsewhere":
            box.project = disk / box.root.name
            box.project.mkdir()
        box.write(FILES)
        yield box


apart = pytest.mark.parametrize("box", ["state elsewhere"], indirect=True)


def files(box):
    return {
        str(path.relative_to(box.project)): path.read_text()
        for path in box.project.rglob("*")
        if path.is_file()
    }


def respell(session):
    session.write({"docs": None, "readme": None})
    return session.write({"DOCS/a": "a", "DOCS/deep/B": "edited", "README": "r"})


def test_a_rename_of_case_alone_keeps_the_files(box, view):
    box.view = view
    box.sh("mv docs t; mv t DOCS; mv readme t; mv t README; echo more >> DOCS/a; cat docs/a || :")
    box.run("commit")
    assert files(box) == {**FILES, "docs/a": "amore\n"}
    box.run("undo")
    assert files(box) == FILES


@apart
@pytest.mark.parametrize("path", ["DOCS", "docs", "DOCS/a", "docs/deep"])
def test_a_partial_commit_takes_all_of_such_a_rename(box, crew, path):
    s = respell(crew.start("s"))
    s.commit(path)
    assert s.pending() == ["README", "readme"]
    s.commit()
    assert files(box) == {**FILES, "docs/deep/b": "edited"}
    undo(crew.project)
    undo(crew.project)
    assert files(box) == FILES


@apart
@pytest.mark.parametrize("point", ["apply.mkdir", "apply.place", "publish.commit"])
@pytest.mark.parametrize("stage_lost", [False, True])
def test_such_a_rename_that_is_killed_is_taken_back(box, point, stage_lost):
    box.sh("mv docs t; mv t DOCS; mv readme t; mv t README")
    box.run("commit", env=fault(point), status=None)
    assert list(box.state.glob("projects/*/log/intent"))
    if stage_lost:
        box.host("rm -r .deltabox-stage-*")
    box.run("status")
    assert files(box) == FILES


@apart
def test_a_sibling_follows_such_a_rename_without_deleting_anything(box, crew):
    s, t = crew.start("s", "t")
    respell(s).commit()
    assert t.read("docs/deep/b") == "b"
    t.sync()
    assert (t.pending(), t.read("docs/deep/b")) == ([], "edited")


@apart
@pytest.mark.parametrize(
    "added", [{"new": "1", "NEW": "2"}, {"README": "r"}, {"DOCS": directory(), "DOCS/a": "a"}]
)
def test_names_that_would_collide_are_a_conflict_that_no_side_wins(box, crew, added):
    s = crew.start("s").write(added)
    assert "as one name" in s.refused(ours=True).message
    with pytest.raises(UsageError, match="cannot hold both"):
        s.resolve("", ours=True)
    s.resolve("", ours=False)
    assert (s.pending(), files(box)) == ([], FILES)


@apart
def test_siblings_that_add_one_name_in_two_spellings_conflict(box, crew):
    s, t = crew.start("s", "t")
    s.write({"new": "1", "Shared/s": "s"}).commit()
    t.write({"NEW": "2", "Shared/t": "t"})
    assert [(c.path, c.sessions) for c in t.refused().conflicts] == [("NEW", ("s",))]
    t.rename("NEW", "other").commit()
    assert files(box) == {**FILES, "new": "1", "other": "2", "shared/s": "s", "shared/t": "t"}


@pytest.mark.parametrize("names", [("a", "A"), ("Makefile",)])
def test_a_clone_is_refused_where_its_disk_cannot_hold_the_names(disk, tmp_path, names):
    with Box(under=disk, view="clone") as box:
        box.project = tmp_path
        box.write(dict.fromkeys(names, "x"))
        assert "DELTABOX_STATE_DIR" in box.run("run", "--", "true", status=125).stderr
        assert sorted(os.listdir(tmp_path)) == sorted(names)


@apart
def test_the_fuse_view_ignores_case_as_the_disk_does(box):
    script = "cat README; echo x >> DOCS/A; echo 1 > n; echo 2 > N; cat n; rm Readme; ! cat readme"
    assert box.sh(script, "s", "--view", "fuse") == "r2\n"
    assert box.changes("s") == {"docs/a": "modified", "n": "added", "readme": "deleted"}
