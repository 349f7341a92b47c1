"""Trust and settings that tools keep by path, carried over to where commands see the project."""

import json
import os
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from typing import Any

from deltabox.policy import tools
from deltabox.policy.home_writer import PrivateHome
from deltabox.policy.host import listing, located, read_regular, stamp, within

_MAX_BYTES = 32 << 20


class Trust:
    """Keeps one private HOME up to date for a view of `project` that commands see at `seen`."""

    def __init__(self, home: str, project: str, seen: str) -> None:
        self._home, self._project, self._seen = PrivateHome(home), project, seen
        self._stamps: dict[str, list[int] | None] = {}

    def refresh(self, environ: Mapping[str, str]) -> None:
        """If nothing has changed, this costs a stat for each file."""
        allowed = f"{located(environ, 'XDG_DATA_HOME', '.local/share')}/direnv/allow"
        self._if_changed(allowed, self._carry_direnv, allowed)
        for path in tools.KEYED_BY_PATH if self._seen != self._project else ():
            self._if_changed(f"{self._home.directory}/{path}", self._carry_table, path)

    def _if_changed(self, watched: str, carry: Callable[[str], None], path: str) -> None:
        if (now := stamp(watched)) != self._stamps.get(watched):
            self._stamps[watched] = now
            # A session may have spoilt the file. Its tool will say so, or ask for trust.
            with suppress(OSError, ValueError, RecursionError):
                carry(path)

    def _carry_direnv(self, allowed: str) -> None:
        """direnv names each approval by a hash of the file's path and content."""
        from hashlib import sha256

        def approval(path: str, content: bytes) -> str:
            return sha256(os.fsencode(path) + b"\n" + content).hexdigest()

        for name in listing(allowed):
            path = os.fsdecode(read_regular(f"{allowed}/{name}", 4096) or b"").removesuffix("\n")
            content = read_regular(path, _MAX_BYTES) if within(path, self._project) else None
            if content is not None and approval(path, content) == name:
                path = self._seen + path.removeprefix(self._project)
                copy = f".local/share/direnv/allow/{approval(path, content)}"
                self._home.write(copy, os.fsencode(path) + b"\n", 0o600)

    def _carry_table(self, path: str) -> None:
        dump: Callable[[Any], str] = json.dumps
        load: Callable[[str], Any] = json.loads
        if path.endswith(".toml"):
            from tomlkit import dumps as dump
            from tomlkit import loads as load
        document = load((self._home.read(path, _MAX_BYTES) or b"").decode("utf-8-sig"))
        key = tools.KEYED_BY_PATH[path]
        table = document.get(key) if key and isinstance(document, Mapping) else document
        if isinstance(table, MutableMapping) and (missing := self._missing(table)):
            table.update(missing)
            self._home.write(path, dump(document).encode(), 0o600)

    def _missing(self, table: Mapping[str, Any]) -> dict[str, Any]:
        """The entries that the view lacks, of the project's and of the nearest one above it."""
        entries = json.loads(json.dumps(dict(table), default=str))
        above = max((key for key in entries if within(self._project, key)), key=len, default=None)
        wanted = {self._seen: entries[above]} if above else {}
        for key in (key for key in entries if within(key, self._project)):
            wanted[self._seen + key.removeprefix(self._project)] = entries[key]
        merged = {key: _filled(entries.get(key), value) for key, value in wanted.items()}
        return {key: value for key, value in merged.items() if value != entries.get(key)}


def _filled(own: Any, carried: Any) -> Any:
    """What a tool has noted for the view stays. Its blanks are filled from the project's."""
    if isinstance(own, dict) and isinstance(carried, dict):
        return {**own, **{key: _filled(own.get(key), value) for key, value in carried.items()}}
    return carried if own is None or (carried and not own) else own


def trusted_by_mise(project: str, environ: Mapping[str, str]) -> list[str]:
    """The project's directories and files that mise trusts. It keeps a link to each."""
    state = located(environ, "XDG_STATE_HOME", ".local/state")
    links = f"{environ.get('MISE_STATE_DIR') or f'{state}/mise'}/trusted-configs"
    named = filter(os.path.isabs, environ.get("MISE_TRUSTED_CONFIG_PATHS", "").split(":"))
    if any(within(project, os.path.realpath(path)) for path in named):
        return [project]
    targets = (os.path.realpath(f"{links}/{name}") for name in listing(links))
    return [path for path in targets if within(path, project) and ":" not in path]
