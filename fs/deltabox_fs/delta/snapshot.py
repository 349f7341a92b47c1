"""The snapshot: the source as of the baseline, with its git directories frozen.

Over the live project lies what later publications replaced, and over that what git has moved.
"""

import errno
import os
import stat
from contextlib import suppress
from typing import NamedTuple

from deltabox_fs.content import copy_fd
from deltabox_fs.databases import HEADER
from deltabox_fs.delta.git_moves import GitMoves
from deltabox_fs.delta.host import Host, read_xattrs
from deltabox_fs.delta.name_patterns import matcher
from deltabox_fs.delta.pins import apply_pin
from deltabox_fs.delta.publications import LaterPublications
from deltabox_fs.delta.seen_versions import SeenVersions
from deltabox_fs.delta.store import Store
from deltabox_fs.delta.tables import META
from deltabox_fs.git import frozen
from deltabox_fs.git.refs import packed_refs
from deltabox_fs.paths import join, split_root
from deltabox_fs.version import Hold, Kind, Stamp, Version
from deltabox_fs.view import ViewConfig
from deltabox_fs.walker import ABSENT

_REMEMBERED_DIRECTORIES = 4096
_FREEZE_ATTEMPTS = 5


class Seen(NamedTuple):
    """One entry of the snapshot."""

    version: Version
    st: os.stat_result | None  # None for a version that a publication or git replaced
    frozen: bool = False


