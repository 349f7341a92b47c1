"""One version of one path, and how to read it.

A path is bytes, relative to the project, with no leading or trailing slash; the project itself is
`b""`. A path under an outside root (a git directory that lies elsewhere) is absolute, so
`os.path.join(project, path)` finds either kind.
"""

import errno
import os
import stat
from enum import StrEnum
from typing import BinaryIO, NamedTuple


class Stale(Exception):
    """Something moved between a look and its use. Nothing was changed: look again."""


class BeingWritten(Stale):
    """A file cannot be given new content while it is open for writing."""


class Kind(StrEnum):
    FILE = "file"
    DIRECTORY = "directory"
    SYMLINK = "symlink"
    FIFO = "fifo"
    SOCKET = "socket"
    DEVICE = "device"

    @staticmethod
    def of(st_mode: int) -> "Kind":
        return _KINDS.get(stat.S_IFMT(st_mode), Kind.DEVICE)


TYPE_BITS = {
    Kind.FILE: stat.S_IFREG,
    Kind.DIRECTORY: stat.S_IFDIR,
    Kind.SYMLINK: stat.S_IFLNK,
    Kind.FIFO: stat.S_IFIFO,
    Kind.SOCKET: stat.S_IFSOCK,
    Kind.DEVICE: stat.S_IFCHR,
}
_KINDS = {bits: kind for kind, bits in TYPE_BITS.items()}


class Stamp(NamedTuple):
    """What stat says of a file's identity. No program can put a ctime back."""

    ino: int
    size: int
    mtime_ns: int
    ctime_ns: int

    @staticmethod
    def of(st: os.stat_result) -> "Stamp":
        return Stamp(st.st_ino, st.st_size, st.st_mtime_ns, st.st_ctime_ns)


class Hold(StrEnum):
    """What a reader may assume of a version's `source`."""

    LIVE = "live"  # others can write it: it holds this version only while `stamp` matches
    STABLE = "stable"  # it will not change, and others rely on that: copy it
    MOVABLE = "movable"  # stable, and nothing else needs it: a commit may hard-link it into place


class Version(NamedTuple):
    kind: Kind
    mode: int  # permission bits only
    size: int = 0
    mtime_ns: int = 0
    digest: str | None = None  # a file's blake3 in hex, None until someone has computed it
    target: bytes | None = None  # a symlink's
    source: bytes | None = None  # absolute host path of a file's bytes, None if they are lost
    hold: Hold = Hold.STABLE
    stamp: Stamp | None = None  # of `source` if live; else of the project's file it was taken from
    link: int = 0  # nonzero, and equal, on the names of one hard-linked file
    xattrs: tuple[tuple[bytes, bytes], ...] | None = None  # None: unread, so `source`'s if any

    @staticmethod
    def of(st: os.stat_result, where: bytes, target: bytes | None = None) -> "Version":
        """The live version at the host path `where`, whose lstat is `st`."""
        kind = Kind.of(st.st_mode)
        is_file = kind is Kind.FILE
        return Version(
            kind,
            stat.S_IMODE(st.st_mode),
            size=st.st_size if is_file else 0,
            mtime_ns=st.st_mtime_ns,
            target=target,
            source=where if is_file else None,
            hold=Hold.LIVE,
            stamp=Stamp.of(st),
        )


def same(a: Version | None, b: Version | None) -> bool:
    """Whether two versions agree in type, mode, attributes and content. Times do not count.

    Files with no digest to compare agree only if they are one unchanged file.
    """
    if a is None or b is None:
        return a is b
    if a.kind is not b.kind:
        return False
    if a.kind is Kind.SYMLINK:
        return a.target == b.target
    if a.mode != b.mode or (a.xattrs != b.xattrs and None not in (a.xattrs, b.xattrs)):
        return False
    if a.kind is not Kind.FILE:
        return True
    if a.digest is not None and b.digest is not None:
        return a.digest == b.digest
    return a.stamp is not None and a.stamp == b.stamp


def open_version(version: Version) -> BinaryIO:
    """Open a file version's bytes, unbuffered. Raises Stale if they are not there any more."""
    if version.source is None:
        raise Stale
    try:
        fd = os.open(version.source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO):
            raise Stale(version.source) from None
        raise
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise Stale(version.source)
    file = open(fd, "rb", buffering=0)  # noqa: SIM115
    try:
        check_unchanged(version, fd)
    except Stale:
        file.close()
        raise
    return file


def check_unchanged(version: Version, fd: int) -> None:
    """Raise Stale unless `fd` still holds the version. Call it again after reading a live one."""
    if version.hold is Hold.LIVE and Stamp.of(os.fstat(fd)) != version.stamp:
        raise Stale(version.source)


def is_directory(version: Version | None) -> bool:
    return version is not None and version.kind is Kind.DIRECTORY


def is_leaf(version: Version | None) -> bool:
    return version is not None and version.kind is not Kind.DIRECTORY


def is_file(version: Version | None) -> bool:
    return version is not None and version.kind is Kind.FILE


def is_hollow(version: Version | None) -> bool:
    """Whether this is a file whose bytes the session never copied, and the project has lost."""
    return version is not None and version.kind is Kind.FILE and version.source is None
