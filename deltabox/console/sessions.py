"""The calls that list every session, start, fork and stop one, and run commands in it."""

import time
from collections import defaultdict
from collections.abc import Iterable

from deltabox import Diff, Project, Session, Status, projects
from deltabox.console.calls import ACTOR, Context, Json
from deltabox.console.processes import Run, owner_of
from deltabox.errors import BusyError, DeltaboxError, NotFoundError, UsageError
from deltabox.sdk.failures import error_json

MAX_OVERLAPS = 50
MAX_COUNTED_FILES = 300
MAX_COUNTED_BYTES = 8 << 20
RECOUNT_SECONDS = 3.0


def overview(context: Context) -> list[Json]:
    """Every project and session. One that cannot be read carries its error, and hides no other."""
    return [_project(context, project) for project in projects(actor=ACTOR)]


def start(project: Project, name: str | None) -> Json:
    session = project.create(name)
    return {"project": project.root, "session": session.name, "notices": session.notices}


def fork(session: Session, name: str | None) -> Json:
    return {"project": session.project.root, "session": session.fork(name).name, "notices": []}


def stop(session: Session, force: bool = False) -> None:
    session.stop(force=force)


def run(context: Context, session: Session, script: str) -> Json:
    if not script.strip():
        raise UsageError("the command is empty", "Type one, such as 'make test'.")
    return _run_json(context.runs.start(session, script))


def runs(context: Context, session: Session) -> list[Json]:
    return [_run_json(each) for each in context.runs.of(session)]


def output(context: Context, id: str, cursor: int) -> Json:
    return context.runs.named(id).read(cursor)


def cancel(context: Context, id: str) -> None:
    context.runs.named(id).process.cancel()


def cancel_other(session: Session, command: str) -> bool:
    """End a command that was started elsewhere."""
    return session.cancel(command)


def _run_json(run: Run) -> Json:
    return {"id": run.id, "command": run.process.id, "script": run.script, "started": run.started}


def _project(context: Context, project: Project) -> Json:
    described: Json = {"root": project.root, "sessions": [], "overlaps": [], "overlap_count": 0}
    try:
        sessions = project.sessions()
    except DeltaboxError as error:
        return described | {"error": error_json(error)}
    statuses = []
    for session in sessions:
        try:
            statuses.append(status := session.status())
            described["sessions"].append(_session(context, session, status))
        except NotFoundError:
            continue  # it ended just now
        except DeltaboxError as error:
            described["sessions"].append({"name": session.name, "error": error_json(error)})
    shared = _overlaps(statuses)
    for each in described["sessions"]:
        each["overlap_count"] = sum(each["name"] in names for names in shared.values())
    listed = [{"path": path, "sessions": shared[path]} for path in sorted(shared)[:MAX_OVERLAPS]]
    return described | {"overlaps": listed, "overlap_count": len(shared)}


def _session(context: Context, session: Session, status: Status) -> Json:
    described = status._replace(changed=(), unresolved=()).to_json()
    return described | {"unresolved": status.unresolved} | _size(context, session, status)


def _files(status: Status) -> set[str]:
    """The changed paths, less the directories that only hold others."""
    return set(status.changed) - {path.rpartition("/")[0] for path in status.changed}


def _overlaps(statuses: Iterable[Status]) -> dict[str, list[str]]:
    changers = defaultdict(list)
    for status in statuses:
        for path in _files(status):
            changers[path].append(status.name)
    return {path: names for path, names in changers.items() if len(names) > 1}


def _size(context: Context, session: Session, status: Status) -> Json:
    """Count changed files and lines; only paths, if it is too much to diff every few seconds."""
    rough: Json = {"changed": len(_files(status)), "lines": None}
    if not 0 < len(status.changed) <= MAX_COUNTED_FILES:
        return rough
    key, paths = owner_of(session), hash(status.changed)
    when, counted_paths, size = context.sizes.get(key) or (0.0, 0, rough)
    if paths != counted_paths or time.monotonic() - when > RECOUNT_SECONDS:
        try:
            size = _count(session.diff())
        except BusyError:  # a file is being written
            size = rough
        context.sizes.put(key, (time.monotonic(), paths, size))
    return size


def _count(diff: Diff) -> Json:
    changes = [change for change in diff.changes if change.ignored_directory is None]
    sides = (side for change in changes for side in (change.old, change.new) if side)
    lines = None
    if sum(side.size for side in sides) <= MAX_COUNTED_BYTES:
        counts = [change.line_counts() or (0, 0) for change in changes]
        lines = [sum(added for added, _ in counts), sum(removed for _, removed in counts)]
    return {"changed": len(diff.changes), "lines": lines}


CALLS = (overview, start, fork, stop, run, runs, output, cancel, cancel_other)
