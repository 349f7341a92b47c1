"""Agent profiles: what each agent needs to start logged in, and nothing else."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deltabox.policy.host import real_home
from deltabox.policy.model import Origin, Policy

NO_PROFILE = Origin("profile", "none", "--profile")


class Api(NamedTuple):
    """An API that an agent calls with a key. A place in its settings is written "FILE a.b"."""

    key: str  # the variable
    url: str  # unless one of the following names another
    key_in: tuple[str, ...] = ()
    url_in: tuple[str, ...] = ()
    url_variable: str = ""  # from which the agent takes its base URL...
    url_option: tuple[str, ...] = ()  # ...or the arguments that give it one, with {} for that


class Transcripts(NamedTuple):
    """What of an agent's conversations goes out. Permissions that it had in a session stay."""

    names: str  # a regular expression
    types: tuple[str, ...]  # of the lines
    dropped: tuple[str, ...] = ()  # fields, and types of a payload


class Profile(NamedTuple):
    files: tuple[str, ...]  # settings and logins under the home. A last part may have a `*`
    variables: tuple[str, ...]  # passed although they are secret
    hosts: tuple[str, ...]  # added to an allowlist
    # Directories under the home, each with the variable that moves it. The first that fits counts.
    moved_by: tuple[tuple[str, str], ...] = ()
    env: tuple[tuple[str, str], ...] = ()  # a value may start with ~/, for the private HOME
    logins: tuple[str, ...] = ()  # those of `files` whose tokens are refreshed
    logout_removes: bool = True  # or else a logout empties the file
    keychain: str = ""  # the service under which macOS keeps the first of those instead
    apis: tuple[Api, ...] = ()
    conversations: tuple[str, ...] = ()  # directories that each session has to itself
    transcripts: Transcripts | None = None  # in the first of those...
    folder: str = ""  # ...which has a folder for each working directory, named in this agent's way
    memory: str = ""  # the directory in such a folder that has the project's memory
    turned_off: str = ""  # what of it cannot work in a session, in words...
    arguments: tuple[str, ...] = ()  # ...the arguments that turn that off...
    replaced: tuple[tuple[str, str, str], ...] = ()  # ...and a typed option's names, old, new value

    def real_path(self, path: str, environ: Mapping[str, str]) -> str:
        """Where the person has what a private HOME has at `path`."""
        for start, variable in self.moved_by:
            if path.startswith(start) and os.path.isabs(environ.get(variable, "")):
                return os.path.normpath(f"{environ[variable]}/{path.removeprefix(start)}")
        return f"{real_home(environ)}/{path}"


def _under(directory: str, names: str) -> tuple[str, ...]:
    return tuple(f"{directory}/{name}" for name in names.split())


_PROVIDERS = {
    "anthropic": Api("ANTHROPIC_API_KEY", "https://api.anthropic.com"),
    "openai": Api("OPENAI_API_KEY", "https://api.openai.com/v1"),
    "google": Api("GEMINI_API_KEY", "https://generativelanguage.googleapis.com"),
    "openrouter": Api("OPENROUTER_API_KEY", "https://openrouter.ai"),
    "deepseek": Api("DEEPSEEK_API_KEY", "https://api.deepseek.com"),
}
_PROVIDER_KEYS = tuple(api.key for api in _PROVIDERS.values())
_PROVIDER_HOSTS = tuple(api.url.split("/")[2] for api in _PROVIDERS.values())
_SUBSCRIPTION_HOSTS = ("platform.claude.com", "auth.openai.com", "chatgpt.com")
_SHARED_SKILLS = ".agents/skills"


def _providers(key_in: tuple[str, ...], url_in: tuple[str, ...] = ()) -> tuple[Api, ...]:
    """Each provider's API. In a place, {name} is the provider and {key} its variable."""
    return tuple(
        api._replace(
            key_in=tuple(place.format(name=name, key=api.key) for place in key_in),
            url_in=tuple(place.format(name=name) for place in url_in),
        )
        for name, api in _PROVIDERS.items()
    )


