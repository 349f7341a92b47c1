"""The stat index: for each path, its base, and what the tree's copy of that base looks like."""

import os
import zlib
from typing import Any

from deltabox_fs.clone.listing import Entry, Listing, is_directory
from deltabox_fs.damage import damaged
from deltabox_fs.encoding import decode, encode

# In `seen`, for a path that differs from its base whatever stat says. No real entry equals it.
DIFFERS = Entry(0)
_MAGIC = b"deltabox index 2\n"


class Index:
    """Two listings of the same paths, `origin` and `seen`. A change is a departure from `seen`."""

    def __init__(
        self,
        baseline: int,
        origin: Listing,
        seen: Listing,
        digests: dict[bytes, str] | None = None,
        left_out: tuple[bytes, ...] = (),
    ) -> None:
        self.baseline = baseline
        self.origin = origin  # each base, as stat showed it in the source
        self.seen = seen
        self.digests = digests or {}  # of the bases whose digest is known
        self.left_out = left_out  # in the tree, but none of the session's business

    def copy(self) -> "Index":
        origin, seen = self.origin.copy(), self.seen.copy()
        return Index(self.baseline, origin, seen, dict(self.digests), self.left_out)

    def rebase(
        self, path: bytes, base: Entry | None, seen: Entry | None, digest: str | None = None
    ) -> None:
        """Give a path its base. `seen` is the tree's entry if that holds the base, else None."""
        self.origin.set(path, base)
        self.seen.set(path, base if base is None or is_directory(base) else seen or DIFFERS)
        if digest is None:
            self.digests.pop(path, None)
        else:
            self.digests[path] = digest

    def save(self, file: bytes) -> None:
        origin, seen = self.origin.packed(), self.seen.packed()
        save(file, (self.baseline, origin, seen, self.digests, self.left_out))

    @staticmethod
    def fingerprint(file: bytes) -> bytes:
        """A value that differs whenever the saved index does."""
        try:
            with open(file, "rb", buffering=0) as saved:
                ctime_ns = os.fstat(saved.fileno()).st_ctime_ns
                return b"%d %s" % (ctime_ns, saved.read(len(_MAGIC) + 4))
        except FileNotFoundError:
            raise damaged(file, "it is missing") from None

    @staticmethod
    def load(file: bytes) -> "Index":
        baseline, origin, seen, digests, left_out = load(file)
        return Index(baseline, Listing(origin), Listing(seen), digests, left_out)


def image(value: Any) -> bytes:
    data = encode(value)
    return _MAGIC + zlib.crc32(data).to_bytes(4) + data


def save(file: bytes, value: Any) -> None:
    """Replace a file of the view's own with plain data, in one step. Hold the view's lock."""
    with open(file + b".new", "wb") as new:
        new.write(image(value))
    os.rename(file + b".new", file)


def load(file: bytes) -> Any:
    with open(file, "rb") as saved:
        content = saved.read()
    start = len(_MAGIC) + 4
    data = memoryview(content)[start:]
    if not data or content[:start] != _MAGIC + zlib.crc32(data).to_bytes(4):
        raise damaged(file, "it fails its checksum" if content else "it is empty")
    return decode(data)
