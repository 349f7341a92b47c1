"""An SQLite database and its journal files, which mean something only together.

A journal laid beside any version of the database but its own loses rows or corrupts it.
"""

from deltabox_fs.paths import NAME_MAX, basename
from deltabox_fs.version import Kind, Version

HEADER = b"SQLite format 3\0"
INDEX = b"-shm"  # holds no rows: SQLite makes it again from the `-wal`
SUFFIXES = (b"-wal", b"-journal", INDEX)
_PAGE = 512  # every page size is a multiple


def database_of(path: bytes) -> bytes:
    """The database that `path` would be a journal of; else `path` itself."""
    if not path.endswith(SUFFIXES):
        return path
    database = path.rpartition(b"-")[0]
    return path if database.endswith(b"/") or not database else database


def members(database: bytes) -> list[bytes]:
    """The paths of a database and of every journal that it could have."""
    fits = len(basename(database)) + max(map(len, SUFFIXES)) <= NAME_MAX
    return [database, *(database + suffix for suffix in SUFFIXES if fits)]


def may_be_database(version: Version | None) -> bool:
    """Whether the size fits a database. That holds for an encrypted one too, and needs no read."""
    return version is not None and version.kind is Kind.FILE and version.size % _PAGE == 0


def holds_rows(path: bytes, version: Version | None) -> bool:
    """Whether a member is there, and is more than what opening a database leaves beside it."""
    if version is None or version.kind is not Kind.FILE:
        return False
    return database_of(path) == path or (version.size > 0 and not path.endswith(INDEX))
