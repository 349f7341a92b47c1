"""The settings files that a private HOME gets from the real one: git's, package managers', agents'.

git's and package managers' are parsed and written anew, so a token in a comment stays behind too.
"""

import fnmatch
import hashlib
import io
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from deltabox.errors import PolicyError
from deltabox.policy.credentials import secret_name, without_credentials
from deltabox.policy.environment import PYENV_HOOKS
from deltabox.policy.git_dotfiles import GitDotfiles
from deltabox.policy.home_writer import PrivateHome
from deltabox.policy.host import (
    config_home,
    host_program,
    located,
)
from deltabox.policy.model import Policy
from deltabox.policy.profiles import PROFILES, keeps_logins_out
from deltabox.policy.seeds import MAX_FILE_BYTES, Seeds
from deltabox.policy.toolchains import shared_directories

_COPIED_AS_THEY_ARE = (".inputrc", ".tool-versions")
_YARN_SETTINGS = ("npmRegistryServer", "httpProxy", "httpsProxy", "httpsCaFilePath", "caFilePath")
# The rest of that file is where people keep their repositories' and signing keys.
_GRADLE_SETTINGS = ("org.gradle.parallel", "org.gradle.caching", "org.gradle.workers")
_MAVEN_LEFT_OUT = ("servers", "proxies", "localRepository", "properties")
# pyenv renews its shims after `pip install`, and fails the install where they are read-only.
_NO_REHASH = "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n"
# Debian's /etc/profile replaces PATH, and Codex runs each command in a login shell.
_KEEP_PATH = b"""case $PATH in
*"$DELTABOX_INSIDE_DIR"*) ;;
*) PATH=$DELTABOX_PATH:$PATH ;;
esac
"""


def add_tools(seeds: Seeds) -> None:
    """Add package managers' settings: mirrors and CA bundles stay, logins and host paths go."""
    home, environ = seeds.real_home, seeds.environ
    config = config_home(environ)
    native = "Library/Application Support" if sys.platform == "darwin" else ".config"
    real_native = f"{home}/{native}" if sys.platform == "darwin" else config

    pip = [f"{home}/.pip/pip.conf", f"{config}/pip/pip.conf", f"{real_native}/pip/pip.conf"]
    if chosen := environ.get("PIP_CONFIG_FILE"):
        pip = [chosen]
    seeds.add(".config/pip/pip.conf", _ini(seeds, pip))

    npm = "npm_config_userconfig" if "npm_config_userconfig" in environ else "NPM_CONFIG_USERCONFIG"
    seeds.add(".npmrc", _lines(seeds, located(environ, npm, ".npmrc"), "="))
    seeds.add(".yarnrc", _lines(seeds, f"{home}/.yarnrc", " "))
    seeds.add(".yarnrc.yml", _lines(seeds, f"{home}/.yarnrc.yml", ": ", only=_YARN_SETTINGS))
    seeds.add(f"{native}/go/env", _lines(seeds, f"{real_native}/go/env", "="))

    uv = environ.get("UV_CONFIG_FILE") or f"{config}/uv/uv.toml"
    seeds.add(".config/uv/uv.toml", _toml(seeds, uv))
    cargo = located(environ, "CARGO_HOME", ".cargo")
    seeds.add(
        ".cargo/config.toml",
        _toml(seeds, f"{cargo}/config") or _toml(seeds, f"{cargo}/config.toml"),
    )

    seeds.add(".bunfig.toml", _toml(seeds, f"{home}/.bunfig.toml"))
    seeds.add(".m2/settings.xml", _maven(seeds, f"{home}/.m2/settings.xml"))
    gradle = f"{located(environ, 'GRADLE_USER_HOME', '.gradle')}/gradle.properties"
    seeds.add(".gradle/gradle.properties", _lines(seeds, gradle, "=", only=_GRADLE_SETTINGS))

    # A link for each entry, so that a session can download other versions beside them.
    for path, real in shared_directories(environ).items():
        names = (name for name in seeds.names(real) if not name.startswith((".", "__")))
        seeds.links |= {f"{path}/{name}": f"{real}/{name}" for name in names}

    seeds.add(".config/mise/config.toml", _toml(seeds, f"{config}/mise/config.toml", "tools"))
    seeds.add(f"{PYENV_HOOKS}/exec/no-rehash.bash", _NO_REHASH)
    if (seeds.home.read(".profile", len(_KEEP_PATH)) or _KEEP_PATH) == _KEEP_PATH:
        seeds.add(".profile", _KEEP_PATH)
    for name in _COPIED_AS_THEY_ARE:
        seeds.add(name, seeds.text(f"{home}/{name}"))
    # Python looks under HOME for what `pip install --user` put there.
    for name in seeds.names(f"{home}/.local/lib"):
        if name.startswith("python"):
            packages = f".local/lib/{name}/site-packages"
            line = f"import site; site.addsitedir({f'{home}/{packages}'!a})\n"
            seeds.add(f"{packages}/deltabox-real-home.pth", line)


