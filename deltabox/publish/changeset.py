"""The change set: what a view's touched paths amount to, and the digest that names it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from deltabox.errors import BusyError
from deltabox.publish.paths import ancestors, in_git_directory, is_sidecar, within
from deltabox.publish.workspace import Workspace
from deltabox_fs.content import digested
from deltabox_fs.version import Hold, Kind, Stale, Version, same
from deltabox_fs.view import Change

ATTEMPTS = 8
OUTDATED = -1  # a token that no view gives out
_NEVER_PUBLISHED = (Kind.SOCKET, Kind.DEVICE)


class ChangeSet(NamedTuple):
    """Each part is sorted by path.

    In `changes` and `unchanged` every file has its digest, except a base whose bytes an outside
    edit took away: that has neither digest nor source.
    """

    changes: tuple[Change, ...] = ()  # what diff lists and commit publishes
    unchanged: tuple[Change, ...] = ()  # touched, but equal to the base in all but times
    git: tuple[Change, ...] = ()  # in git directories, as the view gave them
    litter: tuple[Change, ...] = ()  # disposable paths and sidecars, as the view gave them

    def digest(self, git_fingerprint: bytes = b"") -> str:
        """Names the listed changes, their bases, and what is pending in git. Times do not count."""
        from blake3 import blake3

        lines = [
            b"%s\0%s\0%s\0" % (change.path, _identity(change.base), _identity(change.now))
            for change in self.changes
        ]
        return "blake3:" + blake3(b"".join((*lines, b"\0", git_fingerprint))).hexdigest()


def collect(
    workspace: Workspace,
    paths: Sequence[bytes] = (),
    *,
    capture: Callable[[Change, Version], Version] | None = None,
) -> ChangeSet:
    """The session's changes, or those at and below `paths`. It takes no lock and changes nothing.

    `capture` stands in for digesting the session's version of each file.
    """
    for _ in range(ATTEMPTS):
        touched = select(workspace.view.changes(seal=capture is not None), paths)
        try:
            return classify(workspace, touched, capture)
        except Stale:
            continue
    raise keeps_changing()


def keeps_changing() -> BusyError:
    return BusyError(
        "files kept changing while deltabox was reading them",
        "Nothing was published. Try again, or stop the command that is writing them.",
    )


def select(touched: list[Change], paths: Sequence[bytes]) -> list[Change]:
    """The changes at and below `paths`, and the new directories that they cannot do without."""
    if not paths or b"" in paths:
        return touched
    roots = set(paths)
    chosen = {change.path: change for change in touched if within(change.path, roots) is not None}
    needed = {up for path, change in chosen.items() if change.now for up in ancestors(path)}
    return [
        change
        for change in touched
        if change.path in chosen or (change.path in needed and not is_directory(change.base))
    ]


def classify(
    workspace: Workspace,
    touched: Sequence[Change],
    capture: Callable[[Change, Version], Version] | None = None,
) -> ChangeSet:
    changes, unchanged, git, litter = [], [], [], []
    for change in touched:
        if in_git_directory(change.path):
            git.append(change)
        elif is_litter(workspace, change.path, change.now or change.base) and not _displaces(
            workspace, change
        ):
            litter.append(change)
        else:
            change = _with_digests(workspace, change, capture)
            (unchanged if same(change.base, change.now) else changes).append(change)
    return ChangeSet(tuple(changes), tuple(unchanged), tuple(git), tuple(litter))


def is_directory(version: Version | None) -> bool:
    return version is not None and version.kind is Kind.DIRECTORY


def is_file(version: Version | None) -> bool:
    return version is not None and version.kind is Kind.FILE


def is_litter(workspace: Workspace, path: bytes, version: Version | None) -> bool:
    """Whether this version is never listed, published or in conflict."""
    if version is None:
        return False
    return (
        version.kind in _NEVER_PUBLISHED
        or (is_sidecar(path) and version.kind is not Kind.DIRECTORY)
        or workspace.rules.disposable(path, version.kind is Kind.DIRECTORY)
    )


def _displaces(workspace: Workspace, change: Change) -> bool:
    """Whether litter took the place of something that counts, which is thereby deleted."""
    return (
        change.base is not None
        and change.now is not None
        and change.base.kind is not change.now.kind
        and not is_litter(workspace, change.path, change.base)
    )


def _with_digests(
    workspace: Workspace, change: Change, capture: Callable[[Change, Version], Version] | None
) -> Change:
    path, base, now, token, base_gone = change
    if base is not None and base.digest is None and base.kind is Kind.FILE:
        try:
            base = digested(base)
        except Stale:
            base = base._replace(source=None)
    if now is not None and base is not None and is_litter(workspace, path, now):
        now = None
    if now is not None and now.kind is Kind.FILE:
        try:
            now = capture(change, now) if capture else digested(now)
        except Stale:
            if now.hold is not Hold.LIVE:
                raise
            # A command is writing it, and may never stop. Take it as it comes, and keep it pending.
            now, token = now._replace(hold=Hold.STABLE, digest=None), OUTDATED
            now = capture(change._replace(token=token), now) if capture else digested(now)
    return Change(path, base, now, token, base_gone)


def _identity(version: Version | None) -> bytes:
    if version is None:
        return b""
    if version.target is not None:
        return b"symlink " + version.target
    return f"{version.kind} {version.mode:o} {version.digest}".encode()
