"""Keys that stay outside (`--secret`): their hosts, their values and their placeholders."""

import hashlib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from deltabox.errors import UsageError
from deltabox.policy import login_format
from deltabox.policy.host import read_regular
from deltabox.policy.model import Origin, Policy
from deltabox.policy.profiles import PROFILES, Api, Profile, keeps_logins_out
from deltabox.state.layout import ProjectPaths
from deltabox_isolation.confinement import Key
from deltabox_isolation.network.request import authority
from deltabox_isolation.network.rules import is_loopback, parse_host, split_port

PLACEHOLDER = "deltabox-placeholder-"
_MAX_SETTINGS_BYTES = 32 << 20
_SHORTEST_MASKED = 8  # anything shorter may occur by chance
_REMEMBERED_END = 20  # Claude Code notes this much of the end of a key that was approved


def parse_secret(text: str) -> Key:
    """`VAR=HOST`, where HOST may have a port or be a URL. Raises ValueError."""
    variable, _, where = (part.strip() for part in text.partition("="))
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable) or not where:
        raise ValueError("write VAR=HOST, such as GITHUB_TOKEN=api.github.com, or 'profile'")
    url = re.fullmatch(r"(?i)(?:(https?)://)?([^/]*)(/[^?#]*)?", where)
    if url is None or "*" in url[2]:
        raise ValueError("a key goes to one host: write HOST, HOST:PORT or an http(s) URL")
    name, port = split_port(url[2])
    host, scheme = parse_host(name), (url[1] or "").lower()
    plain = scheme == "http" or (not scheme and (port == 80 or is_loopback(host)))
    path = (url[3] or "").rstrip("/")
    return Key(variable, "", str(host), port, not plain, plain, intercept=True, path=path)


def with_keys(policy: Policy, environ: Mapping[str, str]) -> Policy:
    """The policy with the keys that its `secrets` name, and with their hosts on its allowlist."""
    apis = {api.key: (profile, api) for profile, api in _apis(policy)}
    keys = [_for_agent(parse_secret(s), apis, environ) for s in policy.secrets if s != "profile"]
    if "profile" in policy.secrets:
        named = {key.variable for key in keys}
        keys += [_of_api(*pair, environ) for name, pair in apis.items() if name not in named]
    origins = [origin for origin in policy.origins if origin.source != "env.secret"]
    policy = policy._replace(keys=tuple(keys), origins=tuple(origins))
    values = key_values(policy, environ)
    _require_values(policy, values)
    used = [key for key in keys if key.variable in values]
    if policy.network == "allowlist":
        rules = (authority(key.host, key.port) if key.port else key.host for key in used)
        origins += [Origin("network.allow", rule, "env.secret") for rule in dict.fromkeys(rules)]
    hosts = dict.fromkeys(str(origin.value) for origin in origins if origin.key == "network.allow")
    said = [
        f"{key.variable} stays outside, and is added to requests for {key.host}" for key in used
    ]
    notices = [*policy.notices, *said]
    if keeps_logins_out(policy):
        notices = [line.replace("settings, login and key", "settings") for line in notices]
    return policy._replace(allow_hosts=tuple(hosts), origins=tuple(origins), notices=tuple(notices))


def _apis(policy: Policy) -> Iterator[tuple[Profile, Api]]:
    return ((PROFILES[name], api) for name in policy.profiles for api in PROFILES[name].apis)


def _of_api(profile: Profile, api: Api, environ: Mapping[str, str]) -> Key:
    stored = next(stored_values(profile, api.url_in, environ), None)
    url = stored or environ.get(api.url_variable, "").strip() or api.url
    try:
        key = parse_secret(f"{api.key}={url}")
    except ValueError as error:
        raise UsageError(
            f"--secret profile cannot use the base URL of {api.key}: {error}",
            f"Name its host with --secret {api.key}=HOST.",
        ) from None
    # A URL in the agent's settings outranks the variable, so only an option can redirect it.
    base_url = api.url_variable if api.url_option or not stored else ""
    return key._replace(base_url=base_url, intercept=not base_url or bool(api.url_option))


