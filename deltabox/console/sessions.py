"""The calls that start, fork and stop a session, widen its policy, and run commands in it."""

from typing import Literal

from deltabox import PolicyOptions, Project, Session
from deltabox.console.calls import Context, Json, as_shown, seal
from deltabox.console.processes import Run
from deltabox.errors import ConflictError, StateError, UsageError
from deltabox.sdk import lifecycle


def start(
    project: Project, name: str | None, image: str | None = None, browser: bool = False
) -> Json:
    lifecycle.require_top_level(project)
    session = project.create(name, policy=PolicyOptions(image=image, browser=browser))
    return {"project": project.root, "session": session.name, "notices": session.notices}


def fork(session: Session, name: str | None) -> Json:
    return {"project": session.project.root, "session": session.fork(name).name, "notices": []}


def before_stop(session: Session) -> Json:
    """All that would go with the session, and the `seal` by which `stop` knows that it was seen."""
    shown: Json = {"identity": lifecycle.identity(session)}
    try:
        diff, status = session.diff(), session.status()
        shown |= {
            "digest": diff.digest,
            "paths": [change.path for change in diff.changes],
            "git": [change.name for change in diff.git],
            "checkpoints": [each.to_json() for each in session.checkpoints()],
            "running": [each.to_json() for each in status.running],
            "private": lifecycle.is_private(session),
        }
    except StateError as error:
        shown["damage"] = error.message
    return shown | {"seal": seal(shown)}


def stop(session: Session, force: bool = False, shown: str | None = None) -> None:
    now = {} if shown is None else before_stop(session)
    if now.get("seal") != shown:
        raise ConflictError(
            "nothing was stopped: the session has changed since this was shown",
            "Cancel, and look at it again.",
        )
    with as_shown("stopped"):
        session.stop(force=force, expect=now.get("digest"))


def allow(session: Session, option: Literal["read", "hosts"], value: str) -> None:
    session.allow(**{option: [value]})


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


CALLS = (start, fork, before_stop, stop, allow, run, runs, output, cancel, cancel_other)
