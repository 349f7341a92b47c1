"""Starting and ending sessions, through the command line, with crashes and races."""

import json
import os

import pytest

from tests.support.background import kill_helper
from tests.support.faults import Pause, fault
from tests.support.hosts import lacking


def live(box):
    return box.run("session", "list", "-q").stdout.split()


def write(box, session, path, **options):
    box.run("write", session, path, input="work", **options)


def test_default_lives_exactly_while_something_is_pending(box, view):
    box.view = view
    box.sh("mkdir __pycache__; touch __pycache__/x")
    assert live(box) == []
    box.sh("echo x > x")
    assert live(box) == ["default"]
    box.sh("mv x y")
    assert live(box) == ["default"]
    box.sh("rm y")
    assert live(box) == []
    assert box.json("status")["state"] == "empty"
    assert box.json("diff")["changes"] == []
    assert box.json("commit")["committed"] is False


def test_default_stays_while_another_command_runs_in_it(box):
    slow = box.spawn("run", "--", "sh", "-c", "echo go; read _; echo x > x", stdin=-1)
    slow.stdout.readline()
    box.sh("true")
    assert box.json("status")["state"] == "running"
    slow.communicate("\n")
    assert box.changes() == {"x": "added"}


def test_a_checkpoint_that_was_asked_for_keeps_default_until_a_commit(box):
    box.run("checkpoint", "--label", "start")
    box.sh("true")
    box.sh("echo x > x")
    assert "x" in box.run("diff", "--from", "start", "--name-status").stdout
    box.run("commit")
    assert live(box) == []


def test_an_abort_of_default_can_be_taken_back_past_later_work(box, view):
    box.view = view
    box.sh("echo first > first")
    aborted = box.json("abort")["checkpoint"]
    assert live(box) == []
    box.sh("echo second > second")
    way_back = box.json("restore", aborted)["checkpoint"]
    assert box.sh("cat *") == "first\n"
    box.run("restore", "default", way_back)
    assert box.sh("cat *") == "second\n"
    box.run("gc")
    box.run("restore", aborted, status=2)
    assert box.changes() == {"second": "added"}


def test_a_hook_that_goes_with_default_is_named(box):
    box.git_project({"a": "a"})
    run = box.run("run", "--", "sh", "-c", "mkdir -p .git/hooks; echo : > .git/hooks/pre-commit")
    assert "pre-commit" in run.stderr and "--allow-git-hooks" in run.stderr
    assert live(box) == []


@pytest.mark.parametrize("point", ["start.admitted", "start.baseline", "start.record"])
def test_a_killed_start_leaves_the_name_free(box, point):
    box.run("session", "start", "--name", "a", env=fault(point), status=-9)
    assert live(box) == []
    box.run("session", "start", "--name", "a")


def test_a_slow_start_holds_up_only_its_own_name(box):
    with Pause("start.admitted") as pause:
        slow = box.spawn("session", "start", "--name", "slow", env=pause.env)
        pause.wait()
        box.run("session", "start", "--name", "quick")
        box.run("gc")
        box.run("session", "start", "--name", "slow", status=2)
    assert slow.communicate()[0] == "slow\n"
    assert live(box) == ["quick", "slow"]


def test_a_write_that_waits_on_the_end_of_default_starts_it_anew(box):
    with Pause("end.remove") as pause:
        ending = box.spawn("run", "--", "true", env=pause.env)
        pause.wait()
        waiting = box.spawn("write", "default", "late")
        assert "waiting for the session lock" in waiting.stderr.readline()
    assert (ending.wait(), waiting.wait()) == (0, 0)
    assert box.changes() == {"late": "added"}


def test_a_killed_fork_leaves_its_source_whole(box):
    write(box, "default", "x")
    box.run("fork", "--name", "twin", env=fault("fork.record"), status=-9)
    assert live(box) == ["default"]
    box.run("fork", "--name", "twin")
    assert box.changes() == box.changes("twin") == {"x": "added"}


def test_stopping_a_large_clone_leaves_nothing_after_gc(box):
    box.write({f"d/{number}": "x" for number in range(300)})
    box.run("session", "start", "--name", "a", "--view", "clone")
    box.run("session", "stop", "a")
    assert not list(box.state.glob("projects/*/sessions/*"))
    box.run("gc")
    assert not list(box.state.glob("projects/*/trash/*"))


def test_a_direct_session_excludes_all_others(box):
    box.run("session", "start", "--name", "a")
    direct = ("session", "start", "--name", "d", "--view", "direct")
    assert "'a' is live" in box.run(*direct, status=1).stderr
    box.run("session", "stop", "a")
    box.run(*direct)
    assert "excludes" in box.run("run", "--", "true", status=125).stderr
    box.run("fork", "d", status=2)


