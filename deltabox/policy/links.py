"""Links out of the project to what a session cannot read, which its commands find missing."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from deltabox.policy import tools
from deltabox.policy.host import read_regular, within
from deltabox.policy.toolchains import holds_python
from deltabox.state.layout import ProjectPaths

MAX_ENTRIES = 20_000  # looked at, the topmost first
_TIMES_NAMED = 3
_FRESH_SECONDS = 5.0


class LinksOut:
    """Nothing tells which link a command followed, so each is named for its first few failures."""

    def __init__(self, project: ProjectPaths) -> None:
        self._project = project
        self._found: dict[str, str] = {}
        self._searched = -_FRESH_SECONDS
        self._named: Counter[str] = Counter()

    def suspects(self, command: Sequence[str]) -> dict[str, str]:
        """The links that may have made a command fail, each with the path that it needs."""
        root, state = self._project.root, self._project.state
        if time.monotonic() - self._searched >= _FRESH_SECONDS:
            self._found = {
                link.removeprefix(f"{root}/"): _needed(target)
                for link, target in _leads(root)
                if not within(target, root) and os.path.exists(target)
                if not any(within(os.path.realpath(target), ours) for ours in (root, state))
            }
            self._searched = time.monotonic()
        typed = " ".join(command)
        self._named.update(self._found.keys())
        return {
            link: self._found[link]
            for link in sorted(self._found, key=lambda link: os.path.basename(link) not in typed)
            if self._named[link] <= _TIMES_NAMED or os.path.basename(link) in typed
        }


def _leads(root: str) -> Iterator[tuple[str, str]]:
    """Each link with its target, and each editable install with its source."""
    pending, room = [root], MAX_ENTRIES
    for directory in pending:
        holds_packages = os.path.basename(directory) in tools.PACKAGE_DIRECTORIES
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                if (room := room - 1) < 0:
                    return
                if entry.is_symlink():
                    target = os.path.join(directory, os.readlink(entry.path))
                    yield entry.path, os.path.normpath(target)
                elif holds_packages and entry.name.endswith(".pth"):
                    lines = os.fsdecode(read_regular(entry.path, 4096) or b"").splitlines()
                    paths = (line for line in lines if line[:1] == "/" and "\0" not in line)
                    yield from ((entry.path, os.path.normpath(path)) for path in paths)
                elif entry.is_dir() and entry.name != ".git":
                    pending += [entry.path] if entry.name[0] == "@" or not holds_packages else []


def _needed(target: str) -> str:
    """What must be readable. A Python is of no use without its library."""
    prefix = os.path.dirname(os.path.dirname(target))
    is_python = os.path.basename(target).startswith("python") and holds_python(prefix)
    return prefix if is_python else target
