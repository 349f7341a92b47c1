"""`stop` and `restore` with the digest of a reviewed diff."""

import pytest

import deltabox
from deltabox.errors import ConflictError


@pytest.mark.parametrize("verb", ["stop", "restore"])
def test_work_that_was_not_reviewed_refuses_it(box, verb):
    project = deltabox.Project(box.project, state_dir=box.state)
    session = project.create("a")
    clean = session.checkpoint().id

    def act(expect):
        if verb == "stop":
            return session.stop(force=True, expect=expect)
        return session.restore(clean, expect=expect)

    session.files.write("seen", "")
    reviewed = session.diff().digest
    session.files.write("unseen", "")
    with pytest.raises(ConflictError):
        act(reviewed)
    assert session.status().changed == ("seen", "unseen")
    act(session.diff().digest)
    assert [each.status().changed for each in project.sessions()] == [()] * (verb == "restore")
