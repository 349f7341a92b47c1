"""An agent's own settings and login, as its profile lists them."""

import json
import os
from typing import Any

from deltabox.errors import PolicyError
from deltabox.policy.host import located
from deltabox.policy.profiles import PROFILES
from deltabox.policy.settings.seeds import MAX_FILE_BYTES, Seeds

MAX_FILES = 5000
_NOT_SETTINGS = frozenset({".git", "__pycache__"})


def add_profile(seeds: Seeds, name: str, project: str) -> None:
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
    """People link a settings directory, or one skill in it. Deeper links are someone else's."""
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
    """Claude Code keeps its account beside an entry for every project that it has worked in.

    Other projects' entries stay behind, and what it noted inside sessions is kept.
    """
    if not (real := _object(seeds.read(source))):
        return ""
    real.pop("githubRepoPaths", None)
    own = {path: entry for path, entry in _projects(real).items() if path == project}
    private = _object(seeds.home.read(".claude.json", MAX_FILE_BYTES))
    return json.dumps({**real, "projects": {**own, **_projects(private)}})


def _projects(state: dict[str, Any]) -> dict[str, Any]:
    projects = state.get("projects")
    return projects if isinstance(projects, dict) else {}


def _object(data: bytes | None) -> dict[str, Any]:
    try:
        value = json.loads(data or b"")
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
