"""The rows of a delta. They are immutable, so a checkpoint can share them."""

from typing import NamedTuple

from deltabox_fs.delta.packing import Packed

# A new inode's number is this plus its id: above what real filesystems hand out, and below 2**53,
# past which JavaScript cannot tell two numbers apart.
FIRST_INO = 1 << 52


class Inode(NamedTuple):
    """One file of any type. A regular file with neither `blob` nor `origin` is empty."""

    mode: int  # with the type bits
    ino: int
    size: int
    mtime_ns: int
    atime_ns: int
    ctime_ns: int
    uid: int
    gid: int
    blob: int = 0  # the data file that holds its bytes
    writing: bool = False  # if so, the journal's size and times lag behind the data file's
    target: bytes | None = None
    xattrs: tuple[tuple[bytes, bytes], ...] = ()
    rdev: int = 0
    origin: bytes | None = None  # the path in the snapshot whose bytes it borrows
    stamp: tuple[int, ...] | None = None  # of the origin, when it was borrowed
    pinned: bytes | None = None  # an orphan's bytes on the host, once the snapshot has lost them


class Entry(NamedTuple):
    """A path that the session has touched."""

    inode: int  # 0: removed
    is_dir: bool
    named_ns: int  # when the name was made or removed; 0 if only its file changed
    base: Packed | None = None  # without a source
    kept: int = 0  # the data file that holds the base's bytes
    base_gone: bool = False


class Meta(NamedTuple):
    baseline: int
    epoch_ns: int  # a project file with this ctime or a later one has had an outside edit
    frozen: tuple[tuple[bytes, int], ...] = ()  # each git directory, and the id of its copy


META = "meta"
Key = bytes | int | str
Row = Entry | Inode | Meta
Rows = dict[Key, Row | None]  # None: there is no such row


def encode(rows: Rows) -> list[tuple[Key, Packed | None]]:
    return [(key, row and tuple(row)) for key, row in rows.items()]


def decode(plain: list[tuple[Key, Packed | None]]) -> Rows:
    types: dict[type, type[Row]] = {bytes: Entry, int: Inode, str: Meta}
    return {key: row and tuple.__new__(types[type(key)], row) for key, row in plain}  # type: ignore[misc]


def data_of(row: Row | None) -> tuple[int, ...]:
    """The ids of the data files and frozen copies that a row needs."""
    if isinstance(row, Inode):
        return (row.blob,) if row.blob else ()
    if isinstance(row, Entry):
        return (row.kept,) if row.kept else ()
    return tuple(copy for _, copy in row.frozen) if row else ()
