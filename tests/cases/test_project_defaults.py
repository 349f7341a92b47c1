"""`[commit]` in deltabox.toml, and `init`."""

import json
import tomllib

import pytest

from deltabox import GateError, Project

GATED = '[commit]\ngate = "! grep worms list"\n'


@pytest.fixture
def gated(box):
    box.git_project({"deltabox.toml": GATED, "list": "apples\n", "other": ""})
    return box


def test_every_way_to_commit_passes_the_projects_gate(gated):
    gated.sh("echo worms >> list; : > deltabox.toml", "s")
    assert "worms" in gated.run("commit", "s", status=3).stderr
    assert gated.json("commit", "s", "--rounds", "1", status=3)["error"]["kind"] == "gate"
    gated.sh("echo worms > list", "t", "--commit", status=3)
    session = Project(gated.project, state_dir=gated.state).connect("s")
    for land in session.commit, session.land:
        with pytest.raises(GateError):
            land(expect=session.diff().digest)
    assert "--no-gate" in gated.run("commit", "s", "--", "list", status=2).stderr
    assert gated.read("list") == "apples\n"


def test_flags_override_the_gate(gated):
    gated.sh("echo worms >> list", "s", "--commit", "--no-gate")
    gated.sh("echo more >> list", "s")
    gated.run("commit", "s", "--gate", "grep more list")
    assert gated.read("list") == "apples\nworms\nmore\n"


def test_a_gated_commit_merges_and_lands_only_what_was_reviewed(gated):
    gated.sh("echo pears >> list", "s")
    digest = gated.json("diff", "s")["digest"]
    gated.sh("sed -i 1iplums list", "t", "--commit")
    gated.run("commit", "s", "--expect", "0" * 64, status=3)
    assert gated.json("commit", "s", "--expect", digest)["merged"] == ["list"]
    assert gated.read("list") == "plums\napples\npears\n"


def test_a_direct_session_says_that_no_gate_ran(gated):
    gated.sh("echo worms >> list", "s", "--view", "direct")
    assert "gate did not run" in gated.run("commit", "s").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[commit]\ngaet = 'x'", "toml:2: unknown key 'commit.gaet'\n  Did you mean 'gate'?"),
        ("[comit]\ngate = 'x'", "Did you mean 'commit'?"),
        ("gate = 'x'", "It goes under [commit]"),
        ("[network]\ngate = 'x'", "It goes under [commit]"),
        ("[commit]\ngate = ' '", "toml:2: gate must be text"),
        ("[commit]\nrebase = 'yes'", "rebase must be true or false"),
        ("[regenerate]\nscript = 'x'", "Write [regenerate.NAME]"),
        ("[regenerate.x]\nscript = 'x'", "needs both paths and a script"),
        ("[regenerate.x]\nscript = 'x'\npaths = ['../y']", "paths inside the project"),
        ("[commit]\ngate = “x”", "straight quotes"),
    ],
)
def test_a_mistake_in_the_file_stops_the_commit_and_is_named(box, text, message):
    box.sh("touch new", "s")
    box.write({"deltabox.toml": text})
    assert message in box.run("commit", "s", status=None).stderr
    assert message in box.run("policy", "check", "deltabox.toml", status=None).stderr
    assert box.changes("s") == {"new": "added"}


def test_a_file_saved_on_windows_gates_too(box):
    (box.project / "deltabox.toml").write_bytes(
        b"\xef\xbb\xbf[commit]\r\ngate = '''\r\nexit 7\r\n'''"
    )
    assert "status 7" in box.run("run", "--commit", "--", "touch", "x", status=3).stderr


def test_another_policy_file_cannot_hold_a_gate_that_would_not_run(box):
    box.write({"ci.toml": GATED})
    assert "no effect" in box.run("run", "--policy", "ci.toml", "true", status=None).stderr


@pytest.mark.parametrize(
    ("files", "gate"),
    [
        ({}, None),
        ({"Makefile": "all:\ntest: all\n", "go.mod": ""}, "make test"),
        ({"package.json": json.dumps({"scripts": {"test": "x"}}), "yarn.lock": ""}, "yarn test"),
        ({"package.json": "{", "Cargo.toml": ""}, "cargo test"),
        ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, "uv run pytest"),
    ],
)
def test_init_writes_a_valid_file_once(box, files, gate):
    box.git_project(files)
    assert box.json("init")["gate"] == gate
    written = tomllib.loads(box.read("deltabox.toml"))
    assert written == {"commit": {"rebase": True} | ({"gate": gate} if gate else {})}
    assert not box.run("policy", "check", "deltabox.toml").stderr
    assert "already exists" in box.run("init", status=2).stderr
