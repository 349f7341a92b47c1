"""The calls that review, commit, discard and sync pending changes."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from deltabox import CommitResult, Diff, FileChange, Project, Session
from deltabox.console.calls import Context, Json, as_shown, changed_since
from deltabox.console.diffs import listing
from deltabox.errors import ConflictError, UsageError
from deltabox.sdk import lifecycle
from deltabox.sdk.cancellation import Cancelled
from deltabox.sdk.operations import Commit, Land
from deltabox.sdk.take_back import take_back
from deltabox.sdk.workflows.commit import commit as commit_with_defaults
from deltabox.sdk.workflows.landing_loop import Landing
from deltabox.sdk.workflows.project_defaults import defaults_of
from deltabox.text import encoded


def pending(context: Context, session: Session) -> Json:
    return {"identity": lifecycle.identity(session)} | listing(context, session.diff())


def digest(session: Session) -> str | None:
    return session.diff().digest


def narrow(session: Session, diff: Diff, paths: list[str], done: str) -> str | None:
    """The digest of the changes at and below `paths`, if they are just those that `diff` showed.

    An action that carries it does not mind what the session does elsewhere.
    """
    part = session.diff(paths)
    shown, now, tops = dict(_versions(diff.changes)), dict(_versions(part.changes)), set(paths)
    is_same = all(now.get(path) == shown[path] for path in shown if _is_within(path, tops))
    if not (is_same and now.keys() <= shown.keys() and set(part.git) <= set(diff.git)):
        raise changed_since(done)
    for path, (_, new) in now.items():
        if not (_is_within(path, tops) or (new and new.type == "directory")):
            raise UsageError(f"the ticked changes cannot be {done} without {path}", "Tick it too.")
    return part.digest


def _versions(changes: Iterable[FileChange]) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Each path's two sides. A part of a diff may pair its renames differently."""
    for change in changes:
        if change.old_path:
            yield change.old_path, (change.old, None)
        yield change.path, (None if change.old_path else change.old, change.new)


def _is_within(path: str, tops: set[str]) -> bool:
    while path and path not in tops:
        path = path.rpartition("/")[0]
    return bool(path) or "." in tops


def landing_defaults(project: Project) -> Json:
    found = defaults_of(project.root)
    return {"gate": found.gate, "rebase": found.rebase}


def commit(
    context: Context,
    session: Session,
    expect: str,
    paths: list[str] | None = None,
    message: str = "",
    hunks: list[str] | None = None,
    how: Literal["plain", "sync", "rebase", "squash"] | None = None,
    branch: str | None = None,
    gate: str | None = None,
    default_gate: bool = True,
    id: str | None = None,
) -> Json:
    """Commit `paths` and `hunks` (None: all). Under `id`, it can be watched and cancelled."""
    transcript, cancellation = context.commits.named(id or os.urandom(8).hex())
    terms: Json = {"message": message or None, "expect": expect, "branch": branch}
    terms |= {"rebase": how and how == "rebase", "squash": how == "squash"}
    terms["default_gate"] = default_gate

    def say(line: str) -> None:
        transcript.add("remark", encoded(line))

    def land() -> CommitResult:
        if gate is None:
            given = Commit(paths, hunks=hunks, sync=how == "sync", **terms)
            return commit_with_defaults(session, given, say, transcript.add)
        if paths or hunks:
            raise UsageError("a gate tests only a whole session", "Untick the files.")
        return Landing(session, Land(gate=gate, on_output=transcript.add, **terms), say).run()

    try:
        with as_shown("committed"):
            return _or_refusal(lambda: cancellation.run(land))
    except Cancelled:
        return {"cancelled": True}


def commit_output(context: Context, id: str, cursor: int) -> Json:
    return context.commits.named(id)[0].read(cursor)


def cancel_commit(context: Context, id: str) -> None:
    context.commits.named(id)[1].cancel()


def discard(session: Session, paths: list[str] | None = None, expect: str | None = None) -> Json:
    with as_shown("discarded"):
        result = session.abort(paths, expect=expect)
    return {"count": len(result.discarded), "checkpoint": result.checkpoint}


def undo_discard(project: Project, session: str, checkpoint: str, paths: list[str] | None) -> Json:
    return {"with_git": take_back(lifecycle.by_name(project, session), checkpoint, paths)}


def sync(session: Session) -> Json:
    return _or_refusal(session.sync)


def _or_refusal(act: Callable[[], CommitResult]) -> Json:
    """A refusal over conflicts is an answer, with `refused` set."""
    try:
        return act().to_json()
    except ConflictError as error:
        if not error.conflicts:
            raise
        conflicts = [each.to_json() | {"path": each.path} for each in error.conflicts]
        return {"refused": True, "conflicts": conflicts}


CALLS = (
    pending,
    digest,
    narrow,
    landing_defaults,
    commit,
    commit_output,
    cancel_commit,
    discard,
    undo_discard,
    sync,
)
