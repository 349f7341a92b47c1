"""An upload: a directory or an archive, checked as a flat list of entries, then put in a session.

No name from an archive is ever used as a path on the host: its files are stored by number.
"""

import lzma
import os
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from deltabox.changes.workspace import Workspace
from deltabox.errors import DeltaboxError, NotFoundError, UsageError
from deltabox.policy.model import session_policy
from deltabox.policy.rules import PathRules
from deltabox.sdk.handle import MAX_NAME_BYTES, MAX_PATH_BYTES, AnyPath
from deltabox.sdk.results import UploadResult, fingerprint
from deltabox.sdk.symlinks import Look, Spellings, locate, require_writable
from deltabox.sdk.temp_files import TempFiles, pieces
from deltabox.text import format_size
from deltabox_fs.content import digested
from deltabox_fs.git.directories import git_root, inside_roots, is_dot_git
from deltabox_fs.paths import above_all, ancestors, enclosing, join
from deltabox_fs.version import Kind, Version, is_directory, open_version
from deltabox_fs.view import Put

MAX_ENTRIES = 200_000
_MAX_HEADER_BYTES = 1 << 20
_EXTENDED_HEADERS = b"LKxXg"
_SNIFFED_BYTES = 64 * 1024
_ZIP_UTF8_FLAG = 0x800
_ZIP_FROM_DOS = 0
_UNREADABLE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,  # an encrypted zip, or one of an unknown kind
    UnicodeError,
)


def unpack(
    source: AnyPath | IO[bytes], incoming: TempFiles, max_bytes: int
) -> dict[bytes, Version]:
    if not max_bytes >= 0:
        raise UsageError(f"max_bytes cannot be {max_bytes}", "Give the most bytes to unpack.")
    entries = _Entries(incoming, max_bytes)
    if not isinstance(source, str | os.PathLike):
        entries.add_archive(source)
    elif os.path.isdir(source):
        entries.add_directory(os.fsencode(os.path.realpath(source)))
    elif os.path.isfile(source):
        with open(source, "rb") as file:
            entries.add_archive(file)
    else:
        raise NotFoundError(f"{os.fspath(source)} is not a directory or a file", "Check the path.")
    return entries.found


def _refusal(name: bytes, why: str) -> DeltaboxError:
    return UsageError(
        f"the upload was refused: {os.fsdecode(name[:300])} {why}", "Nothing was written."
    )


