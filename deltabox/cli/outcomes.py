"""Telling a person what a commit, a sync or an undo did."""

import os
from collections.abc import Callable, Iterator, Sequence

from deltabox.cli.output import count, emit_json, note, say
from deltabox.errors import ConflictError
from deltabox.results import CommitResult
from deltabox.sdk.failures import error_json
from deltabox.session.names import DEFAULT
from deltabox.text import printable

_MOST_LISTED = 20


def report(
    operation: Callable[[], CommitResult],
    lines: Callable[[CommitResult], Iterator[str]],
    *,
    as_json: bool,
) -> int:
    """A refusal has a result too, so its JSON has the same keys, and `error` besides."""
    try:
        result = operation()
    except ConflictError as error:
        result = error.result or CommitResult()
        if as_json:
            emit_json({**result.to_json(), "error": error_json(error)})
        else:
            for line in _taken_in(result):
                say(line)
        note(str(error))
        return error.exit_status
    if as_json:
        emit_json(result.to_json())
    else:
        for line in lines(result):
            say(line)
    return 0


def commit_lines(result: CommitResult) -> Iterator[str]:
    if result.committed:
        what = count(len(result.published), "path") if result.published else "changes in git"
        yield f"published {what} as publication {result.seq}"
        if result.git:
            from deltabox.review.display import git_summaries

            yield from listing("git", git_summaries(result.git))
    else:
        yield "nothing was published" if result.held_back else "nothing to commit"
    yield from detail_lines(result)


def detail_lines(result: CommitResult) -> Iterator[str]:
    yield from _taken_in(result)
    yield from listing("overrode", result.overridden, whole=True)
    yield from listing("rewrote the view's path in", result.rewritten)
    for held in result.held_back:
        yield f"  held back {printable(held.path)}: {printable(held.detail)}"
    for command in result.running:
        yield f"  still running, so its later writes stay pending: {printable(command)}"
    for remark in result.notes:
        yield f"  {printable(remark)}"


def listing(label: str, paths: Sequence[str], *, whole: bool = False) -> Iterator[str]:
    shown = paths if whole else paths[:_MOST_LISTED]
    for path in shown:
        yield f"  {label} {printable(path)}"
    if len(paths) > len(shown):
        yield f"  {label} {len(paths) - len(shown):,} more (--json lists them all)"


def verb_line(verb: str, session: str) -> str:
    """The shortest command line that applies a verb to a session."""
    implied = os.environ.get("DELTABOX_SESSION") or DEFAULT
    return f"deltabox {verb}" if session == implied else f"deltabox {verb} {session}"


def _taken_in(result: CommitResult) -> Iterator[str]:
    yield from listing("merged", result.merged, whole=True)
    yield from listing("fast-forwarded", result.fast_forwarded)
