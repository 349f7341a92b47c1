"""Package managers' settings: mirrors and CA bundles stay, credentials and host paths go.

Each file is parsed and written anew, so that a token in a comment stays behind as well.
"""

import io
import json
import re
import sys
from typing import Any

from deltabox.policy.credentials import secret_name
from deltabox.policy.environment import PYENV_HOOKS
from deltabox.policy.host import config_home, located
from deltabox.policy.settings.seeds import Seeds

_COPIED_AS_THEY_ARE = (".inputrc", ".tool-versions")
_YARN_SETTINGS = ("npmRegistryServer", "httpProxy", "httpsProxy", "httpsCaFilePath", "caFilePath")
# pyenv renews its shims after `pip install`, and fails the install where they are read-only.
_NO_REHASH = "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n"


def add_tools(seeds: Seeds) -> None:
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
    """A file with a setting on each line."""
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
