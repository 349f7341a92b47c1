"""The person's git config, as their own git reads it in a work tree. Listing it runs no program."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from deltabox.policy.host import config_home, expand_home, git_program, real_home
from deltabox_fs.git import MAX_CONFIG_BYTES
from deltabox_fs.git.directories import git_dirs, read_file

_TIMEOUT_SECONDS = 10


class Setting(NamedTuple):
    scope: str  # system, global, local, worktree, or command for the environment's
    file: str  # absolute; empty for the environment's
    key: str  # lower case, but for a subsection
    value: str


def settings_in(
    project: str | bytes,
    top: str | bytes,
    environ: Mapping[str, str] = os.environ,
    *,
    only: str | None = None,
) -> list[Setting] | None:
    """Every setting that holds in the directory `top`, weakest first. None if git cannot say.

    With `only`, those of that file and its includes.
    """
    import subprocess

    listing = ["config", "--list", "--show-scope", "--show-origin", "-z"]
    listing += ["--includes", "--file", only] if only else []
    try:
        done = subprocess.run(
            [git_program(project, environ), *listing],
            cwd=top,
            env=_environment(environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    if done.returncode:
        return None
    fields, found = os.fsdecode(done.stdout).split("\0"), []
    for scope, origin, setting in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        key, has_value, value = setting.partition("\n")
        file = os.path.join(os.fsdecode(top), origin[5:]) if origin.startswith("file:") else ""
        found.append(Setting(scope, file, key, value if has_value else "true"))
    return found


def _environment(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables by which git finds the person's config, and no others."""
    chosen = {name: value for name, value in environ.items() if name.startswith("GIT_CONFIG_")}
    return {"HOME": real_home(environ), "XDG_CONFIG_HOME": config_home(environ), **chosen}


def config_files(
    project: str | bytes, top: str | bytes, environ: Mapping[str, str] = os.environ
) -> Iterator[str]:
    """The files that git may read as config in a work tree, includes aside."""
    yield from shared_config_files(project, environ)
    if dirs := git_dirs(os.fsencode(top)):
        yield from map(os.fsdecode, (dirs.common + b"/config", dirs.private + b"/config.worktree"))


def shared_config_files(
    project: str | bytes, environ: Mapping[str, str] = os.environ
) -> Iterator[str]:
    yield from system_files(project, "gitconfig", environ)
    yield from (f"{config_home(environ)}/git/config", f"{real_home(environ)}/.gitconfig")
    for variable in "GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL":
        if chosen := environ.get(variable):
            yield os.path.join(os.fsdecode(project), chosen)


def system_files(project: str | bytes, name: str, environ: Mapping[str, str]) -> Iterator[str]:
    installed = os.path.dirname(os.path.dirname(git_program(project, environ)))
    return (f"{prefix}/etc/{name}" for prefix in ("", "/usr/local", "/opt/homebrew", installed))


class HostConfig:
    """The values that hold in one work tree. git is asked only for a key that some file may set."""

    def __init__(self, project: bytes, top: bytes) -> None:
        self._project, self._top = project, top
        self._values: dict[str, str] | None = None
        files = map(os.fsencode, config_files(project, top))
        self._text = b"\n".join(read_file(file, MAX_CONFIG_BYTES) for file in files).lower()

    def get(self, key: str) -> str | None:
        if self._values is None:
            name = re.escape(key.rpartition(".")[2].encode())
            in_files = re.search(rb"\[include|\b%s\s*(=|$)" % name, self._text, re.MULTILINE)
            if not in_files and not {"GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"} & {*os.environ}:
                return None
            found = settings_in(self._project, self._top) or ()
            self._values = {setting.key: setting.value for setting in found}
        return self._values.get(key)

    def file(self, key: str, usual: str) -> bytes:
        """The file that a key names, or else the one called `usual` in git's config directory."""
        written = self.get(key)
        if written is None:
            written = f"{config_home(os.environ)}/git/{usual}"
        return os.path.join(self._top, os.fsencode(written_path(written, os.environ)))


def written_path(value: str, environ: Mapping[str, str]) -> str:
    """The path that a setting means. It may be relative."""
    return expand_home(value.removeprefix(":(optional)"), environ)


def is_true(value: str | None) -> bool:
    return value is not None and value.lower() not in ("", "0", "no", "off", "false")
