"""The lines, or the JSON, that say what a commit, a sync or an undo did."""

import os
from collections.abc import Callable, Iterator, Sequence

from deltabox.cli.output import count, emit_json, note, say_lines
from deltabox.errors import ConflictError
from deltabox.results import CommitResult
from deltabox.sdk.failures import error_json
from deltabox.sdk.handle import DEFAULT
from deltabox.text import printable

_MOST_LISTED = 20


def report(
    operation: Callable[[], CommitResult],
    lines: Callable[[CommitResult], Iterator[str]],
    *,
    as_json: bool,
) -> int:
    """Run the operation and print its result. A refusal's JSON has the same keys, and `error`."""
    try:
        result = operation()
    except ConflictError as error:
        result = error.result or CommitResult()
        if as_json:
            emit_json({**result.to_json(), "error": error_json(error)})
        else:
            say_lines(_taken_in(result))
        note(str(error))
        return error.exit_status
    if as_json:
        emit_json(result.to_json())
    else:
        say_lines(lines(result))
    return 0


def commit_lines(result: CommitResult) -> Iterator[str]:
    if result.committed:
        what = count(len(result.published), "path") if result.published else "changes in git"
        yield f"published {what} as publication {result.seq}"
        if result.git:
            from deltabox.sdk.terminal import git_phrases

            yield from listing("git", git_phrases(result))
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


def kept_line(session: str) -> str:
    return f"Session '{session}' is kept: see '{verb_line('diff', session)}'."


def _taken_in(result: CommitResult) -> Iterator[str]:
    yield from listing("merged", result.merged, whole=True)
    yield from listing("regenerated", result.regenerated)
    yield from listing("fast-forwarded", result.fast_forwarded)
