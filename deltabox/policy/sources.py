"""Where a policy's values come from: the user's file, the project's, `--policy`, and flags."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from deltabox.errors import PolicyError, UsageError
from deltabox.policy.host import config_home, expand_home, leads_through, read_regular
from deltabox.policy.model import Origin, PolicyOptions
from deltabox.policy.schema import KEYS, Context
from deltabox.state.layout import ProjectPaths

PROJECT_FILE = "deltabox.toml"

_FLAGS = (
    ("allow_read", "--allow-read", "filesystem.read"),
    ("allow_write", "--allow-write", "filesystem.write"),
    ("allow_sockets", "--allow-socket", "filesystem.sockets"),
    ("network", "--network", "network.mode"),
    ("allow_hosts", "--allow-host", "network.allow"),
    ("publish", "--publish", "network.publish"),
)


class Source(NamedTuple):
    name: str
    origins: list[Origin]
    trusted: bool = True  # else it came with the project, and may only tighten


def standing_sources(
    project: ProjectPaths, options: PolicyOptions, environ: Mapping[str, str]
) -> list[Source]:
    """The files that apply without being asked for. One that is asked for too is left out."""
    named = _named_file(options, environ)
    context = Context(project, environ, project.root)
    own = f"{config_home(environ)}/deltabox/policy.toml"
    sources = []
    for path in (own, f"{project.root}/{PROJECT_FILE}"):
        if not os.path.lexists(path):
            continue
        if named and os.path.realpath(named) == os.path.realpath(path):
            continue
        sources.append(_file(path, context, trusted=not leads_through(path, project.root)))
    return sources


def requested_sources(
    project: ProjectPaths, options: PolicyOptions, environ: Mapping[str, str]
) -> list[Source]:
    sources = []
    if path := _named_file(options, environ):
        sources.append(_file(path, Context(project, environ, project.root), trusted=True))
    origins = []
    for field, flag, key in _FLAGS:
        given = getattr(options, field)
        for item in [given] if isinstance(given, str | os.PathLike) else given or ():
            value = os.fspath(item) if isinstance(item, os.PathLike) else item
            try:
                checked = KEYS[key].check(value, Context(project, environ, os.getcwd()))
                if key.startswith("filesystem.") and not os.path.lexists(str(checked)):
                    raise ValueError("there is no such file or directory")
            except ValueError as error:
                raise UsageError(f"{flag} cannot be {value!r:.120}: {error}") from None
            origins.append(Origin(key, checked, flag))
    return [*sources, Source("flags", origins)] if origins else sources


def _named_file(options: PolicyOptions, environ: Mapping[str, str]) -> str | None:
    if options.file is None:
        return None
    return os.path.abspath(expand_home(os.fspath(options.file), environ))


def _file(path: str, context: Context, *, trusted: bool) -> Source:
    from deltabox.policy.document import MAX_FILE_BYTES, parse_policy

    try:
        if trusted:  # it may be a pipe, as in `--policy <(...)`
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        else:
            data = _inside_project(path, context.project.root, MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PolicyError(
            f"cannot read the policy {path}: {error.strerror}", "Check its path and its mode."
        ) from None
    return Source(path, parse_policy(data, path, context, trusted=trusted), trusted)


def _inside_project(path: str, root: str, limit: int) -> bytes:
    """A repository must not make deltabox quote, or wait on, some file of the host."""
    real = os.path.realpath(path)
    data = read_regular(real, limit) if real.startswith(f"{root}/") else None
    if data is None:
        raise PolicyError(
            f"the policy {path} is not a readable file inside the project",
            "Replace it with one, or remove it.",
        )
    return data