class _Entries:
    """The entries of a directory or an archive, by path, each checked as it is added."""

    def __init__(self, incoming: TempFiles, max_bytes: int) -> None:
        self.found: dict[bytes, Version] = {}
        self._incoming = incoming
        self._max_bytes = max_bytes
        self._count = self._size = 0

    def add_directory(self, top: bytes) -> None:
        unvisited = [b""]
        while unvisited:
            directory = unvisited.pop()
            with os.scandir(os.path.join(top, directory)) as listing:
                for entry in listing:
                    target = os.readlink(entry.path) if entry.is_symlink() else None
                    version = Version.of(entry.stat(follow_symlinks=False), entry.path, target)
                    path = self._admit(join(directory, entry.name), version.size)
                    self._keep(path, version)
                    if version.kind is Kind.DIRECTORY and not is_dot_git(entry.name):
                        unvisited.append(path)

    def add_archive(self, file: IO[bytes]) -> None:
        try:
            if file.seekable() and _is_zip(file):
                self._add_zip(file)
            else:
                self._add_tar(file)
        except _UNREADABLE as error:
            raise UsageError(
                f"the upload is not a whole tar or zip archive ({error})",
                "Nothing was written. A zip archive must come from a file that can seek.",
            ) from None

    def _add_tar(self, file: IO[bytes]) -> None:
        with tarfile.open(fileobj=file, mode="r|*", tarinfo=_StrictHeader) as archive:
            for member in archive:
                path = self._admit(os.fsencode(member.name), member.size)
                if member.isreg():
                    content = archive.extractfile(member)
                    assert content is not None
                    version = self._incoming.add(pieces(content), member.mode)
                elif member.isdir():
                    version = Version(Kind.DIRECTORY, member.mode)
                elif member.issym():
                    version = Version(Kind.SYMLINK, 0o777, target=os.fsencode(member.linkname))
                elif member.islnk():
                    version = self._linked(path, os.fsencode(member.linkname))
                else:
                    version = Version(Kind.FIFO if member.isfifo() else Kind.DEVICE, 0)
                self._keep(path, version)

    def _add_zip(self, file: IO[bytes]) -> None:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                path = self._admit(name := _zip_name(member), member.file_size)
                mode = member.external_attr >> 16
                kind = Kind.of(mode) if stat.S_IFMT(mode) else Kind.FILE
                if name.endswith(b"/"):
                    version = Version(Kind.DIRECTORY, stat.S_IMODE(mode) or 0o755)
                elif kind is Kind.FILE:
                    with archive.open(member) as content:  # it stops at the stated size
                        version = self._incoming.add(pieces(content), stat.S_IMODE(mode) or 0o644)
                elif kind is Kind.SYMLINK:
                    with archive.open(member) as content:
                        version = Version(kind, 0o777, target=content.read(MAX_PATH_BYTES + 1))
                else:
                    version = Version(kind, stat.S_IMODE(mode))
                self._keep(path, version)

    def _linked(self, path: bytes, other: bytes) -> Version:
        version = self.found.get(os.path.normpath(other))
        if version is None or version.kind is not Kind.FILE:
            raise _refusal(path, "is a hard link to something that is not a file of the archive")
        self._admit(path, version.size)
        return version

    def _admit(self, name: bytes, size: int) -> bytes:
        """Check a name and the limits, before any of the entry's bytes are read."""
        parts = [part for part in name.split(b"/") if part not in (b"", b".")]
        self._count, self._size = self._count + 1, self._size + size
        if name.startswith(b"/"):
            raise _refusal(name, "is an absolute path")
        if b".." in parts:
            raise _refusal(name, "has '..' in it")
        too_long = len(name) > MAX_PATH_BYTES or any(len(part) > MAX_NAME_BYTES for part in parts)
        if too_long or b"\0" in name or size < 0:
            raise _refusal(name, "is not a possible file")
        if self._count > MAX_ENTRIES:
            raise _refusal(name, f"takes it past {MAX_ENTRIES:,} entries")
        if self._size > self._max_bytes:
            raise _refusal(name, f"takes it past {format_size(self._max_bytes)}")
        return b"/".join(parts)

    def _keep(self, path: bytes, version: Version) -> None:
        if version.kind not in (Kind.FILE, Kind.DIRECTORY, Kind.SYMLINK):
            raise _refusal(path, f"is a {version.kind}")
        target = version.target
        if target is not None and (not 0 < len(target) <= MAX_PATH_BYTES or b"\0" in target):
            raise _refusal(path, "is not a possible symlink")
        if not path and version.kind is not Kind.DIRECTORY:
            raise _refusal(b"an entry", "has no name")
        if path:
            # As after `cp`: the time is now's, so that make rebuilds, and no set-id bit survives.
            mode = version.mode & 0o777 | (0o700 if version.kind is Kind.DIRECTORY else 0o400)
            self.found[path] = version._replace(mode=mode, mtime_ns=time.time_ns(), xattrs=())


class _StrictHeader(tarfile.TarInfo):
    """A tar header that refuses what tarfile would let through, by its documented members alone."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_StrictHeader":
        """Read a header. tarfile takes a damaged one for the end, and gives half an archive."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            try:  # a block of zeros is the true end, and its error has no public name
                cls.frombuf(bytes(512), "ascii", "strict")
            except tarfile.HeaderError as end:
                if type(error) is type(end):
                    raise error from None
            raise tarfile.ReadError(str(error)) from None

    @property
    def size(self) -> int:
        """The size, if it is safe to act on: tarfile reads an extended header into memory whole."""
        if self.type in _EXTENDED_HEADERS and self._stated_size > _MAX_HEADER_BYTES:
            raise tarfile.ReadError(f"a header is over {format_size(_MAX_HEADER_BYTES)}")
        return self._stated_size

    @size.setter
    def size(self, size: int) -> None:
        self._stated_size = size


