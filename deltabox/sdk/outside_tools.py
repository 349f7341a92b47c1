"""The person's own editor and diff tool, which run unconfined on a session's work."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from typing import Literal

from deltabox.client.launcher import run_on_terminal
from deltabox.errors import UsageError
from deltabox.policy.host import host_program
from deltabox.sdk.diff import FileChange
from deltabox.sdk.failures import explaining

_IN_DIRECTORY = 'cd "$1" || exit; shift; "$@"'


def editor() -> str:
    if chosen := (os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()):
        return chosen
    raise UsageError("neither VISUAL nor EDITOR is set", "Set one, as in: export VISUAL=code")


def open_editor(command: str, directory: str) -> int:
    """Run an editor's command line in a directory, on that directory. Returns its exit status."""
    from deltabox.mirror.git_files import NO_HOOKS

    settings = " ".join(f"'{key.decode()}={value.decode()}'" for key, (value,) in NO_HOOKS.items())
    given = os.environ.get("GIT_CONFIG_PARAMETERS", "")
    env = {
        # A relative entry would find the session's programs.
        "PATH": os.pathsep.join(filter(os.path.isabs, os.get_exec_path())),
        "GIT_CONFIG_PARAMETERS": f"{given} {settings}".strip(),
    }
    return _run(directory, ["/bin/sh", "-c", f'{command} "$@"', "editor", directory], env)


def run_diff_tool(project: str, changes: Iterable[FileChange], tool: str) -> int:
    """Give read-only copies of both sides to git's diff tool, as the project configures it."""
    if not os.path.exists(git := host_program("git", project)):
        raise UsageError("--tool needs git", "Install it.")
    with explaining(), tempfile.TemporaryDirectory(prefix="deltabox-diff-") as scratch:
        sides: dict[Literal["old", "new"], str] = {"old": f"{scratch}/a", "new": f"{scratch}/b"}
        for directory in sides.values():
            os.mkdir(directory)
        for change in changes:
            for side, directory in sides.items():
                _copy(change, side, os.path.join(directory, change.path))
        options = ["--no-index", *([f"--tool={tool}"] if tool else [])]
        status = _run(project, [git, "difftool", *options, "--", *sides.values()], {})
    return 0 if status == 1 else status  # which says that they differ


def _copy(change: FileChange, side: Literal["old", "new"], path: str) -> None:
    """A symlink becomes a file that holds its target, so that no tool follows it."""
    version = change.old if side == "old" else change.new
    if version is None or version.type not in ("file", "symlink"):
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400), "wb") as copy:
        if version.target is not None:
            copy.write(os.fsencode(version.target))
        elif not (side == "old" and change.base_lost):
            with change.open(side) as content:
                shutil.copyfileobj(content, copy)


def _run(directory: str, argv: Sequence[str], env: dict[str, str]) -> int:
    return run_on_terminal(
        ["/bin/sh", "-c", _IN_DIRECTORY, "sh", directory, *argv], os.environ | env
    )
