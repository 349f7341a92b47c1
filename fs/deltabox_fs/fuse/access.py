"""Checks of what a command may change, beyond the modes that the kernel checks."""

import errno
import os

from deltabox_fs.delta.delta import Delta
from deltabox_fs.delta.tree import Item, failure
from deltabox_fs.paths import parent


class Access:
    def __init__(self, delta: Delta) -> None:
        self._tree = delta.tree
        self._rules = delta.config.rules

    def check_file(self, path: bytes | None, item: Item) -> None:
        if path is not None:
            self._check_rules(path, item.is_dir)
            self._check_owner(path, item)

    def check_name(self, path: bytes, is_dir: bool) -> None:
        """Check that a name may be made or removed."""
        self._check_rules(path, is_dir)
        self._check_owner(parent(path), self._tree.require(parent(path)))

    def check_move(self, old: bytes, new: bytes, is_dir: bool) -> None:
        self.check_name(old, is_dir)
        self.check_name(new, is_dir)
        if is_dir and self._rules.restricts_writes:
            for path, item in self._tree.walk(old):
                self._check_rules(path, item.is_dir)
                self._check_rules(new + path[len(old) :], item.is_dir)

    def _check_rules(self, path: bytes, is_dir: bool) -> None:
        if self._rules.restricts_writes and self._rules.read_only(path, is_dir):
            raise failure(errno.EROFS, path)

    def _check_owner(self, path: bytes, item: Item) -> None:
        """Ask the host about another user's file: it is shown as the caller's own."""
        if item.seen is None or item.seen.frozen or item.inode.uid == self._tree.uid:
            return
        snapshot = self._tree.snapshot
        directory, name = snapshot.host.locate(*snapshot.live_place(path))
        if not os.access(
            name, os.W_OK, dir_fd=directory, effective_ids=True, follow_symlinks=False
        ):
            raise failure(errno.EACCES, path)
