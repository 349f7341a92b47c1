"""The real agents' hooks: steps and `--auto-commit`, against a scripted model on loopback."""

import hashlib
import json

import pytest

from tests.support.facilities import require_program
from tests.support.model import Shell, scripted_model, use_model
from tests.support.trees import tree, write_files

PROMPTED = {"claude": ("claude", "-p"), "codex": ("codex", "exec"), "pi": ("pi", "--offline", "-p")}


@pytest.fixture(params=PROMPTED)
def agent(request):
    require_program(request.param)
    return request.param


def run(box, agent, steps, *flags, own_hook=False, **options):
    """Give the agent one task. Returns how it ended, and the model's requests."""
    with scripted_model(*steps) as model:
        command = (*use_model(box, model), *flags, "--", *PROMPTED[agent], "Do the task")
        if own_hook:
            OWN_HOOKS[agent](box)
        settings = tree(box.home)
        ended = box.run("run", *command, **options)
        assert tree(box.home).items() >= settings.items()
        return ended, model.requests


def agents_events(box, *arguments):
    events = box.json("history", *arguments)["events"]
    return [event for event in events if event["kind"].startswith("agent.")]


def paths(event):
    return [each["path"] for each in event["paths"]]


def test_each_step_is_recorded_and_can_be_restored(box, agent):
    box.git_project({"a": "0\n", ".gitignore": "out\n"})
    script = [
        "echo 1 > a",
        "deltabox status || touch lost",
        "echo built > out; rm a; false",
        "echo 2 > out",
    ]
    _, requests = run(box, agent, map(Shell, script))
    assert "deltabox session 'default'" in requests[0].text and "-theirs" in requests[0].text
    prompt, *calls, done = agents_events(box)
    assert (prompt["summary"], prompt["actor"]) == ("Do the task", agent)
    assert [call["summary"].partition(": ")[2] for call in calls] == script
    assert [paths(call) for call in calls] == [["a"], [], ["a", "out"], ["out"]]
    assert (done["kind"], paths(done)) == ("agent.done", ["a", "out"])
    assert len(box.json("checkpoint", "--list")["checkpoints"]) == 4
    assert agents_events(box, "--", "out") == [calls[2], calls[3], done]
    for step, files in (calls[2], "built\n"), (calls[1], "1\n"), (prompt, "0\n"), (done, "2\n"):
        box.run("restore", step["details"]["checkpoint"])
        assert box.sh("cat a out 2> /dev/null || true") == files


def test_the_agent_mends_a_conflict_and_a_failed_gate_and_lands(box, agent):
    box.git_project({"a": "base\n"})

    def meanwhile(_):
        box.run("run", "--commit", "--shell", "--", "echo theirs > a")
        return "done"

    steps = [Shell("echo ours > a"), meanwhile]
    steps += [Shell("cat a.deltabox-theirs >> a; rm a.deltabox-theirs"), "merged"]
    steps += [Shell("touch mended"), "mended"]
    gate = "touch by-the-gate; test -e mended || { echo $((6 * 7)) tests failed; exit 1; }"
    ended, requests = run(box, agent, steps, "--auto-commit", "--gate", gate)
    assert len(requests) == 6 and all("Do the task" in request.text for request in requests)
    assert "in conflict with the project:\\n- a: " in requests[2].text
    assert "42 tests failed" in requests[4].text and "42 tests" not in requests[3].text
    assert box.host("cat a; ls") == "ours\ntheirs\na\nmended\n"
    assert "landed as publication 2" in ended.stderr
    assert not box.json("session list")["sessions"]


def test_after_the_last_round_the_work_stays_pending_and_own_hooks_have_run(box, agent):
    box.git_project({"a": ""})
    flags = "-s", "s", "--auto-commit", "--gate", "false", "--rounds", "2"
    ended, requests = run(box, agent, [Shell("touch b")], *flags, own_hook=True, status=3)
    assert len(requests) == 4 and "round 2 of 2" in requests[-1].text
    assert "the gate failed" in ended.stderr and "Session 's' is kept" in ended.stderr
    assert box.changes("s") == {"b": "added", "by-my-hook": "added"}
    assert box.host("ls") == "a\n"


def own_claude_hook(box):
    hooks = {"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": OWN_HOOK}]}]}}
    path = box.home / ".claude/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | hooks))


def own_codex_hook(box):
    """One that the person has trusted, outside deltabox."""
    handler = {"async": False, "command": OWN_HOOK, "timeout": 600, "type": "command"}
    identity = json.dumps({"event_name": "post_tool_use", "hooks": [handler]}, separators=",:")
    with open(path := box.home / ".codex/config.toml", "a") as file:
        file.write(
            f'[[hooks.PostToolUse]]\nhooks = [{{type = "command", command = "{OWN_HOOK}"}}]\n'
            f'[hooks.state."{path}:post_tool_use:0:0"]\n'
            f'trusted_hash = "sha256:{hashlib.sha256(identity.encode()).hexdigest()}"\n'
        )


def own_pi_hook(box):
    source = f"""import {{ execSync }} from "node:child_process";
        export default (pi) => pi.on("tool_result", () => void execSync("{OWN_HOOK}"));"""
    write_files(box.home, {".pi/agent/extensions/own.js": source})


OWN_HOOK = "touch by-my-hook"
OWN_HOOKS = {"claude": own_claude_hook, "codex": own_codex_hook, "pi": own_pi_hook}
