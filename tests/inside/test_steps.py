"""Steps and `--auto-commit`, with a shell script in the agent's place that calls its hooks."""

import json
import random
import shutil

import pytest

import deltabox
from deltabox.session import checkpoints
from deltabox.session.checkpoints import Checkpoint
from tests.support.hosts import lacking
from tests.support.mounts import tmpfs
from tests.support.trees import write_files

AGENT = r"""#!/bin/sh
hook() { deltabox --internal-hook claude "$1"; }
prompt() { printf '{"prompt": "%s"}' "$1" | hook UserPromptSubmit > /dev/null; }
tool() { eval "$1"; printf '{"tool_name": "%s"}' "${2:-Bash}" | hook PostToolUse > /dev/null; }
stop() { echo '{}' | hook Stop; }
for script; do :; done
eval "$script"
"""


def with_agent(box):
    write_files(box.home, {"bin/claude": AGENT})
    (box.home / "bin/claude").chmod(0o755)
    box.env["PATH"] = f"{box.home}/bin:{box.env['PATH']}"
    box.git_project({"a": "0\n", "src/b": ""})
    return box


@pytest.fixture
def box(box):
    return with_agent(box)


def claude(box, script, *flags, **options):
    return box.run("run", *flags, "--", "claude", script, **options)


def calls(box, **query):
    events = deltabox.Project(box.project, state_dir=box.state).history(**query)
    return [event for event in events if event.kind == "agent.tool"]


def listed(box, *session):
    return box.json("checkpoint", *session, "--list")["checkpoints"]


@pytest.mark.parametrize("kind", ["fuse", "clone", "direct"])
def test_only_a_step_that_changed_something_gets_a_checkpoint(box, kind):
    script = """
        prompt go; tool 'echo 1 > temp; mv temp a'; tool 'cat a src/b'
        tool 'mv src lib'; tool 'echo 2 >> a'; tool 'chmod +x a'; tool 'ls -R'
    """
    claude(box, script, "--view", kind)
    found = calls(box)
    moved = ("lib", "src", "lib/b", "src/b")
    assert [call.paths for call in found] == [("a",), (), moved, ("a",), ("a",), ()]
    assert [each["label"] for each in listed(box)] == [
        "1: go",
        *(f"{n}: Bash" for n in range(2, 6)),
    ]
    before, after = (found[3].details[key] for key in ("before", "checkpoint"))
    assert f"agent.tool {before}..{after}  Bash\n    a\n" in box.run("history", "--", "a").stdout
    assert " 1\n+2\n" in box.run("diff", "--from", before, "--to", after).stdout
    box.run("restore", found[1].details["checkpoint"])
    assert box.sh("cat a; ls") == "1\na\nsrc\n"


def test_a_sync_counts_as_a_change(box, view):
    box.view = view
    box.sh("true", "s")
    box.run("run", "--commit", "--", "touch", "theirs")
    claude(box, "prompt go; tool 'deltabox sync'", "-s", "s")
    box.run("restore", "s", calls(box)[0].details["checkpoint"])
    box.sh("test -e theirs", "s")


def test_steps_and_landing_work_without_namespaces():
    with lacking(namespaces=True) as box:
        claude(with_agent(box), "prompt go; tool 'echo 1 > a'; stop", "--auto-commit")
        assert box.read("a") == "1\n" and "agent.tool" in box.run("history", "--", "a").stdout


def test_history_finds_a_path_among_many_and_only_that_path(box):
    script = r"""
        prompt go; tool 'mkdir many; (cd many; touch $(seq 500))' Many; tool 'touch manyfold' Near
        tool 'touch "$(printf "odd \"\377")"' Odd; tool 'touch src/a' Below
    """
    claude(box, script)

    def steps(*paths):
        return [call.summary for call in calls(box, paths=paths)]

    assert steps("many/99") == steps("many") == ["Many"]
    assert (len((many := calls(box)[0]).paths), many.paths_dropped) == (200, 301)
    assert steps('odd "\udcff', "src") == ["Odd", "Below"]
    assert steps("a") == [] and len(steps(".")) == 4
    assert "Below" in box.run("history", "--", "a", cwd=box.project / "src").stdout


def test_steps_keep_no_session_alive_and_few_ended_ones(box):
    claude(box, "prompt look; tool 'cat a'")
    assert not listed(box) and not box.json("session list")["sessions"]
    for n in range(5):
        claude(box, f"prompt 'run {n}'; tool 'touch x'; tool 'rm x'")
        assert not box.json("session list")["sessions"]
    prompts = [each["label"] for each in listed(box) if each["reason"] == "prompt"]
    assert prompts == ["1: run 2", "1: run 3", "1: run 4"]
    box.run("restore", calls(box)[-2].details["checkpoint"])
    assert box.changes() == {"x": "added"}


def test_old_steps_are_thinned_and_the_rest_still_restore(box, view):
    box.view = view
    box.sh("deltabox checkpoint --label mine")
    claude(box, "prompt go; for n in $(seq 2 240); do tool 'echo $n > a'; done")
    mine, *steps = listed(box)
    by_number = {int(each["label"].partition(":")[0]): each["id"] for each in steps}
    assert mine["label"] == "mine" and list(by_number) == [1, 10, 20, 30, *range(40, 241)]
    for number in (20, 41):
        box.run("restore", by_number[number])
        assert box.sh("cat a") == f"{number}\n"
    thinned = box.run("restore", calls(box, limit=1000)[0].details["checkpoint"], status=2)
    assert "thinned" in thinned.stderr