def _ini(seeds: Seeds, files: list[str]) -> str:
    texts = [text for file in files if (text := seeds.text(file))]
    if not texts:
        return ""
    import configparser

    real, private = configparser.RawConfigParser(strict=False), configparser.RawConfigParser()
    try:
        for text in texts:
            real.read_string(text)
    except configparser.Error:
        return ""  # pip cannot read it either, and says so outside
    for section in real.sections():
        kept = {name: seeds.setting(name, value) for name, value in real.items(section)}
        private[section] = {name: value for name, value in kept.items() if value is not None}
    private.write(output := io.StringIO())
    return output.getvalue()


def _lines(seeds: Seeds, file: str, separator: str, only: tuple[str, ...] = ()) -> str:
    """The harmless lines of a file that has one setting a line."""
    lines = []
    for line in seeds.text(file).splitlines():
        if only and not line.startswith(only):
            continue
        name, found, value = line.strip().partition(separator)
        name, value = name.strip(), value.strip()
        # npm scopes a login to its registry with a name that starts `//`.
        if not found or name.strip('"').startswith(("#", ";", "//")) or "${" in value:
            continue
        quote = value[0] if value[:1] in ('"', "'") else ""
        value = value[1:].partition(quote)[0] if quote else re.split(r"\s[#;]", value)[0].strip()
        if (kept := seeds.setting(name.strip('"'), value)) is not None:
            lines.append(f"{name}{separator}{quote}{kept}{quote}\n")
    return "".join(lines)


def _maven(seeds: Seeds, file: str) -> bytes:
    """Maven's mirrors, repositories and plugin groups. Its proxy is the session's."""
    if not (data := seeds.read(file)):
        return b""
    from xml.etree import ElementTree

    try:
        settings = ElementTree.fromstring(data)
    except (ElementTree.ParseError, ValueError, LookupError):
        return b""  # Maven cannot read it either, and says so outside
    for element in settings.iter():
        element.tag, element.attrib = element.tag.rpartition("}")[2], {}
        element.text = without_credentials(element.text or "")
    for element in list(settings.iter()):
        element[:] = [child for child in element if child.tag not in _MAVEN_LEFT_OUT]
    return bytes(ElementTree.tostring(settings, "utf-8"))


def _toml(seeds: Seeds, file: str, only: str | None = None) -> str:
    if not (text := seeds.text(file)):
        return ""
    import tomllib

    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return ""
    table = {name: value for name, value in table.items() if only in (None, name)}
    return "".join(f"{pair}\n" for pair in _toml_pairs(seeds, table))


def _toml_pairs(seeds: Seeds, table: dict[str, Any]) -> list[str]:
    kept = {
        name: _toml_value(seeds, name, value)
        for name, value in table.items()
        if not secret_name(name)
    }
    return [f"{_toml_text(name)} = {value}" for name, value in kept.items() if value is not None]


