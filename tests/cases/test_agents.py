"""Agent profiles, through the real command. No test here reaches a network or a real login."""

import json

import pytest

from tests.support.facilities import require_program
from tests.support.trees import tree, write_files

OFFLINE = ("run", "--network", "none")


@pytest.fixture
def agents(box):
    """Scripts by the agents' names that print every login and key within their reach."""
    script = (
        "#!/bin/sh\ncat ~/.claude/.credentials.json ~/.codex/auth.json ~/../*/.claude/.cred* "
        f'{box.home}/.codex/auth.json note 2>/dev/null | sort -u\necho "$ANTHROPIC_API_KEY"\n'
    )
    write_files(box.home, {".claude/.credentials.json": "claude\n", ".codex/auth.json": "codex\n"})
    for name in ("claude", "codex", "other"):
        write_files(box.home, {f"bin/{name}": script})
        (box.home / "bin" / name).chmod(0o755)
    box.env |= {"PATH": f"{box.home}/bin:{box.env['PATH']}", "ANTHROPIC_API_KEY": "made-up-key"}


def test_a_login_reaches_only_sessions_with_its_profile(box, agents):
    first = box.run("run", "-s", "a", "--", "claude")
    assert first.stdout.split() == ["claude", "made-up-key"]
    assert first.stderr.count("profile claude") == 1
    assert "profile" not in box.run("run", "-s", "a", "--", "claude").stderr
    assert box.run("run", "-s", "b", "--", "other").stdout.split() == []
    assert box.run("run", "-s", "c", "--", "codex").stdout.split() == ["codex"]
    write_files(box.home, {".codex/auth.json": "renewed\n"})
    assert box.run("run", "-s", "c", "--", "codex").stdout.split() == ["renewed"]
    named = box.run("run", "-s", "d", "--profile", "codex", "--", "other")
    assert named.stdout.split() == ["renewed"]


def test_an_agent_joins_an_existing_session_and_finds_its_pending_work(box, agents):
    box.sh("echo pending > note")
    told = box.run("exec", "default", "--", "claude")
    assert told.stdout.split() == ["pending"] and "without its settings and login" in told.stderr
    assert box.run("run", "--", "claude").stdout.split() == ["claude", "pending", "made-up-key"]
    assert box.run("run", "--", "codex").stdout.split() == ["codex", "pending"]


def test_a_session_with_a_command_running_takes_no_login(box, agents):
    running = box.spawn("run", "--", "sh", "-c", "echo; cat", stdin=-1)
    running.stdout.readline()
    told = box.run("run", "--", "claude")
    assert told.stdout.split() == [] and "while nothing runs in it" in told.stderr
    running.communicate("", 60)
    assert running.returncode == 0


def test_the_real_claude_starts_logged_in_with_the_users_settings(box):
    require_program("claude")
    login = {"accessToken": "made-up", "refreshToken": "made-up", "expiresAt": 4102444800000}
    login |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "pro"}
    state = {
        "oauthAccount": {"emailAddress": "made-up@example.invalid"},
        "mcpServers": {"madeup": {"type": "stdio", "command": "false"}},
    }
    write_files(
        box.home,
        {
            ".claude/.credentials.json": json.dumps({"claudeAiOauth": login}),
            ".claude.json": json.dumps(state),
        },
    )
    before = tree(box.home)
    status = json.loads(box.run(*OFFLINE, "--", "claude", "auth", "status").stdout)
    assert status["loggedIn"] and status["email"] == "made-up@example.invalid"
    assert "madeup" in box.run(*OFFLINE, "--", "claude", "mcp", "list").stdout
    assert tree(box.home) == before


def test_the_real_codex_starts_logged_in_with_the_users_settings(box):
    require_program("codex")
    write_files(
        box.home,
        {
            ".codex/auth.json": json.dumps({"OPENAI_API_KEY": "made-up-key-for-a-test"}),
            ".codex/config.toml": '[mcp_servers.madeup]\ncommand = "false"\n',
        },
    )
    before = tree(box.home)
    assert "made-up-" in box.run(*OFFLINE, "--", "codex", "login", "status").stderr
    assert "madeup" in box.run(*OFFLINE, "--", "codex", "mcp", "list").stdout
    assert tree(box.home) == before
