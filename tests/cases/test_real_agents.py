"""The real agents in a session, against a scripted model on loopback, with made-up logins."""

import pytest

from tests.support.facilities import require_program
from tests.support.model import Shell, scripted_model, use_model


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
