"""The calls that browse, edit and upload a session's files."""

import os
from contextlib import suppress
from typing import IO, Literal

from deltabox import Session
from deltabox.console.calls import Context, Json, seal
from deltabox.console.highlighter import Painter
from deltabox.errors import ConflictError, DeltaboxError, NotFoundError
from deltabox.sdk.content import digest_of, read_text
from deltabox.sdk.files import upload as upload_archive
from deltabox.sdk.operations import Side, Upload

MAX_EDIT_BYTES = 1 << 20
PAGE_LINES = 1000
MAX_IMAGE_BYTES = 32 << 20
MAGIC_BYTES = 16  # enough for `image_type`

# Formats that hold only pixels. SVG can hold a script, so it is shown as the text that it is.
_IMAGES = {
    (0, b"\x89PNG\r\n\x1a\n"): "image/png",
    (0, b"\xff\xd8\xff"): "image/jpeg",
    (0, b"GIF8"): "image/gif",
    (8, b"WEBPVP8"): "image/webp",
    (4, b"ftypavif"): "image/avif",
    (0, b"\0\0\1\0"): "image/x-icon",
}


def browse(session: Session, path: str) -> list[Json]:
    """List a directory, with its directories first."""
    entries = sorted(session.files.list(path), key=lambda entry: entry.kind != "directory")
    return [
        {"name": os.path.basename(it.path), "kind": it.kind, "size": it.size, "target": it.target}
        for it in entries
    ]


def view(
    context: Context,
    session: Session,
    path: str,
    side: Side = "ours",
    start: int = 0,
    expect: str | None = None,
) -> Json:
    """A page of a file. `expect` is the digest that came with the earlier pages."""
    with session.files.open(path, side=side) as file:
        described = describe(context, path, file, start)[0]
    if expect not in (None, described["digest"]):
        raise ConflictError(f"{path} has changed since its start was shown", "Open it again.")
    return described


def file_bytes(session: Session, path: str, side: Side = "ours") -> IO[bytes]:
    return session.files.open(path, side=side)


def save(session: Session, path: str, text: str, expect: str | None) -> Json:
    """Write a file. `expect` is the digest that was shown, or None for a new file."""
    if expect is None:
        _require_absent(session, path)
    return {"digest": session.files.write(path, text, expect=expect).digest}


class _InTheWay(ConflictError):
    def __init__(self, digests: dict[str, str | None]) -> None:
        super().__init__("the upload would replace files", "Nothing was written.")
        self.digests = digests


def upload(
    session: Session,
    path: str,
    content: IO[bytes],
    how: Literal["new", "unpack"],
    expect: str | None = None,
) -> Json:
    """Write a file. With "unpack", the content is an archive and `path` a directory.

    If files are `in_the_way`, it names them and writes nothing. Sent again with the answer's
    `expect`, it replaces them, unless they have changed.
    """

    def approve(digests: dict[str, str | None]) -> None:
        if digests and seal(digests) != expect:
            raise _InTheWay(digests)

    try:
        if how == "unpack":
            result = upload_archive(session.files, Upload(content, path), approve)
            return {"written": len(result.written), "left_out": result.left_out}
        digest = digest_at(session, path, "ours")
        approve({path: digest} if digest else {})
        session.files.write(path, content, expect=digest)
    except _InTheWay as found:
        return {"in_the_way": list(found.digests), "expect": seal(found.digests)}
    return {"written": 1, "left_out": []}


def digest_at(session: Session, path: str, side: Side) -> str | None:
    """None if that side has no file there."""
    with suppress(DeltaboxError), session.files.open(path, side=side) as file:
        return digest_of(file)
    return None


def describe(
    context: Context, path: str, file: IO[bytes], start: int = 0
) -> tuple[Json, bytes | None]:
    """A page of the file, and all its bytes if it is text. The digest is of the bytes read."""
    data, is_text = read_text(file)
    digest, size = digest_of(file, data), file.tell()
    described: Json = {"digest": digest, "size": size, "rows": None, "text": None}
    if not is_text:
        return described | {"image": image_type(data, size)}, None
    text = decode(data)
    lines = text.removesuffix("\n").split("\n") if text else []
    painter = Painter(context.highlighter, path, text)
    page = enumerate(lines[start : start + PAGE_LINES], start + 1)
    described["rows"] = [{"new": n, "spans": painter.spans(n, line)} for n, line in page]
    described["total"] = len(lines)
    if start == 0 and _survives_editing(data):
        described["text"] = text
    return described, data


def image_type(start: bytes, size: int) -> str | None:
    found = (kind for (at, magic), kind in _IMAGES.items() if start.startswith(magic, at))
    return next(found, None) if size <= MAX_IMAGE_BYTES else None


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _survives_editing(data: bytes) -> bool:
    """Whether a browser's text box keeps the bytes: it knows only Unicode, and one line end."""
    if len(data) > MAX_EDIT_BYTES or b"\0" in data:
        return False
    if b"\r" in data and not data.count(b"\r") == data.count(b"\n") == data.count(b"\r\n"):
        return False
    with suppress(UnicodeDecodeError):
        data.decode()
        return True
    return False


def _require_absent(session: Session, path: str) -> None:
    with suppress(NotFoundError):
        session.files.stat(path)
        raise ConflictError(f"{path} already exists", "Nothing was written. Choose another name.")


CALLS = (browse, view, file_bytes, save, upload)
