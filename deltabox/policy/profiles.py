"""Agent profiles: what each agent needs to start logged in, and nothing else."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from deltabox.policy.model import Origin, Policy

NO_PROFILE = Origin("profile", "none", "--profile")


class Profile(NamedTuple):
    files: tuple[str, ...]  # files and directories under the home: settings and the login
    variables: tuple[str, ...]  # passed although they are secret
    hosts: tuple[str, ...]  # added to an allowlist
    directory: str = ""  # the agent's own directory under the home...
    moved_by: str = ""  # ...unless this variable names another
    env: tuple[tuple[str, str], ...] = ()
    turned_off: str = ""  # what of it cannot work in a session, in words...
    arguments: tuple[str, ...] = ()  # ...the arguments that turn that off...
    replaced: tuple[tuple[str, str, str], ...] = ()  # ...and a typed option's names, old, new value


def _under(directory: str, names: str) -> tuple[str, ...]:
    return tuple(f"{directory}/{name}" for name in names.split())


_PROVIDER_KEYS = (
    *("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"),
    *("OPENROUTER_API_KEY", "DEEPSEEK_API_KEY"),
)
_PROVIDER_HOSTS = (
    *("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"),
    *("openrouter.ai", "api.deepseek.com"),
)

PROFILES = {
    "claude": Profile(
        files=(
            ".claude.json",
            *_under(".claude", ".credentials.json settings.json keybindings.json CLAUDE.md"),
            *_under(".claude", "agents commands hooks output-styles rules skills"),
        ),
        variables=(
            *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
            *("ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL"),
        ),
        hosts=("api.anthropic.com", "console.anthropic.com", "platform.claude.com", "claude.ai"),
        directory=".claude",
        moved_by="CLAUDE_CONFIG_DIR",
        env=(("DISABLE_AUTOUPDATER", "1"),),  # its installation is read-only
    ),
    "codex": Profile(
        files=_under(".codex", "auth.json config.toml AGENTS.md prompts rules skills"),
        variables=("OPENAI_API_KEY", "CODEX_API_KEY", "OPENAI_BASE_URL"),
        hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
        directory=".codex",
        moved_by="CODEX_HOME",
        # Its sandbox cannot nest. Its daemon would serve other sessions, from a 400 MB copy.
        turned_off="its own sandbox and its daemon",
        arguments=(
            *("-c", 'sandbox_mode="danger-full-access"'),
            *("-c", "features.daemon_auto_start=false"),
        ),
        replaced=(("-s --sandbox", "workspace-write", "danger-full-access"),),
    ),
    "gemini": Profile(
        files=_under(
            ".gemini", "oauth_creds.json google_accounts.json settings.json .env GEMINI.md commands"
        ),
        variables=("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GEMINI_MODEL"),
        hosts=(
            *("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com"),
            "oauth2.googleapis.com",
        ),
    ),
    "pi": Profile(
        files=_under(
            ".pi/agent",
            "auth.json settings.json keybindings.json mcp.json models.json AGENTS.md "
            "SYSTEM.md extensions prompts skills",
        ),
        variables=_PROVIDER_KEYS,
        hosts=_PROVIDER_HOSTS,
        directory=".pi/agent",
        moved_by="PI_CODING_AGENT_DIR",
    ),
    "aider": Profile(
        files=(
            *(".aider.conf.yml", ".aider.model.settings.yml", ".aider.model.metadata.json"),
            ".aider/oauth-keys.env",
        ),
        variables=(*_PROVIDER_KEYS, "OPENAI_API_BASE", "AIDER_MODEL"),
        hosts=_PROVIDER_HOSTS,
    ),
}


def profile_of(command: Sequence[str]) -> str | None:
    """The profile that a command's name chooses.

    Only a bare name counts: `./claude` may be any script that came with a repository.
    """
    return command[0] if command and command[0] in PROFILES else None


def agent_named(command: Sequence[str]) -> str | None:
    """The agent that a command's file name suggests, also when it is given by path."""
    return profile_of([os.path.basename(word) for word in command[:1]])


def with_arguments(argv: Sequence[str], extra: Sequence[str]) -> list[str]:
    """An agent's command line with more options. They come first, so that typed ones win."""
    return [argv[0], *extra, *argv[1:]]


def without_own_sandbox(profile: Profile, argv: Sequence[str]) -> list[str]:
    words = list(argv)
    for names, old, new in profile.replaced:
        for at, word in enumerate(argv):
            name, value = word.split("=", 1) if "=" in word else (argv[at - 1], word)
            if value == old and name in names.split():
                words[at] = word.removesuffix(old) + new
    return with_arguments(words, profile.arguments)


def announcement(name: str, network: str) -> str:
    hosts = f", and reach {', '.join(PROFILES[name].hosts)}" if network == "allowlist" else ""
    return f"profile {name}: commands in this session can use its settings, login and key{hosts}"


def missing_login(policy: Policy, session: str, command: Sequence[str]) -> list[str]:
    """A warning, if the command is an agent whose profile the session lacks."""
    agent = agent_named(command)
    if agent is None or agent in policy.profiles or NO_PROFILE in policy.origins:
        return []
    why = why_no_profile(policy, session, agent)
    if not profile_of(command):
        why = f"only a bare name chooses a profile; use --profile {agent}"
    return [f"{agent} runs without its settings and login: {why}"]


def why_no_profile(policy: Policy, session: str, agent: str) -> str:
    if NO_PROFILE in policy.origins:
        return f"session {session} lacks the profile {agent}, as it started with --profile none"
    return (
        f"session {session} lacks the profile {agent}, which "
        f"'deltabox run -s {session} -- {agent}' gives it while nothing runs in it"
    )
