"""A real commit, killed or failed at each of its named points."""

import os
import signal

import pytest

from tests.support.box import Box
from tests.support.faults import Pause, fault
from tests.support.mounts import tmpfs

FILES = {"edit": "old\n", "gone": "old\n", "to_file/x": "old\n"}
WORK = """
echo new > edit; rm -r gone to_file; echo new > to_file; mkdir d; ln -s ../edit d/link
git add -A; git commit -qm work
"""
GIT_STATE = "git log --format=%s; git status --porcelain; find .git -name '*.lock'"


def state(box):
    return box.tree(), box.host(GIT_STATE)


@pytest.mark.parametrize("action", ["crash", "ENOSPC", "EACCES"])
def test_a_commit_is_all_or_nothing_and_the_work_is_never_lost(box, view, action):
    box.view = view
    box.git_project(FILES)
    # With one hash for every round's commit, each round makes the same directories for objects.
    dates = "export GIT_AUTHOR_DATE='@1000000000 +0000' GIT_COMMITTER_DATE='@1000000000 +0000'"
    old, empty = state(box), box.json("diff")

    def work():
        box.sh(dates + WORK, "s")

    def reset(point=None):
        assert box.json("diff", "s") == empty, point
        box.run("session", "stop", "s")
        for marker in box.state.glob("projects/*/pruned"):
            marker.unlink()  # so that the next commit prunes as well
        box.host("git reset -q --hard HEAD~ && git clean -qfd")
        box.host("git reflog expire --expire=all --all && git prune && rm -f .git/objects/pack/*")
        assert state(box) == old

    work()
    box.run("commit", "s", env=fault("*", f"trace:{box.root}/trace"))
    new = state(box)
    assert new[1] == "work\ninitial\n"
    # The transaction's own tests sweep every pass of a point; this, the first and the last.
    trace = (box.root / "trace").read_text().split()
    points = [f"{name}@{n}" for name in dict.fromkeys(trace) for n in {1, trace.count(name)}]
    reset()
    work()
    for point in points:
        done = box.run("commit", "s", env=fault(point, action), status=None)
        assert "Traceback" not in done.stderr, point
        box.run("status", "s")
        now = state(box)
        assert now in (old, new), point
        assert action == "crash" or (done.returncode == 0) == (now == new), point
        assert action != "crash" or done.returncode != 0, point
        assert box.sh("cat edit to_file; git log -1 --format=%s", "s") == "new\nnew\nwork\n", point
        if now == new:
            reset(point)
            work()
    box.run("commit", "s")
    assert state(box) == new
    box.host("git fsck")


@pytest.mark.parametrize("verb", [["status"], ["log"], ["exec", "other", "--", "true"]])
def test_any_command_undoes_a_large_commit_that_was_killed(box, view, verb):
    box.view = view
    box.env["DELTABOX_SERVER"] = "0"  # so that the process to kill is the one that commits
    box.write({f"d{n % 20}/{n}": "old" for n in range(2000)})
    old = box.tree()
    box.sh(":", "other")
    box.sh("for f in */*; do echo new > $f; done")
    with Pause("apply.place@1000") as pause:
        commit = box.spawn("commit", env=pause.env)
        pause.wait()
        assert box.tree().keys() == old.keys()
        assert box.tree() != old
        os.kill(commit.pid, signal.SIGKILL)
        commit.communicate()
    box.run(*verb)
    assert box.tree() == old
    box.run("commit")
    assert {content for _, _, content in box.tree().values()} == {None, b"new\n"}


def test_a_commit_to_a_full_disk_says_so_and_can_be_repeated(view):
    with tmpfs("1m") as small, Box(view=view) as box:
        box.project = small
        box.write({"a": "old", "filler": b"x" * 700_000})
        box.sh("echo new > a; head -c 500000 /dev/urandom > big")
        old = box.tree()
        refused = box.run("commit", status=1)
        assert "space" in refused.stderr
        assert "Traceback" not in refused.stderr
        assert box.tree() == old
        (small / "filler").unlink()
        box.run("commit")
        assert sorted(box.tree()) == ["a", "big"]
