"""The rows of a delta. They are immutable, so a checkpoint can share them."""

from typing import NamedTuple

from deltabox_fs.delta.version_tuples import Packed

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


class Pin(NamedTuple):
    """What one work tree had checked out when the baseline was taken."""

    top: bytes
    private: bytes  # the host's git directory with its HEAD and index
    common: bytes  # the one with its refs and objects
    copy: int  # the data directory that holds HEAD, the index, and files fetched from git
    since_ns: int  # the epoch, or earlier if git was at work then
    branch: bytes | None  # None: HEAD is detached
    commit: bytes | None  # None: the branch has no commit yet
    logged: int  # the size of HEAD's reflog
    stash: bytes | None


class Meta(NamedTuple):
    baseline: int
    epoch_ns: int  # a project file with this ctime or a later one has had an outside edit
    frozen: tuple[tuple[bytes, int], ...] = ()  # each git directory, and the id of its copy
    pins: tuple[Pin, ...] = ()
    times: int = 0  # the data file with the mtimes that are shown for the project's files


META = "meta"
Key = bytes | int | str
Row = Entry | Inode | Meta
Rows = dict[Key, Row | None]  # None: there is no such row


def encode(rows: Rows) -> list[tuple[Key, Packed | None]]:
    return [(key, row and tuple(row)) for key, row in rows.items()]


def decode(plain: list[tuple[Key, Packed | None]]) -> Rows:
    types: dict[type, type[Row]] = {bytes: Entry, int: Inode, str: Meta}
    rows: Rows = {key: row and tuple.__new__(types[type(key)], row) for key, row in plain}  # type: ignore[misc]
    if isinstance(stored := rows.get(META), Meta):
        meta = Meta(*stored)  # format 1 has no pins
        rows[META] = meta._replace(pins=tuple(Pin(*pin) for pin in meta.pins))
    return rows


def data_of(row: Row | None) -> tuple[int, ...]:
    """The ids of the data files and frozen copies that a row needs."""
    if isinstance(row, Inode):
        return (row.blob,) if row.blob else ()
    if isinstance(row, Entry):
        return (row.kept,) if row.kept else ()
    if row is None:
        return ()
    copies = (*(copy for _, copy in row.frozen), *(pin.copy for pin in row.pins))
    return (*copies, row.times) if row.times else copies


def made_up_ino(path: bytes) -> int:
    return FIRST_INO + (FIRST_INO >> 1) + int.from_bytes(path) % 1_000_000_000_039