def _for_agent(
    key: Key, apis: Mapping[str, tuple[Profile, Api]], environ: Mapping[str, str]
) -> Key:
    """A key that was named, with its agent's base URL if that leads to the same host."""
    if key.variable in apis:
        usual = _of_api(*apis[key.variable], environ)
        if usual.host == key.host and key.port in (None, usual.port):
            return usual._replace(intercept=True)
    return key


def _require_values(policy: Policy, values: Mapping[str, str]) -> None:
    typed = [str(origin.value) for origin in policy.origins if origin.source == "--secret"]
    for name in (text.partition("=")[0] for text in typed if text != "profile"):
        if name not in values:
            raise UsageError(f"--secret {name} is not set in your environment", "Export it first.")
    own = [api.key for _, api in _apis(policy)]
    if "profile" in typed and not own:
        raise UsageError("--secret profile needs an agent", "Run one by name, or give --profile.")
    if "profile" in policy.secrets and own and values.keys().isdisjoint(own):
        raise UsageError(
            f"--secret profile found no API key for {' and '.join(policy.profiles)}",
            f"Set one of {', '.join(own)}. A login that is refreshed cannot stay outside.",
        )


def key_values(policy: Policy, environ: Mapping[str, str]) -> dict[str, str]:
    """The value of each key that has one: in the caller's variable, else in its agent's files."""
    return dict(reversed(list(_all_values(policy, environ))))


def _all_values(policy: Policy, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name in dict.fromkeys(key.variable for key in policy.keys):
        found = [environ.get(name, "").strip()]
        for profile, api in _apis(policy):
            found += stored_values(profile, api.key_in, environ) if api.key == name else ()
        for value in found:
            if not value.isprintable():
                raise UsageError(f"the key {name} holds a control character", "Set it anew.")
            if value and not value.startswith(PLACEHOLDER):
                yield name, value


def masks(project: ProjectPaths, policy: Policy, environ: Mapping[str, str]) -> dict[str, str]:
    """What to put in place of each key, wherever a session would otherwise meet it."""
    found = {
        value: placeholder(project, name)
        for name, value in _all_values(policy, environ)
        if len(value) >= _SHORTEST_MASKED
    }
    ends = {real[-_REMEMBERED_END:]: mark[-_REMEMBERED_END:] for real, mark in found.items()}
    return found | {end: mark for end, mark in ends.items() if end not in found}


def masked(data: bytes, masks: Mapping[str, str]) -> bytes:
    for real, mark in masks.items():
        data = data.replace(os.fsencode(real), mark.encode())
    return data


def placeholder(project: ProjectPaths, variable: str) -> str:
    """It cannot be guessed, since the proxy may listen where other users can reach it."""
    with suppress(FileExistsError):
        os.mkdir(project.file("home"), 0o700)
    with suppress(FileExistsError):  # a link is made whole or not at all
        os.symlink(os.urandom(16).hex(), project.file("home", "salt"))
    salted = os.readlink(project.file("home", "salt")) + variable
    return PLACEHOLDER + hashlib.sha256(salted.encode()).hexdigest()[:32]


def stored_values(
    profile: Profile, places: tuple[str, ...], environ: Mapping[str, str]
) -> Iterator[str]:
    """The values at places such as "FILE a.b". A command or a reference is no value."""
    for file, setting in map(str.split, places):
        path = os.path.realpath(profile.real_path(file, environ))
        text = (read_regular(path, _MAX_SETTINGS_BYTES) or b"").decode("utf-8-sig", "replace")
        value: Any = _settings(file, text)
        for name in setting.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, str) and value.strip()[:1].isalnum():
            yield value.strip()


def _settings(file: str, text: str) -> Mapping[str, Any] | None:
    if file.endswith(".json"):
        return login_format.parsed(text)
    if file.endswith(".toml"):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(text)
    return dict(re.findall(r"""(?m)^\s*(?:export\s+)?([\w-]+)\s*[=:]\s*["']?([^\s"']+)""", text))
