"""The short forms of a diff: `--name-status` and `--stat`."""

from collections import Counter
from collections.abc import Iterator

from deltabox.review.committed import title_of
from deltabox.review.model import Diff, FileChange
from deltabox.review.style import Fold, Palette, folded, git_lines, name_of, plural
from deltabox.store.blobs import size_of
from deltabox.text import printable

_MIN_BAR = 10


def name_status(diff: Diff) -> Iterator[str]:
    """A line of tab-separated fields for each path, as git prints, then `G` lines for git state."""
    for change in diff.changes:
        if change.old_path:
            old, new = printable(change.old_path), printable(change.path)
            yield f"R{change.similarity:03}\t{old}\t{new}\n"
        else:
            yield f"{change.kind[0].upper()}\t{name_of(change)}\n"
    for line in git_lines(diff.git, Palette(), commits=False):
        yield f"G\t{line}"
    for file in diff.committed:
        yield f"G\t{title_of(file)}\n"


def stat(diff: Diff, *, width: int = 80, color: bool = False, fold: bool = False) -> Iterator[str]:
    """A long name overflows its column: nothing is abbreviated."""
    paint = Palette.of(color)
    rows = [_row(item) for item in folded(diff, fold)]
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


def _row(item: FileChange | Fold) -> tuple[str, tuple[int, int] | str]:
    if isinstance(item, Fold):
        return printable(item.directory) + "/", item.describe()
    counts = item.line_counts()
    return name_of(item), counts or f"Bin {size_of(item.before)} -> {size_of(item.after)} bytes"
