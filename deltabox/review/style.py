"""Colour, and the wording that the forms of a diff share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deltabox.results import GitChange
from deltabox.review.model import Diff, FileChange
from deltabox.text import printable
from deltabox_fs.version import Kind


class Palette(NamedTuple):
    bold: str = ""
    red: str = ""
    green: str = ""
    yellow: str = ""
    cyan: str = ""
    reset: str = ""

    @staticmethod
    def of(color: bool) -> "Palette":
        return _COLORS if color else _PLAIN


_PLAIN = Palette()
_COLORS = Palette(*(f"\x1b[{code}m" for code in (1, 31, 32, 33, 36, "")))


class Fold(NamedTuple):
    """The changes in one git-ignored directory."""

    directory: str
    changes: list[FileChange]

    def describe(self) -> str:
        counts = Counter(change.kind for change in self.changes)
        return "ignored by git: " + ", ".join(f"{n} {kind}" for kind, n in sorted(counts.items()))


def folded(diff: Diff, fold: bool) -> list[FileChange | Fold]:
    items: list[FileChange | Fold] = []
    folds: dict[str, Fold] = {}
    for change in diff.changes:
        directory = change.ignored_directory if fold else None
        if directory is None:
            items.append(change)
            continue
        if directory not in folds:
            folds[directory] = Fold(directory, [])
            items.append(folds[directory])
        folds[directory].changes.append(change)
    return items


def name_of(change: FileChange) -> str:
    version = change.after or change.before
    name = printable(change.path) + ("/" if version and version.kind is Kind.DIRECTORY else "")
    return f"{printable(change.old_path)} => {name}" if change.old_path else name


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def git_lines(changes: Sequence[GitChange], paint: Palette, *, commits: bool) -> Iterator[str]:
    for change in changes:
        where = "" if change.repository == ".git" else f" ({printable(change.repository)})"
        line = f"{paint.bold}git{where}:{paint.reset} {printable(_describe(change))}"
        if change.held_back:
            line += f" {paint.yellow}[held back: {printable(change.held_back)}]{paint.reset}"
        yield line + "\n"
        for commit in change.commits if commits else ():
            yield f"    {paint.yellow}{commit.id[:10]}{paint.reset} {printable(commit.subject)}\n"


def git_summaries(changes: Sequence[GitChange]) -> list[str]:
    """A phrase for each change, not yet made printable."""
    return [
        _describe(change) + ("" if change.repository == ".git" else f" in {change.repository}")
        for change in changes
    ]


def _describe(change: GitChange) -> str:
    verb = "added" if change.before is None else "removed" if change.after is None else "changed"
    if change.kind == "repository":
        return f"repository {verb}"
    if change.kind == "operation":
        return f"a {change.name} is unfinished"
    if change.kind == "index":
        return f"{plural(int(change.after or 0), 'path')} changed in the index"
    if change.kind == "config":
        value = "" if change.after is None else f" = {change.after}"
        return f"config {change.name}{value} ({verb})"
    if change.kind != "ref":
        return f"{change.name} {verb}"
    before, after = _short(change.before), _short(change.after)
    if change.after is None:
        return f"{change.name} deleted (was {before})"
    moved = f"created at {after}" if change.before is None else f"{before} -> {after}"
    count = f", {plural(len(change.commits), 'new commit')}" if change.commits else ""
    return f"{change.name} {moved}{count}"


def _short(value: str | None) -> str:
    value = value or ""
    return value.removeprefix("ref: ") if value.startswith("ref: ") else value[:10]
