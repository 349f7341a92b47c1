"""Output for a person's terminal: a diff in pieces, other results as lines, and the pager."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from deltabox.results import CommitResult
    from deltabox.review.hunks import Hunk
    from deltabox.sdk.diff import Diff, FileChange

Form = Literal["unified", "stat", "name-status", "patch"]


def diff_text(diff: Diff, form: Form, *, color: bool, fold: bool, width: int) -> Iterable[str]:
    """The diff with control characters escaped. `fold` gives an ignored directory one line."""
    from deltabox.review import display

    if form == "stat":
        return display.stat(diff._found, width=width, color=color, fold=fold)
    if form == "name-status":
        return display.name_status(diff._found)
    if form == "patch":
        return display.harmless_patch(diff._found, color)
    return display.render(diff._found, color=color, fold=fold)


def change_title(changes: Iterable[FileChange], color: bool) -> str:
    """The heading of one change, or of those in one git-ignored directory."""
    from deltabox.review.display import heading

    return heading([change._found for change in changes], color=color)


def hunk_text(hunk: Hunk, color: bool) -> str:
    from deltabox.review import display

    return display.hunk_text(hunk, color=color)


def patch_bytes(diff: Diff) -> Iterator[bytes]:
    """`Diff.patch` in pieces, so that its size does not matter."""
    from deltabox.review.patch import patch

    return patch(diff._found)


def git_phrases(result: CommitResult) -> list[str]:
    """A phrase for each change that a commit made in git, not yet made printable."""
    from deltabox.review.display import git_summaries

    return git_summaries(result.git)


def run_pager(command: str, pieces: Iterable[str]) -> None:
    """Feed a shell command that runs on the caller's terminal, even from a warm worker."""
    from deltabox.client.launcher import pager

    with (
        pager(["/bin/sh", "-c", command], {"LESS": "FRX", "LV": "-c", **os.environ}) as fd,
        suppress(BrokenPipeError),
        open(fd, "w", encoding="utf-8", errors="replace", closefd=False) as stream,
    ):
        stream.writelines(pieces)
