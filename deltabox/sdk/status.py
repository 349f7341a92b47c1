"""A session's status, and the diffs between its states."""

import os
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import NamedTuple

from deltabox.changes import ledger as ledgers
from deltabox.changes.changeset import (
    Capture,
    ChangeSet,
    collect,
    empty_digest,
    is_only_litter,
    with_digests,
)
from deltabox.changes.checkpoints import changes_at
from deltabox.changes.workspace import Workspace
from deltabox.faults import point
from deltabox.review import model
from deltabox.review.compare import Ignored, compare
from deltabox.review.model import committed_files
from deltabox.sdk.diff import Diff
from deltabox.sdk.handle import Handle, HasHandle, Paths
from deltabox.sdk.results import RunningCommand, State, Status
from deltabox.sdk.stable_diff import read_stable, stable_diff
from deltabox.session import checkpoints, containers
from deltabox.session.access import working
from deltabox.state.record import SessionRecord
from deltabox.store.log import Log
from deltabox_fs.git.directories import inside_roots, is_git_path
from deltabox_fs.paths import enclosing, parent
from deltabox_fs.version import Version, is_directory
from deltabox_fs.view import Change

_DIRECT = "commands change the project itself, and abort also reverts a person's edits"


def status(handle: Handle) -> Status:
    from deltabox.changes import pending
    from deltabox.client import control
    from deltabox.policy.model import session_policy

    paths = handle.paths
    with handle.or_empty(), handle.held() as held, working(held, changing=False) as workspace:
        policy, view = session_policy(paths), workspace.backend
        running = control.running(paths)
        state: State = "running" if running else "idle"
        changed, git_changes = read_stable(workspace.outlined(), _outline)
        base = ledgers.load(paths).base
        return Status(
            paths.name,
            paths.project.root,
            "paused" if control.is_paused(paths) else state,
            view=held.record.view,
            created=held.record.created,
            baseline=workspace.view.baseline,
            behind=Log(paths.project).head - workspace.view.baseline,
            pending=bool(changed) or pending.is_pending(workspace),
            changed=changed,
            git_changes=git_changes,
            unresolved=tuple(pending.unresolved(workspace)),
            running=tuple(
                RunningCommand(each.id, tuple(each.argv), each.started, each.detached)
                for each in running
            ),
            checkpoints=len(checkpoints.listed(paths)),
            network=policy.network,
            browser_url=control.browser_url(paths) if policy.browser else None,
            image=policy.image,
            engine=policy.image and containers.engine_of(paths, held.record.id),
            ttl=held.record.ttl,
            forked_from=held.record.forked_from,
            gaps=tuple(control.gaps(paths)),
            base=base and (base.upstream or base.asked),
            warnings=(
                *policy.warnings(view),
                *[_DIRECT] * (not view.private),
                *_own_commits(held.record),
            ),
        )
    return Status(paths.name, paths.project.root, baseline=Log(paths.project).head)


def _own_commits(record: SessionRecord) -> list[str]:
    how = "with no gate" if record.gate is None else f"through the gate: {record.gate}"
    return [f"its commands may commit it, {how}"] if record.allow_commit else []


def _outline(workspace: Workspace, capture: Capture) -> tuple[tuple[str, ...], int]:
    with collect(workspace, capture=capture, names_only=True) as found:
        changed = tuple(os.fsdecode(change.path or b".") for change in found.changes)
        return changed, len(found.git.changes())


class Outlined(NamedTuple):
    """A changed path, with no content read."""

    path: str
    is_directory: bool  # in the session
    ignored_directory: str | None


def changed_paths(session: HasHandle) -> list[Outlined]:
    def make(workspace: Workspace, capture: Capture) -> list[Outlined]:
        with collect(workspace, capture=capture, names_only=True) as found:
            ignored, outlined = _ignored(workspace, found), []
            for path, base, now, *_ in found.changes:
                directory = path if is_directory(now or base) else parent(path)
                top = ignored(directory) if directory else None
                name = os.fsdecode(path or b".")
                outlined.append(
                    Outlined(name, is_directory(now), os.fsdecode(top) if top else None)
                )
            return outlined

    with session._handle.or_empty(), session._handle.reading() as workspace:
        return read_stable(workspace.outlined(), make)
    return []


def pending_diff(
    handle: Handle, paths: Sequence[bytes], *, finds_ignored: bool = True, lasting: bool = True
) -> Diff:
    """What is pending. `finds_ignored` gives `ignored_directory`, and reads git's ignore rules."""

    def make(workspace: Workspace, capture: Capture) -> model.Diff:
        with collect(workspace, paths, capture=capture) as found:
            return _diff_of(workspace, found, _ignored(workspace, found) if finds_ignored else None)

    with handle.or_empty(), handle.reading() as workspace:
        return Diff(stable_diff(workspace, make, lasting=lasting))
    return Diff(model.Diff(digest=empty_digest()))


