"""The rows of a delta, and the in-memory tables and indexes that hold them."""

from collections.abc import Container, Iterator
from stat import S_ISDIR
from typing import Any, NamedTuple

from deltabox_fs.paths import join

# A new inode's number is this plus its id: above what real filesystems hand out, and below 2**53,
# past which JavaScript cannot tell two numbers apart.
FIRST_INO = 1 << 52

Fields = tuple[Any, ...]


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
    origin: bytes | None = None  # the path in the snapshot whose bytes, or entries, it borrows
    stamp: tuple[int, ...] | None = None  # of the origin, when it was borrowed
    pinned: bytes | None = None  # an orphan's bytes on the host, once the snapshot has lost them


class Entry(NamedTuple):
    """A path that the session has touched."""

    inode: int  # 0: removed
    is_dir: bool
    named_ns: int  # when the name was made or removed; 0 if only its file changed
    base: Fields | None = None  # of a version without a source; see `encoding.as_version`
    kept: int = 0  # the data file that holds the base's bytes
    base_gone: bool = False
    emptied: bool = False  # all that the snapshot has below it is removed, with no rows to say so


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
    """The one row that describes the whole delta."""

    baseline: int
    epoch_ns: int  # a project file with this ctime or a later one has had an outside edit
    frozen: tuple[tuple[bytes, int], ...] = ()  # each git directory, and the id of its copy
    pins: tuple[Pin, ...] = ()
    times: int = 0  # the data file with the mtimes that are shown for the project's files
    is_isolated: bool = False  # a person's saves are held, as what git moves is


META = "meta"
Key = bytes | int | str
Row = Entry | Inode | Meta
Rows = dict[Key, Row | None]  # None: there is no such row


def encode(rows: Rows) -> list[tuple[Key, Fields | None]]:
    return [(key, row and tuple(row)) for key, row in rows.items()]


def decode(plain: list[tuple[Key, Fields | None]]) -> Rows:
    types: dict[type, type[Row]] = {bytes: Entry, int: Inode, str: Meta}
    rows: Rows = {key: row and types[type(key)](*row) for key, row in plain}  # type: ignore[misc]
    if isinstance(meta := rows.get(META), Meta):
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


class Tables:
    def __init__(self, outside_roots: tuple[bytes, ...]) -> None:
        self.roots = (b"", *outside_roots)
        self.meta = Meta(0, 0)
        self.entries: dict[bytes, Entry] = {}
        self.inodes: dict[int, Inode] = {}  # a negative id is an orphan's, and is never stored
        self.names: dict[int, list[bytes]] = {}  # the paths of each inode
        self.below: dict[bytes, set[bytes]] = {}  # per directory, the names that lead to an entry
        self.subdirectories: dict[bytes, int] = {}  # per directory, how many more than in its base
        self.stirred: dict[bytes, int] = {}  # per directory, when a name in it last came or went
        self.borrowers: set[int] = set()  # the files that have an origin
        self.redirects: set[int] = set()  # the directories that have one
        self.emptied: set[bytes] = set()  # the paths whose entries say so
        self.used_bytes = 0

    def get(self, key: Key) -> Row | None:
        if isinstance(key, bytes):
            return self.entries.get(key)
        return self.inodes.get(key) if isinstance(key, int) else self.meta

    def put(self, key: Key, row: Row | None) -> None:
        if isinstance(key, bytes):
            assert row is None or isinstance(row, Entry)
            self._put_entry(key, row)
        elif isinstance(key, int):
            assert row is None or isinstance(row, Inode)
            self._put_inode(key, row)
        else:
            assert isinstance(row, Meta)
            self.meta = row

    def stored_rows(self) -> Rows:
        rows: Rows = {META: self.meta}
        rows.update((key, inode) for key, inode in self.inodes.items() if key > 0)
        rows.update(self.entries.items())
        return rows

    def entries_under(self, top: bytes) -> Iterator[bytes]:
        """The paths of the entries at and below `top`, parents first."""
        pending = [top]
        while pending:
            path = pending.pop()
            if path in self.entries:
                yield path
            pending.extend(join(path, name) for name in self.below.get(path, ()))

    def redirected(self) -> dict[bytes, bytes]:
        """The origin of each redirect, by its path."""
        return {self.names[i][0]: self.inodes[i].origin or b"" for i in self.redirects}

    def _put_inode(self, inode_id: int, inode: Inode | None) -> None:
        old = self.inodes.pop(inode_id, None)
        if old is not None and old.blob:
            self.used_bytes -= old.size
        self.borrowers.discard(inode_id)
        self.redirects.discard(inode_id)
        if inode is not None:
            self.inodes[inode_id] = inode
            if inode.blob:
                self.used_bytes += inode.size
            if inode.origin is not None and not S_ISDIR(inode.mode):
                self.borrowers.add(inode_id)
            elif inode.origin is not None and inode_id > 0:
                self.redirects.add(inode_id)

    def _put_entry(self, path: bytes, entry: Entry | None) -> None:
        old = self.entries.pop(path, None)
        directory = path.rpartition(b"/")[0]
        gained = 0
        if old is not None:
            gained -= _directories_gained(old)
            self.emptied.discard(path)
            if old.inode:
                self.names[old.inode].remove(path)
                if not self.names[old.inode]:
                    del self.names[old.inode]
        if entry is None:
            self._unindex(path)
        else:
            self.entries[path] = entry
            gained += _directories_gained(entry)
            if entry.emptied:
                self.emptied.add(path)
            if entry.inode:
                self.names.setdefault(entry.inode, []).append(path)
            if entry.named_ns > self.stirred.get(directory, 0):
                self.stirred[directory] = entry.named_ns
            if old is None:
                index_name(self.below, path, self.roots)
        if gained:
            self.subdirectories[directory] = self.subdirectories.get(directory, 0) + gained

    def _unindex(self, path: bytes) -> None:
        while path not in self.roots and path not in self.below and path not in self.entries:
            path, _, name = path.rpartition(b"/")
            names = self.below.get(path)
            if names is None:
                return
            names.discard(name)
            if not names:
                del self.below[path]


def index_name(below: dict[bytes, set[bytes]], path: bytes, roots: Container[bytes]) -> None:
    """Add a path to `below`, which holds per directory the names that lead to such paths."""
    while path not in roots:
        path, _, name = path.rpartition(b"/")
        if path in below:
            below[path].add(name)
            return
        below[path] = {name}


def _directories_gained(entry: Entry) -> int:
    return entry.is_dir - (entry.base is not None and entry.base[0] == "directory")
