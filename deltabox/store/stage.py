"""The stage: where a commit's new files wait, on the project's filesystem, to be renamed in.

`stage/ID/` in the state belongs to one commit, which holds a flock on it. It has the staged files
if the state is on the project's mount; otherwise they go to `.deltabox-stage-ID/` in the project.
Whatever a commit puts in the project for its own use is first noted in `stage/ID/litter`, so that
it can be cleared away after a crash.
"""

import errno
import fcntl
import os
from contextlib import closing, suppress
from typing import Self

from deltabox.faults import point
from deltabox.state.files import names_in
from deltabox.state.layout import ProjectPaths
from deltabox.store.log import Log
from deltabox.store.tree import Tree
from deltabox_fs.content import copy_to, copy_xattrs, digest_fd, digested, with_xattrs
from deltabox_fs.damage import damaged
from deltabox_fs.paths import STAGE_PREFIX
from deltabox_fs.syscalls import same_mount
from deltabox_fs.version import Hold, Kind, Stale, Version, check_unchanged, open_version
from deltabox_fs.walker import DIRECTORY, FILE

_CANNOT_LINK = {errno.EXDEV, errno.EPERM, errno.EMLINK, errno.EOPNOTSUPP, errno.ENOTSUP}


class Staging:
    """One commit's stage, as a context manager. Leaving it removes what was staged or displaced."""

    def __init__(self, project: ProjectPaths) -> None:
        self.project = project
        self.id = os.urandom(8).hex()
        self._own = os.fsencode(project.file("stage", self.id))
        self._areas: dict[bytes, int] = {}
        self._main: bytes | None = None
        self._count = 0
        self._unused: set[bytes] = set()
        self._links: dict[tuple[int, str | None], Version] = {}

    def __enter__(self) -> Self:
        while True:
            point("stage.create")
            os.makedirs(self._own, 0o700)
            with suppress(FileNotFoundError):
                fd = os.open(self._own, DIRECTORY)
                fcntl.flock(fd, fcntl.LOCK_EX)
                if os.path.exists(self._own):  # else it was taken for abandoned before the lock
                    self._areas[self._own] = fd
                    return self
                os.close(fd)

    def __exit__(self, *_: object) -> None:
        try:
            # If even the roll-back failed, recovery will need what is here.
            intent = Log(self.project).intent()
            if not intent or intent[0].transaction != self.id:
                with suppress(OSError):  # the next command tries again
                    point("stage.clear")
                    clear(self.project, self.id)
        finally:
            fcntl.flock(self._areas[self._own], fcntl.LOCK_UN)
            for fd in self._areas.values():
                os.close(fd)

    def add(self, version: Version) -> Version:
        """Digest and stage a version, and return the staged one. Stale if its bytes have moved."""
        if version.kind is not Kind.FILE:
            return version
        staged = self._stage(version, self._main_area())
        assert staged.source is not None
        self._unused.add(staged.source)
        return staged

    def held(self, version: Version) -> Version:
        """The version as it is staged, which it is now if it was not."""
        return version if version.source in self._unused else self.add(version)

    def add_bytes(self, data: bytes, mode: int = 0o644) -> Version:
        """Stage a new file with this content."""
        slot = self.new_slot(self._main_area())
        point("stage.file")
        with open(os.open(slot, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b") as file:
            file.write(data)
            file.flush()
            digest, st = digest_fd(file.fileno()), os.fstat(file.fileno())
        self._unused.add(slot)
        return Version(Kind.FILE, mode, len(data), st.st_mtime_ns, digest, source=slot)

    def take(self, version: Version, area: bytes) -> tuple[bytes, Version]:
        """A slot in `area` that holds `version` for one step, staging it now if need be."""
        if version.kind is Kind.FILE:
            slot = version.source
            if slot not in self._unused or os.path.dirname(slot) != area:
                version = self._stage(version, area)
            assert version.source is not None
            self._unused.discard(version.source)
            return version.source, version
        slot = self.new_slot(area)
        point("stage.special")
        if version.target is not None:
            os.symlink(version.target, slot)
        elif version.kind is Kind.FIFO:
            os.mkfifo(slot, 0o600)
        else:
            raise ValueError(f"a {version.kind} cannot be published")
        return slot, version

    def new_slot(self, area: bytes) -> bytes:
        self._count += 1
        return b"%s/%d" % (area, self._count)

    def area_for(self, tree: Tree, directory: bytes) -> bytes:
        """A staging directory from which a rename reaches this existing directory."""
        for area, fd in self._areas.items():
            if same_mount(fd, tree.directory(directory)):
                return area
        # No step removes the project, an outside root or a mount point, so the area goes there.
        here = os.dup(tree.directory(directory))
        try:
            while directory.strip(b"/") and not _is_git_directory(tree, directory):
                above = os.path.dirname(directory)
                if not same_mount(here, tree.directory(above)):
                    break
                directory = above
        finally:
            os.close(here)
        name = STAGE_PREFIX + self.id.encode()
        self.note_litter(os.path.join(directory, name))
        point("stage.area")
        os.mkdir(name, 0o700, dir_fd=tree.directory(directory))
        area = os.path.join(tree.root, directory, name)
        self._areas[area] = os.open(name, DIRECTORY, dir_fd=tree.directory(directory))
        return area

    def note_litter(self, path: bytes) -> None:
        """Note a staging directory, or a lock file that will hold this staging's id."""
        point("stage.note")
        with open(self._own + b"/litter", "ab") as litter:
            litter.write(path + b"\0")

    def sync(self) -> None:
        with suppress(FileNotFoundError):
            sync_path(self._own + b"/litter")
        for area, fd in self._areas.items():
            os.fsync(fd)
            sync_path(os.path.dirname(area))

    def _main_area(self) -> bytes:
        if self._main is None:
            with closing(Tree(self.project.root)) as tree:
                self._main = self.area_for(tree, b"")
        return self._main

    def _stage(self, version: Version, area: bytes) -> Version:
        slot = self.new_slot(area)
        point("stage.file")
        group = (version.link, version.digest)
        twin = self._links.get(group) if version.link else None
        # A session's file is linked only if it stays readable should the commit be rolled back.
        movable = version.hold is Hold.MOVABLE and version.mode & 0o400 and not version.xattrs
        if twin and try_link(twin.source, slot):
            digest, size = twin.digest, twin.size
        elif movable and try_link(version.source, slot):
            digest, size = digested(version._replace(source=slot)).digest, version.size
        else:
            digest, size = copy_version(version, slot)
        staged = version._replace(
            source=slot, digest=digest, size=size, hold=Hold.STABLE, stamp=None
        )
        if version.xattrs != ():
            staged = with_xattrs(staged._replace(xattrs=None))
        if version.xattrs and staged.xattrs == ():
            why = "the project's filesystem takes no extended attributes; remove the session's"
            raise OSError(errno.ENOTSUP, why, os.fsdecode(version.xattrs[0][0]))
        if version.link:
            self._links[group] = staged
        return staged


def copy_version(version: Version, to: bytes) -> tuple[str, int]:
    """Copy a file version to a new path. Returns the digest and size of what was written."""
    with open_version(version) as source:
        fd = copy_to(source.fileno(), to)
        try:
            copy_xattrs(source.fileno(), fd, version.xattrs)
            check_unchanged(version, source.fileno())
            digest = digest_fd(fd)
            if version.digest not in (None, digest):
                if version.hold is Hold.LIVE:
                    raise Stale(version.source)
                raise damaged(version.source or b"", "it does not match its digest")
            return digest, os.fstat(fd).st_size
        finally:
            os.close(fd)


def try_link(source: bytes | None, to: bytes, directory: int | None = None) -> bool:
    """Hard-link `source`, or return False where the filesystem will not."""
    try:
        os.link(source or b"", to, src_dir_fd=directory, follow_symlinks=False)
    except FileNotFoundError:
        raise Stale(source) from None
    except OSError as error:
        if error.errno not in _CANNOT_LINK:
            raise
        return False
    return True


def sync_path(path: str | bytes) -> None:
    fd = os.open(path, FILE)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def _is_git_directory(tree: Tree, path: bytes) -> bool:
    return path.startswith(b"/") and all(tree.lstat(path + n) for n in (b"/HEAD", b"/objects"))


def in_use(project: ProjectPaths, staging_id: str) -> bool:
    """Whether a live process owns this staging."""
    try:
        fd = os.open(project.file("stage", staging_id), DIRECTORY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


def abandoned(project: ProjectPaths) -> list[str]:
    return [name for name in names_in(project.file("stage")) if not in_use(project, name)]


def clear_abandoned(project: ProjectPaths) -> None:
    """Remove what dead commits staged. Call it under the publish lock, after any roll-back."""
    for name in abandoned(project):
        with suppress(FileNotFoundError, BlockingIOError):
            fd = os.open(project.file("stage", name), DIRECTORY)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                clear(project, name)
            finally:
                os.close(fd)


def clear(project: ProjectPaths, staging_id: str) -> None:
    clear_litter(project, staging_id)
    remove_flat(os.fsencode(project.file("stage", staging_id)))


def clear_litter(project: ProjectPaths, staging_id: str, *, locks_only: bool = False) -> None:
    try:
        with open(project.file("stage", staging_id, "litter"), "rb") as litter:
            paths = litter.read().split(b"\0")[:-1]
    except FileNotFoundError:
        return
    mark = staging_id.encode()
    with closing(Tree(project.root)) as tree:
        for path in paths:
            with suppress(FileNotFoundError):
                directory, name = tree.parent(path)
                if name != STAGE_PREFIX + mark:
                    _unlock(directory, name, mark)
                elif not locks_only:
                    remove_flat(name, directory)


def _unlock(directory: int, name: bytes, mark: bytes) -> None:
    fd = os.open(name, FILE, dir_fd=directory)
    try:
        if os.read(fd, len(mark) + 1) == mark:  # any other lock is git's own
            os.unlink(name, dir_fd=directory)
    finally:
        os.close(fd)


def remove_flat(name: bytes, directory: int | None = None) -> None:
    """Remove a directory that holds no directories."""
    fd = os.open(name, DIRECTORY, dir_fd=directory)
    try:
        for entry in os.listdir(fd):
            os.unlink(entry, dir_fd=fd)
    finally:
        os.close(fd)
    os.rmdir(name, dir_fd=directory)
