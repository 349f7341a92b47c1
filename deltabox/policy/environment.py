"""The environment of a command: an allowlist of the caller's, then the policy's, then `--env`."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from deltabox.policy.credentials import secret_name, without_credentials
from deltabox.policy.model import Policy
from deltabox.policy.profiles import PROFILES
from deltabox_isolation.network.proxy_settings import PROXY_VARIABLES

# Each names files that a tool must be able to read for TLS or a mirror to work.
PATH_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "CARGO_HTTP_CAINFO"),
    *("NIX_SSL_CERT_FILE", "AWS_CA_BUNDLE", "NPM_CONFIG_CAFILE", "npm_config_cafile"),
    *("PIP_FIND_LINKS", "PIP_CONSTRAINT", "UV_FIND_LINKS", "UV_CONSTRAINT", "TERMINFO"),
)
PYENV_HOOKS = ".config/deltabox/pyenv.d"

_NAMES = frozenset(
    """
    PATH USER LOGNAME SHELL LANG LANGUAGE TZ CI EDITOR VISUAL PAGER MANPAGER MANPATH LESS EMAIL
    TERM COLORTERM COLORFGBG TERM_PROGRAM TERM_PROGRAM_VERSION TERMINFO_DIRS COLUMNS LINES
    NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE LS_COLORS LSCOLORS DO_NOT_TRACK
    CC CXX AR LD CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
    LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH MAKEFLAGS SOURCE_DATE_EPOCH OMP_NUM_THREADS
    SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET LOCALE_ARCHIVE CUDA_HOME CUDA_VISIBLE_DEVICES
    VIRTUAL_ENV VIRTUAL_ENV_PROMPT CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_VERSION RBENV_VERSION
    NODENV_VERSION NODE_ENV NODE_OPTIONS NODE_PATH JAVA_HOME GEM_PATH RUSTFLAGS RUSTDOCFLAGS
    GOROOT GOFLAGS GOPROXY GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOTOOLCHAIN GOOS GOARCH
    GIT_EDITOR GIT_PAGER GIT_TERMINAL_PROMPT JJ_USER JJ_EMAIL JJ_EDITOR HF_ENDPOINT
    """.split()  # noqa: SIM905
).union(PATH_VARIABLES)
_PREFIXES = (
    *("LC_", "GIT_AUTHOR_", "GIT_COMMITTER_", "PYTHON", "PIP_", "UV_", "NPM_CONFIG_", "COREPACK_"),
    *("YARN_", "CARGO_", "RUST_", "RUSTUP_", "CGO_", "CMAKE_"),
)
# A tool's setting that ends so names a place on the host that it writes or that holds a login.
# Without it the tool turns to the private HOME.
_HOST_PLACES = (
    *("_DIR", "_HOME", "_FOLDER", "CACHE", "_PREFIX", "CACHEPREFIX", "USERBASE", "_ROOT"),
    *("_CONFIG_FILE", "USERCONFIG", "GLOBALCONFIG", "_CLIENT_CERT", "_USERNAME", "_LOG_FILE"),
)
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
) -> dict[str, str]:
    """Build a command's environment. It is never stored, since `extra` may hold secrets.

    `moved` is (the project, the view) where the view has a path of its own: variables that point
    into the project, such as PATH and VIRTUAL_ENV, are then pointed into the view. In a container,
    `image` has the variables to start from.
    """
    profiles = [PROFILES[name] for name in policy.profiles]
    named = {*policy.env_pass, *(name for profile in profiles for name in profile.variables)}
    patterns = [name for name in policy.env_pass if "*" in name]
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
    if image is not None:
        environment = {"LANG": "C.UTF-8", **image}
    for name, value in caller.items():
        if name in named:
            environment[name] = value
        elif (
            (_ordinary(name) and (image is None or _suits_an_image(name, value)))
            or (policy.network == "open" and name.upper() in PROXY_VARIABLES)
            or (any(fnmatchcase(name, pattern) for pattern in patterns) and not secret_name(name))
        ) and (clean := without_credentials(value)) is not None:
            environment[name] = clean
    environment.update(policy.toolchain_env if image is None else ())
    for profile in profiles:
        environment.update((name, re.sub("^~(?=/)", lambda _: home, v)) for name, v in profile.env)
    environment.update(HOME=home, TMPDIR=tmp)
    environment["PATH"] += f":{home}/.local/bin"  # where pip falls back to from a read-only Python
    if "PYENV_ROOT" in environment:
        environment["PYENV_HOOK_PATH"] = f"{home}/{PYENV_HOOKS}"
    environment.update(policy.env_set)
    if moved:
        environment = {name: _repointed(value, *moved) for name, value in environment.items()}
    if overrides := _git_overrides(policy, moved):
        environment.setdefault("GIT_CONFIG_PARAMETERS", overrides)
    environment.update(extra or {})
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
    if name in _NAMES:
        return True
    upper = name.upper()
    if not upper.startswith(_PREFIXES) or secret_name(name):
        return False
    return "_NO_CACHE" in upper or not upper.endswith(_HOST_PLACES)


def _suits_an_image(name: str, value: str) -> bool:
    return not (_NOT_FOR_AN_IMAGE.fullmatch(name) or value.startswith(("/", "~")))


def _repointed(value: str, project: str, view: str) -> str:
    if project not in value:
        return value
    return ":".join(
        view + part[len(project) :] if f"{part}/".startswith(f"{project}/") else part
        for part in value.split(":")
    )
