"""The calls that show a diff: its list of files at once, and each file's lines on request.

The diff stays in a cache, so the lines always belong to the digest that came with the list.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Literal

from deltabox import Diff, FileChange, Hunk
from deltabox.console.calls import Context, Json, seal
from deltabox.console.files import MAGIC_BYTES, PAGE_LINES, decode, image_type
from deltabox.console.highlighter import Painter
from deltabox.errors import NotFoundError
from deltabox.sdk.content import changed_lines
from deltabox.text import encoded

_WHOLE_FILE = 1 << 30

Side = Literal["old", "new"]


def listing(context: Context, diff: Diff) -> Json:
    """A diff's files. Those in a git-ignored directory are only counted, until `unfold`."""
    id = os.urandom(8).hex()
    context.diffs.put(id, diff)
    folds = defaultdict(list)
    for change in diff.changes:
        if change.ignored_directory is not None:
            folds[change.ignored_directory].append((change.path, change.new))
    return {
        "diff": id,
        "digest": diff.digest,
        "files": unfold(diff, None),
        "folds": [
            {"path": path, "count": len(of), "stamp": seal(of)} for path, of in folds.items()
        ],
        "git": [change.to_json() for change in diff.git],
        "committed": [file.to_json() for file in diff.committed],
    }


def unfold(diff: Diff, directory: str | None) -> list[Json]:
    return [
        {"index": index, "path": change.path, "kind": change.kind, "from": change.old_path}
        | {"digest": change.new and change.new.digest, "stamp": seal((change.new, change.xattrs))}
        for index, change in enumerate(diff.changes)
        if change.ignored_directory == directory
    ]


def compare(context: Context, diff: Diff, index: int, start: int = 0, whole: bool = False) -> Json:
    """One page of a file's diff. `rows` is None if the file is not text."""
    change = _change(diff, index)
    described = change.to_json() | {"base_lost": change.base_lost}
    hunks = change.hunks(_WHOLE_FILE) if whole else change.hunks()
    if hunks is None:
        return described | {"rows": None, "images": [_image(change, "old"), _image(change, "new")]}
    before, after = (_text(change, "old"), _text(change, "new")) if hunks else ("", "")
    old = Painter(context.highlighter, change.old_path or change.path, before)
    new = Painter(context.highlighter, change.path, after)
    signs = Counter(line[:1] for hunk in hunks for line in hunk.lines)
    rows: list[Json] = []
    for sign, left, right, line in islice(_numbered(hunks), start, start + PAGE_LINES):
        text = decode(line.removesuffix(b"\n"))
        if sign == "@":
            spans = [(text, "")]
        else:
            spans = old.spans(left, text) if sign == "-" else new.spans(right, text)
        if not line.endswith(b"\n") and not _is_link(change):
            spans.append(("no newline at the end", "cut"))
        rows.append({"sign": sign, "old": left, "new": right, "spans": spans})
    total = len(hunks) + signs.total()
    return described | {"rows": rows, "total": total, "lines": [signs[b"+"], signs[b"-"]]}


def difference(old: str, new: str) -> list[Json]:
    """The first page of the diff between two texts."""
    rows = islice(_numbered(changed_lines(encoded(old), encoded(new), 3)), PAGE_LINES)
    return [
        {"sign": sign, "old": left, "new": right, "spans": [(decode(line).rstrip("\r\n"), "")]}
        for sign, left, right, line in rows
    ]


def diff_bytes(diff: Diff, index: int, side: Side) -> IO[bytes]:
    return _change(diff, index).open(side)


def _change(diff: Diff, index: int) -> FileChange:
    if index >= len(diff.changes):
        raise NotFoundError(f"this diff has no file {index}", "Load it again.")
    return diff.changes[index]


def _numbered(hunks: Iterable[Hunk]) -> Iterator[tuple[str, int, int, bytes]]:
    """Each row's sign, its number on either side (0 if it is not there), and its text."""
    for hunk in hunks:
        yield "@", 0, 0, hunk.header()
        old, new = hunk.old_start, hunk.new_start
        for line in hunk.lines:
            sign = chr(line[0])
            yield sign, 0 if sign == "+" else old, 0 if sign == "-" else new, line[1:]
            old, new = old + (sign != "+"), new + (sign != "-")


def _text(change: FileChange, side: Side) -> str:
    """A side's whole text, which the hunks' colours depend on."""
    with suppress(NotFoundError), change.open(side) as file:
        return decode(file.read())
    return ""


def _image(change: FileChange, side: Side) -> str | None:
    with suppress(NotFoundError), change.open(side) as file:
        return image_type(file.read(MAGIC_BYTES), file.seek(0, os.SEEK_END))
    return None


def _is_link(change: FileChange) -> bool:
    return any(side and side.type == "symlink" for side in (change.old, change.new))


CALLS = (unfold, compare, difference, diff_bytes)
