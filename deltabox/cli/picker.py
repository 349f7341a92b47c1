"""`-p`: ask about each hunk of a diff, as `git add -p` does."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from deltabox.cli import arguments
from deltabox.cli.output import note, wants_colour
from deltabox.errors import UsageError
from deltabox.sdk.terminal import change_title, hunk_text

if TYPE_CHECKING:
    from deltabox import FileChange, Hunk, Session

_MEANINGS = {
    "y": "yes",
    "n": "no",
    "a": "yes, and to the rest of this file",
    "d": "no, and to the rest of this file",
    "s": "split it into smaller hunks",
    "q": "no, and to all that follows; earlier answers hold",
}


class Selection(NamedTuple):
    """The arguments of a commit or an abort that takes what was chosen."""

    paths: list[str] | None
    hunks: list[str] | None
    expect: str | None


def add_flag(parser: ArgumentParser, verb: str) -> None:
    parser.add_argument(
        "-p", "--patch", action="store_true", help=f"choose the hunks to {verb}, one by one"
    )


def selection(session: Session, args: Namespace, verb: str) -> Selection | None:
    """What the command line names or, with `-p`, what the person then chooses."""
    paths = arguments.paths_of(session.project, args.rest)
    if not args.patch:
        return Selection(paths, arguments.paths_of(session.project, args.hunks or ()), args.expect)
    if args.hunks or args.expect is not None:
        raise UsageError("-p takes neither --hunk nor --expect", "It shows the diff, and asks.")
    return _pick(session, paths, verb)


def _pick(session: Session, paths: list[str] | None, verb: str) -> Selection | None:
    """Ask on standard error, and read the answers from standard input. None if all were no."""
    digest = session.diff().digest if paths else None  # first, so that it vouches for the rest
    diff = session.diff(paths)
    picker, whole, left = _Picker(verb), list[str](), list[str]()
    for changes in _grouped(diff.changes):
        names = [name for each in changes for name in (each.path, each.old_path) if name]
        (whole if picker.takes_whole(changes) else left).extend(names)
    in_git = sorted({each.repository for each in diff.git})
    if not left and (not in_git or picker.takes_git(in_git)):
        return Selection(paths, None, digest or diff.digest) if diff else None
    # A path stands for all below it. The diff leaves out a directory that its entries imply.
    barred = {above for name in left for above in _with_ancestors(name)}
    implied = {above for name in whole for above in _with_ancestors(name)}
    implied &= set() if paths else set(session.status().changed)
    if stuck := barred.intersection(whole):
        note(f"{min(stuck)} stays pending, as it goes with what was not chosen below it")
    chosen = sorted(implied.union(whole) - barred)
    if not chosen and not picker.hunks:
        return None
    return Selection(chosen or None, picker.hunks or None, digest or diff.digest)


def _grouped(changes: Sequence[FileChange]) -> list[list[FileChange]]:
    """One group for each question: a change, or all changes of a git-ignored directory."""
    groups: dict[str, list[FileChange]] = {}
    for change in changes:
        groups.setdefault(change.ignored_directory or change.path, []).append(change)
    return list(groups.values())


def _with_ancestors(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[: n + 1]) for n in range(len(parts))]


class _Picker:
    def __init__(self, verb: str) -> None:
        self._verb, self._colour = verb.capitalize(), wants_colour()
        self._has_quit = False
        self.hunks: list[str] = []

    def takes_git(self, repositories: Sequence[str]) -> bool:
        return self._ask(f"what is pending in {', '.join(repositories)} too", "ynq") == "y"

    def takes_whole(self, changes: Sequence[FileChange]) -> bool:
        """Ask about a group. If only some of its hunks are chosen, they go to `hunks`."""
        if self._has_quit:
            return False
        change = changes[0]
        sys.stderr.write(f"\n{change_title(changes, self._colour)}\n")
        todo = [] if change.ignored_directory else list(change.hunks() or ())
        sides = {side and side.type for side in (change.old, change.new)}
        if not todo or sides != {"file"} or change.old_path or change.base_lost:
            sys.stderr.writelines(hunk_text(hunk, self._colour) for hunk in todo)
            return self._ask("this", "ynq") == "y"
        chosen, is_whole, answer = [], True, ""
        while todo:
            hunk = todo.pop(0)
            if answer not in ("a", "d", "q"):
                parts = _split(change, hunk)
                sys.stderr.write(hunk_text(hunk, self._colour))
                answer = self._ask("this hunk", "ynadsq" if len(parts) > 1 else "ynadq")
            if answer == "s":
                todo[:0] = parts
            elif answer in "ya":
                chosen.append(f"{change.path}:{hunk.new_start},{hunk.new_count}")
            else:
                is_whole = False
        if not is_whole:
            self.hunks += chosen
        return is_whole

    def _ask(self, what: str, letters: str) -> str:
        while not self._has_quit:
            sys.stderr.write(f"{self._verb} {what} [{','.join(letters)},?]? ")
            sys.stderr.flush()
            answer = (sys.stdin.readline() or "q").strip().lower()[:1]
            if not sys.stdin.isatty():
                sys.stderr.write("\n")
            self._has_quit = answer == "q"
            if answer and answer in letters:
                return answer
            sys.stderr.writelines(f"{letter} - {_MEANINGS[letter]}\n" for letter in letters)
        return "q"


def _split(change: FileChange, hunk: Hunk) -> list[Hunk]:
    """The runs of changed lines within a hunk."""
    first, last = hunk.old_start - 1, hunk.old_start + hunk.old_count
    return [each for each in change.hunks(0) or () if first <= each.old_start < last]
