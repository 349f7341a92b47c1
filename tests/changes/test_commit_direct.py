import pytest

from deltabox.changes.undo import undo


@pytest.fixture
def view():
    return "direct"


@pytest.fixture
def s(box, crew):
    """A direct session, after its commands have changed the project."""
    box.git_project({"edit": "old", "d/gone": "old"})
    box.before = box.tree()
    session = crew.start("s")
    box.host("echo new > edit; rm -r d; echo new > added; git add -A; git commit -qm inside")
    return session


def test_a_commit_logs_what_the_project_already_holds_and_can_be_undone(box, crew, s):
    changed = box.tree()
    assert s.commit(expect=s.digest()).published == ("added", "d", "d/gone", "edit")
    assert box.tree() == changed and not s.is_pending()
    undo(crew.project)
    assert box.tree() == box.before


def test_an_abort_puts_the_project_and_git_back_and_can_be_taken_back(box, s):
    changed = box.tree()
    s.abort(checkpoint="saved")
    assert (box.tree(), box.host("git log --format=%s")) == (box.before, "initial\n")
    s.restore("saved")
    assert (box.tree(), box.host("git log -1 --format=%s")) == (changed, "inside\n")


def test_an_abort_goes_back_only_to_the_last_commit(box, s):
    s.commit("edit")
    s.abort()
    assert box.tree() == {**box.before, "edit": ("file", 0o644, b"new\n")}


def test_expect_refuses_changes_made_after_the_review(box, crew, s):
    digest = s.digest()
    box.write({"edit": "later"})
    s.refused(expect=digest)
    assert crew.log.head == 0
