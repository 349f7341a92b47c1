"""Finding the SQLite databases among changed paths, so that each moves with its journals."""

import fcntl
import os
import struct
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from deltabox.errors import BusyError
from deltabox.store.log import Step
from deltabox.store.tree import Tree
from deltabox.text import printable
from deltabox_fs.databases import INDEX, database_of, holds_rows, may_be_database, members
from deltabox_fs.git.directories import is_git_path
from deltabox_fs.version import Version, same
from deltabox_fs.view import Change, View
from deltabox_fs.walker import FILE


def databases_in(
    changes: Collection[Change], look: Callable[[bytes], Version | None]
) -> set[bytes]:
    """What may be the databases that these changes are part of. `look` finds an unchanged one."""
    found = {c.path for c in changes if may_be_database(c.now) or may_be_database(c.base)}
    named = {database_of(c.path) for c in changes if database_of(c.path) != c.path}
    found = {path for path in found if database_of(path) == path}
    return found | {path for path in named - found if may_be_database(look(path))}


def with_journals(view: View, paths: Collection[bytes]) -> set[bytes]:
    """The paths, and all members of each database that one of them is part of."""
    whole = set(paths)
    for database in set(map(database_of, paths)):
        if may_be_database(view.look(database)) or may_be_database(view.look(database, base=True)):
            whole.update(members(database))
    return whole


def differ_in_rows(path: bytes, one: Version | None, other: Version | None) -> bool:
    return (holds_rows(path, one) or holds_rows(path, other)) and not same(one, other)


def refuse_if_open(tree: Tree, steps: Iterable[Step]) -> None:
    """A connection would go on with the replaced file, and lose what it writes."""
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
