"""`commit --durable` puts a publication on disk before it counts as made."""

import pytest

from tests.support.faults import fault

SYNCS = ["publish.sync_staged", "publish.sync_project"]


@pytest.fixture
def box(box):
    box.write({"x": "old\n"})
    box.run("write", "default", "x", input="new\n")
    return box


def points_passed(box, *flags):
    trace = box.root / "trace"
    box.run("commit", *flags, env=fault("*", f"trace:{trace}"))
    assert box.read("x") == "new\n"
    return trace.read_text().split()


def test_the_syncs_surround_the_changes_and_precede_the_commit_point(box):
    passed = points_passed(box, "--durable")
    changes = [point for point in passed if point.startswith("apply.")]
    order = [SYNCS[0], "publish.intent", *changes, SYNCS[1], "publish.commit"]
    assert changes and [point for point in passed if point in order] == order


def test_a_plain_commit_does_not_wait_for_the_disk(box):
    passed = points_passed(box)
    assert "publish.commit" in passed and not set(SYNCS) & set(passed)


@pytest.mark.parametrize("point", SYNCS)
def test_a_sync_that_fails_commits_nothing(box, point):
    failed = box.run("commit", "--durable", env=fault(point, "EIO"), status=1)
    assert "Input/output error" in failed.stderr
    assert (box.read("x"), box.changes()) == ("old\n", {"x": "modified"})
    assert box.json("log")["entries"] == []
