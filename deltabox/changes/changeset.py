"""The change set: a session's changes, sorted from its view's touched paths, and their digest."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import cache
from typing import NamedTuple, TypeVar

from deltabox.changes.ledger import is_sidecar
from deltabox.changes.stable_walk import at_rest
from deltabox.changes.workspace import Workspace
from deltabox.errors import BusyError, NotFoundError
from deltabox.git.pending import PendingGit
from deltabox.progress import track
from deltabox.store.log import Log
from deltabox.store.spelling import Spelling
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.content import digested
from deltabox_fs.databases import database_of, holds_rows, may_be_database, members
from deltabox_fs.paths import above_all, enclosing
from deltabox_fs.version import (
    BeingWritten,
    Hold,
    Kind,
    Stale,
    Version,
    is_directory,
    is_file,
    is_hollow,
    same,
)
from deltabox_fs.view import Change, View

ATTEMPTS = 8
OUTDATED = -1  # a token that no view gives out
_NEVER_PUBLISHED = (Kind.SOCKET, Kind.DEVICE)

T = TypeVar("T")
Capture = Callable[[Change, Version], Version]


class ChangeSet(NamedTuple):
    """A session's touched paths, grouped by what a commit does with them, and sorted by path.

    It is a context manager, as `git` may make scratch files.
    In `changes` and `unchanged` every file has its digest, except one whose bytes an outside
    edit took away: that has no source.
    """

    changes: tuple[Change, ...]  # what diff lists and commit publishes
    unchanged: tuple[Change, ...]  # touched, but equal to the base in all but times
    litter: tuple[Change, ...]  # disposable paths and sidecars, as the view gave them
    others: tuple[Change, ...]  # outside the paths that were asked for, as the view gave them
    git: PendingGit
    whole: bool  # False if paths limit it; then `git` has only the repositories below them

    def __enter__(self) -> "ChangeSet":
        self.git.__enter__()
        return self

    def __exit__(self, *details: object) -> None:
        self.git.__exit__(*details)

    def digest(self) -> str:
        """A hash of the changes, their bases, and what is pending in git. Times do not count."""
        return _digest(self.changes, b"".join(self.git.fingerprints()))


def empty_digest() -> str:
    return _digest((), b"")


def _digest(changes: Sequence[Change], git_fingerprint: bytes) -> str:
    from blake3 import blake3

    lines = [b"%s\0%s\0%s\0" % (c.path, identity(c.base), identity(c.now)) for c in changes]
    return "blake3:" + blake3(b"".join((*lines, b"\0", git_fingerprint))).hexdigest()


def collect(
    workspace: Workspace,
    paths: Sequence[bytes] = (),
    *,
    capture: Capture | None = None,
    names_only: bool = False,
) -> ChangeSet:
    """The session's changes, or those at and below `paths`. It takes no lock and changes nothing.

    `capture` stands in for digesting the session's version of each file. With `names_only`, a file
    is read only if nothing else tells whether it has changed.
    """
    return at_rest(
        workspace, lambda still: retrying(lambda: _collect(still, paths, capture, names_only))
    )


def _collect(
    workspace: Workspace, paths: Sequence[bytes], capture: Capture | None, names_only: bool
) -> ChangeSet:
    whole = not paths or b"" in paths
    changes: list[Change] = []
    unchanged: list[Change] = []
    litter: list[Change] = []
    disturbed = cache(lambda: Log(workspace.project).disturbed())
    git = touched(workspace, paths, seal=capture is not None)
    try:
        chosen, others = (git.files, []) if whole else select(workspace, git.files, paths)
        for change in track(chosen, "reading"):
            if is_only_litter(workspace, change):
                litter.append(change)
            elif names_only and differs_in_stat(change):
                changes.append(change)
            else:
                change = with_digests(workspace, change, capture)
                if (base := change.base) and base.stamp and is_hollow(base) and not base.digest:
                    change = change._replace(base=base._replace(digest=disturbed().get(base.stamp)))
                (unchanged if same(change.base, change.now) else changes).append(change)
    except BaseException:
        git.__exit__()
        raise
    return ChangeSet(tuple(changes), tuple(unchanged), tuple(litter), tuple(others), git, whole)


def differs_in_stat(change: Change) -> bool:
    """Whether a file was added or removed, or has another size, mode or type."""
    base, now = change.base, change.now
    if not (is_file(base) or is_file(now)):
        return False
    return base is None or now is None or base[:3] != now[:3]  # kind, mode and size


def with_all_unchanged(workspace: Workspace, changes: ChangeSet) -> ChangeSet:
    """The change set with those of its `others` that equal their base among the `unchanged`."""
    read = (with_digests(workspace, change) for change in changes.others)
    equal = {change.path: change for change in read if same(change.base, change.now)}
    return changes._replace(
        unchanged=tuple(sorted((*changes.unchanged, *equal.values()), key=lambda c: c.path)),
        others=tuple(change for change in changes.others if change.path not in equal),
    )


def touched(workspace: Workspace, paths: Sequence[bytes] = (), *, seal: bool = False) -> PendingGit:
    """Every touched path, unread: the `files`, and apart from them what is git's."""
    root = workspace.target
    view_roots = {
        b"" if real == root else real: alias
        for alias, real in workspace.aliases
        if real in (root, *workspace.outside_roots)
    }
    view, project = workspace.view, workspace.project
    return retrying(lambda: PendingGit(view, project, view.changes(seal=seal), view_roots, paths))


