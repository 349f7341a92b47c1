"""The settings files that a private HOME gets from the real one: git's, package managers', agents'.

git's and package managers' are parsed and written anew, so a token in a comment stays behind too.
"""

import hashlib
import io
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from deltabox.errors import PolicyError
from deltabox.policy.credentials import secret_name, without_credentials
from deltabox.policy.environment import PYENV_HOOKS
from deltabox.policy.home_writer import PrivateHome
from deltabox.policy.host import (
    SYSTEM,
    config_home,
    expand_home,
    git_program,
    listing,
    located,
    read_regular,
    real_home,
    stamp,
    within,
    within_any,
)
from deltabox.policy.profiles import PROFILES

MAX_FILE_BYTES = 32 << 20

_CA_SETTINGS = frozenset({"cert", "cafile", "cainfo", "sslcainfo", "httpscafilepath", "cafilepath"})
# Places on the host that a tool would write, and what a login consists of besides its secret.
_LEFT_OUT = re.compile(
    r"(?!no-).*(dir|folder|cache|username|config)"
    r"|prefix|tmp|log|src|gopath|gobin|client-?cert|certfile|keyring-provider"
)


class Seeds:
    """The files to put in a private HOME, and the real ones that they were made from."""

    def __init__(self, home: PrivateHome, environ: Mapping[str, str]) -> None:
        self.home, self.environ = home, environ
        self.real_home = real_home(environ)
        self.files: dict[str, tuple[bytes, int]] = {}  # content and mode
        self.sources: dict[str, list[int] | None] = {}

    def watch(self, path: str) -> bool:
        """Note a real path, to seed again when it changes. True if it exists."""
        return self.sources.setdefault(path, stamp(path)) is not None

    def read(self, path: str) -> bytes | None:
        """A real file, which may be a link into the user's dotfiles. None past the size limit."""
        if not self.watch(path):
            return None
        data = read_regular(os.path.realpath(path), MAX_FILE_BYTES + 1)
        return None if data is None or len(data) > MAX_FILE_BYTES else data

    def text(self, path: str) -> str:
        return (self.read(path) or b"").decode("utf-8-sig", "surrogateescape")

    def names(self, directory: str) -> list[str]:
        self.watch(directory)
        return listing(directory)

    def add(self, path: str, content: str | bytes, mode: int = 0o600) -> None:
        if content:
            data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
            self.files[path] = (data, mode)

    def setting(self, name: str, value: str) -> str | None:
        """The value that a tool's setting has in the private HOME, or None to leave it out."""
        last = re.split(r"[.:]", name)[-1].lower().replace("_", "-")
        if last in _CA_SETTINGS and not name.startswith("//"):
            return self._ca_bundle(value)
        if secret_name(re.split(r"[.:]", name)[-1]) or _LEFT_OUT.fullmatch(last):
            return None
        return without_credentials(value)

    def _ca_bundle(self, value: str) -> str | None:
        """A CA bundle's path in a session. One that it cannot read is copied, without keys."""
        path = expand_home(value, self.environ)
        if within_any(path, SYSTEM) and not within(path, self.real_home):
            return value
        blocks = re.findall(
            r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----", self.text(path)
        )
        if not blocks:
            return None
        copy = f".config/deltabox/ca/{path.strip('/').replace('/', '_')[-200:]}"
        self.add(copy, "\n".join(blocks) + "\n")
        return f"{self.home.directory}/{copy}"


_SECTIONS = frozenset(
    """
    advice alias am apply author blame branch checkout color column committer delta diff fetch
    filter grep help init interactive log merge pager pretty pull push rebase rerere safe stash
    status submodule
    """.split()  # noqa: SIM905
)
_KEYS = frozenset(
    """
    user.name user.email user.useconfigonly commit.verbose commit.cleanup tag.sort url.insteadof
    core.abbrev core.autocrlf core.commentchar core.editor core.eol core.pager core.quotepath
    core.precomposeunicode core.safecrlf core.whitespace
    http.proxy http.sslcainfo http.sslverify http.sslbackend http.version http.postbuffer
    """.split()  # noqa: SIM905
)
_NEEDS_THE_HOST = frozenset({"init.templatedir", "push.gpgsign", "log.showsignature"})


