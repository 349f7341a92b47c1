"""A diff as a git patch.

The format has no place for empty directories, FIFOs, or permissions beyond the executable bit.
"""

import os
import re
import zlib
from base64 import b85encode
from collections.abc import Iterable, Iterator

from deltabox.errors import DeltaboxError
from deltabox.review.hunks import hunks, unified
from deltabox.review.model import Diff, FileChange, reading
from deltabox.text import printable
from deltabox_fs.blobs import chunks, is_blob, is_lost, size_of
from deltabox_fs.git.objects import blob_id
from deltabox_fs.paths import above_all
from deltabox_fs.version import Kind, Version

_LINE_BYTES = 52  # of deflated data in one line of a binary patch
_LENGTHS = b"?ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_ESCAPES = {b"\t": b"\\t", b"\n": b"\\n", b'"': b'\\"', b"\\": b"\\\\"}


def patch(diff: Diff, object_format: str | None = None) -> Iterator[bytes]:
    """The patch, in whole lines. `object_format` is that of the repository that applies it."""
    object_format = object_format or diff.object_format
    directories = above_all(os.fsencode(each.path) for each in diff.changes)
    changes = [part for change in diff.changes for part in _as_git_sees(change, directories)]
    for change in changes:
        if is_lost(change.after) or (change.base_lost and change.content_changed):
            raise DeltaboxError(
                f"no patch can be made: a version of {printable(change.path)} is gone",
                "It was overwritten outside deltabox, or pruned. For pending work, run "
                "`deltabox sync` first; or name the other paths after `--`.",
            )
    for change in changes:
        with reading(change.path):
            yield from _file_patch(change, object_format)


def _as_git_sees(change: FileChange, directories: set[bytes]) -> Iterator[FileChange]:
    before, after = (side if is_blob(side) else None for side in (change.before, change.after))
    old = change.old_path or change.path
    # `git apply` writes below the name of a symlink only if the patch deletes it, not renames it.
    in_the_way = before and before.kind is Kind.SYMLINK and os.fsencode(old) in directories
    if before and after and before.kind is after.kind and not in_the_way:
        if change.old_path or change.content_changed or _mode(before) != _mode(after):
            yield change
        return
    if before:
        yield FileChange(old, "deleted", before, None)
    if after:
        yield FileChange(change.path, "added", None, after)


def _file_patch(change: FileChange, object_format: str) -> Iterator[bytes]:
    before, after = change.before, change.after
    old, new = os.fsencode(change.old_path or change.path), os.fsencode(change.path)
    lines = [b"diff --git %s %s" % (_quoted(b"a/" + old), _quoted(b"b/" + new))]
    same_mode = b""
    if before is None or after is None:
        verb = b"new" if after else b"deleted"
        lines.append(b"%s file mode %s" % (verb, _mode(after or before)))
    elif _mode(before) != _mode(after):
        lines += [b"old mode " + _mode(before), b"new mode " + _mode(after)]
    else:
        same_mode = b" " + _mode(after)
    if change.similarity is not None:
        lines.append(b"similarity index %d%%" % change.similarity)
        lines += [b"rename from " + _quoted(old), b"rename to " + _quoted(new)]
    if not change.content_changed:
        yield b"\n".join(lines) + b"\n"
        return
    texts = change.texts()
    ids = [
        _blob_id(version, [texts[side]] if texts else chunks(version), object_format)
        for side, version in enumerate((before, after))
    ]
    lines.append(b"index %s..%s%s" % (*ids, same_mode))
    if texts is None:
        yield b"\n".join(lines) + b"\nGIT binary patch\n"
        yield from _literal(after)
        yield from _literal(before)
        return
    if texts[0] != texts[1]:
        lines += [b"--- " + _label(b"a/" + old, before), b"+++ " + _label(b"b/" + new, after)]
    yield b"\n".join(lines) + b"\n" + unified(hunks(*texts))


def _mode(version: Version | None) -> bytes:
    assert version is not None
    if version.kind is Kind.SYMLINK:
        return b"120000"
    return b"100755" if version.mode & 0o100 else b"100644"


def _quoted(name: bytes) -> bytes:
    escaped = _NEEDS_ESCAPE.sub(lambda m: _ESCAPES.get(m[0]) or b"\\%03o" % m[0][0], name)
    # Unquoted, git would take a space before a slash for the end of the first name.
    return name if escaped == name and b" /" not in name else b'"%s"' % escaped


def _label(name: bytes, version: Version | None) -> bytes:
    # The tab tells a reader of the patch where a name with spaces ends.
    return _quoted(name) + b"\t" * (b" " in name) if version else b"/dev/null"


def _blob_id(version: Version | None, content: Iterable[bytes], object_format: str) -> bytes:
    name = blob_id(content, size_of(version), object_format)
    return name if version else b"0" * len(name)


def _literal(version: Version | None) -> Iterator[bytes]:
    yield b"literal %d\n" % size_of(version)
    deflate = zlib.compressobj(1)
    waiting = b""
    for chunk in chunks(version):
        waiting += deflate.compress(chunk)
        whole = len(waiting) - len(waiting) % _LINE_BYTES
        yield _base85_lines(waiting[:whole])
        waiting = waiting[whole:]
    yield _base85_lines(waiting + deflate.flush()) + b"\n"


def _base85_lines(data: bytes) -> bytes:
    text = b85encode(data, pad=True)
    width = _LINE_BYTES // 4 * 5
    return b"".join(
        b"%c%s\n" % (_LENGTHS[min(_LINE_BYTES, len(data) - at)], text[start : start + width])
        for at, start in zip(
            range(0, len(data), _LINE_BYTES), range(0, len(text), width), strict=True
        )
    )