def test_gc_drops_only_steps_that_are_two_weeks_old(box):
    claude(box, "prompt old; tool 'touch x'; prompt new")
    (file,) = box.state.glob("projects/*/sessions/default/checkpoints.json")
    saved = json.loads(file.read_text())
    for row, days in zip(saved["checkpoints"], (15, 13, 0), strict=True):
        row[2] -= days * 86400
    file.write_text(json.dumps(saved))
    box.run("gc")
    assert [each["label"] for each in listed(box)] == ["2: Bash", "3: new"]


def test_on_a_full_disk_steps_give_way_to_an_abort(box, view):
    with tmpfs("24m") as disk:
        box.env |= {"DELTABOX_STATE_DIR": str(disk / "state"), "DELTABOX_SERVER": "0"}
        try:
            script = "tool 'head -c 6000000 /dev/zero > x'; tool 'cat /dev/zero > y'; tool :"
            claude(box, script, "-s", "s", "--view", view)
            assert len(listed(box, "s")) == 1
            box.run("abort", "s")
            assert not listed(box, "s") and shutil.disk_usage(disk).free > 19 << 20
        finally:
            box.stop_helpers()


def test_thinning_keeps_a_bounded_number():
    reasons = ("prompt" if n % 33 == 0 else "step" for n in range(1, 5001))
    steps = [Checkpoint(str(n), f"{n}: x", n, each, 0) for n, each in enumerate(reasons, 1)]
    kept = {int(each.id) for each in steps} - set(map(int, checkpoints.thinned_out(steps)))
    prompts = range(33, 5001, 33)[-50:]
    assert kept == {1, *range(4801, 5001), *range(4010, 5001, 10), *prompts}


def test_any_input_to_a_hook_is_only_text(box):
    dice, sound = (
        random.Random(0),
        b'{"tool_name": "T", "tool_input": {"command": "\\ud800\\u001b"}}',
    )
    inputs = [sound, b"[" * 100_000, b'{"prompt": 1, "tool_name": [], "tool_input": 2}', b"null"]
    inputs += [b'{"tool_name":"Large","tool_input":{"content":"' + b"x" * 2_000_000 + b'"}}']
    for _ in range(25):
        at = dice.randrange(len(sound))
        inputs.append(sound[:at] + dice.randbytes(2) + sound[at + 1 :])
    write_files(box.project, {f"in/{n:02}": data for n, data in enumerate(inputs)})
    script = "set -e; for f in in/*; do hook UserPromptSubmit < $f; hook PostToolUse < $f; done"
    claude(box, f"{script}; deltabox --internal-hook other < in/00 || test $? = 1")
    assert len(calls(box)) == 30 and calls(box)[4].summary == "Large"
    assert "\x1b" not in box.run("history").stdout


def test_a_value_from_env_stays_out_of_the_history(box):
    claude(box, 'prompt "$TOKEN"; tool "touch $TOKEN" "$TOKEN"', "--env", "TOKEN=made-up-token")
    shown = box.run("history").stdout + box.run("checkpoint", "--list").stdout
    assert "agent.tool" in shown and "made-up-token" not in shown


def test_steps_can_be_turned_off(box):
    assert "--plugin-dir" in claude(box, 'echo "$1"').stdout
    assert "--plugin-dir" not in claude(box, 'echo "$1"', env={"DELTABOX_STEPS": "0"}).stdout


def test_each_task_lands_by_itself_with_its_commits(box, view):
    box.view = view
    box.sh("touch unreviewed")
    task = "prompt 'Task {0}'; tool 'echo {0} > a; git commit -qam {0}'; stop; "
    claude(box, task.format(1) + task.format(2) + "prompt 'Only a question'; stop", "--auto-commit")
    assert box.host("cat a; git status --short; git log --format=%s") == "2\n2\n1\ninitial\n"
    log = deltabox.Project(box.project, state_dir=box.state).log()
    assert [entry.message for entry in log] == ["Task 1", "Task 2"]
    assert [each["name"] for each in box.json("session list")["sessions"]] == ["default"]
    first = calls(box)[0]
    box.run("restore", first.session, first.details["checkpoint"])
    assert box.sh("cat a", first.session) == "1\n" and box.read("a") == "2\n"


def test_a_hook_cannot_commit_unless_the_run_says_so(box):
    assert json.loads(claude(box, "prompt go; tool 'touch x'; stop", "-s", "s").stdout) == {}
    refused = claude(box, "touch y; deltabox commit", "--auto-commit", status=1)
    assert "lacks --allow-commit" in refused.stderr and box.host("ls") == "a\nsrc\n"


def test_an_unfinished_task_does_not_land(box):
    ended = claude(box, "prompt go; tool 'touch x'", "--auto-commit", "--json", status=3)
    assert "ended no task" in json.loads(ended.stderr.splitlines()[-1])["error"]["message"]
    assert box.host("ls") == "a\nsrc\n"


def test_the_sessions_gate_holds_for_auto_commit(box):
    box.run("session", "start", "--name", "s", "--allow-commit", "--gate", "false")
    ended = claude(box, "touch x; stop", "-s", "s", "--auto-commit", status=3)
    assert json.loads(ended.stdout)["decision"] == "block"


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("-- make", "use --commit"),
        ("--rounds 0 -- claude", "rounds"),
        ("--gate= -- claude", "the gate is empty"),
        ("--commit -- claude", "not allowed with"),
        ("--on-conflict x -- claude", "needs --commit"),
    ],
)
def test_bad_terms_start_nothing(box, line, why):
    assert why in box.run("run", "--auto-commit", *line.split(), status=2).stderr
    assert not box.json("session list")["sessions"]
