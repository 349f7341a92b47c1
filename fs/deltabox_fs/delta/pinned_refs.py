"""What the person's git has done to a work tree's HEAD and stash since its pin."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar, cast

from deltabox_fs.delta.data import remove
from deltabox_fs.delta.pins import COMMON_STACK, OPERATIONS, stash_log
from deltabox_fs.delta.tables import Pin
from deltabox_fs.git import Unsupported, refs
from deltabox_fs.git.directories import WHOLE, GitDirs, object_format, read_file
from deltabox_fs.git.state import checkout_state, table_lists

if TYPE_CHECKING:
    from deltabox_fs.git.reftable import ReftableGit

T = TypeVar("T")


def pinned_refs(pin: Pin, pinned: bytes, project: bytes) -> "PinnedRefs":
    """`pinned` is the pin's directory."""
    if os.path.isdir(pinned + b"/reftable"):
        return _PinnedTables(pin, pinned, project)
    return PinnedRefs(pin)


class PinnedRefs:
    """The answers for refs in the files format."""

    def __init__(self, pin: Pin) -> None:
        self._pin = pin
        self._dirs = GitDirs(pin.private, pin.common)

    def has_moved(self) -> bool:
        """Whether HEAD names another branch or commit by now."""
        return checkout_state(self._dirs)[:2] != (self._pin.branch, self._pin.commit)

    def head_log(self) -> list[bytes]:
        """The entries that HEAD's reflog has gained."""
        return refs.reflog(read_file(self._pin.private + b"/logs/HEAD", WHOLE, self._pin.logged))

    def is_in_operation(self) -> bool:
        return any(os.path.lexists(self._pin.private + b"/" + name) for name in OPERATIONS)

    def had_stash(self) -> bool:
        return self._pin.stash is not None

    def has_lost_its_stash(self) -> bool:
        """Whether the stash that was on top has been popped or dropped."""
        stash = self._pin.stash
        return stash is not None and stash not in read_file(stash_log(self._pin.common), WHOLE)


class _PinnedTables(PinnedRefs):
    """The answers for reftable. git is asked only once a stack has changed, and once for each."""

    def __init__(self, pin: Pin, pinned: bytes, project: bytes) -> None:
        super().__init__(pin)
        self._pinned, self._project = pinned, project
        self._is_linked = pin.private != pin.common
        common = pinned + b"/" + (COMMON_STACK if self._is_linked else b"reftable")
        self._then = pinned + b"/reftable", common
        self._now = pin.private + b"/reftable", pin.common + b"/reftable"
        self._answers: dict[tuple[tuple[bytes, ...], bytes], object] = {}

    def has_moved(self) -> bool:
        return not self._is_unchanged() and self._head(self._now) != self._head(self._then)

    def head_log(self) -> list[bytes]:
        if self._is_unchanged():
            return []
        old, new = self._log(self._then, b"HEAD"), self._log(self._now, b"HEAD")
        return new[len(old) :] if new[: len(old)] == old else refs.entries_not_in(new, old)

    def is_in_operation(self) -> bool:
        return super().is_in_operation() or not self._values(self._now).keys().isdisjoint(
            OPERATIONS
        )

    def had_stash(self) -> bool:
        return refs.STASH in self._values(self._then)

    def has_lost_its_stash(self) -> bool:
        stash = None if self._is_unchanged() else self._values(self._then).get(refs.STASH)
        return stash is not None and stash not in b"".join(self._log(self._now, refs.STASH))

    def _is_unchanged(self) -> bool:
        return table_lists(*self._now) == table_lists(*self._then)

    def _head(self, stacks: tuple[bytes, bytes]) -> tuple[bytes | None, bytes | None]:
        values = self._values(stacks)
        return values.get(b"HEAD"), values.get(refs.target(values.get(b"HEAD")) or b"")

    def _values(self, stacks: tuple[bytes, bytes]) -> dict[bytes, bytes]:
        return self._ask(stacks, b"", lambda git, tree: git.values(tree), {})

    def _log(self, stacks: tuple[bytes, bytes], name: bytes) -> list[bytes]:
        return self._ask(stacks, name, lambda git, tree: git.log(tree, name), [])

    def _ask(
        self,
        stacks: tuple[bytes, bytes],
        key: bytes,
        question: Callable[["ReftableGit", bytes], T],
        unknown: T,
    ) -> T:
        import shutil

        from deltabox_fs.git.checkout import search_path
        from deltabox_fs.git.reftable import ReftableGit

        lists, scratch = table_lists(*stacks), self._pinned + b"/asking"
        if (lists, key) not in self._answers:
            remove(scratch)
            program = shutil.which("git", path=os.fsdecode(search_path(self._project))) or "/git"
            common, tree = self._pin.common, b"worktrees/pinned" * self._is_linked
            git = ReftableGit(program, scratch, object_format(common), common + b"/objects")
            for each, stack in {tree: stacks[0], b"": stacks[1]}.items():
                os.symlink(stack, git.stack(each))
            self._answers[lists, key] = unknown
            with suppress(Unsupported):
                self._answers[lists, key] = question(git, tree)
            remove(scratch)
        return cast(T, self._answers[lists, key])
