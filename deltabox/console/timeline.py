"""The calls on a project's past: its history, its publications and its checkpoints."""

from deltabox import Event, Project, Session
from deltabox.console.calls import Context, Json
from deltabox.console.diffs import listing
from deltabox.sdk.lifecycle import by_name

PAGE_EVENTS = 500


def events(
    project: Project, only: str | None, after: int | None = None, before: int | None = None
) -> Json:
    """A page of events, oldest first. It is asked for by id, so a lost answer can be repeated."""
    found = project.history(only, after=after, before=before, limit=PAGE_EVENTS)
    return {
        "events": [_described(event) for event in found if event.kind != "command.output"],
        "first": found[0].id if found else None,
        "last": found[-1].id if found else None,
        "more": len(found) == PAGE_EVENTS,
    }


def recorded(project: Project, command: str, after: int) -> list[Json]:
    """One command's events, with its output."""
    found = project.history(command_id=command, after=after, limit=PAGE_EVENTS)
    return [_described(event) for event in found]


def checkpoints(project: Project, session: str) -> list[Json]:
    return [each.to_json() for each in reversed(by_name(project, session).checkpoints())]


def checkpoint(session: Session, label: str | None) -> Json:
    return session.checkpoint(label).to_json()


def restore(project: Project, session: str, checkpoint: str) -> Json:
    """Return to a checkpoint, even if the discard that this takes back ended the session."""
    return {"way_back": by_name(project, session).restore(checkpoint).id}


def _described(event: Event) -> Json:
    return event.to_json() | {"paths": event.paths}


PAGE_ENTRIES = 50


def log(project: Project, after: int | None = None, before: int | None = None) -> list[Json]:
    """A page of publications, newest first."""
    entries = project.log(after=after, before=before, limit=PAGE_ENTRIES)
    return [
        entry._replace(changes=()).to_json() | {"changes": len(entry.changes)}
        for entry in reversed(entries)
    ]


def published(context: Context, project: Project, seq: int) -> Json:
    return listing(context, project.diff(seq))


def undo(project: Project, seq: int) -> Json:
    return {"seq": project.undo(seq).seq}


CALLS = (events, recorded, checkpoints, checkpoint, restore, log, published, undo)
