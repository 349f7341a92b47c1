import json
import signal

import pytest

from tests.support.faults import Pause, fault

# Each agent's change passes this alone, and the two together do not.
FILES = {
    "lib.sh": "greet() { echo hello; }\n",
    "old.test": "greet\n",
    "test.sh": 'set -e; . ./lib.sh; for t in *.test; do . "./$t"; done; touch report\n',
}
RENAME = "echo 'hail() { echo hello; }' > lib.sh; echo hail > old.test"
USE_OLD_NAME = "echo greet > new.test"
GATE = ("--gate", "sh test.sh")
KEEP_BOTH = (
    "for f in $DELTABOX_CONFLICTS; do cat $f.deltabox-theirs >> $f; rm $f.deltabox-theirs; done"
)


@pytest.fixture
def box(box):
    box.git_project(FILES)
    return box


def sessions(box):
    return [each["name"] for each in box.json("session list")["sessions"]]


def gate_runs(box, session):
    return sum(event["kind"] == "gate" for event in box.json("history", session)["events"])


def in_conflict(box):
    box.sh("echo ours > 'old.test'", "a")
    box.sh("echo theirs > old.test", "b", "--commit")


def test_changes_that_fail_together_never_both_land(box, view):
    box.view = view
    box.sh(RENAME, "a")
    box.sh(USE_OLD_NAME, "b")
    with Pause("land.passed") as first, Pause("land.passed") as second:
        a = box.spawn("commit", "a", *GATE, env=first.env)
        b = box.spawn("commit", "b", *GATE, "--json", env=second.env)
        first.wait()
        second.wait()  # both have passed, each without the other
        first.resume()
        assert a.wait(60) == 0
    out, err = b.communicate(timeout=60)
    assert b.returncode == 3 and "another publication came first" in err
    error = json.loads(out)["error"]
    assert error["kind"] == "gate" and "greet" in error["gate"]["stderr"]
    assert not (box.project / "new.test").exists() and not (box.project / "report").exists()
    assert box.changes("b") == {"new.test": "added"}
    assert sessions(box) == ["a", "b"]
    box.host("sh test.sh")


def test_a_crowd_lands_within_two_rounds_each(box):
    script = "echo greet > $N.test"
    crowd = [
        box.spawn(
            "run", "--commit", *GATE, "--rounds", "2", "--env", f"N={n}", "--shell", "--", script
        )
        for n in range(5)
    ]
    assert [(each.communicate(timeout=120), each.returncode)[1] for each in crowd] == [0] * 5
    assert len(list(box.project.glob("*.test"))) == 6 and sessions(box) == []


def test_a_persons_edit_during_the_gate_has_it_run_again(box, view):
    box.view = view
    box.sh(USE_OLD_NAME, "a")
    with Pause("land.passed") as pause:
        commit = box.spawn("commit", "a", *GATE, env=pause.env)
        pause.wait()
        box.host(RENAME)
    assert commit.wait(60) == 3 and "was edited in the project" in commit.stderr.read()
    assert not (box.project / "new.test").exists()


def test_ignored_files_and_its_own_log_do_not_void_the_gate(box):
    box.write({".gitignore": "*.pid\n"})
    box.sh(USE_OLD_NAME, "a")
    with Pause("land.passed") as pause, open(box.project / "log", "w") as log:
        commit = box.spawn("commit", "a", *GATE, "--rounds", "1", env=pause.env, stderr=log)
        pause.wait()
        box.write({"server.pid": "1"})
    assert commit.wait(60) == 0


def test_what_the_session_wrote_after_the_gate_does_not_land_unchecked(box):
    box.sh(USE_OLD_NAME, "a")
    with Pause("land.passed") as pause:
        commit = box.spawn("commit", "a", *GATE, "--rounds", "1", env=pause.env)
        pause.wait()
        box.sh("echo false > late.test", "a")
    assert commit.wait(60) == 3 and "last round" in commit.stderr.read()
    assert box.json("log")["entries"] == []


def test_a_sessions_git_commit_lands_through_the_gate(box, view):
    box.view = view
    script = f"{USE_OLD_NAME}; git add -A; git commit -qm Add"
    box.run("run", "--commit", "--gate", "git log | grep Add", "--shell", "--", script)
    assert box.host("git status --short; git log -1 --format=%s") == "Add\n"
    assert sessions(box) == []


def test_with_nothing_pending_the_gate_does_not_run(box):
    assert "nothing to commit" in box.run("commit", "--gate", "false").stdout
    box.run("run", "--commit", "--gate", "false", "--", "true")
    assert sessions(box) == []


def test_the_resolver_gets_the_paths_and_the_gate_sees_its_work(box):
    in_conflict(box)
    resolver = f'echo "$DELTABOX_ROUND $DELTABOX_CONFLICTS_JSON"; {KEEP_BOTH}'
    done = box.run(
        "commit", "a", "--on-conflict", resolver, "--gate", "grep theirs old.test", "--json"
    )
    assert json.loads(done.stdout)["published"] == ["old.test"]
    assert '1 [{"path": "old.test", "reason": "both_modified"' in done.stderr
    assert box.read("old.test") == "ours\ntheirs\n"


