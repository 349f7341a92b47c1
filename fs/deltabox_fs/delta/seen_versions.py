"""Which versions of the project's files the session has seen, in the view's `sightings` file.

A record is a number, a space, a path and a NUL. The number is the ctime of a file that was read,
0 for a version that the session published or merged, or minus the time at which a tracked path was
found missing. `native/fastpath/data.c` makes such records too.
"""

import os
from contextlib import suppress

from deltabox_fs.content import copy_to

_COMPACT_FROM_BYTES = 8 << 20


def create(directory: bytes) -> None:
    os.close(os.open(_path(directory), os.O_WRONLY | os.O_CREAT, 0o600))


class SeenVersions:
    """Appends to that file, and reads it only once an outside edit raises a question."""

    def __init__(self, directory: bytes) -> None:
        self._path = _path(directory)
        self._unsaved = bytearray()
        self._known: dict[bytes, set[int]] | None = None
        self._last = b""

    def note(self, path: bytes, number: int) -> None:
        record = b"%d %s\0" % (number, path)
        if record != self._last:  # a large file is read in many pieces
            self._last = record
            self.extend(record)

    def extend(self, records: bytes) -> None:
        self._unsaved += records
        if self._known is not None:
            _parse(records, self._known)

    def is_only_version(self, path: bytes, ctime_ns: int, *, empty: bool) -> bool:
        """Whether the session has read this version, which for an empty file takes no request."""
        versions = {number for number in self._load().get(path, ()) if number >= 0}
        # A session of format 1 has no record of what it read before.
        return (versions == {ctime_ns} or (empty and not versions)) and os.path.exists(self._path)

    def saw_other_version(self, path: bytes, ctime_ns: int) -> bool:
        return any(0 <= number != ctime_ns for number in self._load().get(path, ()))

    def last_missed(self, path: bytes) -> int:
        """When the path was last found missing; 0 if never."""
        return max(0, -min(self._load().get(path, (0,))))

    def save(self) -> None:
        """Append the new records. On a full disk they wait in memory."""
        if self._unsaved:
            with suppress(OSError):
                with open(os.open(self._path, os.O_WRONLY | os.O_APPEND), "wb", 0) as file:
                    del self._unsaved[: file.write(self._unsaved)]
                    size = file.tell()
                if size > _COMPACT_FROM_BYTES and self._known is None:
                    self._compact()

    def fork(self, directory: bytes) -> None:
        self.save()
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            os.close(copy_to(file.fileno(), _path(directory)))

    def _compact(self) -> None:
        """Drop the repeats, which come of each helper reading the same files again."""
        with open(self._path + b".new", "wb") as file:
            for path, numbers in self._load().items():
                file.writelines(b"%d %s\0" % (number, path) for number in numbers)
        os.rename(file.name, self._path)

    def _load(self) -> dict[bytes, set[int]]:
        if self._known is None:
            saved, self._known = b"", {}
            with suppress(FileNotFoundError), open(self._path, "rb") as file:
                saved = file.read()
            _parse(saved + self._unsaved, self._known)
        return self._known


def _parse(records: bytes, into: dict[bytes, set[int]]) -> None:
    for record in records.split(b"\0")[:-1]:
        number, _, path = record.partition(b" ")
        with suppress(ValueError):  # torn by a power cut
            into.setdefault(path, {int(number)}).add(int(number))


def _path(directory: bytes) -> bytes:
    return directory + b"/sightings"
