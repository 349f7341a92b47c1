"""The calls that review, commit, discard and sync pending changes, and resolve conflicts."""

from typing import Literal

from deltabox import Session
from deltabox.console.calls import Context, Json
from deltabox.console.diffs import listing
from deltabox.console.files import describe
from deltabox.errors import ConflictError, DeltaboxError, NotFoundError
from deltabox.sdk.content import changed_lines, digest_of


def pending(context: Context, session: Session) -> Json:
    return listing(context, session.diff())


def digest(session: Session) -> str | None:
    return session.diff().digest


def commit(
    session: Session, expect: str, paths: list[str] | None = None, message: str = ""
) -> Json:
    """Commit `paths` (None: all). A refusal over conflicts is an answer, with `refused` set."""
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


SIDES: tuple[Literal["base", "ours", "theirs"], ...] = ("base", "ours", "theirs")


def conflict(context: Context, session: Session, path: str) -> Json:
    """Each side's first page, and the ranges of lines in which it differs from the base."""
    sides: Json = {}
    texts: dict[str, bytes] = {}
    for side in SIDES:
        try:
            with session.files.open(path, side=side) as file:
                sides[side], text = describe(context, path, file)
            if text is not None:
                texts[side] = text
        except NotFoundError:
            sides[side] = {"digest": None, "missing": "There is no such file on this side."}
        except DeltaboxError as error:
            sides[side] = {"digest": None, "missing": error.message}
    for name in texts.keys() - {"base"} if "base" in texts else ():
        found = changed_lines(texts["base"], texts[name])
        sides[name]["marks"] = [(each.new_start, each.new_count) for each in found]
        marks = sides["base"].setdefault("marks", [])
        marks += [(each.old_start, each.old_count) for each in found]
    return sides


def settle(
    session: Session,
    path: str,
    side: Literal["ours", "theirs"],
    ours: str | None,
    theirs: str | None,
    text: str | None = None,
) -> Json:
    """Resolve a conflict, if its sides still have the digests shown. `text` is a merge by hand."""
    if (_digest(session, path, "ours"), _digest(session, path, "theirs")) != (ours, theirs):
        raise ConflictError(
            f"{path} has changed since the conflict was shown",
            "Nothing was settled. Look at it again.",
        )
    if text is not None:
        session.files.write(path, text, expect=ours)
    try:
        return session.resolve([path], side).to_json()
    except NotFoundError:
        if text is None:
            raise
        return {"notes": []}  # the merge equals the project's file, which is no conflict


def _digest(session: Session, path: str, side: Literal["ours", "theirs"]) -> str | None:
    try:
        with session.files.open(path, side=side) as file:
            return digest_of(file)
    except DeltaboxError:
        return None


CALLS = (pending, digest, commit, discard, sync, conflict, settle)
