"""The calls that run a command in a session, follow its output, and cancel it."""

from deltabox import Session
from deltabox.console.calls import Context, Json
from deltabox.console.processes import Run
from deltabox.errors import UsageError


def run(context: Context, session: Session, script: str) -> Json:
    if not script.strip():
        raise UsageError("the command is empty", "Type one, such as 'make test'.")
    return _described(context.runs.start(session, script))


def runs(context: Context, session: Session) -> list[Json]:
    return [_described(each) for each in context.runs.of(session)]


def output(context: Context, id: str, cursor: int) -> Json:
    return context.runs.named(id).read(cursor)


def cancel(context: Context, id: str) -> None:
    context.runs.named(id).process.cancel()


def cancel_other(session: Session, command: str) -> bool:
    """End a command that was started elsewhere."""
    return session.cancel(command)


def _described(run: Run) -> Json:
    return {"id": run.id, "command": run.process.id, "script": run.script, "started": run.started}


CALLS = (run, runs, output, cancel, cancel_other)
