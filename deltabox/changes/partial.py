"""Some of a file's hunks, for a commit or an abort that takes only those."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from deltabox.errors import NotFoundError, UsageError
from deltabox.lines import Region, differences
from deltabox.text import printable
from deltabox_fs.blobs import is_lost, split, text_of
from deltabox_fs.paths import enclosing
from deltabox_fs.version import is_file
from deltabox_fs.view import Change


class Span(NamedTuple):
    """Lines of the session's version, as the `+START,COUNT` of a hunk's header gives them."""

    start: int
    length: int

    def holds(self, region: Region) -> bool:
        first = self.start - bool(self.length)  # an empty side is numbered by the line before it
        return first <= region.new_start and region.new_end <= first + self.length


Hunks: TypeAlias = Mapping[bytes, Sequence[Span]]


def parse(hunks: Iterable[str] | None, expect: str | None, inner: Callable[[str], bytes]) -> Hunks:
    """Each `PATH:START,COUNT`, by path. `inner` spells a path as the views do."""
    if hunks is None:
        return {}
    found: dict[bytes, list[Span]] = {}
    for hunk in [hunks] if isinstance(hunks, str) else hunks:
        if not (match := re.fullmatch(r"(.+):\+?([0-9]{1,9})(?:,([0-9]{1,9}))?", hunk, re.DOTALL)):
            raise UsageError(
                f"'{printable(hunk[:200])}' does not name a hunk",
                "Write PATH:START,COUNT, with the numbers after the + in the hunk's header.",
            )
        found.setdefault(inner(match[1]), []).append(Span(int(match[2]), int(match[3] or 1)))
    if not found:
        raise UsageError("the list of hunks is empty", "Name at least one.")
    if expect is None:
        raise UsageError(
            "hunks are named by their lines, so they need the digest of the diff that showed them",
            "Give it as `expect`.",
        )
    return found


def beside(paths: Sequence[bytes], hunks: Hunks | None) -> Hunks:
    """Those of `hunks` whose files `paths` does not name whole."""
    return {path: spans for path, spans in (hunks or {}).items() if enclosing(path, paths) is None}


def text_with(change: Change, spans: Sequence[Span], *, chosen: bool) -> bytes | None:
    """The base with the hunks in `spans` applied, or with the others. None if `spans` has all."""
    name = printable(change.path)
    is_edit = is_file(change.base) and is_file(change.now)
    readable = is_edit and not (is_lost(change.base) or is_lost(change.now))
    before, after = (text_of(side) if readable else None for side in (change.base, change.now))
    if before is None or after is None:
        raise UsageError(
            f"{name} is not an edited text file, so it cannot be taken in parts",
            "Nothing was changed. Name it as a path.",
        )
    old, new = split(before), split(after)
    regions = differences(old, new)
    for span in spans:
        if not any(map(span.holds, regions)):
            raise NotFoundError(
                f"no hunk of {name} lies within +{span.start},{span.length}",
                "Nothing was changed. Take the numbers from the hunk's header in the diff.",
            )
    named = {region for region in regions if any(span.holds(region) for span in spans)}
    if len(named) == len(regions):
        return None
    lines, at = [], 0
    for region in regions:
        if (region in named) == chosen:
            lines += old[at : region.old_start] + new[region.new_start : region.new_end]
            at = region.old_end
    return b"".join([*lines, *old[at:]])


def edited(changes: Sequence[Change], hunks: Hunks) -> Iterable[Change]:
    """The changes that `hunks` names."""
    by_path = {change.path: change for change in changes if change.path in hunks}
    if missing := hunks.keys() - by_path.keys():
        raise NotFoundError(
            f"no hunk is pending in {printable(min(missing))}",
            "Nothing was changed. `deltabox diff` shows the hunks.",
        )
    return by_path.values()
