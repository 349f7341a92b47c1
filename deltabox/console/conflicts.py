"""The calls that show a conflict's sides, and settle it."""

from contextlib import suppress
from typing import Literal

from deltabox import Session
from deltabox.console.calls import Context, Json
from deltabox.console.files import describe, digest_at
from deltabox.errors import ConflictError, DeltaboxError, NotFoundError
from deltabox.sdk.content import changed_lines

SIDES: tuple[Literal["base", "ours", "theirs"], ...] = ("base", "ours", "theirs")
MAX_SEARCHED_PUBLICATIONS = 50


def conflict(context: Context, session: Session, path: str) -> Json:
    """Each side's first page, and the ranges of lines in which it differs from the base.

    A side that has renamed the file shows it under its new `path`. `merged` is the text to edit.
    """
    sides: Json = {}
    texts: dict[str, bytes] = {}
    for side in SIDES:
        try:
            there = digest_at(session, path, side)
            where = path if there or side == "base" else _new_name(session, path, side)
            with session.files.open(where, side=side) as file:
                sides[side], text = describe(context, where, file)
            sides[side] |= {"path": where, "version": sides[side]["digest"] if there else None}
            if text is not None:
                texts[side] = text
        except NotFoundError:
            sides[side] = {"missing": "There is no such file on this side."}
        except DeltaboxError as error:
            sides[side] = {"missing": error.message}
    for name in texts.keys() - {"base"} if "base" in texts else ():
        found = changed_lines(texts["base"], texts[name])
        sides[name]["marks"] = [(each.new_start, each.new_count) for each in found]
        marks = sides["base"].setdefault("marks", [])
        marks += [(each.old_start, each.old_count) for each in found]
    sides["merged"] = None
    with suppress(DeltaboxError), session.files.open(path, side="merged") as file:
        sides["merged"] = describe(context, path, file)[0]["text"]
    return sides


def _new_name(session: Session, path: str, side: str) -> str:
    """Where a side has moved a file to, else its path."""
    project = session.project
    if side == "ours":
        diffs = [session.diff()]
    else:
        entries = reversed(project.log(limit=MAX_SEARCHED_PUBLICATIONS))
        last = next((e for e in entries if any(each.path == path for each in e.changes)), None)
        diffs = [project.diff(last.seq)] if last else []
    return next((c.path for diff in diffs for c in diff.changes if c.old_path == path), path)


def settle(
    session: Session,
    path: str,
    side: Literal["ours", "theirs"],
    ours: str | None,
    theirs: str | None,
    text: str | None = None,
) -> Json:
    """Resolve a conflict, if its sides still have the digests shown. `text` is a merge by hand."""
    if (digest_at(session, path, "ours"), digest_at(session, path, "theirs")) != (ours, theirs):
        raise ConflictError(
            f"{path} has changed since the conflict was shown",
            "Nothing was settled. Look at it again.",
        )
    written = None if text is None else session.files.write(path, text, expect=ours).digest
    try:
        return session.resolve([path], side).to_json() | {"written": written}
    except NotFoundError:
        if text is None:
            raise
        return {"notes": []}  # the merge equals the project's file, which is no conflict


CALLS = (conflict, settle)
