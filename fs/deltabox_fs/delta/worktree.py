"""One pinned work tree: what its index had, what it has, and who wrote a file since.

git leaves no list of the files that it writes, so `written_by_git` weighs what it does leave. git
never writes in place, it holds the index's lock meanwhile, and it writes only blobs that it already
has, whereas `git add` stores a blob after the file was saved.
"""

import os
import stat
import subprocess
import time
from contextlib import suppress
from functools import cached_property

from deltabox_fs.content import digested
from deltabox_fs.delta.data import remove
from deltabox_fs.delta.pinned_refs import pinned_refs
from deltabox_fs.delta.tables import Pin, index_name, made_up_ino
from deltabox_fs.git import refs
from deltabox_fs.git.checkout import check_out
from deltabox_fs.git.directories import WHOLE, object_format, object_stores, read_file
from deltabox_fs.git.index import GITLINK, Entry, checked_out, entry_id, read_rows, spells_out_names
from deltabox_fs.git.objects import blob_id, is_packed, loose_object
from deltabox_fs.git.state import busy_since, index_stamp
from deltabox_fs.syscalls import birth_time_ns
from deltabox_fs.version import Kind, Stale, Stamp, Version, open_version

_HASHED_BYTES = 32 << 20
_SEARCHES = 128  # of an index's bytes; after that many, parsing it is cheaper
_SECOND = 10**9


class Index:
    """An index, parsed only when a search of its bytes cannot answer."""

    def __init__(self, path: bytes, pin: Pin) -> None:
        self._path = path
        self._pin = pin
        self._searches = _SEARCHES

    @cached_property
    def data(self) -> bytes:
        return read_file(self._path, WHOLE)

    def get(self, path: bytes) -> Entry | None:
        """The entry of a file that belongs in the work tree. An unmerged one has an empty id."""
        raw = self.rows.get(path) if self._may_hold(path + b"\0") else None
        if raw is None:
            return None
        entry = Entry.of(raw, self.object_format)
        return entry._replace(id=b"") if entry.stage else entry

    def names(self, directory: bytes) -> set[bytes]:
        """The names in a directory that are tracked, or lead to what is."""
        if directory and not self._may_hold(directory + b"/"):
            return set()
        return self._below.get(directory, set())

    def may_track(self, directory: bytes) -> bool:
        """False only if nothing below a directory is tracked. It avoids parsing where it can."""
        if self._searches > 0 and self._spells_out_names:
            return self._may_hold(directory + b"/")
        return directory in self._below

    def differences(self, other: "Index") -> set[bytes]:
        rows, others = self.rows, other.rows
        paths = {path for path, _ in rows.items() ^ others.items()}
        return {path for path in paths if _meaning(self.get(path)) != _meaning(other.get(path))}

    @cached_property
    def rows(self) -> dict[bytes, bytes]:
        self._searches, private = 0, self._pin.private
        try:
            rows, _ = read_rows(
                self.data, self.object_format, lambda n: read_file(private + b"/" + n, WHOLE)
            )
        except ValueError:
            return {}
        return checked_out(rows, self.object_format)

    @cached_property
    def paths_by_id(self) -> dict[bytes, list[bytes]]:
        paths: dict[bytes, list[bytes]] = {}
        for path, raw in self.rows.items():
            paths.setdefault(entry_id(raw, self.object_format), []).append(path)
        return paths

    @cached_property
    def object_format(self) -> str:
        return object_format(self._pin.common)

    @cached_property
    def _below(self) -> dict[bytes, set[bytes]]:
        below: dict[bytes, set[bytes]] = {}
        for path in self.rows:
            index_name(below, path, (b"",))
        return below

    @cached_property
    def _spells_out_names(self) -> bool:
        return spells_out_names(self.data, self._pin.private)

    def _may_hold(self, text: bytes) -> bool:
        self._searches -= 1
        return self._searches < 0 or not self._spells_out_names or text in self.data