def add_git(seeds: Seeds, project: str) -> None:
    """Add the user's git identity and habits, without credentials, signing or global hooks."""
    directory = f"{config_home(seeds.environ)}/git"
    usual = [f"{directory}/config", f"{seeds.real_home}/.gitconfig"]
    chosen = seeds.environ.get("GIT_CONFIG_GLOBAL")
    listed = {"excludesfile": f"{directory}/ignore", "attributesfile": f"{directory}/attributes"}
    lines = []
    for file in [chosen] if chosen else usual:
        for key, value in _git_settings(seeds, file, project):
            section, _, rest = key.partition(".")
            subsection, _, name = rest.rpartition(".")
            if section == "core" and name in listed:
                listed[name] = expand_home(value, seeds.environ)
            elif line := _git_line(seeds, section, subsection, name, value):
                lines.append(line)
    seeds.add(".gitconfig", "".join(lines))
    seeds.add(".config/git/ignore", seeds.text(listed["excludesfile"]) + "\n*.deltabox-theirs\n")
    seeds.add(".config/git/attributes", seeds.text(listed["attributesfile"]))


def _git_settings(seeds: Seeds, file: str, project: str) -> Iterator[tuple[str, str]]:
    """One file with its includes, as git reads it in the project, so that `includeIf` holds."""
    if not seeds.watch(file):
        return
    try:
        git = git_program(project, seeds.environ)
        output = subprocess.run(
            [git, "config", "--file", file, "--includes", "--list", "--show-origin", "-z"],
            cwd=project,
            env={"HOME": seeds.real_home},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        seeds.sources[file] = None  # no git today: try again at the next start
        return
    fields = output.decode(errors="surrogateescape").split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        seeds.watch(source := origin.removeprefix("file:"))
        key, has_value, value = setting.partition("\n")
        if key.startswith("include"):
            seeds.watch(os.path.join(os.path.dirname(source), expand_home(value, seeds.environ)))
        yield key, value if has_value else "true"


def _git_line(seeds: Seeds, section: str, subsection: str, name: str, value: str) -> str | None:
    key = f"{section}.{name}"
    if key in _NEEDS_THE_HOST or (section not in _SECTIONS and key not in _KEYS):
        return None
    if section == "url" and not subsection.startswith(("https://", "http://")):
        return None  # a rewrite to ssh would need the user's keys
    plain = section != "http"
    kept = without_credentials(value) if plain else seeds.setting(name, value)
    scope = without_credentials(subsection)
    if kept is None or scope is None:
        return None
    header = f"{section} {_quoted(scope)}" if scope else section
    return f"[{header}]\n\t{name} = {_quoted(kept)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


_COPIED_AS_THEY_ARE = (".inputrc", ".tool-versions")
_YARN_SETTINGS = ("npmRegistryServer", "httpProxy", "httpsProxy", "httpsCaFilePath", "caFilePath")
# pyenv renews its shims after `pip install`, and fails the install where they are read-only.
_NO_REHASH = "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n"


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

    seeds.add(".config/mise/config.toml", _toml(seeds, f"{config}/mise/config.toml", "tools"))
    seeds.add(f"{PYENV_HOOKS}/exec/no-rehash.bash", _NO_REHASH)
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


MAX_FILES = 5000
_NOT_SETTINGS = frozenset({".git", "__pycache__"})


def add_profile(seeds: Seeds, name: str, project: str) -> None:
    """Add an agent's own settings and login, as its profile lists them."""
    profile = PROFILES[name]
    for path in profile.files:
        source = f"{seeds.real_home}/{path}"
        if seeds.environ.get(profile.moved_by):
            moved = located(seeds.environ, profile.moved_by, profile.directory)
            source = f"{moved}/{path.removeprefix(profile.directory + '/')}"
        if path == ".claude.json":
            seeds.add(path, _claude_state(seeds, source, project))
        else:
            _copy(seeds, source, path, links=2)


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
    profiles: Sequence[str],
    environ: Mapping[str, str],
    written: dict[str, str],
) -> dict[str, Any]:
    """Write the files whose digest differs from that in `written`, and return the new manifest."""
    home = PrivateHome(directory)
    seeds = Seeds(home, environ)
    add_git(seeds, project)
    add_tools(seeds)
    for name in profiles:
        add_profile(seeds, name, project)
    digests = {}
    for path, (data, mode) in seeds.files.items():
        digests[path] = hashlib.sha256(data).hexdigest()
        if written.get(path) != digests[path] or not os.path.lexists(f"{home.directory}/{path}"):
            home.write(path, data, mode)
    for path in written.keys() - digests.keys():  # such as a login, after logging out
        home.remove(path)
    return {"sources": seeds.sources, "files": digests}
