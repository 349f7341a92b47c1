"""A conflict's three sides, and settling it."""

from typing import Literal

from deltabox import Session
from deltabox.console.calls import Context, Json
from deltabox.console.files import describe, digest_of
from deltabox.errors import ConflictError, DeltaboxError, NotFoundError
from deltabox.review.hunks import hunks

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
        found = list(hunks(texts["base"], texts[name], 0))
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
    """`ours` and `theirs` are the digests that were shown. `text` is a merge made by hand."""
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


CALLS = (conflict, settle)
