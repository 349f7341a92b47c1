"""A diff as text for people, in full or short. No name or content can act on the terminal."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deltabox.results import GitChange
from deltabox.review.hunks import Hunk, unified
from deltabox.review.model import CommittedFile, Diff, FileChange
from deltabox.text import printable
from deltabox_fs.blobs import MAX_TEXT_BYTES, size_of
from deltabox_fs.version import Kind


class Palette(NamedTuple):
    bold: str = ""
    red: str = ""
    green: str = ""
    yellow: str = ""
    cyan: str = ""
    reset: str = ""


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


def title_of(file: CommittedFile) -> str:
    """One printable line that says where the change lies and what it is."""
    where = f"commit {file.commit.id[:10]}" if file.commit else "the index"
    if file.repository != ".git":
        where += f" of {printable(file.repository)}"
    title = f"only in {where}: {file.kind} {printable(file.path)}"
    if file.new_mode and file.new_mode != (file.old_mode or "100644"):
        title += f" (mode {file.new_mode})"
    return title + (" (binary, or too large to show)" if file.hunks is None else "")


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
    """A phrase for each change in git. The caller must escape it for a terminal."""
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
    before, after = (
        value.removeprefix("ref: ") if value.startswith("ref: ") else value[:10]
        for value in (change.before or "", change.after or "")
    )
    if change.after is None:
        return f"{change.name} deleted (was {before})"
    moved = f"created at {after}" if change.before is None else f"{before} -> {after}"
    count = f", {plural(len(change.commits), 'new commit')}" if change.commits else ""
    return f"{change.name} {moved}{count}"


_HARMLESS = bytes(range(0x20, 0x7F)) + b"\t\n"
_SIGNED = re.compile(r"^(?:(\+.*)|(-.*)|(@@ .*? @@)|(diff --git .*))", re.MULTILINE)


def render(diff: Diff, *, color: bool = False, fold: bool = False) -> Iterator[str]:
    """The full diff. With `fold`, each git-ignored directory takes one line."""
    paint = _COLORS if color else _PLAIN
    yield from git_lines(diff.git, paint, commits=True)
    gap = "\n" if diff.git else ""
    for item in folded(diff, fold):
        if isinstance(item, Fold):
            yield f"{gap}{_fold_title(item, paint)}\n"
        else:
            yield gap + _file(item, paint)
        gap = "\n"
    for file in diff.committed:
        body = unified(file.hunks or ())
        yield f"\n{paint.bold}{title_of(file)}{paint.reset}\n{_painted(body, paint)}"


def harmless_patch(
    diff: Diff, color: bool = False, object_format: str | None = None
) -> Iterator[str]:
    """The patch with control characters escaped, to read on a terminal and not to apply."""
    from deltabox.review.patch import patch

    return (_painted(piece, _COLORS if color else _PLAIN) for piece in patch(diff, object_format))


def heading(changes: list[FileChange], *, color: bool) -> str:
    """The heading of one change, or of those in one git-ignored directory."""
    paint, first = _COLORS if color else _PLAIN, changes[0]
    if first.ignored_directory:
        return _fold_title(Fold(first.ignored_directory, changes), paint)
    return _title(first, first.hunks() is None, paint)


def hunk_text(hunk: Hunk, *, color: bool) -> str:
    return _painted(unified([hunk]), _COLORS if color else _PLAIN)


def _fold_title(fold: Fold, paint: Palette) -> str:
    return f"{paint.bold}{printable(fold.directory)}/{paint.reset} ({fold.describe()})"


def _file(change: FileChange, paint: Palette) -> str:
    hunks = change.hunks()
    body = unified(hunks or ())
    if any(side and side.target for side in (change.before, change.after)):
        body = body.replace(b"\n\\ No newline at end of file", b"")
    return f"{_title(change, hunks is None, paint)}\n{_painted(body, paint)}"


def _title(change: FileChange, is_binary: bool, paint: Palette) -> str:
    remarks = list(_remarks(change))
    if is_binary:
        sizes = size_of(change.before), size_of(change.after)
        what = "too large to show" if max(sizes) > MAX_TEXT_BYTES else "binary"
        remarks.append(f"{what}, {sizes[0]} -> {sizes[1]} bytes")
    title = f"{paint.bold}{change.kind} {name_of(change)}{paint.reset}"
    if remarks:
        title += f" ({'; '.join(remarks)})"
    if change.held_back:
        title += f" {paint.yellow}[held back: {printable(change.held_back)}]{paint.reset}"
    return title


def _remarks(change: FileChange) -> Iterator[str]:
    before, after = change.before, change.after
    if change.similarity is not None and change.similarity < 100:
        yield f"{change.similarity}% similar"
    if before and after and before.kind is not after.kind:
        yield f"{before.kind} -> {after.kind}"
    elif (either := after or before) and either.kind in (Kind.SYMLINK, Kind.FIFO):
        yield either.kind.value
    if after and after.kind is not Kind.SYMLINK:
        if before and before.kind is after.kind:
            if before.mode != after.mode:
                yield f"mode {before.mode:o} -> {after.mode:o}"
        elif after.mode != (0o755 if after.kind is Kind.DIRECTORY else 0o644):
            yield f"mode {after.mode:o}"
    had = dict((before and before.xattrs) or ())
    has = dict((after and after.xattrs) or ())
    for name in change.changed_xattrs:
        verb = "removed" if name not in has else "changed" if name in had else "set"
        yield f"attribute {printable(name)} {verb}"
    if change.base_lost and change.content_changed:
        yield "the old content is gone: it was overwritten outside deltabox, or pruned"


def _painted(lines: bytes, paint: Palette) -> str:
    text = printable(lines, keep="\t\n") if lines.translate(None, _HARMLESS) else lines.decode()
    if not paint.reset:
        return text
    colors = ("", paint.green, paint.red, paint.cyan, paint.bold)
    return _SIGNED.sub(lambda m: f"{colors[m.lastindex or 0]}{m[0]}{paint.reset}", text)


_MIN_BAR = 10


def name_status(diff: Diff) -> Iterator[str]:
    """A line of tab-separated fields for each path, as git prints, then `G` lines for git state."""
    for change in diff.changes:
        if change.old_path:
            old, new = printable(change.old_path), printable(change.path)
            yield f"R{change.similarity:03}\t{old}\t{new}\n"
        else:
            yield f"{change.kind[0].upper()}\t{name_of(change)}\n"
    for line in git_lines(diff.git, _PLAIN, commits=False):
        yield f"G\t{line}"
    for file in diff.committed:
        yield f"G\t{title_of(file)}\n"


def stat(diff: Diff, *, width: int = 80, color: bool = False, fold: bool = False) -> Iterator[str]:
    """The lines of `--stat`. A long name overflows its column: nothing is abbreviated."""
    paint = _COLORS if color else _PLAIN
    rows: list[tuple[str, tuple[int, int] | str]] = []
    for item in folded(diff, fold):
        if isinstance(item, Fold):
            rows.append((printable(item.directory) + "/", item.describe()))
        else:
            sizes = f"Bin {size_of(item.before)} -> {size_of(item.after)} bytes"
            rows.append((name_of(item), item.line_counts() or sizes))
    counts = [row for _, row in rows if isinstance(row, tuple)]
    most = max(map(sum, counts), default=0)
    digits = len(str(most))
    names = min(max((len(name) for name, _ in rows), default=0), width * 5 // 8)
    bar = max(width - names - digits - 6, _MIN_BAR)
    for name, row in rows:
        if isinstance(row, tuple):
            plus, minus = (n if most <= bar else -(-n * (bar - 1) // most) for n in row)
            graph = f"{paint.green}{'+' * plus}{paint.red}{'-' * minus}{paint.reset}"
            row = f"{sum(row):>{digits}}" + (f" {graph}" if plus or minus else "")
        yield f" {name:<{names}} | {row}\n"
    if rows:
        added, removed = (sum(row[side] for row in counts) for side in (0, 1))
        yield (
            f" {plural(len(diff.changes), 'file')} changed, "
            f"{plural(added, 'insertion')}(+), {plural(removed, 'deletion')}(-)\n"
        )
    for change in diff.changes:
        if change.held_back:
            yield f"{name_of(change)} {paint.yellow}[held back: {change.held_back}]{paint.reset}\n"
    yield from git_lines(diff.git, paint, commits=False)
    for file in diff.committed:
        signs = Counter(line[:1] for hunk in file.hunks or () for line in hunk.lines)
        yield f" {title_of(file)}" + (f" | +{signs[b'+']} -{signs[b'-']}\n" if signs else "\n")
