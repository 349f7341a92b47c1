"""A `direct` session that a release stored keeps its way back."""

import pytest

from tests.state.specimen import lay_out, stored
from tests.support.repository import status, subjects

PENDING = {"deleted": "deleted", "edited": "modified", "last": "added", "renamed": "renamed"}


@pytest.fixture(params=stored("-direct"), ids=lambda specimen: specimen.stem)
def old(box, request):
    lay_out(request.param, box.root)
    return box


def test_it_has_its_changes_and_their_bases(old):
    assert old.changes("direct") == PENDING
    assert "-edited\n+ours\n" in old.run("diff", "direct", "--patch").stdout
    assert old.sh("cat edited", "direct") == "ours\n"


def test_abort_and_undo_put_the_project_back(old):
    old.run("abort", "direct")
    assert (status(old), subjects(old)) == ("?? .env\n?? first\n", ["initial"])
    old.run("session", "stop", "direct")
    old.run("undo")
    assert (status(old), old.read(".env")) == ("?? .env\n", "A=1\n")


def test_it_returns_to_its_checkpoint_and_commits(old):
    old.run("restore", "direct", "saved")
    assert old.changes("direct").keys() == PENDING.keys() - {"last"}
    assert old.json("commit", "direct")["seq"] == 2
    assert (old.changes("direct"), subjects(old)) == ({}, ["inside", "initial"])
