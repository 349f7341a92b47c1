"""The line diff of two files, as the hunks of a unified diff."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

from deltabox.lines import Region, differences
from deltabox.results import JsonForm, record_json
from deltabox_fs.blobs import split

CONTEXT = 3
_MAX_HEADING_BYTES = 80
_NO_NEWLINE = b"\n\\ No newline at end of file\n"

_Line: TypeAlias = Annotated[bytes, JsonForm(str, lambda b: b.decode(errors="backslashreplace"))]


class Hunk(NamedTuple):
    """A run of changed lines and their context, numbered as a unified diff numbers them."""

    old_start: int
    old_count: int
    new_start: int
    new_count: int
    heading: _Line  # the nearest line above that looks like the start of a definition
    lines: tuple[_Line, ...]  # each is ` `, `-` or `+`, then the line with its newline if any

    def header(self) -> bytes:
        old, new = _span(self.old_start, self.old_count), _span(self.new_start, self.new_count)
        return b"@@ -%s +%s @@%s\n" % (old, new, self.heading and b" " + self.heading)

    def body(self) -> bytes:
        return b"".join(line if line[-1] == 10 else line + _NO_NEWLINE for line in self.lines)

    def to_json(self) -> dict[str, Any]:
        """Bytes that are not UTF-8 appear as `\\xNN`."""
        return record_json(self)


def unified(found: Iterable[Hunk]) -> bytes:
    return b"".join(hunk.header() + hunk.body() for hunk in found)


def hunks(before: bytes, after: bytes, context: int = CONTEXT) -> Iterator[Hunk]:
    old, new = split(before), split(after)
    heading, searched = b"", 0
    for group in _grouped(differences(old, new), context):
        start = max(group[0].old_start - context, 0)
        end = min(group[-1].old_end + context, len(old))
        heading, searched = _heading(old, searched, start) or heading, start
        lines: list[bytes] = []
        at = start
        for region in group:
            lines += [b" " + line for line in old[at : region.old_start]]
            lines += [b"-" + line for line in old[region.old_start : region.old_end]]
            lines += [b"+" + line for line in new[region.new_start : region.new_end]]
            at = region.old_end
        lines += [b" " + line for line in old[at:end]]
        new_start = group[0].new_start - (group[0].old_start - start)
        old_count, new_count = end - start, group[-1].new_end + (end - at) - new_start
        # An empty side is numbered by the line before it.
        first_old, first_new = start + bool(old_count), new_start + bool(new_count)
        yield Hunk(first_old, old_count, first_new, new_count, heading, tuple(lines))


def _grouped(found: list[Region], context: int) -> list[list[Region]]:
    groups: list[list[Region]] = []
    for region in found:
        if groups and region.old_start - groups[-1][-1].old_end <= 2 * context:
            groups[-1].append(region)
        else:
            groups.append([region])
    return groups


def _heading(lines: Sequence[bytes], start: int, end: int) -> bytes:
    for line in reversed(lines[start:end]):
        if line[:1].isalpha() or line[0] in b"_$":
            return line[:_MAX_HEADING_BYTES].rstrip()
    return b""


def _span(start: int, count: int) -> bytes:
    return b"%d" % start if count == 1 else b"%d,%d" % (start, count)