def _zip_name(member: zipfile.ZipInfo) -> bytes:
    """A member's name. Info-ZIP and macOS omit the UTF-8 flag; PowerShell writes `dir\\file`."""
    name = member.orig_filename
    if not member.flag_bits & _ZIP_UTF8_FLAG:
        with suppress(UnicodeError):  # else it is the format's own code page
            name = name.encode("cp437").decode()
    return (name.replace("\\", "/") if member.create_system == _ZIP_FROM_DOS else name).encode()


def _is_zip(file: IO[bytes]) -> bool:
    position, start = file.tell(), file.read(4)
    file.seek(position)
    return start in (b"PK\3\4", b"PK\5\6")


def place(
    workspace: Workspace,
    top: bytes,
    entries: dict[bytes, Version],
    on_replace: Callable[[dict[str, str | None]], None] | None = None,
) -> UploadResult:
    """Write the entries in one update, below `top`: a path in the session, with no symlink.

    `on_replace` first gets the digest of each file that would be replaced, and may raise.
    """
    rules = PathRules(session_policy(workspace.paths), workspace.project)
    inside = inside_roots(workspace.source)
    left_out: dict[bytes, None] = {}
    wanted: dict[bytes, Version] = {}
    spelled = Spellings(workspace)
    for given, version in sorted(entries.items()):
        path = spelled(join(top, given))
        name = path[len(top) :].lstrip(b"/")
        if name in wanted and not (is_directory(version) and is_directory(wanted[name])):
            raise _refusal(given, "differs from another only in case, which this disk ignores")
        if repository := git_root(path) or enclosing(path, inside):
            left_out[repository] = None
        elif _is_withheld(rules, path, version):
            left_out[path] = None
        else:
            wanted[name] = version

    def there(name: bytes) -> Version | None:
        return workspace.view.look(join(top, name) if name else top)

    _check_directories(wanted, there, top)
    puts, replaced = [], {}
    for name, version in wanted.items():
        old = there(name)
        if is_directory(old) and is_directory(version):
            continue
        if old is not None and Kind.DIRECTORY in (old.kind, version.kind):
            raise _refusal(name, f"is a {version.kind}, and the session has a {old.kind} there")
        if version.target is not None:
            try:
                locate(lambda each: wanted.get(each) or there(each), None, name)
            except DeltaboxError:
                raise _refusal(name, "is a link that leads out of the upload, or nowhere") from None
        require_writable(workspace, join(top, name), is_directory(version))
        puts.append(Put(join(top, name), version))
        if old and on_replace:
            replaced[os.fsdecode(join(top, name))] = fingerprint(digested(old))
    if on_replace:
        on_replace(replaced)
    workspace.view.update(puts)
    written = (put.path for put in puts if not is_directory(put.version))
    return UploadResult(tuple(map(os.fsdecode, written)), tuple(map(os.fsdecode, left_out)))


def _check_directories(wanted: dict[bytes, Version], there: Look, top: bytes) -> None:
    """Refuse to write through a symlink, or below a file."""
    for directory in sorted({b"", *above_all(wanted)}):
        found = wanted.get(directory) or there(directory)
        if found is not None and not is_directory(found):
            raise _refusal(
                directory or top, f"is a {found.kind}, and the upload has paths below it"
            )


def _is_withheld(rules: PathRules, path: bytes, version: Version) -> bool:
    if rules.denied(path, is_directory(version)) or any(
        rules.denied(above, True) for above in ancestors(path)
    ):
        return True
    if version.kind is not Kind.FILE or not rules.looks_secret(path):
        return False
    with open_version(version) as file:
        return rules.looks_secret(path, file.read(_SNIFFED_BYTES))
