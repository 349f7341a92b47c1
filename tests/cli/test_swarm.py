import json
import signal

import pytest

from tests.cli.test_landing import sessions


def swarm(box, n, script, *flags, **options):
    return box.run("swarm", "-n", str(n), *flags, "--shell", "--", script, **options)


def test_the_majority_wins_without_waiting_for_the_rest(box, view):
    box.sh("echo earlier > pending", "default", "--view", view)
    script = "case $DELTABOX_SWARM_INDEX in 1) echo odd;; 2) sleep 600;; *) echo even;; esac > out"
    winner = swarm(box, 5, script).stdout.strip()
    assert sessions(box) == ["default", winner]
    assert box.changes() == {"pending": "added"}
    box.run("commit", winner)
    assert (box.read("out"), box.read("pending")) == ("even\n", "earlier\n")
    assert sessions(box) == ["default"]


def test_half_is_no_majority_and_each_different_result_is_kept(box):
    script = "case $DELTABOX_SWARM_INDEX in 1|2) echo a > out;; 3) echo b > out;; 4) false;; esac"
    report = json.loads(swarm(box, 4, script, "--json", status=3).stdout)
    assert report["winner"] is None and report["error"]["kind"] == "conflict"
    assert [attempt["result"]["status"] for attempt in report["attempts"]] == [0, 0, 0, 1]
    assert sessions(box) == report["kept"]
    assert [box.run("read", name, "out").stdout for name in report["kept"]] == ["a\n", "b\n"]


def test_forks_that_fail_have_no_vote(box):
    swarm(box, 2, "touch out; exit 1", status=3)


def test_the_first_to_pass_the_gate_lands_without_the_gates_files(box):
    script = "echo $DELTABOX_SWARM_INDEX > out; printf 'said\\033'"
    done = swarm(box, 3, script, "--gate", "touch report; grep 2 out", "--commit", "-m", "Two")
    assert "[2] said\\x1b" in done.stderr
    assert [path.name for path in box.project.iterdir()] == ["out"] and box.read("out") == "2\n"
    assert box.json("log")["entries"][0]["message"] == "Two"
    assert sessions(box) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_every_fork_and_names_those_with_work(box, number):
    script = "[ $DELTABOX_SWARM_INDEX = 2 ] && touch out && echo done; sleep 600"
    process = box.spawn("swarm", "-n", "3", "--shell", "--", script)
    assert "[2] done\n" in iter(process.stderr.readline, "")
    process.send_signal(number)
    assert process.wait(60) in (128 + number, -number)
    [kept] = box.json("session list")["sessions"]
    assert kept["running"] == [] and f"kept: {kept['name']}" in process.stderr.read()


def test_bad_requests_leave_nothing(box):
    swarm(box, 0, "true", status=2)
    swarm(box, 65, "true", status=2)
    swarm(box, 2, "true", "--gate", "", status=2)
    swarm(box, 2, "true", "--view", "direct", status=2)
    box.run("swarm", "-n", "2", status=2)
    assert sessions(box) == []


def test_a_winner_that_cannot_be_committed_is_named(box):
    full = {"DELTABOX_FAULT": "keep.file=ENOSPC"}
    box.write({"out": "old\n"})
    done = swarm(box, 1, "echo new > out", "--commit", env=full, status=1)
    [kept] = sessions(box)
    assert f"Session '{kept}' is kept" in done.stderr