def quick_diff(session: HasHandle, paths: Paths | None, *, finds_ignored: bool) -> Diff:
    """As `Session.diff`, for a caller that reads it at once, and asks again if it is outdated."""
    handle = session._handle
    diff = pending_diff(handle, handle.inners(paths), finds_ignored=finds_ignored, lasting=False)
    point("diff.made")
    return diff


def _diff_of(workspace: Workspace, found: ChangeSet, ignored: Ignored | None) -> model.Diff:
    from deltabox.changes import git_guard
    from deltabox.results import GitChange

    held = {path: why.detail for path, why in git_guard.held_back(workspace.target, found).items()}
    if not workspace.backend.private:  # they are in the project already
        held = dict.fromkeys(held, "")
    waiting = (
        GitChange(os.fsdecode(path), "repository", ".git", "old", "new", (), held[path])
        for path in found.git.directories()
        if held.get(path)
    )
    by_path = {change.path: change for change in found.changes}

    def shown(path: bytes) -> Change | None:
        """The change that the diff shows at a path: none, if its directory is folded."""
        directory = parent(path)
        is_folded = path in by_path and directory and ignored and ignored(directory)
        return None if is_folded else by_path.get(path)

    return compare(
        ((change.path, change.base, change.now) for change in found.changes),
        digest=found.digest(),
        git=(*found.git.changes(commits=True), *waiting),
        ignored=ignored,
        held=held,
        project=workspace.target,
        committed=committed_files(found.git.beyond_files(shown)),
    )


def diff_between(
    handle: Handle, paths: Sequence[bytes], since: str | None, until: str | None
) -> Diff:
    """The diff from a checkpoint (None: the bases of `until`'s changes) to another (None: now)."""
    from deltabox.changes.git_guard import Guard

    def make(workspace: Workspace, capture: Capture) -> model.Diff:
        new = _State(workspace, until, paths)
        if since is None:
            changes = list(new.changes.values())
        else:
            old = _State(workspace, since, paths)
            touched = {*old.changes, *new.changes, *_published_between(workspace, old, new, paths)}
            changes = [
                Change(path, old.look(path, new), new.look(path, old), 0) for path in touched
            ]
        pairs = [with_digests(workspace, c, capture)[:3] for c in changes if c.base != c.now]
        held = dict.fromkeys(
            Guard(workspace.target, {path: new for path, _, new in pairs}).held(), ""
        )
        return compare(pairs, ignored=_ignored(workspace), held=held, project=workspace.target)

    with handle.reading(start_default=True) as workspace:
        return Diff(stable_diff(workspace, make))


class _State:
    """A session at a checkpoint, or now."""

    def __init__(self, workspace: Workspace, reference: str | None, paths: Sequence[bytes]) -> None:
        self._workspace = workspace
        self._replaced: dict[bytes, Version | None] | None = None
        touched: list[Change]
        if reference is None:
            self.baseline, touched = workspace.view.baseline, workspace.view.changes()
        else:
            found = checkpoints.named(workspace.paths, reference)
            self.baseline, touched = found.baseline, changes_at(workspace, found.id)
        roots, inside = set(paths or [b""]), inside_roots(workspace.source)
        self.changes = {
            change.path: change
            for change in touched
            if enclosing(change.path, roots) is not None
            and not is_git_path(change.path, inside)
            and not is_only_litter(workspace, change)
        }

    def look(self, path: bytes, other: "_State") -> Version | None:
        if path in self.changes:
            return self.changes[path].now
        if path in other.changes and other.baseline == self.baseline:
            return other.changes[path].base
        return self._in_snapshot(path)

    def _in_snapshot(self, path: bytes) -> Version | None:
        from deltabox.store.tree import Tree

        project = self._workspace.project
        if self._workspace.rules.absent(path, False):  # a command can ask for this diff too
            return None
        if self._replaced is None:
            later = reversed(Log(project).since(self.baseline))
            self._replaced = {name: old for each in later for name, old in each.before.items()}
        if path in self._replaced:
            return self._replaced[path]
        with closing(Tree(project.root)) as tree:
            return tree.look(path, digest=True)


def _published_between(
    workspace: Workspace, one: _State, other: _State, paths: Sequence[bytes]
) -> set[bytes]:
    low, high = sorted((one.baseline, other.baseline))
    entries = map(Log(workspace.project).entry, range(low + 1, high + 1))
    roots = set(paths or [b""])
    return {
        step.path
        for entry in entries
        for step in (entry.changes if entry else ())
        if enclosing(step.path, roots) is not None
        and not workspace.rules.absent(step.path, is_directory(step.before or step.after))
    }


def _ignored(workspace: Workspace, found: ChangeSet | None = None) -> Ignored:
    """A finder of ignored directories, which reads git's rules only at its first use."""

    @cache
    def finder() -> Ignored:
        from deltabox.git.ignore import IgnoredDirectories

        touched = found and {change.path for change in found.git.files}
        return IgnoredDirectories(workspace.view, workspace.source, touched).of_directory

    return lambda directory: finder()(directory)
