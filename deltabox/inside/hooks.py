"""The options and files that make Claude Code, Codex and Pi call `deltabox` at each step.

They last for one run and add to the person's own hooks. Each hook sends Claude Code's JSON, which
Codex shares and Pi's extension imitates, and `conversation.py` answers it.
"""

import json
import os
import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from deltabox.state.files import save

AGENTS = ("claude", "codex", "pi")
START, PROMPT, TOOL, STOP = "SessionStart", "UserPromptSubmit", "PostToolUse", "Stop"
FAILED_TOOL = "PostToolUseFailure"  # Claude Code's alone
CLAUDE_ROUNDS = 8  # how often it lets hooks send it back, unless it is told otherwise

_STEP_SECONDS, _STOP_SECONDS = 600, 86400  # a gate runs within the last
_PLUGIN, _EXTENSION = "claude", "pi-extension.mjs"
# Pi knows these only as its first word.
_PI_COMMANDS = ("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp")


def install(agent: str, directory: str) -> None:
    """Put the agent's files in the inside directory."""
    files = {}
    if agent == "claude":
        events = START, PROMPT, TOOL, FAILED_TOOL, STOP
        hooks = {event: [{"hooks": [_handler(agent, event)]}] for event in events}
        files[f"{_PLUGIN}/.claude-plugin/plugin.json"] = b'{"name": "deltabox-session"}'
        files[f"{_PLUGIN}/hooks/hooks.json"] = json.dumps({"hooks": hooks}).encode()
    elif agent == "pi":
        with open(os.path.join(os.path.dirname(__file__), _EXTENSION), "rb") as file:
            files[_EXTENSION] = file.read()
    for name, data in files.items():
        os.makedirs(os.path.dirname(path := os.path.join(directory, name)), exist_ok=True)
        save(path, data)


def plugin(seen_at: str) -> str:
    """Claude Code's plugin. `seen_at` is where commands find the inside directory."""
    return f"{seen_at}/{_PLUGIN}"


def arguments(agent: str, argv: Sequence[str], seen_at: str) -> list[str]:
    if agent == "claude":
        return [f"--plugin-dir={plugin(seen_at)}"]
    if agent == "pi":
        is_command = any(word in _PI_COMMANDS for word in argv[1:2])
        return [] if is_command else ["--extension", f"{seen_at}/{_EXTENSION}"]
    settings, trust = {}, {}
    for event in (START, PROMPT, TOOL, STOP):
        handler, name = _handler(agent, event), re.sub(r"\B(?=[A-Z])", "_", event).lower()
        settings[event] = _toml([{"hooks": [handler]}])
        # Codex runs a hook only if this digest of it is on record, under its source and position.
        identity = {"event_name": name, "hooks": [handler | {"async": False}]}
        digest = sha256(json.dumps(identity, sort_keys=True, separators=(",", ":")).encode())
        key = f"/<session-flags>/config.toml:{name}:0:0"
        trust[key] = {"trusted_hash": f"sha256:{digest.hexdigest()}"}
    settings["state"] = _toml(trust)
    return [word for key, value in settings.items() for word in ("-c", f"hooks.{key}={value}")]


def _handler(agent: str, event: str) -> dict[str, Any]:
    return {
        "type": "command",
        "command": f'"$DELTABOX_INSIDE_DIR/deltabox" --internal-hook {agent} {event}',
        "timeout": _STOP_SECONDS if event == STOP else _STEP_SECONDS,
    }


def _toml(value: object) -> str:
    """An inline value. With no null in it, JSON differs only in this separator."""
    return json.dumps(value, separators=(",", "="))
