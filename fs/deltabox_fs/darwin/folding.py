"""Names as APFS compares them: it ignores Unicode normalisation always, and case by default."""

import unicodedata

# HFS+ also skips these when it compares names.
_IGNORED = dict.fromkeys(
    [*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF]
)


def fold(path: bytes) -> bytes:
    """One spelling for all the names that a Mac may take for the same entry.

    Match protected names against this: `.GIT` is `.git` there.
    """
    if path.isascii():
        return path.lower()
    text = path.decode(errors="surrogateescape").translate(_IGNORED)
    folded = unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold())
    return folded.encode(errors="surrogateescape")