def test_an_abort_in_the_direct_view_can_be_taken_back(box):
    box.write({"a": "old"})
    box.run("run", "--abort", "--view", "direct", "--", "sh", "-c", "echo x > a")
    assert box.read("a") == "old"
    box.sh("echo new > a", "default", "--view", "direct")
    checkpoint = box.json("abort")["checkpoint"]
    assert box.read("a") == "old"
    box.run("restore", checkpoint)
    assert box.read("a") == "new\n"


def test_overlapping_projects_exclude_each_other_while_one_has_sessions(box):
    box.write({"inner/a": "a"})
    inner = ("--project", str(box.project / "inner"))
    box.run("session", "start", "--name", "a", *inner)
    assert "overlaps" in box.run("session", "start", status=1).stderr
    box.run("session", "stop", "a", *inner)
    box.run("session", "start", "--ttl", "0", *inner)
    box.run("session", "start")
    assert "overlaps" in box.run("session", "start", *inner, status=1).stderr


def test_a_project_may_hold_neither_the_home_nor_the_state(box):
    assert "home" in box.run("session", "start", box.home, status=2).stderr
    inside = {"DELTABOX_STATE_DIR": str(box.project / "state")}
    assert "state directory" in box.run("session", "start", env=inside, status=2).stderr
    assert box.tree() == {}


def test_a_damaged_session_hides_no_other_and_can_be_stopped(box):
    for name in "bad", "good":
        box.run("session", "start", "--name", name)
    [record] = box.state.glob("projects/*/sessions/bad/session.json")
    record.write_text(json.dumps({"id": 1}))
    assert [each["state"] for each in box.json("session list")["sessions"]] == ["error", "idle"]
    box.run("session", "stop", "bad", status=1)
    box.run("session", "stop", "bad", "--force")
    assert live(box) == ["good"]


def test_without_fuse_the_clone_view_is_chosen_with_one_line(box):
    from tests.support.facilities import require_program, require_root

    require_root()
    box.env["DELTABOX_SERVER"] = "0"
    hide = 'mount -t tmpfs tmpfs "$0" && : > "$0/x" && mount -o bind,ro "$0/x" /dev/fuse; exec "$@"'
    (box.root / "empty").mkdir()
    box.prefix = [require_program("unshare"), "-m", "sh", "-c", hide, box.root / "empty"]
    started = box.run("session", "start", "--name", "a")
    assert started.stdout == "a\n"
    [line] = started.stderr.splitlines()
    assert "clone view" in line and "/dev/fuse" in line
    assert "doctor" in box.run("session", "start", "--view", "fuse", status=1).stderr


def test_lost_bookkeeping_and_stray_files_hide_no_session(box):
    write(box, "default", "x")
    [project] = box.state.glob("projects/*")
    for path in box.state / "format", project / "project.json":
        path.unlink()
    (project / "sessions" / ".DS_Store").touch()
    assert box.sh("cat x") == "work"
    box.run("gc")
    assert live(box) == ["default"]


def test_the_sessions_of_a_vanished_project_can_be_listed_and_stopped(box):
    write(box, "default", "x")
    box.project.rmdir()
    away = {"cwd": box.root}
    assert box.json("session list", "--all", **away)["sessions"][0]["state"] == "error"
    box.run("gc", "--all", **away)
    box.run("session", "stop", "--project", box.project, status=1, **away)
    box.run("session", "stop", "--force", "--project", box.project, **away)
    assert box.json("session list", "--all", **away) == {"sessions": []}


def test_gc_removes_the_link_that_a_killed_helper_left_once_its_session_has_ended():
    with lacking(namespaces=True, ordinary_user=False, view="clone") as box:
        links = {name: box.sh('echo "$TMPDIR"', name).strip() for name in ("ended", "live")}
        for name in links:
            kill_helper(box, name)
        box.run("session", "stop", "ended")
        assert all(map(os.path.islink, links.values()))
        box.run("gc")
        assert [os.path.lexists(link) for link in links.values()] == [False, True]
        box.run("session", "stop", "live")
        box.run("gc")
        assert not os.path.lexists(links["live"])


def test_what_a_file_browser_leaves_in_the_state_does_no_harm(box):
    write(box, "default", "a")
    box.run("commit")
    box.run("session", "start", "--name", "s")
    for directory in box.state.glob("projects/*/*/"):
        (directory / ".DS_Store").touch()
    write(box, "s", "b")
    box.run("commit", "s")
    assert box.json("gc")["skipped"] == []
    assert (box.read("a"), box.read("b"), live(box)) == ("work", "work", ["s"])
