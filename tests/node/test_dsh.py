"""The DeepSeek Harness plugin, added by `dsh plugin add` and run by the real harness."""

import json
from itertools import takewhile
from pathlib import Path

import pytest

from release.bundle import CHECKOUT
from tests.support.facilities import require
from tests.support.model import KEY, scripted_model

PROGRAMS = CHECKOUT / ".venv/dsh/node_modules/.bin"


def bash(command, **more):
    return "bash", {"command": command, "description": "A step", **more}


@pytest.fixture
def dsh(box, installed):
    """Runs one task with these steps, and gives what the model was told after each."""
    require(PROGRAMS.exists(), "DeepSeek Harness, from scripts/setup.sh")
    box.git_project({"a.txt": "one\r\ntwo\r\n", ".gitignore": ".env\n"})
    box.write({".env": "TOKEN=made-up-secret\n"})
    box.run("status")  # shares the warm servers
    box.env |= {"PATH": f"{box.env['PATH']}:{PROGRAMS}", "DEEPSEEK_API_KEY": KEY}
    box.env["npm_config_update_notifier"] = "false"
    (client,), (plugin,) = (installed.glob(f"deltabox-{n}*.tgz") for n in ("[0-9]", "dsh"))
    box.host("dsh plugin --profile headless root")  # makes the profile
    with open(box.home / ".dsh/profiles/headless/pnpm-workspace.yaml", "a") as file:
        file.write(f"\noverrides:\n  deltabox: file:{client}\n")  # no registry has it
        file.write("ignoredOptionalDependencies: ['@deltabox/*']\n")
    box.host(f"dsh plugin --profile headless add --offline --no-optional {plugin}")

    def run(steps, config, *rows):
        patch = [{"id": "deltabox", "config": {"name": "mine", **config}}, *rows]
        (box.root / "patch.yml").write_text(json.dumps(patch))
        with scripted_model(*steps) as model:
            task = f"dsh --profile headless --patch {box.root}/patch.yml 'Do it'"
            box.host(task, env={"DEEPSEEK_BASE_URL": model.url})
        talks = [request.body["messages"][::-1] for request in model.requests[1:]]
        return [json.dumps([*takewhile(lambda it: it["role"] != "assistant", t)]) for t in talks]

    return run


def test_every_tool_acts_in_the_session_and_a_conflict_goes_back_to_the_agent(box, dsh):
    def finish(_):
        assert box.host("git status --porcelain") == ""
        box.sh("printf 'rival\\r\\n' > a.txt", "default", "--commit")
        return "finished"

    change = {"old_string": "one\ntwo", "new_string": "1\n2"}
    delegated = {"description": "Help", "prompt": "Delegated"}
    steps = {
        "Created": ("write", {"file_path": "new/b.txt", "content": "needle\n"}),
        "two": ("read", {"file_path": "a.txt"}),
        "updated": ("edit", {"file_path": "a.txt", **change}),
        "310d0a320d0a": bash("od -An -tx1 ../a.txt | tr -d ' '; cat ../.env", workdir="new"),
        "new/b.txt": ("grep", {"pattern": "needle", "path": str(box.project)}),
        "b.txt": ("glob", {"pattern": "**/*.txt"}),
        "not found": ("read", {"file_path": ".env"}),
        "timed out": bash("sleep 600", timeoutMs=500),
        "Delegated": ("subagent", {**delegated, "run_in_background": False}),
        "child": bash("echo child | tee -a new/b.txt"),
        "helped": "helped",
        "a.txt.deltabox-theirs": finish,
        "rival": bash("cat a.txt.deltabox-theirs | tee -a a.txt; rm a.txt.deltabox-theirs"),
    }
    for expected, told in zip(steps, dsh(steps.values(), {"mode": "auto"}), strict=True):
        assert expected in told and "made-up-secret" not in told
    assert (box.read("a.txt"), box.read("new/b.txt")) == ("1\n2\nrival\n", "needle\nchild\n")
    assert box.json("session list") == {"sessions": []}


def test_the_person_is_asked_after_each_turn_and_has_commands(box, dsh):
    names = ("no", "yes", "dropped", "later")
    steps = [step for name in names for step in (bash(f"touch {name}"), "finished")]
    lines = ["Two", "Three", "/deltabox-abort", "Four", "/deltabox-status", "/deltabox-review"]
    person = {
        "answers": ["Discard", "Commit", "Keep pending", "Keep pending"],
        "lines": [*lines, "/deltabox-commit By hand"],
        "log": str(log := box.root / "shown"),
    }
    row = {"id": "person", "name": str(Path(__file__).parent / "dsh/person.mjs"), "config": person}
    told = dsh(steps, {}, {"insert": [row]})
    assert [index for index, each in enumerate(told) if "rolled back" in each] == [1, 5]
    shown = ("no", "yes", "dropped", "Discarded 1", "later", "Pending", "later", "Committed 1")
    for expected, line in zip(shown, log.read_text().splitlines(), strict=True):
        assert expected in line
    assert box.host("git status --porcelain") == "?? later\n?? yes\n"
