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
_FEW_ROWS = 3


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
            say_lines(refusal_lines(result))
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

            yield from listing("git", git_phrases(result), fold=False)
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
    yield from _notes(result)


def refusal_lines(result: CommitResult) -> Iterator[str]:
    """What a refused operation did to the session all the same."""
    yield from _taken_in(result)
    yield from _notes(result)


def listing(
    label: str, paths: Sequence[str], *, whole: bool = False, fold: bool = True
) -> Iterator[str]:
    fold &= len(paths) > _MOST_LISTED and not whole
    rows = _folded(paths) if fold else dict.fromkeys(paths, 1)
    shown = list(rows.items())[: None if whole else _MOST_LISTED]
    for name, number in shown:
        yield f"  {label} {printable(name)}" + (f" ({number:,} paths)" if number > 1 else "")
    if rest := sum(rows.values()) - sum(number for _, number in shown):
        yield f"  {label} {rest:,} more (--json lists them all)"


def _folded(paths: Sequence[str]) -> dict[str, int]:
    """Rows with their numbers of paths. The largest directories stay folded, to bury no file."""
    rows = _grouped(paths, 0)
    closed = {name for name, inside in rows.items() if len(inside) > 1}
    while closed and len(rows) <= _MOST_LISTED:
        closed.remove(name := min(closed, key=lambda name: (len(rows[name]), name)))
        inner = _grouped([path for path in rows[name] if path != name[:-1]], len(name))
        is_worth_opening = len(rows[name]) <= _MOST_LISTED or len(inner) <= _FEW_ROWS
        if is_worth_opening and len(rows) - 1 + len(inner) <= _MOST_LISTED:
            del rows[name]
            rows |= inner
            closed |= {name for name, inside in inner.items() if len(inside) > 1}
    return {name: len(inside) for name, inside in sorted(rows.items())}


def _grouped(paths: Sequence[str], start: int) -> dict[str, list[str]]:
    """Paths by their next name after `start`. A name that has several ends in a slash."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(f"{path[:start]}{path[start:].partition('/')[0]}/", []).append(path)
    return {name if len(inside) > 1 else inside[0]: inside for name, inside in groups.items()}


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


def _notes(result: CommitResult) -> Iterator[str]:
    return (f"  {printable(remark)}" for remark in result.notes)
