"""A project's defaults for landing: `[commit]` and `[regenerate]` in its deltabox.toml."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from deltabox.errors import PolicyError
from deltabox.policy.schema import KEYS, Context, nearest

PROJECT_FILE = "deltabox.toml"
TABLES = ("commit", "regenerate")
MAX_RULES = 64


class Rule(NamedTuple):
    """Paths that a script makes again when they conflict."""

    name: str
    paths: tuple[str, ...]  # gitignore patterns
    script: str
    manifest: str | None = None  # the name of the file that people edit, and the script reads
    # With this, the rule holds in each directory that has such a file, and `paths` are names.
    lock_file: str | None = None
    is_named: bool = False  # by the project's file


def _tool(name: str, manifest: str, paths: str, script: str) -> Rule:
    return Rule(name, tuple(paths.split()), script, manifest, paths.split()[0])


SHIPPED = (
    _tool(
        "pnpm", "package.json", "pnpm-lock.yaml node_modules", "pnpm install --no-frozen-lockfile"
    ),
    _tool(
        "yarn",
        "package.json",
        "yarn.lock node_modules .pnp.cjs .pnp.loader.mjs install-state.gz",
        "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
    ),
    _tool("bun", "package.json", "bun.lock node_modules", "bun install"),
    _tool("npm", "package.json", "package-lock.json node_modules", "npm install"),
    _tool("uv", "pyproject.toml", "uv.lock .venv", "uv sync --inexact"),
    _tool(
        "poetry", "pyproject.toml", "poetry.lock .venv", "poetry lock && poetry install --no-root"
    ),
    _tool(
        "cargo", "Cargo.toml", "Cargo.lock target", "cargo metadata --format-version 1 >/dev/null"
    ),
    _tool("go", "go.mod", "go.sum", "go mod tidy"),
)


class Defaults(NamedTuple):
    gate: str | None = None
    rebase: bool = False
    rules: tuple[Rule, ...] = SHIPPED


def checked(document: Mapping[str, Any], context: Context, place: Callable[[str], str]) -> Defaults:
    """Check the two tables of a parsed file. `place` gives a key's file and line."""

    def table(key: str, value: object, known: Mapping[str, type] | None = None) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise PolicyError(f"{place(key)}: {key} must be a table", f"Write [{key}] on a line.")
        for name, item in value.items() if known else ():
            assert known
            where = f"{place(f'{key}.{name}')}: "
            if name not in known:
                close = nearest(name, known)
                hint = f"Did you mean '{close}'?" if close else f"Use {', '.join(known)}."
                raise PolicyError(f"{where}unknown key '{key}.{name:.120}'", hint)
            if known[name] is bool and not isinstance(item, bool):
                raise PolicyError(
                    f"{where}{name} must be true or false", "Write it without quotes."
                )
            if known[name] is str and not (
                isinstance(item, str) and re.match(r"\s*[^\s\0][^\0]*\Z", item)
            ):
                raise PolicyError(
                    f"{where}{name} must be text", "Put some in quotes, or leave it out."
                )
        return value

    def rule(name: str, value: object) -> Rule:
        key = f"regenerate.{name:.120}"
        given = {} if value is True else table(key, value, _RULE_KEYS)
        found = shipped.get(name) or Rule(name, (), "")
        if "paths" in given:
            paths = given["paths"] if isinstance(given["paths"], list) else [given["paths"]]
            try:
                checked = tuple(str(KEYS["filesystem.deny"].check(each, context)) for each in paths)
            except ValueError as error:
                raise PolicyError(f"{place(key)}: a path of {key} is wrong: {error}") from None
            given, found = given | {"paths": checked}, found._replace(lock_file=None)
        found = found._replace(**given, is_named=True)
        if not (found.paths and found.script):
            raise PolicyError(
                f"{place(key)}: {key} needs both paths and a script",
                f"Only these rules have their own: {', '.join(shipped)}.",
            )
        return found

    commit = table("commit", document.get("commit", {}), {"gate": str, "rebase": bool})
    named = table("regenerate", document.get("regenerate", {}))
    if len(named) > MAX_RULES:
        raise PolicyError(f"{place('regenerate')}: there can be {MAX_RULES} rules", "Join some.")
    if stray := named.keys() & _RULE_KEYS:
        raise PolicyError(
            f"{place('regenerate')}: '{min(stray)}' belongs to a rule, and a rule has a name",
            "Write [regenerate.NAME] above it.",
        )
    shipped = {each.name: each for each in SHIPPED}
    rules = [rule(name, value) for name, value in named.items() if value is not False]
    return Defaults(**commit, rules=(*rules, *(r for r in SHIPPED if r.name not in named)))


_RULE_KEYS: dict[str, type] = {"paths": object, "script": str, "manifest": str}