class WorkTree:
    """A work tree and its pin. Paths are relative to its top."""

    def __init__(self, pin: Pin, pinned: bytes, project: bytes) -> None:
        self.pin = pin
        self._pinned = pinned  # the pin's directory
        self._project = project
        self._live: tuple[object, Index] | None = None
        self._tried: set[bytes] = set()
        self._refs = pinned_refs(pin, pinned, project)
        self.has_lost_its_stash = self._refs.has_lost_its_stash

    @cached_property
    def old(self) -> Index:
        return Index(self._pinned + b"/index", self.pin)

    @property
    def new(self) -> Index:
        stamp = index_stamp(self.pin.private)
        if self._live is None or self._live[0] != stamp:
            pinned = index_stamp(self._pinned)
            is_same = stamp and pinned and stamp[1:] == pinned[1:] and stamp[2] < self.pin.since_ns
            index = self.old if is_same else Index(self.pin.private + b"/index", self.pin)
            self._live = stamp, index
        return self._live[1]

    def is_at_rest(self) -> bool:
        """Whether git has left no trace. It can still have restored a file, but removed none."""
        is_idle = not busy_since(self.pin.private)
        return is_idle and self.new is self.old and not self.has_lost_its_stash()

    def differences(self) -> set[bytes]:
        """The paths that the index has staged otherwise since."""
        new = self.new
        return set() if new is self.old else self.old.differences(new)

    def written_by_git(self, path: bytes, version: Version) -> bool:
        """Whether an idle git, rather than a person, has made this new file or symlink."""
        old, new = self.old.get(path), self.new.get(path)
        moved = self._head_moved_ns()
        if _meaning(old) == _meaning(new):
            # After a move away and back, the file keeps the inode number and times that it had.
            is_back = self.is_as_pinned(path, version)
            return moved is not None if is_back else self._is_restored(version, old)
        if moved is not None and version.mtime_ns >= moved:
            return True
        return new is not None and not (new.id and self._was_added(new.id, version.mtime_ns))

    def is_as_pinned(self, path: bytes, version: Version) -> bool:
        """Whether the index says that this very file holds the pinned blob."""
        new = self.new.get(path)
        is_clean = new and version.stamp and new.stamp[2:] == version.stamp[2:]
        return bool(is_clean) and _meaning(new) == _meaning(self.old.get(path))

    def pinned_version(self, path: bytes, live: Version | None, *, busy: bool) -> Version | None:
        """A tracked file as it was at the pin; None if git cannot give it."""
        old = self.old.get(path)
        if old is None or not old.id or old.mode == GITLINK:
            return None
        source = self._file(path)
        if not os.path.lexists(source) and path not in self._tried:
            # One run of git fetches all that the move is likely to have taken.
            directory = path[: path.rfind(b"/") + 1]
            near = {directory + name for name in self.old.names(directory[:-1])} if busy else set()
            self._fetch({path, *near, *self.differences()})
        try:
            st = os.lstat(source)
        except FileNotFoundError:
            return None
        stamp = old.stamp._replace(size=st.st_size)
        if not 0 < stamp.ctime_ns < self.pin.since_ns:
            when = self.pin.since_ns - 1
            stamp = Stamp(made_up_ino(self.pin.top + b"/" + path), st.st_size, when, when)
        if stat.S_ISLNK(st.st_mode):
            target = os.readlink(source)
            return Version(Kind.SYMLINK, 0o777, 0, stamp.mtime_ns, target=target, stamp=stamp)
        # git records no more of a mode than the owner's x bit. Its umask gives the rest.
        mode = self.directory_mode & (0o777 if old.mode & 0o100 else 0o666)
        if live is not None and live.kind is Kind.FILE and live.mode & 0o100 == mode & 0o100:
            mode = live.mode
        version = Version(Kind.FILE, mode, st.st_size, stamp.mtime_ns, source=source, stamp=stamp)
        return digested(version._replace(xattrs=()))

    @cached_property
    def directory_mode(self) -> int:
        mode = os.lstat(self._pinned + b"/HEAD").st_mode & 0o666 | 0o600
        return mode | (mode & 0o444) >> 2

    def may_be_popping(self) -> bool:
        """Whether `stash pop` may have just written the index, and has yet to drop the stash."""
        stamp = index_stamp(self.pin.private)
        since = max(self.pin.since_ns, time.time_ns() - 2 * _SECOND)
        return stamp is not None and stamp[2] >= since and self._refs.had_stash()

    def former_names(self, path: bytes) -> list[bytes]:
        """The pinned paths of the blob that is staged here now."""
        new = self.new.get(path)
        return self.old.paths_by_id.get(new.id, []) if new else []

    def _is_restored(self, version: Version, old: Entry | None) -> bool:
        """Whether a file holds a blob from before the pin, as after `stash pop` or `restore -s`."""
        popped = self.has_lost_its_stash()
        if (old is None and not popped) or version.size > _HASHED_BYTES:
            return False
        content = version.target
        with suppress(Stale, PermissionError), open_version(version) as file:
            content = file.read()
        if not content:
            return False
        forms = {content, content.replace(b"\r\n", b"\n")}
        ids = {blob_id([each], len(each), self.old.object_format) for each in forms}
        if old is not None and old.id in ids:
            return False
        for object_id in ids:
            if loose := loose_object(self._stores, object_id):
                return popped or _born_ns(loose) < self.pin.since_ns  # a pop can merge
            if is_packed(self._stores, object_id):
                return True
        return False

    def _was_added(self, object_id: bytes, saved_ns: int) -> bool:
        """Whether `git add` made this blob of a file that was saved at that time."""
        loose = loose_object(self._stores, object_id)
        born = _born_ns(loose) if loose else 0
        # A merge makes a blob and then its file, which a coarse clock cannot tell apart.
        return born > saved_ns or (
            born == saved_ns and _born_ns(self.pin.private + b"/AUTO_MERGE") < saved_ns
        )

    def _head_moved_ns(self) -> int | None:
        """The earliest that git can have begun to move HEAD, other than by committing."""
        if self._refs.is_in_operation():
            return 0
        lines = self._refs.head_log()
        for line in lines:
            before, after = refs.logged_ids(line)
            if before != after and not refs.logged_message(line).startswith(b"commit"):
                return (refs.logged_time(line) - 2) * _SECOND
        return 0 if not lines and self._refs.has_moved() else None

    @cached_property
    def _stores(self) -> list[bytes]:
        return object_stores(self.pin.common)

    def _file(self, path: bytes) -> bytes:
        return b"%s/file-%s" % (self._pinned, blob_id([path], len(path), "sha256"))

    def _fetch(self, paths: set[bytes]) -> None:
        wanted = [
            path
            for path in paths - self._tried
            if (old := self.old.get(path)) and old.mode != GITLINK
            if not os.path.lexists(self._file(path))
        ]
        scratch = self._pinned + b"/checkout"
        remove(scratch)
        os.mkdir(scratch, 0o700)
        with suppress(subprocess.TimeoutExpired):
            check_out(self._project, self.pin.private, self._pinned + b"/index", wanted, scratch)
            for path in wanted:
                with suppress(FileNotFoundError, NotADirectoryError):
                    os.rename(scratch + b"/" + path, self._file(path))
        remove(scratch)
        self._tried.update(wanted)


def _meaning(entry: Entry | None) -> tuple[int, bytes] | None:
    return entry and (entry.mode, entry.id)


def _born_ns(path: bytes) -> int:
    """0 if there is no such file."""
    try:
        return birth_time_ns(path) or os.lstat(path).st_mtime_ns
    except OSError:
        return 0
