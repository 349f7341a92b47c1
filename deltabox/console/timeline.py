"""The calls on a project's past: its history, its publications and its checkpoints."""

from contextlib import suppress

from deltabox import Event, Project, Session
from deltabox.console.calls import Context, Json, as_shown, require_same
from deltabox.console.diffs import listing
from deltabox.errors import DeltaboxError, NotFoundError
from deltabox.sdk.content import empty_digest
from deltabox.sdk.events import stored_paths
from deltabox.sdk.lifecycle import by_name, identity

PAGE_EVENTS = 500


def events(
    project: Project,
    only: str | None,
    after: int | None = None,
    before: int | None = None,
    path: str | None = None,
) -> Json:
    """A page of events, oldest first. It is asked for by id, so a lost answer can be repeated."""
    found = project.history(only, after=after, before=before, limit=PAGE_EVENTS, paths=path)
    saved: dict[str, Json] = {}
    for name in {event.session for event in found if event.kind == "restore"}:
        with suppress(DeltaboxError):  # its checkpoints are gone
            saved |= {each["id"]: each for each in checkpoints(project, name)}
    return {
        "events": [
            _described(event) | {"restored": saved.get(event.summary)}
            for event in found
            if event.kind != "command.output"
        ],
        "first": found[0].id if found else None,
        "last": found[-1].id if found else None,
        "more": len(found) == PAGE_EVENTS,
    }


def event_paths(project: Project, id: int) -> tuple[str, ...]:
    return stored_paths(project, id)


def step_diff(context: Context, session: Session, since: str, until: str) -> Json:
    return listing(context, session.diff(since=since, until=until))


def recorded(project: Project, command: str, after: int) -> list[Json]:
    """One command's events, with its output."""
    found = project.history(command_id=command, after=after, limit=PAGE_EVENTS)
    return [_described(event) for event in found]


def checkpoints(project: Project, session: str) -> list[Json]:
    return [each.to_json() for each in reversed(by_name(project, session).checkpoints())]


def checkpoint(session: Session, label: str | None) -> Json:
    return session.checkpoint(label).to_json()


def before_restore(project: Project, session: str, checkpoint: str) -> Json:
    """What a restore would replace. `paths` is None for a checkpoint of an ended session."""
    found = by_name(project, session)
    saved = next((each for each in found.checkpoints() if each.id == checkpoint), None)
    if saved is None:
        raise NotFoundError("that checkpoint is gone", "It was dropped, or its session stopped.")
    shown: Json = {"checkpoint": saved.to_json(), "identity": identity(found), "paths": None}
    if shown["identity"] is None:
        return shown | {"expect": empty_digest()}
    shown["expect"] = found.diff().digest
    with suppress(NotFoundError):
        shown["paths"] = [change.path for change in found.diff(since=checkpoint).changes]
    return shown


def restore(
    project: Project,
    session: str,
    checkpoint: str,
    expect: str | None = None,
    identity: str | None = None,
) -> Json:
    """Return to a checkpoint, even if the discard that this takes back ended the session."""
    require_same(found := by_name(project, session), identity)
    with as_shown("restored"):
        return {"way_back": found.restore(checkpoint, expect=expect).id}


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
    return project.undo(seq).to_json()


CALLS = (
    events,
    event_paths,
    step_diff,
    recorded,
    checkpoints,
    checkpoint,
    before_restore,
    restore,
    log,
    published,
    undo,
)