def whole_git(workspace: Workspace, changes: ChangeSet) -> AbstractContextManager[PendingGit]:
    """What is pending in every repository, even if paths limit `changes`."""
    return nullcontext(changes.git) if changes.whole else touched(workspace)


def retrying(attempt: Callable[[], T]) -> T:
    """Call `attempt` again while it raises Stale. Raises BusyError after `ATTEMPTS` tries."""
    for _ in range(ATTEMPTS):
        try:
            return attempt()
        except Stale as stale:
            moved = stale.args[0] if stale.args and isinstance(stale.args[0], bytes) else b"a file"
            is_open = isinstance(stale, BeingWritten)
    if is_open:
        raise BusyError(
            f"{printable(moved)} is open for writing, so this view cannot merge into it "
            "or replace it",
            "Nothing was changed. Try again once the command that has it open has closed it.",
        )
    raise BusyError(
        f"{printable(moved)} kept changing while deltabox was working on it",
        "Nothing was published. Try again, or stop whatever has it open for writing.",
    )


def select(
    workspace: Workspace, changes: list[Change], paths: Sequence[bytes]
) -> tuple[list[Change], list[Change]]:
    """The changes at and below `paths` with those that cannot land apart from them, and the rest.

    Those are the new directories that they need, a database's other files, and all of a rename to
    another spelling.
    """
    with closing(Tree(workspace.project.root)) as tree:
        twins = Spelling(tree).twins(change.path for change in changes)
    roots = with_journals(workspace.view, paths)
    while True:
        wanted = {change.path for change in changes if enclosing(change.path, roots) is not None}
        needed = above_all(c.path for c in changes if c.now and c.path in wanted)
        wanted |= {c.path for c in changes if c.path in needed and not is_directory(c.base)}
        if not (more := {twin for path in wanted for twin in twins.get(path, ())} - wanted):
            break
        roots |= more
    return [c for c in changes if c.path in wanted], [c for c in changes if c.path not in wanted]


def require_matches(paths: Sequence[bytes], pending: Iterable[bytes], state: str) -> None:
    """Refuse a path that names nothing, as it is most likely mistyped."""
    if unmatched := set(paths) - {b""}:
        listed = set(pending)
        unmatched -= listed | above_all(listed)
    if unmatched:
        raise NotFoundError(
            f"nothing is {state} at {printable(min(unmatched))}",
            "Nothing was changed. `deltabox status` lists the session's paths.",
        )


