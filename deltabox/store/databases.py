"""The check that no program has an SQLite database open while a publication replaces it."""

import fcntl
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress

from deltabox.errors import BusyError
from deltabox.store.log import Step
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.databases import INDEX, database_of, may_be_database, members
from deltabox_fs.git.directories import is_git_path
from deltabox_fs.walker import FILE


def refuse_if_open(tree: Tree, steps: Iterable[Step]) -> None:
    """Raise BusyError if one is: a connection would go on writing to the replaced file."""
    paths = (s.path for s in steps if may_be_database(s.before) or database_of(s.path) != s.path)
    for database in sorted({database_of(path) for path in paths if not is_git_path(path)}):
        journals = members(database)[1:]
        if any(map(tree.lstat, journals)) and _is_locked(tree, database, database + INDEX):
            raise BusyError(
                f"a program has the project's database {printable(database)} open",
                "Nothing was changed. Stop that program, and try again.",
            )


def _is_locked(tree: Tree, *paths: bytes) -> bool:
    if sys.platform == "linux":  # the open-file kind also sees this process's own locks
        command, layout, kind = fcntl.F_OFD_GETLK, "hhqqi4x", 0
    else:
        command, layout, kind = fcntl.F_GETLK, "qqihh", 3
    query = [fcntl.F_WRLCK if field == kind else 0 for field in range(5)]
    for path in paths:
        with suppress(OSError):
            directory, name = tree.parent(path)
            fd = os.open(name, FILE, dir_fd=directory)
            with open(fd, "rb", buffering=0):
                answer = fcntl.fcntl(fd, command, struct.pack(layout, *query))
            if struct.unpack(layout, answer)[kind] != fcntl.F_UNLCK:
                return True
    return False