@pytest.mark.parametrize(("resolver", "runs"), [("echo ran", 2), ("echo ran; false", 1)])
def test_a_resolver_that_settles_nothing_never_wins(box, resolver, runs):
    in_conflict(box)
    done = box.run("commit", "a", "--on-conflict", resolver, "--rounds", "2", status=3)
    assert done.stdout.count("ran") == runs
    assert box.read("old.test") == "theirs\n"


def test_an_interrupted_resolver_is_an_interrupt_and_not_a_refusal(box):
    in_conflict(box)
    commit = box.spawn("commit", "a", "--on-conflict", "echo asking; exec sleep 600")
    assert commit.stdout.readline() == "asking\n"
    commit.send_signal(signal.SIGINT)
    assert commit.wait(60) in (130, -signal.SIGINT)
    assert box.changes("a") == {"old.test": "modified"}


def test_ours_goes_through_the_gate_too(box):
    in_conflict(box)
    box.run("commit", "a", "--gate", "true", status=3)
    assert gate_runs(box, "a") == 0
    assert box.json("commit", "a", "--ours", "--gate", "grep ours old.test")["overridden"] == [
        "old.test"
    ]
    assert gate_runs(box, "a") == 1


def test_the_gate_refuses_what_would_land_only_in_part(box):
    box.write({".gitignore": "out/\n", "out/bin": "\0base"})
    box.sh(r"printf '\0a' > out/bin; touch x", "a")
    box.sh(r"printf '\0b' > out/bin", "b", "--commit")
    assert "held back" in box.run("commit", "a", "--gate", "true", status=3).stderr
    assert not (box.project / "x").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("env", [{}, {"DELTABOX_SERVER": "0"}], ids=["warm", "cold"])
def test_a_signal_ends_the_gate_and_keeps_the_work(box, number, env):
    box.sh(USE_OLD_NAME, "a")
    commit = box.spawn("commit", "a", "--gate", "echo testing; sleep 600", env=env)
    assert "testing\n" in iter(commit.stderr.readline, "")
    commit.send_signal(number)
    assert commit.wait(60) in (128 + number, -number)
    assert sessions(box) == ["a"] and box.changes("a") == {"new.test": "added"}


def test_gc_removes_a_killed_gates_fork_but_not_a_live_one(box):
    box.sh(USE_OLD_NAME, "a")
    commit = box.spawn("commit", "a", "--gate", "echo testing; sleep 600", env=fault("none"))
    assert "testing\n" in iter(commit.stderr.readline, "")
    box.run("gc")
    assert len(sessions(box)) == 2
    commit.kill()
    commit.wait()
    box.run("gc")
    assert sessions(box) == ["a"]


def test_a_gate_that_takes_too_long_fails(box):
    box.sh(USE_OLD_NAME, "a")
    done = box.run("commit", "a", "--gate", "sleep 600", "--round-timeout", "50ms", status=3)
    assert "the gate timed out" in done.stderr


def test_bad_flags_are_refused_before_anything_runs(box):
    for flags in (
        ["--gate", "true"],
        ["--commit", "--gate", " "],
        ["--commit", "--rounds", "2"],
        ["--commit", "--gate", "true", "--rounds", "0"],
        ["--commit", "--gate", "true", "--view", "direct"],
    ):
        assert box.run("run", *flags, "--", "echo", "ran", status=2).stdout == ""
    box.run("commit", "--gate", "true", "--", "lib.sh", status=2)


def test_a_gate_is_refused_before_the_command_runs_in_a_session_that_is_direct_already(box):
    box.run("session", "start", "--name", "d", "--view", "direct")
    refused = box.run("run", "-s", "d", "--commit", *GATE, "--", "touch", "ran", status=2)
    assert "a gate needs a fork" in refused.stderr and not (box.project / "ran").exists()


def test_a_conflict_says_that_the_next_commit_needs_the_gate_too(box):
    in_conflict(box)
    assert "Give --gate again" in box.run("commit", "a", *GATE, status=3).stderr
    assert "--gate" not in box.run("commit", "a", "--sync", status=3).stderr


@pytest.mark.parametrize("verb", ["sync a", "commit a --sync", "run -s a --commit --sync -- true"])
def test_a_refused_sync_says_where_it_kept_the_sessions_git_commits(box, verb):
    box.sh("echo ours > old.test; git commit -qam ours", "a")
    box.sh("echo theirs > old.test; git commit -qam theirs", "b", "--commit")
    said = box.run(*verb.split(), status=3)
    assert "commits are kept as refs/deltabox/a/" in said.stdout + said.stderr


def test_one_abort_drops_all_the_build_output_that_keeps_a_gate_from_running(box):
    box.write({".gitignore": "dist/\nmy out/\n"})
    for name in "ab":
        box.sh(f"mkdir dist 'my out'; echo {name} | tee {name} dist/x 'my out/x'", name)
    box.run("commit", "a")
    assert "deltabox abort b -- dist 'my out'\n" in box.run("commit", "b", *GATE, status=3).stderr
    box.run("abort", "b", "--", "dist", "my out")
    assert box.json("commit", "b", *GATE)["published"] == ["b"]
