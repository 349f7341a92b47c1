"""The history by pages, and the checkpoints that a session can return to."""

from deltabox import Event, Project, Session
from deltabox.console.calls import Json
from deltabox.sdk.lifecycle import by_name

PAGE_EVENTS = 500


def events(
    project: Project, only: str | None, after: int | None = None, before: int | None = None
) -> Json:
    """A page, oldest first. The page asks by id, so a lost answer is simply asked for again."""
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
    """By name, since the discard that this takes back may have ended the session."""
    return {"way_back": by_name(project, session).restore(checkpoint).id}


def _described(event: Event) -> Json:
    return event.to_json() | {"paths": event.paths}


CALLS = (events, recorded, checkpoints, checkpoint, restore)