def _claude_api(key: str, *also_in: str) -> Api:
    key_in, url_in = (f".claude/settings.json env.{name}" for name in (key, "ANTHROPIC_BASE_URL"))
    return Api(
        key, _PROVIDERS["anthropic"].url, (key_in, *also_in), (url_in,), "ANTHROPIC_BASE_URL"
    )


def _codex_api(key: str, *key_in: str) -> Api:
    url_in, option = (".codex/config.toml openai_base_url",), ("-c", 'openai_base_url="{}"')
    return Api(key, _PROVIDERS["openai"].url, key_in, url_in, "OPENAI_BASE_URL", option)


def _gemini_api(key: str) -> Api:
    key_in, url_in = (f".gemini/.env {name}" for name in (key, "GOOGLE_GEMINI_BASE_URL"))
    return Api(key, _PROVIDERS["google"].url, (key_in,), (url_in,), "GOOGLE_GEMINI_BASE_URL")


_GEMINI_LOGINS = _under(".gemini", "oauth_creds.json gemini-credentials.json")
_PI_LOGINS = _under(".pi/agent", "auth.json mcp-auth.json")
_OPENCODE_LOGINS = _under(".local/share/opencode", "auth.json mcp-auth.json")
_OPENCODE_PROVIDER = ".config/opencode/opencode.json provider.{name}.options"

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
        moved_by=((".claude/", "CLAUDE_CONFIG_DIR"), ("", "CLAUDE_CONFIG_DIR")),
        env=(("DISABLE_AUTOUPDATER", "1"),),  # its installation is read-only
        logins=(".claude/.credentials.json",),
        keychain="Claude Code-credentials",
        apis=(
            _claude_api("ANTHROPIC_API_KEY", ".claude.json primaryApiKey"),
            *map(_claude_api, ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")),
        ),
        conversations=(".claude/projects",),
        transcripts=Transcripts(
            r"[^/]+/[0-9a-f-]{36}\.jsonl",
            ("user", "assistant", "attachment", "system", "summary", "last-prompt", "custom-title"),
            dropped=("permissionMode",),
        ),
        folder="claude",
        memory="memory",
    ),
    "codex": Profile(
        files=(
            *_under(".codex", "auth.json config.toml *.config.toml hooks.json AGENTS.md"),
            *_under(".codex", "AGENTS.override.md agents prompts rules skills"),
            _SHARED_SKILLS,
        ),
        variables=("OPENAI_API_KEY", "CODEX_API_KEY", "OPENAI_BASE_URL"),
        hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
        moved_by=((".codex/", "CODEX_HOME"),),
        env=(("CODEX_SQLITE_HOME", "~/.codex/databases"),),  # they list its conversations
        logins=(".codex/auth.json",),
        apis=(
            _codex_api("OPENAI_API_KEY", ".codex/auth.json OPENAI_API_KEY"),
            _codex_api("CODEX_API_KEY"),
        ),
        conversations=(".codex/sessions", ".codex/databases"),
        transcripts=Transcripts(
            r"\d{4}/\d\d/\d\d/rollout-[\w-]+\.jsonl",
            ("session_meta", "response_item", "event_msg", "compacted"),
            dropped=("thread_settings_applied", "runtime_workspace_roots", "dynamic_tools"),
        ),
        # Its sandbox cannot nest. Its daemon would serve other sessions, from a 400 MB copy.
        turned_off="its own sandbox and its daemon",
        arguments=(
            *("-c", 'sandbox_mode="danger-full-access"'),
            *("-c", "features.daemon_auto_start=false"),
        ),
        replaced=(("-s --sandbox", "workspace-write", "danger-full-access"),),
    ),
    "gemini": Profile(
        files=(
            *_GEMINI_LOGINS,
            *_under(".gemini", "google_accounts.json settings.json trustedFolders.json .env"),
            *_under(".gemini", "trusted_hooks.json GEMINI.md commands policies skills"),
            _SHARED_SKILLS,
        ),
        variables=(
            *("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GEMINI_MODEL"),
            *("GOOGLE_GEMINI_BASE_URL", "GEMINI_CLI_TRUST_WORKSPACE"),
        ),
        hosts=(
            *("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com"),
            "oauth2.googleapis.com",
        ),
        moved_by=(("", "GEMINI_CLI_HOME"),),
        logins=_GEMINI_LOGINS,
        apis=tuple(map(_gemini_api, ("GEMINI_API_KEY", "GOOGLE_API_KEY"))),
        conversations=(".gemini/tmp",),
    ),
    "pi": Profile(
        files=(
            *_PI_LOGINS,
            *_under(".pi/agent", "settings.json keybindings.json mcp.json models.json trust.json"),
            *_under(".pi/agent", "AGENTS.md SYSTEM.md APPEND_SYSTEM.md"),
            *_under(".pi/agent", "extensions prompts skills themes"),
            _SHARED_SKILLS,
        ),
        variables=_PROVIDER_KEYS,
        hosts=(*_PROVIDER_HOSTS, *_SUBSCRIPTION_HOSTS),
        moved_by=((".pi/agent/", "PI_CODING_AGENT_DIR"),),
        logins=_PI_LOGINS,
        logout_removes=False,
        apis=_providers(
            (".pi/agent/auth.json {name}.key", ".pi/agent/models.json providers.{name}.apiKey"),
            (".pi/agent/models.json providers.{name}.baseUrl",),
        ),
        conversations=(".pi/agent/sessions",),
        transcripts=Transcripts(
            r"[^/]+/[\w-]+\.jsonl",
            (
                *("session", "message", "model_change", "thinking_level_change", "compaction"),
                *("branch_summary", "label", "session_info", "custom", "custom_message"),
            ),
        ),
        folder="pi",
    ),
    "opencode": Profile(
        files=(
            *_OPENCODE_LOGINS,
            *_under(".config/opencode", "opencode.json opencode.jsonc config.json tui.json"),
            *_under(".config/opencode", "AGENTS.md package.json agent* command* mode* plugin*"),
            *_under(".config/opencode", "skill* themes tool*"),
            _SHARED_SKILLS,
        ),
        variables=(*_PROVIDER_KEYS, "OPENCODE_API_KEY"),
        hosts=(
            *_PROVIDER_HOSTS,
            *_SUBSCRIPTION_HOSTS,
            "opencode.ai",
            "*.opencode.ai",
            "models.dev",
        ),
        moved_by=((".config/", "XDG_CONFIG_HOME"), (".local/share/", "XDG_DATA_HOME")),
        env=(
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ("OPENCODE_DB", "~/.local/share/opencode/database/opencode.db"),
        ),
        logins=_OPENCODE_LOGINS,
        logout_removes=False,
        apis=(
            *_providers(
                (f"{_OPENCODE_LOGINS[0]} {{name}}.key", f"{_OPENCODE_PROVIDER}.apiKey"),
                (f"{_OPENCODE_PROVIDER}.baseURL",),
            ),
            Api(
                "OPENCODE_API_KEY", "https://opencode.ai", (f"{_OPENCODE_LOGINS[0]} opencode.key",)
            ),
        ),
        conversations=(".local/share/opencode/database",),
    ),
    "aider": Profile(
        files=(
            *(".aider.conf.yml", ".aider.model.settings.yml", ".aider.model.metadata.json"),
            ".aider/oauth-keys.env",
        ),
        variables=(*_PROVIDER_KEYS, "OPENAI_API_BASE", "AIDER_MODEL"),
        hosts=_PROVIDER_HOSTS,
        apis=_providers((".aider/oauth-keys.env {key}", ".aider.conf.yml {name}-api-key")),
    ),
}


def keeps_logins_out(policy: Policy) -> bool:
    """Whether `--secret` names an agent's own key, so that its session gets no login either."""
    own = {api.key for name in policy.profiles for api in PROFILES[name].apis}
    return any(key.variable in own for key in policy.keys)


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


def announcement(name: str, network: str, *, logged_in: bool) -> str:
    hosts = f", and reach {', '.join(PROFILES[name].hosts)}" if network == "allowlist" else ""
    start = f"profile {name}: commands in this session can use its settings"
    if logged_in:
        return f"{start}, login and key{hosts}"
    remedy = f"log in to {name}, outside or in here, or set {PROFILES[name].apis[0].key}"
    return f"{start}{hosts}. No login or key could be read outside: {remedy}"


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