class Snapshot:
    def __init__(self, config: ViewConfig, store: Store) -> None:
        self.config = config
        self.host = Host(config.source)
        self.published = LaterPublications(config.publications, store.tables.roots)
        self.seen_versions = SeenVersions(config.directory)
        self.moves = GitMoves(
            config, store, self.host, self.seen_versions, self._unmoved, self._unmoved_names
        )
        self.may_be_hidden = matcher(tuple(config.rules.names))
        self._store = store
        self._visible: dict[bytes, bool] = {}  # directories that no rule or publication takes away
        self._freezing = False

    def look(self, path: bytes) -> Seen | None:
        if place := self.frozen_place(path):
            return self._look_frozen(*place)
        while True:
            self.catch_up()
            seen = self._look_unfiltered(path) if self._is_visible_parent(path) else None
            if self.published.is_current():
                break
        if seen is not None and self._hidden(path, seen.version.kind is Kind.DIRECTORY):
            return None
        return seen

    def version(self, path: bytes) -> Version | None:
        seen = self.look(path)
        return seen and seen.version

    def hides(self, path: bytes) -> bool:
        """Whether the project has an entry here that the rules keep out of the view."""
        if not self.may_be_hidden(path.rpartition(b"/")[2]) or self.frozen_place(path):
            return False
        seen = self._look_unfiltered(path)
        return seen is not None and self._hidden(path, seen.version.kind is Kind.DIRECTORY)

    def names(self, path: bytes) -> set[bytes]:
        """The names in a directory; none if it is not one."""
        if place := self.frozen_place(path, inside=True):
            return set(self.host.names(*place))
        while True:
            self.catch_up()
            if not self._is_visible(path):
                return set()
            names = set(self.host.names(*self.live_place(path)))
            if self.published.is_current():
                break
        unsure = {name for name in names if self.may_be_hidden(name)}
        unsure.update(self.published.below.get(path, ()), self.moves.suspects(path))
        return (names - unsure) | {name for name in unsure if self.look(join(path, name))}

    def held_names(self, directory: bytes) -> set[bytes]:
        """The names in a directory at which something else shows than what git has put there."""
        paths = {name: join(directory, name) for name in self.moves.suspects(directory)}
        return {name for name, path in paths.items() if self.moves.holds(path, self._unmoved(path))}

    def open(self, path: bytes) -> tuple[int, Version]:
        """Open a regular file, and say which version it is. Raises ESTALE if there is none."""
        for _ in range(8):
            seen = self.look(path)
            if seen is None or seen.version.kind is not Kind.FILE:
                break
            try:
                if seen.st is None:
                    assert seen.version.source is not None
                    return os.open(seen.version.source, os.O_RDONLY | os.O_NOFOLLOW), seen.version
                fd = self.host.open(*(self.frozen_place(path) or self.live_place(path)))
            except OSError as error:
                if error.errno not in ABSENT:
                    raise
                continue
            # A publication swaps files by rename, so this one stays in the snapshot from now on.
            if os.path.samestat(os.fstat(fd), seen.st):
                return fd, seen.version
            os.close(fd)
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE), os.fsdecode(path))

    def try_open(self, path: bytes) -> tuple[int, Version] | None:
        """As `open`, but None if the file is gone or unreadable."""
        try:
            return self.open(path)
        except OSError as error:
            if error.errno in (errno.ESTALE, errno.EACCES):
                return None
            raise

    def has_database_header(self, path: bytes) -> bool:
        with suppress(OSError), open(self.open(path)[0], "rb", buffering=0) as file:
            return file.read(len(HEADER)) == HEADER
        return False

    def xattrs(self, path: bytes, seen: Seen | None = None) -> tuple[tuple[bytes, bytes], ...]:
        seen = seen or self.look(path)
        if seen is None or seen.frozen or seen.version.kind not in (Kind.FILE, Kind.DIRECTORY):
            return ()
        if seen.st is None:
            return xattrs_of(seen.version)
        fd, name = self.host.locate(*self.live_place(path))
        return read_xattrs(b"/proc/self/fd/%d/%s" % (fd, name))

    def note_settled(self, path: bytes, base: Version | None) -> None:
        """Count a path's new base as seen, although the session has not read it."""
        if base is not None:
            self.seen_versions.note(path, 0)
        elif self._store.tables.meta.pins:
            self.seen_versions.note(path, 1 - self.moves.since_ns)

    def host_directory(self, path: bytes) -> bytes | None:
        """Where on the host a directory's entries come from, if from anywhere."""
        place = self.frozen_place(path, inside=True)
        if place is None:
            self.catch_up()
            if not self._is_visible(path):
                return None
            place = self.live_place(path)
        st = self.host.lstat(*place)
        return _absolute(*place) if st is not None and stat.S_ISDIR(st.st_mode) else None

    def live_place(self, path: bytes) -> tuple[bytes, bytes]:
        root, inner = split_root(path, self.config.outside_roots)
        return root or self.config.source, inner

    def frozen_place(self, path: bytes, *, inside: bool = False) -> tuple[bytes, bytes] | None:
        """Where a frozen copy holds `path`, or with `inside` its entries. Looking freezes."""
        if self._freezing or not (frozen.GIT in path or self.config.git_roots):
            return None
        git = frozen.frozen_by(path, self.config.git_roots)
        if git is None or (git == path and not inside):
            return None
        copy = dict(self._store.tables.meta.frozen).get(git) or self._freeze(git)
        return (self._store.data.path(copy), path[len(git) + 1 :]) if copy else None

    def would_freeze(self, directory: bytes) -> bool:
        """Whether a look inside this directory would be the first at its git directory."""
        if frozen.GIT not in directory and not self.config.git_roots:
            return False
        git = frozen.frozen_by(directory, self.config.git_roots)
        if git is None or git in dict(self._store.tables.meta.frozen):
            return False
        version = self.version(git)
        return version is not None and version.kind is Kind.DIRECTORY

    def catch_up(self) -> None:
        self.moves.catch_up()
        if self.published.catch_up(self._store.tables.meta.baseline):
            self._visible.clear()
            self.host.close()

    def close(self) -> None:
        self.seen_versions.save()
        self.host.close()
        self.published.close()

    def _hidden(self, path: bytes, is_dir: bool) -> bool:
        if path in self._store.tables.roots or not self.may_be_hidden(path.rpartition(b"/")[2]):
            return False
        return self.config.rules.hidden(path, is_dir)

    def _is_visible_parent(self, path: bytes) -> bool:
        return path in self._store.tables.roots or self._is_visible(path.rpartition(b"/")[0])

    def _is_visible(self, directory: bytes) -> bool:
        if self.moves.held and self.moves.buries(directory):
            return False
        unknown = []
        while directory not in self._visible and directory not in self._store.tables.roots:
            unknown.append(directory)
            directory = directory.rpartition(b"/")[0]
        visible = self._visible.get(directory, True)
        if len(self._visible) > _REMEMBERED_DIRECTORIES:
            self._visible.clear()
        for directory in reversed(unknown):
            if directory in self.published.replaced:
                version = self.published.replaced[directory]
                visible = visible and version is not None and version.kind is Kind.DIRECTORY
            visible = self._visible[directory] = visible and not self._hidden(directory, True)
        return visible

    def _look_unfiltered(self, path: bytes) -> Seen | None:
        seen = self._look_unmoved(path)
        if self.moves.holds(path, seen and seen.version):
            version = self.moves.held[path]
            return version and Seen(version, None)
        return seen

    def _unmoved(self, path: bytes) -> Version | None:
        seen = self._look_unmoved(path)
        return seen and seen.version

    def _unmoved_names(self, directory: bytes) -> set[bytes]:
        return set(self.host.names(*self.live_place(directory)))

    def _look_unmoved(self, path: bytes) -> Seen | None:
        if path in self.published.replaced:
            version = self.published.replaced[path]
            return version and Seen(version, None)
        return self._look_at(*self.live_place(path))

    def _look_at(self, root: bytes, inner: bytes) -> Seen | None:
        while (st := self.host.lstat(root, inner)) is not None:
            try:
                target = self.host.readlink(root, inner) if stat.S_ISLNK(st.st_mode) else None
            except OSError as error:
                if error.errno not in (*ABSENT, errno.EINVAL):
                    raise
            else:
                return Seen(Version.of(st, _absolute(root, inner), target), st)
        return None

    def _look_frozen(self, root: bytes, inner: bytes) -> Seen | None:
        seen = self._look_at(root, inner)
        if seen is None or seen.st is None:
            return None
        # A fork hard-links the copy's files, which moves their ctimes.
        stamp = Stamp.of(seen.st)._replace(ctime_ns=seen.st.st_mtime_ns)
        return Seen(seen.version._replace(hold=Hold.STABLE, stamp=stamp), seen.st, True)

    def _freeze(self, git: bytes) -> int | None:
        store = self._store
        self._freezing = True
        try:
            version = self.version(git)
            if version is None or version.kind is not Kind.DIRECTORY:
                return None
            copy = _copy_git_directory(self, git, store)
            self._apply_pins(git, copy)
        finally:
            self._freezing = False
        with store.transaction():
            meta = store.tables.meta
            store.set(META, meta._replace(frozen=(*meta.frozen, (git, copy))))
        return copy

    def _apply_pins(self, git: bytes, copy: int) -> None:
        project, data = self.config.source, self._store.data
        for pin in self._store.tables.meta.pins:
            apply_pin(pin, data.path(pin.copy), os.path.join(project, git), data.path(copy))


