"""A view's store: the bytes of bases, so that they outlive an outside edit, and of checkpoints.

A version is filed under its stamp, as a file or in a pack. A packed one becomes a file when someone
needs to read it. `checksums` has a line for each file that was made here: its name, size and CRC.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from deltabox_fs.clone.files import copy_file
from deltabox_fs.clone.listing import Entry
from deltabox_fs.clone.packs import SMALL_BYTES, Packs, has_xattrs
from deltabox_fs.damage import MAX_CHECKSUMMED_BYTES, checksum, damaged
from deltabox_fs.frozen import git_directory

# Nobody merges what is in these.
_GENERATED = frozenset((b"node_modules", b"site-packages", b"target", b"__pycache__"))


def worth_keeping(path: bytes, outside_roots: tuple[bytes, ...]) -> bool:
    """Whether a small file at or in `path` is likely enough to be merged one day."""
    return _GENERATED.isdisjoint(path.split(b"/")) and not git_directory(path, outside_roots)


def _summary(file: bytes) -> bytes:
    size = os.path.getsize(file)
    return b"%d:%x" % (size, checksum(file) if size <= MAX_CHECKSUMMED_BYTES else 0)


class Store:
    def __init__(self, directory: bytes) -> None:
        self.directory = directory + b"/store"
        self.packs = Packs(directory + b"/packs")
        self._checksums_file = directory + b"/checksums"
        self._checksums: dict[bytes, bytes] | None = None

    def expire(self) -> None:
        """Forget what was read, as another process may have added or removed versions."""
        self.packs.expire()
        self._checksums = None

    def create(self) -> None:
        os.mkdir(self.directory, 0o700)
        os.mkdir(self.packs.directory, 0o700)

    def _file(self, entry: Entry) -> bytes:
        return b"%s/%x.%x.%x.%x" % (self.directory, *entry.stamp)

    def holds(self, entry: Entry) -> bool:
        return bool(os.access(self._file(entry), os.F_OK) or self.packs.locate(entry))

    def loose(self, entry: Entry) -> bytes | None:
        """The file that holds a version, if it has one already."""
        file = self._file(entry)
        if not os.access(file, os.F_OK):
            return None
        if not self._is_sound(file):
            raise damaged(file, "it fails its checksum")
        return file

    def find(self, entry: Entry) -> bytes | None:
        """The file that holds a version, unpacked if need be."""
        if (file := self.loose(entry)) or (packed := self.packs.locate(entry)) is None:
            return file
        data = self.packs.read(*packed, entry.size)
        with open(fresh := self._fresh(), "xb") as new:
            new.write(data)
        self._add(fresh, entry)
        return self._file(entry)

    def keep(self, entry: Entry, source: int) -> bytes:
        fresh = self._fresh()
        try:
            copy_file(source, None, fresh, 0o600, entry.mtime_ns)
            self._add(fresh, entry)
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(fresh)
            raise
        return self._file(entry)

    def keep_among_many(self, entry: Entry, source: int, *, needed: bool) -> None:
        """Pack a version if it fits. One that is `needed` is kept whole, whatever that costs."""
        packed = not (marked := has_xattrs(source)) and self.packs.writer().add(entry, source)
        if not packed and (needed or (marked and entry.size <= SMALL_BYTES)):
            self.keep(entry, source)

    def alias(self, entry: Entry, equal: Entry) -> None:
        """File `entry` under the bytes of `equal`, if those are a file here."""
        with suppress(OSError):
            os.link(self._file(equal), self._file(entry))

    def drop(self, entry: Entry) -> None:
        self.packs.forget(entry)
        with suppress(FileNotFoundError):
            os.unlink(self._file(entry))

    def sweep(self, needed: Iterable[Entry]) -> None:
        entries = list(needed)
        files = set(map(self._file, entries))
        for found in os.scandir(self.directory):
            if found.path not in files:
                os.unlink(found.path)
        with suppress(OSError):  # on a full disk the long list serves just as well
            names = set(map(os.path.basename, files))
            self._save_checksums(self._checksums_file, names)
        self.packs.sweep({entry.stamp for entry in entries})

    def drop_damaged(self) -> int:
        """Remove the versions that fail their checksums. Returns how many files held any."""
        files = [found.path for found in os.scandir(self.directory)]
        unsound = [file for file in files if not self._is_sound(file)]
        for file in unsound:
            os.unlink(file)
        return len(unsound) + self.packs.drop_damaged()

    def share_with(self, other: "Store") -> None:
        """Hard-link everything into a fork's store. Nothing here is ever rewritten."""
        self._save_checksums(other._checksums_file, set(os.listdir(self.directory)))
        pairs = (self.directory, other.directory), (self.packs.directory, other.packs.directory)
        for ours, theirs in pairs:
            for found in os.scandir(ours):
                try:
                    os.link(found.path, theirs + b"/" + found.name)
                except OSError:
                    with open(found.path, "rb") as file:
                        copy_file(file.fileno(), None, theirs + b"/" + found.name, 0o600, 0)

    def _add(self, fresh: bytes, entry: Entry) -> None:
        file = self._file(entry)
        name, summary = os.path.basename(file), _summary(fresh)
        with open(self._checksums_file, "ab") as lines:  # a line that was torn is left behind
            lines.write(b"\n%s %s;" % (name, summary))
        self._known()[name] = summary
        os.rename(fresh, file)

    def _known(self) -> dict[bytes, bytes]:
        if self._checksums is None:
            self._checksums = {}
            with suppress(FileNotFoundError), open(self._checksums_file, "rb") as file:
                self._checksums.update(re.findall(rb"\n(\S+) (\S+);", file.read()))
        return self._checksums

    def _is_sound(self, file: bytes) -> bool:
        known = self._known().get(os.path.basename(file))
        return known is None or known == _summary(file)

    def _save_checksums(self, file: bytes, names: set[bytes]) -> None:
        with open(file + b".new", "wb") as new:
            new.writelines(b"\n%s %s;" % row for row in self._known().items() if row[0] in names)
        os.rename(new.name, file)

    def _fresh(self) -> bytes:
        return b"%s/new-%s" % (self.directory, os.urandom(8).hex().encode())
