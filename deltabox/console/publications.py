"""A project's log, each entry's diff, and undo."""

from deltabox import Project
from deltabox.console.calls import Context, Json
from deltabox.console.diffs import listing

PAGE_ENTRIES = 50


def log(project: Project, after: int = 0, before: int | None = None) -> list[Json]:
    """The newest page of the entries between two numbers, newest first."""
    if before is None:
        entries = project.log(since=after, limit=PAGE_ENTRIES)
    else:
        first = max(after, before - 1 - PAGE_ENTRIES)
        entries = [entry for entry in project.log(since=first) if entry.seq < before]
    return [
        entry._replace(changes=()).to_json() | {"changes": len(entry.changes)}
        for entry in reversed(entries)
    ]


def published(context: Context, project: Project, seq: int) -> Json:
    return listing(context, project.diff(seq))


def undo(project: Project, seq: int) -> Json:
    return {"seq": project.undo(seq).seq}


CALLS = (log, published, undo)