def xattrs_of(version: Version) -> tuple[tuple[bytes, bytes], ...]:
    if version.xattrs is not None:
        return version.xattrs
    return read_xattrs(version.source) if version.source else ()


def _absolute(root: bytes, inner: bytes) -> bytes:
    return root + b"/" + inner if inner else root


def _copy_git_directory(snapshot: Snapshot, git: bytes, store: Store) -> int:
    """Copy all but the object stores, which become empty directories. Returns the copy's id.

    A git that runs on the host takes no lock of ours, so copy again until nothing has moved.
    """
    listing = _list(snapshot, git)
    for _ in range(_FREEZE_ATTEMPTS):
        copy = store.new_id()
        store.data.claim(copy)
        _copy(snapshot, git, listing, store.data.path(copy))
        for inner in listing:
            if inner.endswith(b"objects") and frozen.is_live(inner):
                common = (b"/" + inner).rpartition(b"/")[0]
                _add_refs_packed_since(snapshot, git + common, store.data.path(copy) + common)
        copied, listing = listing, _list(snapshot, git)
        if _identities(copied) == _identities(listing):
            break
    return copy


def _list(snapshot: Snapshot, git: bytes) -> dict[bytes, Version]:
    listing, pending = {}, [git]
    while pending:
        directory = pending.pop()
        try:
            names = snapshot.names(directory)
        except PermissionError:
            continue
        for name in names.union(snapshot.published.below.get(directory, ())):
            path = directory + b"/" + name
            inner = path[len(git) + 1 :]
            # The host's git will remove its lock; a frozen one would block the session's for good.
            if not name.endswith(b".lock") and (version := _version(snapshot, path)):
                listing[inner] = version
                if version.kind is Kind.DIRECTORY and not frozen.is_live(inner):
                    pending.append(path)
    return listing


