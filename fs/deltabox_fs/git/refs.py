"""HEAD, refs, packed-refs and reflogs, in git's files format.

A session's start reads HEAD and one branch. dulwich's reader takes 22 ms to import, and parses all
of packed-refs for that.
"""

import re
from collections.abc import Container

from deltabox_fs.git.directories import WHOLE, read_file

SYMBOLIC = b"ref: "
STASH = b"refs/stash"
_OBJECT_ID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")
_BAD_NAME = re.compile(rb"[\0- ~^:?*\[\\\x7f]|\.\.|@\{|//|/\.|\.lock(/|\Z)|[./]\Z")
_REFLOG_LINE = rb"(?m)^[0-9a-f]{40,64} [0-9a-f]{40,64} [^\0\n>]*> \d{1,20} [-+]\d{4}[^\0\n]*\n"

# A ref's value is an object id in hex, or `ref: ` and the name of another ref.
Value = bytes | None


def is_name(name: bytes) -> bool:
    return name.startswith(b"refs/") and not _BAD_NAME.search(name)


def is_id(value: Value) -> bool:
    return value is not None and bool(_OBJECT_ID.fullmatch(value) and value.strip(b"0"))


def target(value: Value) -> bytes | None:
    """The ref that a symbolic value names."""
    return value[len(SYMBOLIC) :] if value and value.startswith(SYMBOLIC) else None


def head_branch(private: bytes) -> bytes | None:
    """The ref that HEAD names on disk; None if it is detached."""
    name = target(read_file(private + b"/HEAD").strip())
    return name if name and is_name(name) else None


def ref_value(common: bytes, name: bytes) -> Value:
    """A ref's value on disk, loose or packed. packed-refs is searched, not parsed."""
    if loose := read_file(common + b"/" + name).strip():
        return loose
    packed = read_file(common + b"/packed-refs", WHOLE)
    if (end := packed.find(b" %s\n" % name)) > 0:
        return packed[packed.rfind(b"\n", 0, end) + 1 : end]
    return None


def packed_refs(content: bytes) -> dict[bytes, bytes]:
    """The values in a packed-refs file, by name. Neither is checked."""
    rows = (line.partition(b" ") for line in content.splitlines() if line[:1] not in (b"#", b"^"))
    return {name: value for value, _, name in rows}


def packed_without(content: bytes, names: Container[bytes]) -> bytes:
    """A packed-refs file with these refs deleted."""
    kept, dropping = [], False
    for line in content.splitlines(True):
        if not line.startswith(b"^"):  # that kind of line belongs to the tag before it
            dropping = line.rstrip(b"\n").partition(b" ")[2] in names
        if not dropping:
            kept.append(line)
    return b"".join(kept)


def reflog(content: bytes) -> list[bytes]:
    """The well-formed lines of a reflog, oldest first."""
    return re.findall(_REFLOG_LINE, content)


def logged_ids(line: bytes) -> list[bytes]:
    """The value before an entry, and after it."""
    return line.split(b" ", 2)[:2]


def logged_time(line: bytes) -> int:
    return int(line.partition(b"> ")[2].partition(b" ")[0])


def logged_message(line: bytes) -> bytes:
    return line.partition(b"\t")[2].rstrip(b"\n")


def entries_not_in(lines: list[bytes], others: list[bytes]) -> list[bytes]:
    # Dropping an entry rewrites the first field of the next one, so that field identifies nothing.
    known = {line.partition(b" ")[2] for line in others}
    return [line for line in lines if line.partition(b" ")[2] not in known]
