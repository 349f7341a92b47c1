"""The parts of a gate: its throw-away fork, the landing lock, and a watch for outside edits."""

import fcntl
import os
import stat
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from deltabox.changes.approval import Approval
from deltabox.changes.changeset import collect, identity
from deltabox.changes.mtimes import after_outside_builds
from deltabox.policy.host import git_program
from deltabox.policy.model import session_policy
from deltabox.policy.rules import PathRules
from deltabox.sdk import cancellation
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import Handle
from deltabox.session.access import holding, working
from deltabox.session.start import throwaway_fork
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox_fs.git.directories import inside_roots, is_git_path
from deltabox_fs.paths import enclosing
from deltabox_fs.version import is_directory
from deltabox_fs.watcher import Watcher

_POLL_SECONDS = 0.02


class Contents(NamedTuple):
    """A session's baseline and the digest of its changes. Outside edits alter neither."""

    baseline: int
    digest: str
    files: dict[bytes, bytes]  # the identity of each changed path that is no directory


def contents(handle: Handle, expect: str | None = None) -> Contents:
    """Raises ConflictError if the digest is not `expect`."""
    with handle.reading(start_default=True) as workspace, collect(workspace) as changes:
        Approval(workspace, expect).check(changes)
        files = {c.path: identity(c.now) for c in changes.changes if not is_directory(c.now)}
        return Contents(workspace.view.baseline, changes.digest(), files)


def differing(before: Contents, now: Contents, beside: Iterable[str]) -> list[bytes]:
    """The paths that have a new version `now`, except those at and below `beside`."""
    known = set(map(os.fsencode, beside))
    new = (path for path, _ in now.files.items() - before.files.items())
    return sorted(path for path in new if enclosing(path, known) is None)


@contextmanager
def throwaway(handle: Handle, outside: "OutsideEdits | None" = None) -> Iterator[Handle]:
    """A fork for a gate. A watch that has just begun saves it a walk of the project."""
    with explaining(), throwaway_fork(handle.paths, handle.id) as fork:
        project = (outside or OutsideEdits(fork)).listing
        with holding(fork) as held, working(held, changing=True) as workspace:
            after_outside_builds(workspace, project)
        yield Handle(fork, None, handle.actor)


class LandingLock:
    """The lock that lets one session of a project at a time land through a gate.

    Without it, each landing would void the gates of all the others, again and again. It is outside
    the lock order: whoever waits for it holds no lock.
    """

    def __init__(self, project: ProjectPaths, on_wait: Callable[[], object]) -> None:
        self._path, self._on_wait = project.file("landing.lock"), on_wait
        self._fd: int | None = None

    def take(self) -> None:
        if self._fd is None:
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        waited = 0
        while True:
            with suppress(BlockingIOError):
                return fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            cancellation.sleep(_POLL_SECONDS)
            if (waited := waited + 1) == round(1 / _POLL_SECONDS):
                self._on_wait()

    def close(self) -> None:
        if self._fd is not None:
            fcntl.flock(self._fd, fcntl.LOCK_UN)
            os.close(self._fd)
            self._fd = None


class OutsideEdits:
    """A watch for edits to the project from now on, which the log knows nothing of."""

    def __init__(self, session: SessionPaths) -> None:
        self._root = os.fsencode(session.project.root)
        self._git_roots = inside_roots(self._root)
        self._rules = PathRules(session_policy(session), session.project)
        self._watcher = Watcher({b"": self._root})  # always a walk: events can come late
        self.listing = self._watcher.listing

    def found(self) -> list[bytes]:
        """The edited paths. It skips git's, ignored and disposable ones, or no gate would hold."""
        paths = [path for path in self._watcher.touched() if self._counts(path)]
        return sorted(set(paths) - self._ignored(paths)) if paths else []

    def close(self) -> None:
        self._watcher.close()

    def _counts(self, path: bytes) -> bool:
        if is_git_path(path, self._git_roots):
            return False
        with suppress(OSError):
            status = os.lstat(os.path.join(self._root, path))
            if stat.S_ISDIR(status.st_mode):
                return False
            if any(os.path.samestat(status, os.fstat(own)) for own in (1, 2)):
                return False  # the file that takes this very call's output
        return not (self._rules.disposable(path, False) or self._rules.absent(path, False))

    def _ignored(self, paths: list[bytes]) -> set[bytes]:
        with suppress(OSError):
            git = git_program(self._root)
            answer = subprocess.run(
                [git, "-c", "core.fsmonitor=false", "check-ignore", "--stdin", "-z"],
                input=b"".join(b"./%s\0" % path for path in paths),
                cwd=self._root,
                capture_output=True,
            )
            return {path.removeprefix(b"./") for path in answer.stdout.split(b"\0")}
        return set()
