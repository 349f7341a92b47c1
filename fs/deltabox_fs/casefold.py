"""Which names a disk treats as one. Finding out writes nothing.

APFS ignores Unicode normalisation always, and case by default. NTFS, FAT and SMB ignore case.
ext4, f2fs and tmpfs ignore both, in the directories that have the casefold flag.
"""

import fcntl
import os
import re
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from unicodedata import normalize

from deltabox_fs.walker import exists

# HFS+ also skips these when it compares names.
_IGNORED = dict.fromkeys(
    [*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF]
)
_PC_CASE_SENSITIVE = 11
_FS_IOC_GETFLAGS = 0x80006601 | struct.calcsize("l") << 16
_FS_CASEFOLD_FL = 0x40000000
_WINDOWS_ALIAS = re.compile(rb"~\d|[. ](/|\Z)")
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY


class Folding(NamedTuple):
    """What a directory ignores when it compares names. False if it ignores nothing."""

    case: bool = False
    normalisation: bool = False

    def __bool__(self) -> bool:
        return self.case or self.normalisation

    def key(self, path: bytes) -> bytes:
        """One spelling for all the names, or paths, that lead to the same entry."""
        if path.isascii() or not self:
            return path.lower() if self.case else path
        text = path.decode(errors="surrogateescape")
        if not self.normalisation:  # such disks map letter by letter: `ß` is not `ss`
            text = "".join(up.lower() if len(up := c.upper()) == 1 else c for c in text)
        elif self.case:
            text = normalize("NFD", normalize("NFD", text.translate(_IGNORED)).casefold())
        else:
            text = normalize("NFD", text)
        return text.encode(errors="surrogateescape")


def fold(path: bytes) -> bytes:
    """One spelling for all the names that any disk may take for the same entry.

    Match protected names against this: `.GIT` is `.git` on a Mac.
    """
    return path.lower() if path.isascii() else Folding(True, True).key(path)


def is_plain(path: bytes) -> bool:
    """Whether every disk takes the path either as it is, or as it is in lower case."""
    return path.isascii() and not _may_be_alias(path)


def _may_be_alias(path: bytes) -> bool:
    marked = b"~" in path or b"./" in path or b" /" in path or path.endswith((b".", b" "))
    return marked and _WINDOWS_ALIAS.search(path) is not None


def folding_of(path: str | bytes, dir_fd: int | None = None) -> Folding:
    """How the directory at `path` compares names. One made in it will do the same.

    Where the kernel does not say, an entry is looked up under another spelling. With no entry
    that has one, here or further up the same disk, names count as distinct.
    """
    fd = os.open(path, _DIRECTORY, dir_fd=dir_fd)
    try:
        if sys.platform == "darwin":
            return Folding(os.fpathconf(fd, _PC_CASE_SENSITIVE) == 0, True)
        if _has_casefold_flag(fd):
            return Folding(True, True)
        if not _ignores_case(fd):
            return Folding()
        return Folding(True, bool(_finds_respelled(fd, _renormalised)))
    finally:
        os.close(fd)


def listed_path(root: bytes, path: bytes) -> bytes:
    """`path`, below `root`, with each name that only Windows' disks would find made the listed one.

    Those are short names such as `SECRET~1`, and names with dots or spaces at the end.
    """
    if not _may_be_alias(path):
        return path
    names = path.split(b"/")
    for depth, name in enumerate(names):
        directory = os.path.join(root, *names[:depth])
        with suppress(OSError):
            if _WINDOWS_ALIAS.search(name):
                inode = os.lstat(os.path.join(directory, name)).st_ino
                if name not in (listed := os.listdir(directory)):
                    found = (n for n in listed if os.lstat(directory + b"/" + n).st_ino == inode)
                    names[depth] = next(found, name)
    return b"/".join(names)


def _has_casefold_flag(fd: int) -> bool:
    try:
        flags = fcntl.ioctl(fd, _FS_IOC_GETFLAGS, bytes(8))
    except OSError:
        return False
    return bool(struct.unpack_from("I", flags)[0] & _FS_CASEFOLD_FL)


def _ignores_case(fd: int) -> bool:
    if (found := _finds_respelled(fd, bytes.swapcase)) is not None:
        return found
    with suppress(PermissionError):
        above = os.open(b"..", _DIRECTORY, dir_fd=fd)
        try:
            here, there = os.fstat(fd), os.fstat(above)
            is_inside = here.st_dev == there.st_dev and here.st_ino != there.st_ino
            return is_inside and not _has_casefold_flag(above) and _ignores_case(above)
        finally:
            os.close(above)
    return False


def _finds_respelled(fd: int, respell: Callable[[bytes], bytes]) -> bool | None:
    """Whether an entry answers to a name that is not listed. None if no entry can tell."""
    with os.scandir(fd) as entries:
        names = (os.fsencode(entry.name) for entry in entries)
        for name in (name for name in names if respell(name) != name):
            if exists(respell(name), fd):
                break
            if exists(name, fd):  # else it was removed just now
                return False
        else:
            return None
    return not {name, respell(name)} <= set(map(os.fsencode, os.listdir(fd)))


def _renormalised(name: bytes) -> bytes:
    text = name.decode(errors="surrogateescape")
    other = normalize("NFC" if normalize("NFD", text) == text else "NFD", text)
    return other.encode(errors="surrogateescape")
