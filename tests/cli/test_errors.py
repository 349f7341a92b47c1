"""Whatever goes wrong, there is one message and no traceback."""

import os
import shutil
import signal

import pytest

from deltabox.cli.main import main
from deltabox.cli.verbs import VERBS
from tests.support.faults import Pause
from tests.support.mounts import tmpfs


def one_message(stderr, *phrases):
    first, *rest = stderr.splitlines()
    assert first.startswith("deltabox: "), stderr
    assert all(line.startswith("  ") for line in rest), stderr
    assert "Traceback" not in stderr
    for phrase in phrases:
        assert phrase in stderr


@pytest.fixture
def call(box, monkeypatch, capsys):
    """Run a verb in this process, for those that get no further than their arguments."""
    monkeypatch.chdir(box.project)
    monkeypatch.delenv("DELTABOX_SESSION", raising=False)
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    return lambda *argv: (main(argv), *capsys.readouterr())


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help(call, verb):
    status, out, _ = call(verb, "--help")
    assert status == 0 and out.startswith(f"usage: deltabox {verb}")
    assert f"\n  {verb} " in call("--help")[1]


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("comit", "Did you mean 'commit'?"),
        ("stop", "Did you mean 'session stop'?"),
        ("version", "Did you mean '--version'?"),
        ("diff --stt", "Did you mean --stat?"),
        ("diff --stat --patch", "not allowed with"),
        ("diff nobody", "no session named 'nobody'"),
        ("diff src/a.py", "looks like a path"),
        ("diff a -s b", "two sessions"),
        ("diff -- ../elsewhere", "outside the project"),
        ("exec nobody -- true", "no session named"),
        ("exec default", "no command"),
        ("exec default ls", "Put '--'"),
        ("run a -- ls", "-s a"),
        ("run --sync -- true", "--sync needs --commit"),
        ("run --lock-wait 1s -- true", "--lock-wait needs --lock-paths"),
        ("run --lock-ttl 0 -- true", "--lock-ttl needs --lock-paths"),
        ("run --lock-paths src --lock-ttl 0 -- true", "above 0"),
        ("run --lock-paths src --lock-ttl inf -- true", "not a duration"),
        ("run --result= -- true", "empty"),
        pytest.param(f"run --result {'r' * 300} -- true", "too long", id="long result"),
        ("swarm -n 2 --view direct -- true", "a swarm needs a fork"),
        ("mcp --view direct --allow-commit --gate true", "a gate needs a fork"),
        ("run --commit --abort -- true", "not allowed with"),
        ("run --timeout soon -- true", "not a duration"),
        ("run --timeout 0 -- true", "more than zero"),
        ("run --env MADE_UP_UNSET -- true", "not set"),
        ("run --result nowhere/r.json -- true", "No such file"),
        ("run -s ../x -- true", "cannot be a session's name"),
        ("session start --name a.lock", "cannot be a session's name"),
        ("session stop ../../x --force", "no session named"),
        ("session stop nobody --force", "no session named"),
        ("resolve --ours", "no path"),
        ("restore", "CHECKPOINT"),
        ("restore nothing", "no checkpoint"),
        ("undo", "nothing has been published"),
        ("log -n x", "whole number"),
        ("doctor --view fuse", "needs --self-test"),
        ("policy show a -s b", "two sessions"),
        ("policy show ../../x", "no session named"),
        ("review keep", "no open review scope"),
    ],
)
def test_a_wrong_command_line_exits_2_and_starts_nothing(box, call, line, phrase):
    status, out, err = call(*line.split())
    assert (status, out) == (2, "")
    one_message(err, phrase)
    assert not list(box.state.glob("projects/*/sessions/*"))


def test_an_argument_cannot_act_on_the_terminal(call):
    assert "\x1b" not in call("diff", "\x1b[2J")[2]


def test_with_json_an_error_is_json_too(box):
    assert box.json("diff", "nobody", status=2)["error"]["kind"] == "not_found"


def test_a_missing_command(box):
    box.sh(":")  # the first command names the host's gaps
    one_message(box.run("run", "--", "no-such-program", status=127).stderr, "not found")


@pytest.mark.parametrize("verb", ["commit", "abort"])
def test_a_verb_that_finds_nothing_in_default_names_the_other_sessions(call, verb):
    assert call(verb) == (0, f"nothing to {verb}\n", "")
    call("session", "start", "--name", "agent")
    one_message(call(verb)[2], "the others are: agent")
    assert call(verb, "agent")[2] == ""


def test_a_vanished_project_keeps_its_sessions(box):
    box.run("write", "x", input="work")
    box.project.rename(box.root / "moved")
    where = ("--project", str(box.project))
    one_message(box.run(*where, "commit", cwd=box.root, status=1).stderr, "does not exist")
    one_message(box.run("run", *where, "--", "true", cwd=box.root, status=125).stderr)
    (box.root / "moved").rename(box.project)
    assert box.changes() == {"x": "added"}


def test_a_vanished_current_directory(box):
    one_message(box.host("mkdir d; cd d; rmdir ../d; deltabox diff 2>&1 || :"), "no longer exists")


@pytest.mark.parametrize(
    ("file", "content", "phrase"),
    [
        ("format", "99\n", "Upgrade"),
        ("format", "?", "damaged"),
        ("projects/*/sessions/*/session.json", "[]", "damaged"),
        ("projects/*/sessions/*/policy.json", "", "damaged"),
    ],
)
def test_damaged_or_newer_state(box, call, file, content, phrase):
    assert call("session", "start", "--name", "a")[0] == 0
    [path] = box.state.glob(file)
    path.write_text(content)
    for argv, wanted in (("diff", "a"), 1), (("run", "-s", "a", "--", "true"), 125):
        status, _, err = call(*argv)
        assert status == wanted
        one_message(err, phrase)


def test_a_full_disk_keeps_the_work(box):
    with tmpfs("1m") as small:
        box.env["DELTABOX_STATE_DIR"] = str(small / "state")
        box.run("write", "x", input="work")
        with open(small / "filler", "wb", buffering=0) as filler:
            filler.write(b"x" * (2 << 20))
        for argv in ("write", "y"), ("session", "start"), ("checkpoint",):
            one_message(box.run(*argv, input="more", status=1).stderr, "No space left")
        assert box.changes() == {"x": "added"}
        (small / "filler").unlink()
        box.run("commit")
        box.stop_helpers()
        shutil.rmtree(small / "state", ignore_errors=True)  # the trash remover may be at work
    assert box.read("x") == "work"


@pytest.mark.parametrize("server", ["0", "1"])
def test_a_closed_pipe_is_silent(box, server):
    box.env["DELTABOX_SERVER"] = server
    box.run("write", "long", input="line\n" * 50_000)
    for argv in ("diff",), ("read", "long"), ("status",):
        reader, writer = os.pipe()
        os.close(reader)
        done = box.run(*argv, stdout=writer, status=141)
        os.close(writer)
        assert done.stderr == ""


def test_closed_standard_streams_do_not_stop_a_commit(box):
    box.run("write", "x", input="work")
    box.host("deltabox commit <&- >&- 2>&-")
    assert box.read("x") == "work"


def test_ctrl_c_leaves_no_half_started_session(box):
    with Pause("start.baseline") as pause:
        start = box.spawn("run", "--", "true", env=pause.env)
        pause.wait()
        start.send_signal(signal.SIGINT)
        one_message(start.communicate()[1], "interrupted")
    assert start.returncode == 130
    assert not list(box.state.glob("projects/*/sessions/*"))