def _toml_value(seeds: Seeds, name: str, value: Any) -> str | None:
    if isinstance(value, dict):
        return "{" + ", ".join(_toml_pairs(seeds, value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(filter(None, (_toml_value(seeds, name, v) for v in value))) + "]"
    if isinstance(value, str):
        kept = seeds.setting(name, value)
        return None if kept is None else _toml_text(kept)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _toml_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


_JJ_LEFT_OUT = ("signing", "operation", "gerrit", "fsmonitor", "core")
_JJ_LISTING = ("config", "list", "--ignore-working-copy", "--color=never", "--no-pager")
_JJ_IDS = {"repos": ".jj/repo/config-id", "workspaces": ".jj/workspace-config-id"}


def add_jj(seeds: Seeds, project: str) -> None:
    """Add the settings that the person's jj has in this project, as one file, without signing."""
    directory = f"{config_home(seeds.environ)}/jj"
    places = [directory, f"{directory}/conf.d", *seeds.environ.get("JJ_CONFIG", "").split(":")]
    for kind, name in _JJ_IDS.items():
        if re.fullmatch(r"[0-9a-f]+", own := seeds.text(f"{project}/{name}")):
            places.append(f"{directory}/{kind}/{own}")
            # jj warns if it has no record of the repository, and fails if that has no config.
            if record := seeds.read(f"{directory}/{kind}/{own}/metadata.binpb"):
                seeds.add(f".config/jj/{kind}/{own}/metadata.binpb", record)
                seeds.add(f".config/jj/{kind}/{own}/config.toml", "\n")
    files = [f"{place}/{name}" for place in filter(None, places) for name in seeds.names(place)]
    files = [file for file in files if file.endswith(".toml")]
    files += f"{seeds.real_home}/.jjconfig.toml", f"{project}/.jj/repo/config.toml"
    found = [file for file in (*files, *filter(None, places)) if seeds.watch(file)]
    if not found and not seeds.watch(f"{project}/.jj/repo/store/type"):
        return
    import tomllib

    kept = ("HOME", "XDG_CONFIG_HOME", "JJ_CONFIG")
    with suppress(OSError, subprocess.SubprocessError, ValueError):
        listing = subprocess.run(
            [host_program("jj", project, seeds.environ), *_JJ_LISTING],
            cwd=project,
            env={name: seeds.environ[name] for name in kept if name in seeds.environ},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
        )
        table = tomllib.loads(listing.stdout.decode())
        table = {name: value for name, value in table.items() if name not in _JJ_LEFT_OUT}
        table.get("git", {}).pop("sign-on-push", None)
        seeds.add(".config/jj/config.toml", "\n".join(_toml_pairs(seeds, table)))


MAX_FILES = 5000
_NOT_SETTINGS = frozenset({".git", "__pycache__"})


def add_profile(seeds: Seeds, name: str, project: str) -> None:
    """Add an agent's own settings, as its profile lists them. `logins` shares its login."""
    profile = PROFILES[name]
    for path in (path for path in profile.files if path not in profile.logins):
        source = profile.real_path(path, seeds.environ)
        if path == ".claude.json":
            seeds.add(path, _claude_state(seeds, source, project))
        elif path == ".codex/config.toml":
            seeds.add(path, _codex_config(seeds, source))
        elif "*" in path:
            (directory, pattern), above = os.path.split(source), os.path.dirname(path)
            for found in fnmatch.filter(seeds.names(directory), pattern):
                _copy(seeds, f"{directory}/{found}", f"{above}/{found}", links=2)
        else:
            _copy(seeds, source, path, links=2)


def _keep_keys_out(seeds: Seeds, policy: Policy, masks: Mapping[str, str]) -> None:
    """Put placeholders for the keys, and of an agent's login files give only those."""
    from deltabox.policy.keys import PLACEHOLDER, masked
    from deltabox.policy.login_format import without_tokens

    seeds.files = {path: (masked(data, masks), mode) for path, (data, mode) in seeds.files.items()}
    for profile in map(PROFILES.__getitem__, policy.profiles if keeps_logins_out(policy) else ()):
        for path in profile.logins:
            data = masked(seeds.read(profile.real_path(path, seeds.environ)) or b"", masks)
            seeds.add(path, without_tokens(data, PLACEHOLDER))


def _copy(seeds: Seeds, source: str, path: str, links: int) -> None:
    """Add a file or a directory, following links in its top `links` levels only.

    People link a settings directory, or one skill in it. Deeper links are someone else's.
    """
    if links <= 0 and os.path.islink(source):
        return
    if len(seeds.files) > MAX_FILES:
        raise PolicyError(
            f"the agent's settings hold more than {MAX_FILES} files, at {source}",
            "Move some of them away, or run with --profile none and log in inside the session.",
        )
    if os.path.isdir(source):
        for name in seeds.names(source):
            if name not in _NOT_SETTINGS:
                _copy(seeds, f"{source}/{name}", f"{path}/{name}", links - 1)
    elif data := seeds.read(source):
        seeds.add(path, data, 0o700 if os.access(source, os.X_OK) else 0o600)


def _codex_config(seeds: Seeds, source: str) -> str:
    """Its settings. It trusts a hook under the path of its file, which a private HOME changes."""
    text, directory = seeds.text(source), os.path.dirname(source)
    for real in (directory, os.path.realpath(directory)):
        old, new = (_toml_text(at)[:-1] for at in (real, f"{seeds.seen_at}/.codex"))
        for name in ("/config.toml:", "/hooks.json:"):
            text = text.replace(old + name, new + name)
    return text


def _claude_state(seeds: Seeds, source: str, project: str) -> str:
    """Claude Code's `.claude.json`, which has its account and an entry for each project.

    Other projects' entries stay behind, and what it noted inside sessions is kept.
    """
    if not (real := _object(seeds.read(source))):
        return ""
    real.pop("githubRepoPaths", None)
    private = _object(seeds.home.read(".claude.json", MAX_FILE_BYTES))
    known, noted = (_table(state.get("projects")) for state in (real, private))
    own = {project: known[project]} if project in known else {}
    return json.dumps({**real, "projects": {**own, **noted}})


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _object(data: bytes | None) -> dict[str, Any]:
    try:
        return _table(json.loads(data or b""))
    except (ValueError, RecursionError):
        return {}


def write_dotfiles(
    directory: str,
    project: str,
    policy: Policy,
    environ: Mapping[str, str],
    written: dict[str, str],
    seen_at: str,
    masks: Mapping[str, str],
) -> dict[str, Any]:
    """Write the files whose digest differs from that in `written`, and return the new manifest."""
    home = PrivateHome(directory)
    seeds = Seeds(home, environ, seen_at)
    git = GitDotfiles(seeds, project).add()
    add_jj(seeds, project)
    add_tools(seeds)
    for name in policy.profiles:
        add_profile(seeds, name, project)
        if not masks:  # an earlier release seeded them here, and one may hold the only valid token
            written = {p: digest for p, digest in written.items() if p not in PROFILES[name].logins}
    if masks:
        _keep_keys_out(seeds, policy, masks)
    digests = {}
    for path, (data, mode) in seeds.files.items():
        digests[path] = hashlib.sha256(data).hexdigest()
        if written.get(path) != digests[path] or not os.path.lexists(f"{home.directory}/{path}"):
            home.write(path, data, mode)
    for path, target in seeds.links.items():
        digests[path] = target
        if written.get(path, target) != target:
            home.remove(path)
        home.link(path, target)
    for path in written.keys() - digests.keys():
        home.remove(path)
    return {"sources": seeds.sources, "files": digests, "git": git._asdict()}
