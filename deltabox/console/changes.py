"""Deciding on a session's pending changes. `paths` of None means all of them."""

from deltabox import Session
from deltabox.console.calls import Context, Json
from deltabox.console.diffs import listing
from deltabox.errors import ConflictError


def pending(context: Context, session: Session) -> Json:
    return listing(context, session.diff())


def digest(session: Session) -> str | None:
    return session.diff().digest


def commit(
    session: Session, expect: str, paths: list[str] | None = None, message: str = ""
) -> Json:
    """A refusal over conflicts is an answer here, with `refused` set."""
    try:
        result = session.commit(paths, message=message or None, expect=expect)
    except ConflictError as error:
        if error.conflicts:
            return _refusal(error)
        if error.result is None or digest(session) == expect:
            raise
        raise ConflictError(
            "nothing was committed: the session has changed since this diff was shown",
            "Review it again.",
        ) from None
    return result.to_json()


def discard(session: Session, paths: list[str] | None = None) -> Json:
    result = session.abort(paths)
    return {"count": len(result.discarded), "checkpoint": result.checkpoint}


def sync(session: Session) -> Json:
    try:
        return session.sync().to_json()
    except ConflictError as error:
        if not error.conflicts:
            raise
        return _refusal(error)


def _refusal(error: ConflictError) -> Json:
    conflicts = [each.to_json() | {"path": each.path} for each in error.conflicts]
    return {"refused": True, "conflicts": conflicts}


CALLS = (pending, digest, commit, discard, sync)
