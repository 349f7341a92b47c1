"""Conflict reports: which paths are in conflict, who changed them, and what to do next."""

import os
import shlex

from deltabox.changes.ledger import SIDECAR_SUFFIX
from deltabox.changes.strategy import Strategy
from deltabox.changes.survey import Contest, Descent, Surveyor
from deltabox.errors import ConflictError
from deltabox.results import CommitResult, Conflict, Reason
from deltabox.text import printable
from deltabox_fs.casefold import fold
from deltabox_fs.version import is_directory, is_hollow, same

MAX_LISTED = 50
_NAMED_ENTRIES = 3
_DETAILS = {
    Reason.BOTH_MODIFIED: "changed on both sides",
    Reason.BOTH_ADDED: "added on both sides",
    Reason.DELETED_IN_PROJECT: "changed here, but deleted in the project",
    Reason.DELETED_IN_SESSION: "deleted here, but changed in the project",
    Reason.BASE_GONE: "changed on both sides, and the version that both started from is gone",
    Reason.HIDDEN: "the project has a hidden one, which no commit replaces",
}


def descent_of(surveyor: Surveyor, contest: Contest) -> Descent:
    """Who made the project's side of a contest."""
    lineage, change = surveyor.lineage, contest.change
    if surveyor.ledger.files_at:  # a branch's side, of which the log has nothing to say
        return Descent((), unbroken=True)
    if contest.twin:
        key = surveyor.spelling.key
        alike = (path for path in lineage.steps if fold(path) == fold(change.path))
        steps = [lineage.steps[path][-1] for path in alike if key(path) == key(change.path)]
        return Descent(tuple(entry.session for entry, step in steps if step.after), unbroken=True)
    if contest.reason is Reason.HIDDEN:
        return Descent((), unbroken=True)
    if contest.reason is Reason.DIRECTORY_GONE:
        steps = lineage.steps.get(contest.others[0], [])
        return Descent(tuple(entry.session for entry, _ in steps[-1:]), unbroken=bool(steps))
    if contest.reason is Reason.DIRECTORY_IN_USE:
        steps_of = [lineage.steps.get(path) for path in contest.others]
        sessions = dict.fromkeys(steps[-1][0].session for steps in steps_of if steps)
        return Descent(tuple(sessions), unbroken=all(steps_of))
    if change.base is None and is_directory(change.now):  # perhaps only since the project lost it
        steps = lineage.steps.get(change.path, [])
        unbroken = bool(steps) and same(steps[-1][1].after, contest.theirs)
        return Descent(tuple(entry.session for entry, _ in steps[-1:]), unbroken)
    base = contest.ancestor if contest.ancestor and not change.base_gone else change.base
    descent = lineage.descent(change.path, base, contest.theirs)
    lost = change.base_gone or contest.reason is Reason.BASE_GONE
    return descent._replace(unbroken=descent.unbroken and not lost)


def detail_of(contest: Contest) -> str:
    ours, theirs = contest.change.now, contest.theirs
    named = ", ".join(map(printable, contest.others[:_NAMED_ENTRIES]))
    if (more := len(contest.others) - _NAMED_ENTRIES) > 0:
        named += f" and {more} more"
    if contest.twin:
        twin = printable(contest.twin)
        return f"the project's disk treats it and {twin} as one name, so rename or abort it"
    if contest.database and contest.reason is not Reason.HIDDEN:
        name = printable(contest.database)
        return f"both sides changed the database {name}, which is one unit with its journal files"
    if is_hollow(ours):
        return "moved or given a new mode here, but the project has since removed its content"
    if contest.reason is Reason.DIRECTORY_IN_USE:
        return f"removed here, but in the project it also holds {named}"
    if contest.reason is Reason.DIRECTORY_GONE:
        return f"added here, but the project has removed the directory {named}"
    if ours and theirs and contest.reason is Reason.TYPE_DIFFERS:
        return f"a {ours.kind} here, but a {theirs.kind} in the project"
    if ours and theirs and is_directory(ours):
        return f"its mode is {ours.mode:o} here, but {theirs.mode:o} in the project"
    return _DETAILS[contest.reason]


def conflict_of(surveyor: Surveyor, contest: Contest) -> Conflict:
    """The conflict to report for a contest that the operation does not settle."""
    path = contest.change.path
    record = surveyor.ledger.unresolved.get(path) if contest.unresolved else None
    has_sidecar = record and record.sidecar and surveyor.workspace.view.look(path + SIDECAR_SUFFIX)
    descent = descent_of(surveyor, contest)
    return Conflict(
        os.fsdecode(path),
        contest.reason,
        record.detail if record and record.reason is contest.reason else detail_of(contest),
        descent.sessions,
        outside_edit=not descent.unbroken,
        unresolved=contest.unresolved,
        sidecar=os.fsdecode(path + SIDECAR_SUFFIX) if has_sidecar else None,
    )


def refusal(session: str, outcome: str, result: CommitResult, way: Strategy) -> ConflictError:
    """`way` is how to try again."""
    count = len(result.conflicts)
    lines = [f"{outcome}: {count} {'path is' if count == 1 else 'paths are'} in conflict"]
    for conflict in result.conflicts[:MAX_LISTED]:
        by = [f"session {printable(name)}" for name in conflict.sessions]
        by += ["an edit outside deltabox"] if conflict.outside_edit else []
        authors = f" (by {', '.join(by)})" if by else ""
        lines.append(f"  {printable(conflict.path)}: {conflict.detail}{authors}")
    if count > MAX_LISTED:
        lines.append(f"  and {count - MAX_LISTED} more, which --json lists")
    return ConflictError("\n".join(lines), "\n".join(_next_steps(session, result, way)), result)


def _next_steps(session: str, result: CommitResult, way: Strategy) -> list[str]:
    name = printable(shlex.quote(session))
    hidden = [c for c in result.conflicts if c.reason is Reason.HIDDEN]
    others = [c for c in result.conflicts if c.reason is not Reason.HIDDEN]
    steps = ["The session's work is kept."]
    if any(not conflict.unresolved for conflict in others):
        steps.append(f"To merge both sides and commit: deltabox commit {name} {way.flags}")
    if sidecars := [conflict.sidecar for conflict in others if conflict.sidecar]:
        where = printable(sidecars[0]) if len(sidecars) == 1 else "each PATH.deltabox-theirs"
        side = "branch" if way.branch else "project"
        steps.append(
            f"In the session, {where} is the {side}'s version: merge it into the file beside it, "
            "remove it, and commit again."
        )
    if others:
        steps.append(
            f"To take one side: deltabox resolve {name} --ours|--theirs -- {_path(others)}"
        )
    if way.rebase and any(conflict.unresolved for conflict in others):
        steps.append(f"Its git commits wait until then: deltabox commit {name} {way.flags}")
    if hidden:
        steps.append(f"To drop the session's version: deltabox abort {name} -- {_path(hidden)}")
    return steps


def _path(conflicts: list[Conflict]) -> str:
    return printable(shlex.quote(conflicts[0].path)) if len(conflicts) == 1 else "PATH..."
