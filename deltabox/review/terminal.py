"""A diff for people. Nothing in a name or in a file's content can act on the terminal."""

import re
from collections.abc import Iterator

from deltabox.review.committed import title_of
from deltabox.review.model import Diff, FileChange
from deltabox.review.style import Fold, Palette, folded, git_lines, name_of
from deltabox.store.blobs import MAX_TEXT_BYTES, size_of
from deltabox.text import printable
from deltabox_fs.version import Kind, Version

_HARMLESS = bytes(range(0x20, 0x7F)) + b"\t\n"
_SIGNED = re.compile(r"^(?:(\+.*)|(-.*)|(@@ .*? @@)|(diff --git .*))", re.MULTILINE)


def render(diff: Diff, *, color: bool = False, fold: bool = False) -> Iterator[str]:
    """With `fold`, each git-ignored directory takes one line."""
    paint = Palette.of(color)
    yield from git_lines(diff.git, paint, commits=True)
    gap = "\n" if diff.git else ""
    for item in folded(diff, fold):
        if isinstance(item, Fold):
            name = printable(item.directory)
            yield f"{gap}{paint.bold}{name}/{paint.reset} ({item.describe()})\n"
        else:
            yield gap + _file(item, paint)
        gap = "\n"
    for file in diff.committed:
        body = b"".join(hunk.header() + hunk.body() for hunk in file.hunks or ())
        yield f"\n{paint.bold}{title_of(file)}{paint.reset}\n{_painted(body, paint)}"


def harmless_patch(
    diff: Diff, color: bool = False, object_format: str | None = None
) -> Iterator[str]:
    """The patch, to be read on a terminal. Its escapes keep it from being applied."""
    from deltabox.review.patch import patch

    return (_painted(piece, Palette.of(color)) for piece in patch(diff, object_format))


def _file(change: FileChange, paint: Palette) -> str:
    hunks = change.hunks()
    remarks = list(_remarks(change))
    if hunks is None:
        sizes = size_of(change.before), size_of(change.after)
        what = "too large to show" if max(sizes) > MAX_TEXT_BYTES else "binary"
        remarks.append(f"{what}, {sizes[0]} -> {sizes[1]} bytes")
    title = f"{paint.bold}{change.kind} {name_of(change)}{paint.reset}"
    if remarks:
        title += f" ({'; '.join(remarks)})"
    if change.held_back:
        title += f" {paint.yellow}[held back: {printable(change.held_back)}]{paint.reset}"
    body = b"".join(hunk.header() + hunk.body() for hunk in hunks or ())
    if any(side and side.target for side in (change.before, change.after)):
        body = body.replace(b"\n\\ No newline at end of file", b"")
    return f"{title}\n{_painted(body, paint)}"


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
        elif after.mode != _usual_mode(after):
            yield f"mode {after.mode:o}"
    had = dict((before and before.xattrs) or ())
    has = dict((after and after.xattrs) or ())
    for name in change.changed_xattrs:
        verb = "removed" if name not in has else "changed" if name in had else "set"
        yield f"attribute {printable(name)} {verb}"
    if change.base_lost and change.content_changed:
        yield "the old content is gone: it was overwritten outside deltabox, or pruned"


def _usual_mode(version: Version) -> int:
    return 0o755 if version.kind is Kind.DIRECTORY else 0o644


def _painted(lines: bytes, paint: Palette) -> str:
    text = printable(lines, keep="\t\n") if lines.translate(None, _HARMLESS) else lines.decode()
    if not paint.reset:
        return text
    colors = ("", paint.green, paint.red, paint.cyan, paint.bold)
    return _SIGNED.sub(lambda m: f"{colors[m.lastindex or 0]}{m[0]}{paint.reset}", text)
