"""The parts of a devcontainer.json that a session uses: its image or build, and its environment."""

import json
import os
import re
from typing import Any, NamedTuple

from deltabox.errors import PolicyError

_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*+|/\*(?:.*?\*/|.*)', re.DOTALL)
_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[]}])', re.DOTALL)
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_UNSAID = {"$schema", "name"}


class Devcontainer(NamedTuple):
    image: str | None
    file: str | None  # the Containerfile
    context: str
    build_options: list[str]
    env: dict[str, str]  # its values may hold ${containerEnv:NAME}
    ignored: list[str]


def parse(text: str, path: str, project: str) -> Devcontainer:
    return _Parser(path, project).parse(text)


class _Parser:
    def __init__(self, path: str, project: str) -> None:
        self._path, self._project = path, project
        self._ignored: list[str] = []

    def parse(self, text: str) -> Devcontainer:
        top = self._document(text)
        build = dict(self._take(top, "build", dict) or {})
        image = self._take(top, "image", str)
        file = self._take(build, "dockerfile", str) or self._take(top, "dockerFile", str)
        context = self._take(build, "context", str) or self._take(top, "context", str) or "."
        if not image and not file:
            compose = " Compose files are not read." * ("dockerComposeFile" in top)
            raise self._error(
                "names no image", f'Add "image", or "build": {{"dockerfile"}}.{compose}'
            )
        options = [f"--build-arg={name}={it}" for name, it in self._table(build, "args").items()]
        options += [f"--target={target}" for target in [self._take(build, "target", str)] if target]
        env = self._table(top, "containerEnv")
        for name, value in self._table(top, "remoteEnv").items():
            env[name] = (
                value.replace(f"${{containerEnv:{name}}}", env.pop(name)) if name in env else value
            )
        ignored = [*sorted(top.keys() - _UNSAID), *(f"build.{key}" for key in build)]
        here = os.path.dirname(self._path)
        return Devcontainer(
            None if file else image,
            file and os.path.normpath(os.path.join(here, file)),
            os.path.normpath(os.path.join(here, context)),
            options,
            env,
            [*ignored, *dict.fromkeys(self._ignored)],
        )

    def _document(self, text: str) -> dict[str, Any]:
        text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n") or " ", text)
        try:
            document = json.loads(_LAST_COMMA.sub(lambda found: found[1] or "", text))
        except json.JSONDecodeError as error:
            raise PolicyError(
                f"{self._path}:{error.lineno}: this is not JSON: {error.msg}",
                "Comments and trailing commas are fine. Use straight double quotes, plain spaces "
                "and UTF-8.",
            ) from None
        except (RecursionError, ValueError):
            raise self._error("nests too deeply, or has too long a number") from None
        if not isinstance(document, dict):
            raise self._error("does not hold a JSON object")
        return document

    def _take(self, table: dict[str, Any], key: str, kind: type) -> Any:
        value = table.pop(key, None)
        if value is not None and not isinstance(value, kind):
            raise self._error(f'has a "{key}" that is not {"text" if kind is str else "an object"}')
        return self._substituted(value) if isinstance(value, str) else value

    def _table(self, table: dict[str, Any], key: str) -> dict[str, str]:
        values = {n: it for n, it in (self._take(table, key, dict) or {}).items() if it is not None}
        for name, value in values.items():
            if not isinstance(value, str | int | float) or not re.fullmatch(r"[\w.-]+", name):
                raise self._error(f'has a bad variable in "{key}": {name!r:.80}')
        return {
            name: self._substituted(value) if isinstance(value, str) else json.dumps(value)
            for name, value in values.items()
        }

    def _substituted(self, text: str) -> str:
        if re.search("[\0\ud800-\udfff]", text):
            raise self._error("holds a NUL, or half a character")
        return _VARIABLE.sub(self._value_of, text)

    def _value_of(self, found: re.Match[str]) -> str:
        kind, name, default = [*found[1].split(":", 2), "", ""][:3]
        if kind in ("localEnv", "env"):  # a file of the project must not fetch the person's secrets
            self._ignored.append(f"${{{kind}:{name}}}")
            return default
        if kind.endswith("WorkspaceFolderBasename"):
            return os.path.basename(self._project)
        return self._project if kind.endswith("WorkspaceFolder") else found[0]

    def _error(self, fault: str, hint: str | None = None) -> PolicyError:
        return PolicyError(f"{self._path} {fault}", hint or "Mend it, or give --image an image.")
