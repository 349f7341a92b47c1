"""The real agents in a session, against a scripted model on loopback, with made-up logins."""

import json
from contextlib import nullcontext

import pytest

from tests.support.facilities import require_program
from tests.support.hosts import lacking
from tests.support.model import KEY, Shell, scripted_model, use_model
from tests.support.trees import tree, write_files


@pytest.fixture
def model():
    with scripted_model() as model:
        yield model


@pytest.mark.parametrize("typed", [(), ("--sandbox", "workspace-write")])
def test_codex_runs_commands_as_typed(box, model, typed):
    require_program("codex")
    box.git_project({"a": ""})
    model.steps = [Shell("echo made > b")]
    said = box.run("run", *use_model(box, model), "--", "codex", "exec", *typed, "hello").stderr
    assert said.count("codex runs with its own sandbox and its daemon off") == 1
    assert box.changes() == {"b": "added"}


START = {
    "claude": ("claude", "-p"),
    "codex": ("codex", "exec"),
    "pi": ("pi", "-p"),
    "gemini": ("gemini", "--yolo", "-p"),
    "opencode": ("opencode", "run"),
}
CONTINUE = {
    "claude": ("claude", "--continue", "-p"),
    "codex": ("codex", "exec", "resume", "--last"),
    "pi": ("pi", "--continue", "-p"),
}


@pytest.mark.parametrize("agent", START)
def test_an_agent_works_with_its_settings_and_never_sees_its_key(box, model, agent):
    require_program(agent)
    box.git_project({"a": ""})
    skill = "---\nname: madeup\ndescription: a made-up shared skill\n---\n"
    trust = json.dumps({str(box.project): "TRUST_FOLDER"})
    write_files(
        box.home, {".agents/skills/madeup/SKILL.md": skill, ".gemini/trustedFolders.json": trust}
    )
    model.steps = [Shell("env > seen")]
    flags = *use_model(box, model), "--secret", "profile"
    box.run("run", *flags, "--", *START[agent], "hello")
    seen = box.run("read", "seen").stdout
    assert "deltabox-placeholder-" in seen and KEY not in seen
    assert len(model.requests) == 2 and all(KEY in str(each.headers) for each in model.requests)
    assert agent == "claude" or "madeup" in model.requests[0].text


@pytest.mark.parametrize(
    ("agent", "namespaces"),
    [("claude", True), ("codex", True), ("pi", True), ("claude", False), ("codex", False)],
)
def test_a_conversation_is_its_sessions_and_goes_on_outside_once_landed(
    box, model, agent, namespaces
):
    require_program(agent)
    with nullcontext(box) if namespaces else lacking(namespaces=True, ordinary_user=False) as box:
        box.git_project({"a": ""})
        # conda's Node may have been installed under a prefix that the session cannot read.
        flags = *use_model(box, model), "--env", "OPENSSL_CONF=/dev/null"
        long = "s" * 60  # which takes a view's path past the length at which claude abridges it
        box.env["DELTABOX_STATE_DIR"] += "" if namespaces else f"/{long}/{long}"
        folder = "".join(c if c.isalnum() else "-" for c in str(box.project))
        write_files(box.home, {f".claude/projects/{folder}/memory/MEMORY.md": "- likes quinces\n"})
        before = tree(box.home)
        model.steps = [Shell("echo made > b")]
        box.run("run", "-s", "one", *flags, "--", *START[agent], "about apricots")
        assert agent != "claude" or "likes quinces" in model.requests[0].text
        box.run("run", "-s", "two", *flags, "--", *START[agent], "about bananas")
        box.run("run", "-s", "one", *flags, "--", *CONTINUE[agent], "and cherries")
        assert "apricots" in model.requests[-1].text and "bananas" not in model.requests[-1].text
        assert tree(box.home) == before

        box.run("commit", "one")
        # Outside, the model also plays a proxy that refuses every other host.
        shut = dict.fromkeys(("https_proxy", "HTTPS_PROXY"), model.url)
        said = box.host(" ".join((*CONTINUE[agent], "'and dates' 2>&1")), env=shut)
        last = model.requests[-1].text
        assert "dates" in last and "cherries" in last and "bananas" not in last
        assert "danger-full-access" not in said


def test_codex_finds_a_named_config_file(box, model):
    require_program("codex")
    box.git_project({"a": ""})
    flags = use_model(box, model)
    write_files(box.home, {".codex/quick.config.toml": 'model = "made-up-quick"\n'})
    box.run("run", *flags, "--", "codex", "exec", "--profile", "quick", "hello")
    assert model.requests[0].body["model"] == "made-up-quick"
