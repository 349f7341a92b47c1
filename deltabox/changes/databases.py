"""The SQLite databases among changed paths. Each moves as one unit with its journals."""

from collections.abc import Callable, Collection

from deltabox_fs.databases import database_of, holds_rows, may_be_database, members
from deltabox_fs.version import Version, same
from deltabox_fs.view import Change, View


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
