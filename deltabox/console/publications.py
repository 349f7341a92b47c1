"""A project's log, each entry's diff, and undo."""

from deltabox import Project
from deltabox.console.calls import Context, Json
from deltabox.console.diffs import listing

PAGE_ENTRIES = 50


def log(project: Project, after: int | None = None, before: int | None = None) -> list[Json]:
    """A page, newest first."""
    entries = project.log(after=after, before=before, limit=PAGE_ENTRIES)
    return [
        entry._replace(changes=()).to_json() | {"changes": len(entry.changes)}
        for entry in reversed(entries)
    ]


def published(context: Context, project: Project, seq: int) -> Json:
    return listing(context, project.diff(seq))


def undo(project: Project, seq: int) -> Json:
    return {"seq": project.undo(seq).seq}


CALLS = (log, published, undo)