def require_pending(
    paths: Sequence[bytes], files: Iterable[bytes], repositories: Iterable[bytes]
) -> None:
    """`require_matches` for pending work, in which each file of a database stands for all."""
    named = (path for file in files for path in (file, *members(database_of(file))))
    require_matches(paths, (*named, *repositories), "pending")


def is_litter(workspace: Workspace, path: bytes, version: Version | None) -> bool:
    """Whether this version is never listed, published or in conflict."""
    if version is None:
        return False
    return (
        version.kind in _NEVER_PUBLISHED
        or (is_sidecar(path) and version.kind is not Kind.DIRECTORY)
        or _is_disposable(workspace, path, version)
    )


def _is_disposable(workspace: Workspace, path: bytes, version: Version) -> bool:
    """Whether the policy discards it. For a journal with rows, its database decides."""
    rules, database = workspace.rules, database_of(path)
    own = rules.disposable(path, version.kind is Kind.DIRECTORY)
    is_journal = database != path and version.kind is Kind.FILE
    if not is_journal or own == rules.disposable(database, False):
        return own
    found = workspace.view.look(database) or workspace.view.look(database, base=True)
    return not (own and holds_rows(path, version)) if may_be_database(found) else own


def is_only_litter(workspace: Workspace, change: Change) -> bool:
    """Whether all sides of a change are litter. Litter in place of a real file deletes that."""
    path, base, now = change[:3]
    return is_litter(workspace, path, now or base) and (
        base is None or is_litter(workspace, path, base)
    )


def with_digests(workspace: Workspace, change: Change, capture: Capture | None = None) -> Change:
    path, base, now, token, base_gone = change
    if base is not None and base.digest is None and base.kind is Kind.FILE:
        try:
            base = digested(base)
        except (Stale, PermissionError):
            base = base._replace(source=None)
    if now is not None and base is not None and is_litter(workspace, path, now):
        now = None
    if now is not None and now.kind is Kind.FILE and now.source is not None:
        try:
            now = capture(change, now) if capture else digested(now)
        except Stale:
            borrowed = (now.source or b"").startswith(workspace.source + b"/")
            if now.hold is not Hold.LIVE or (borrowed and workspace.backend.private):
                raise
            # A command is writing it, and may never stop. Take it as it comes, and keep it pending.
            now, token = now._replace(hold=Hold.STABLE, digest=None), OUTDATED
            now = capture(change._replace(token=token), now) if capture else digested(now)
    return Change(path, base, now, token, base_gone)


def identity(version: Version | None) -> bytes:
    """A key that is equal for versions that agree in type, mode, attributes and digest."""
    if version is None:
        return b""
    if version.target is not None:
        return b"symlink " + version.target
    xattrs = "".join(f" {name.hex()}={value.hex()}" for name, value in version.xattrs or ())
    return f"{version.kind} {version.mode:o}{xattrs} {version.digest}".encode()


def databases_in(
    changes: Collection[Change], look: Callable[[bytes], Version | None]
) -> set[bytes]:
    """What may be the databases that these changes are part of. `look` finds an unchanged one."""
    found = {c.path for c in changes if may_be_database(c.now) or may_be_database(c.base)}
    named = {database_of(c.path) for c in changes if database_of(c.path) != c.path}
    found = {path for path in found if database_of(path) == path}
    return found | {path for path in named - found if may_be_database(look(path))}


def with_journals(view: View, paths: Collection[bytes]) -> set[bytes]:
    """The paths, and all members of each database that one of them is part of."""
    whole = set(paths)
    for database in set(map(database_of, paths)):
        if may_be_database(view.look(database)) or may_be_database(view.look(database, base=True)):
            whole.update(members(database))
    return whole


def differ_in_rows(path: bytes, one: Version | None, other: Version | None) -> bool:
    return (holds_rows(path, one) or holds_rows(path, other)) and not same(one, other)