def _version(snapshot: Snapshot, path: bytes) -> Version | None:
    """A path's version, or a directory if packing refs removed one that the snapshot needs."""
    version, published = snapshot.version(path), snapshot.published
    held_a_ref = b"/refs/" in path and path in published.below and path not in published.replaced
    return version or (Version(Kind.DIRECTORY, 0o755) if held_a_ref else None)


def _add_refs_packed_since(snapshot: Snapshot, common: bytes, copy: bytes) -> None:
    """Add to a kept packed-refs the refs that were loose then, and have been packed since."""
    replaced, path = snapshot.published.replaced, common + b"/packed-refs"
    if path not in replaced:
        return
    refs = _packed_refs(snapshot, copy, b"packed-refs")
    live = _packed_refs(snapshot, *snapshot.live_place(path))
    newer = {name: value for name, value in live.items() if common + b"/" + name not in replaced}
    if newer.items() - refs.items():
        with open(copy + b"/packed-refs.new", "xb") as file:
            file.writelines(b"%s %s\n" % (value, name) for name, value in (refs | newer).items())
        os.rename(file.name, copy + b"/packed-refs")


def _packed_refs(snapshot: Snapshot, root: bytes, inner: bytes) -> dict[bytes, bytes]:
    """Without the header and the peeled tags, git does the sorting and the peeling itself."""
    try:
        fd = snapshot.host.open(root, inner)
    except OSError as error:
        if error.errno in (*ABSENT, errno.EACCES):
            return {}
        raise
    with open(fd, "rb") as file:
        return packed_refs(file.read())


def _identities(listing: dict[bytes, Version]) -> dict[bytes, object]:
    return {inner: v.kind is Kind.DIRECTORY or v.stamp for inner, v in listing.items()}


def _copy(snapshot: Snapshot, git: bytes, listing: dict[bytes, Version], top: bytes) -> None:
    os.mkdir(top, 0o700)
    for inner, version in listing.items():
        target = top + b"/" + inner
        if version.kind is Kind.DIRECTORY:
            os.mkdir(target)
            os.chmod(target, version.mode | 0o700)
        elif version.target is not None:
            os.symlink(version.target, target)
        elif version.kind is Kind.FILE:
            _copy_file(snapshot, git + b"/" + inner, target)


def _copy_file(snapshot: Snapshot, path: bytes, target: bytes) -> None:
    if (opened := snapshot.try_open(path)) is None:
        return
    source, version = opened
    with open(source, "rb", buffering=0), open(target, "xb", buffering=0) as file:
        copy_fd(source, file.fileno())
        os.fchmod(file.fileno(), version.mode & 0o777 | 0o400)
        # git compares the index's mtime with its entries' to know which it may trust.
        os.utime(file.fileno(), ns=(version.mtime_ns, version.mtime_ns))
