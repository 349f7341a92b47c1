"""The environment of a command: an allowlist of the caller's, then the policy's, then `--env`."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from deltabox.policy import tools
from deltabox.policy.credentials import secret_name, without_credentials
from deltabox.policy.model import Policy
from deltabox.policy.profiles import PROFILES
from deltabox_isolation.network.proxy_settings import PROXY_VARIABLES

PYENV_HOOKS = ".config/deltabox/pyenv.d"

_SWITCHED = {"0", "1", "true", "false", "yes", "no", "on", "off", "disabled", "noninteractive"}
# These describe the host's system and toolchains, as does any variable that holds a path.
_NOT_FOR_AN_IMAGE = re.compile(
    r"USER|LOGNAME|LANG(UAGE)?|LC_.*|EDITOR|VISUAL|.*PAGER|GIT_EDITOR|CC|CXX|AR|LD|.*FLAGS|.*ENV_.*"
    r"|PYTHON.*|CONDA_.*|NODE_OPTIONS|GOOS|GOARCH|RUSTUP_.*|CMAKE_.*|MACOSX_.*|.*PATH"
)


def command_environment(
    policy: Policy,
    caller: Mapping[str, str],
    *,
    home: str,
    tmp: str,
    session: str,
    extra: Mapping[str, str] | None = None,
    moved: tuple[str, str] | None = None,
    image: Mapping[str, str] | None = None,
    store: str | None = None,
) -> dict[str, str]:
    """Build a command's environment. It is never stored, since `extra` may hold secrets.

    `moved` is (the project, the view) where the view has a path of its own: variables that point
    into the project, such as PATH and VIRTUAL_ENV, are then pointed into the view. In a container,
    `image` has the variables to start from. `store` is where commands see pnpm's.
    """
    profiles = [PROFILES[name] for name in policy.profiles]
    named = {*policy.env_pass, *(name for profile in profiles for name in profile.variables)}
    patterns = [name for name in policy.env_pass if "*" in name]
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
    if image is not None:
        environment = {"LANG": "C.UTF-8", "IS_SANDBOX": "1", **image}  # or Claude Code shuns root
    environment |= tools.VARIABLES
    for name, value in caller.items():
        if name in named:
            environment[name] = value
        elif (
            (_ordinary(name) and (image is None or _suits_an_image(name, value)))
            or (value.lower() in _SWITCHED and _is_opt_out(name))
            or (policy.network == "open" and name.upper() in PROXY_VARIABLES)
            or (any(fnmatchcase(name, pattern) for pattern in patterns) and not secret_name(name))
        ) and (clean := without_credentials(value)) is not None:
            environment[name] = clean
    environment.update(policy.toolchain_env if image is None else ())
    for profile in profiles:
        environment.update((name, re.sub("^~(?=/)", lambda _: home, v)) for name, v in profile.env)
    environment.update(HOME=home, TMPDIR=tmp)
    if tmp != "/tmp":
        environment.update({name: tmp + rest for name, rest in tools.TEMPORARY.items()})
    if moved and os.geteuid() == 0:
        environment["XDG_CACHE_HOME"] = f"{home}/.cache"  # or Yarn's would be under /usr
    if store:
        environment["PNPM_CONFIG_STORE_DIR"] = store
    environment["PATH"] += f":{home}/.local/bin"  # where pip falls back to from a read-only Python
    if "PYENV_ROOT" in environment:
        environment["PYENV_HOOK_PATH"] = f"{home}/{PYENV_HOOKS}"
    environment.update(policy.env_set)
    if moved:
        environment = {name: _repointed(value, *moved) for name, value in environment.items()}
    if overrides := _git_overrides(policy, moved):
        environment.setdefault("GIT_CONFIG_PARAMETERS", overrides)
    environment.update(extra or {})
    java = tools.JAVA_OPTIONS.format(home=environment["HOME"], tmp=environment["TMPDIR"])
    environment["JAVA_TOOL_OPTIONS"] = f"{java} {environment.get('JAVA_TOOL_OPTIONS', '')}".strip()
    environment["DELTABOX_SESSION"] = session
    return environment


def _git_overrides(policy: Policy, moved: tuple[str, str] | None) -> str:
    """The policy's git settings, as `git -c` passes them on."""
    settings = dict(policy.git_config)
    if moved:
        project, view = (f"{path}/" for path in moved)
        named = (*policy.git_config, *policy.git_config_if_moved)
        settings |= {key: value.replace(project, view) for key, value in named}
    words = (f"{key}={value}".replace("'", "'\\''") for key, value in settings.items())
    return " ".join(f"'{word}'" for word in words)


def named_proxies(caller: Mapping[str, str]) -> list[str]:
    """The URLs of the caller's proxies, without their passwords."""
    urls = (caller.get(name) for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"))
    return [(without_credentials(url) or "").rstrip("/") for url in urls if url]


@lru_cache(maxsize=1024)
def _ordinary(name: str) -> bool:
    if name in tools.PASSED:
        return True
    upper = name.upper()
    if not upper.startswith(tools.PASSED_PREFIXES) or secret_name(name):
        return False
    return "_NO_CACHE" in upper or not upper.endswith(tools.HOST_PLACES)


def _suits_an_image(name: str, value: str) -> bool:
    return not (_NOT_FOR_AN_IMAGE.fullmatch(name) or value.startswith(("/", "~")))


@lru_cache(maxsize=1024)
def _is_opt_out(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in tools.OPT_OUTS)


def _repointed(value: str, project: str, view: str) -> str:
    if project not in value:
        return value
    return ":".join(
        view + part[len(project) :] if f"{part}/".startswith(f"{project}/") else part
        for part in value.split(":")
    )
