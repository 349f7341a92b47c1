"""A file's content as a front end shows it: its digest, whether it is text, and what differs."""

from typing import IO

from blake3 import blake3

from deltabox.changes.changeset import empty_digest as empty_digest
from deltabox.review.hunks import Hunk, hunks
from deltabox_fs.blobs import MAX_TEXT_BYTES
from deltabox_fs.blobs import is_binary as is_binary


def digest_of(file: IO[bytes], already_read: bytes = b"") -> str:
    """What `expect` takes, for the bytes that were really read."""
    hasher = blake3(already_read)
    while piece := file.read(1 << 20):
        hasher.update(piece)
    return f"blake3:{hasher.hexdigest()}"


def read_text(file: IO[bytes]) -> tuple[bytes, bool]:
    """The file's start, and whether a diff takes it for text. If so, that is all of it."""
    data = file.read(MAX_TEXT_BYTES + 1)
    return data, len(data) <= MAX_TEXT_BYTES and not is_binary(data)


def changed_lines(old: bytes, new: bytes, context: int = 0) -> list[Hunk]:
    return list(hunks(old, new, context))
