"""Path lookup through a session's symlinks, under the rules that hold for a command."""

import os
from collections.abc import Callable

from deltabox.changes.workspace import Workspace
from deltabox.errors import NotFoundError, PolicyError, UsageError
from deltabox_fs.casefold import folding_of
from deltabox_fs.paths import ancestors, basename, join, parent
from deltabox_fs.version import Kind, Version, is_directory

MAX_LINKS = 40

Look = Callable[[bytes], Version | None]


class Spellings:
    """Gives a path the spelling that the session has for it, where the disk ignores case.

    A name that is new keeps the first spelling that it is asked in.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._view = workspace.view
        disks = (folding_of(each) for each in (workspace.target, workspace.paths.directory))
        self._folding = max(disks)
        self._listings: dict[bytes, dict[bytes, bytes]] = {}

    def __call__(self, path: bytes) -> bytes:
        if not self._folding or not path:
            return path
        above, name, key = self(parent(path)), basename(path), self._folding.key
        if above not in self._listings:
            names = self._view.names(above) if is_directory(self._view.look(above)) else ()
            self._listings[above] = {key(each): each for each in names}
        return join(above, self._listings[above].setdefault(key(name), name))


def locate(
    look: Look,
    root: bytes | None,
    path: bytes,
    *,
    follow: bool = True,
    spelled: Callable[[bytes], bytes] = bytes,
) -> tuple[bytes, Version | None]:
    """Where a path leads, and what is there. With `follow` false, a last symlink is the answer.

    An absolute link counts as inside only if it leads below `root`.
    """
    here, links = b"", 0
    ahead = path.split(b"/")[::-1]
    while ahead:
        name = ahead.pop()
        if name in (b"", b"."):
            continue
        if name == b"..":
            if not here:
                raise _escapes(path)
            here = parent(here)
            continue
        found = look(step := spelled(join(here, name)))
        if found is not None and found.target is not None and (ahead or follow):
            target, links = found.target, links + 1
            if links > MAX_LINKS:
                raise UsageError(f"{shown(path)} is a loop of symlinks", "Remove one of the links.")
            if target.startswith(b"/"):
                if root is None or not (target + b"/").startswith(root + b"/"):
                    raise _escapes(path)
                here, target = b"", target[len(root) :]
            ahead += target.split(b"/")[::-1]
            continue
        here = step
        if found is not None and found.kind is not Kind.DIRECTORY and ahead:
            raise UsageError(f"{shown(here)} is not a directory", f"So {shown(path)} cannot be.")
    return here, look(here)


def require_writable(workspace: Workspace, path: bytes, is_dir: bool) -> None:
    """Check the path, and the directories that would have to be made for it."""
    rules = workspace.rules
    if not rules.restricts_writes:
        return
    missing = [(above, True) for above in ancestors(path) if workspace.view.look(above) is None]
    for each, each_is_dir in (path, is_dir), *missing:
        if rules.read_only(each, each_is_dir):
            raise PolicyError(
                f"the session's policy makes {shown(each)} read-only",
                "See filesystem.read_only in 'deltabox policy show'.",
            )


def absent(workspace: Workspace, path: bytes) -> NotFoundError:
    return NotFoundError(
        f"there is no {shown(path)} in session '{workspace.paths.name}'",
        "Check the path. Secrets, and paths that the policy denies, are absent from a session.",
    )


def shown(path: bytes) -> str:
    return os.fsdecode(path or b".")


def _escapes(path: bytes) -> PolicyError:
    return PolicyError(
        f"{shown(path)} leads out of the project through a symlink",
        "File operations stay inside the project.",
    )
