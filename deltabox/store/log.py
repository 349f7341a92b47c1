"""The publish log: one immutable file per publication, named by its number.

`log/intent` is the publication being applied. Renaming it to its number is the commit point.
`log/attempts/` holds it before that, and for good if it fails.
Reading takes no lock. A file holds three JSON lines: a header, the steps, and the notes that
recovery needs, with a checksum of the two before. An empty file, as a power cut or `repair` leaves,
stands for a publication whose record is lost.
"""

import json
import os
import re
from binascii import crc32
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from deltabox.errors import StateError
from deltabox.results import GitChange
from deltabox.state.files import damaged, names_in, save
from deltabox.state.layout import ProjectPaths
from deltabox_fs.version import Kind, Stamp, Version
from deltabox_fs.view import Replaced

LOST = "(lost)"  # the session of a publication whose record is lost
_GIT_OBJECT = re.compile(rb"/objects/([0-9a-f]{2}|pack)(/[^/]+)?$")


class Step(NamedTuple):
    """One path's change. An internal one is part of snapshots, but is not listed to the user."""

    path: bytes
    before: Version | None
    after: Version | None
    internal: bool = False


class RefMove(NamedTuple):
    """A move of a git ref that `undo` takes back. Paths and names are `as_text`."""

    repository: str
    name: str  # `HEAD` where that is detached
    before: str | None
    after: str | None
    work_tree: str | None = None  # the private directory of the one that followed it
    # Each path that its index had to change, with its old and its new entries in hex.
    staged: Sequence[tuple[str, str, str]] = ()

    @property
    def change(self) -> GitChange:
        name = as_bytes(self.name).decode(errors="replace")
        return GitChange(
            os.fsdecode(as_bytes(self.repository)), "ref", name, self.before, self.after
        )


class Publication(NamedTuple):
    """One entry of the log. Read from there, a step's `before.source` is its kept version."""

    seq: int
    session: str
    session_id: str
    time: float
    message: str
    steps: tuple[Step, ...]
    transaction: str  # unique, where a number is reused after a roll-back
    undoes: int | None = None
    moves: tuple[RefMove, ...] = ()

    @property
    def changes(self) -> list[Step]:
        return [step for step in self.steps if not step.internal]


def kept_directory(project: ProjectPaths, seq: int, transaction: str) -> bytes:
    return os.fsencode(project.file("kept", f"{seq}-{transaction}"))


class Log:
    """A project's publications, its intent and its failed attempts."""

    def __init__(self, project: ProjectPaths) -> None:
        self._project = project
        self.directory = project.file("log")
        self.attempts = os.path.join(self.directory, "attempts")
        self._intent = os.path.join(self.directory, "intent")
        self._found: dict[Stamp, Mapping[bytes, Version | None]] = {}  # by each attempt's file

    @property
    def head(self) -> int:
        """The number of the last publication, found in a logarithmic number of looks."""
        low, high = 0, 1
        while os.path.exists(self._path(high)):
            low, high = high, high * 2
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if os.path.exists(self._path(middle)) else (low, middle)
        self._require_no_gap(low + 1)
        return low

    def highest(self) -> int:
        """As `head`, by listing the log, which a missing entry does not mislead."""
        return max((int(name) for name in names_in(self.directory) if name.isdigit()), default=0)

    def entry(self, seq: int) -> Publication | None:
        if os.path.exists(self._path(seq)):
            return self.require(seq)
        self._require_no_gap(seq)
        return None

    def require(self, seq: int) -> Publication:
        """An entry that must be there. Raises StateError if it is damaged."""
        path = self._path(seq)
        try:
            st = os.stat(path)
        except FileNotFoundError:
            raise damaged(path, "it is missing") from None
        if st.st_size:
            return self._read(path)[0]
        return Publication(seq, LOST, "", st.st_mtime, "its record is lost", (), "")

    def mark_lost(self, seq: int) -> None:
        save(self._path(seq), b"", durable=True)
        self.announce()

    def entries(self, since: int = 0) -> Iterator[Publication]:
        """The publications numbered above `since`, oldest first."""
        while entry := self.entry(since := since + 1):
            yield entry

    def since(self, seq: int) -> list[Replaced]:
        # The intent is read first: if it is renamed meanwhile, the entries then include it.
        intent = self.intent()
        found = [_replaced(entry, done=True) for entry in self.entries(seq)]
        if intent and intent[0].seq == seq + len(found) + 1:
            found.append(_replaced(intent[0], done=False))
        return found

    @property
    def counter(self) -> bytes:
        path = os.path.join(self.directory, "counter")
        if not os.path.exists(path) or os.path.getsize(path) < 8:
            os.makedirs(self.directory, 0o700, exist_ok=True)
            write_in_place(path, os.urandom(8))
        return os.fsencode(path)

    def announce(self) -> None:
        """Tell the views that `since` has changed."""
        write_in_place(self.counter, os.urandom(8))  # views have it mapped

    @property
    def has_intent(self) -> bool:
        return os.path.exists(self._intent)

    def intent(self) -> tuple[Publication, dict[str, Any]] | None:
        try:
            # Only power loss leaves it empty, and then nothing is known that could be undone.
            return self._read(self._intent) if os.path.getsize(self._intent) else None
        except FileNotFoundError:
            return None

    def draft(self, entry: Publication, notes: dict[str, Any], *, durable: bool) -> None:
        """Write down an attempt, before anything in the project is so much as linked."""
        os.makedirs(self.attempts, 0o700, exist_ok=True)
        with open(os.path.join(self.attempts, entry.transaction), "wb") as file:
            file.write(_encode(entry, notes))
            if durable:
                file.flush()
                os.fsync(file.fileno())

    def record_intent(self, entry: Publication) -> None:
        os.rename(os.path.join(self.attempts, entry.transaction), self._intent)

    def mark_done(self, seq: int) -> None:
        os.rename(self._intent, self._path(seq))

    def drop_intent(self, entry: Publication | None) -> None:
        with suppress(FileNotFoundError):
            if entry:
                os.rename(self._intent, os.path.join(self.attempts, entry.transaction))
            else:
                os.unlink(self._intent)

    def append(self, entry: Publication, *, durable: bool) -> None:
        """Log a publication that has nothing to apply."""
        os.makedirs(self.directory, 0o700, exist_ok=True)
        save(self._path(entry.seq), _encode(entry, {}), durable=durable)

    def disturbed(self) -> dict[Stamp, str]:
        """The digests of the files that failed attempts found.

        Keeping a file and putting it back both change its ctime, so a base that is known only by
        its stamp would otherwise pass for an outside edit.
        """
        versions = (version for found in self._unlanded(0) for version in found.values())
        return {v.stamp: v.digest for v in versions if v and v.stamp and v.digest}

    def attempted(self, path: bytes, since_ns: int) -> list[Version]:
        return [version for found in self._unlanded(since_ns) if (version := found.get(path))]

    def _unlanded(self, since_ns: int) -> list[Mapping[bytes, Version | None]]:
        """What each attempt found. The intent is read last, as an attempt may just become it."""
        files = [os.path.join(self.attempts, name) for name in names_in(self.attempts)]
        known, self._found = self._found, {}
        for file in (*files, self._intent):
            with suppress(FileNotFoundError, StateError):  # it has moved on, or is being written
                stamp = Stamp.of(os.stat(file))
                if stamp.mtime_ns >= since_ns:
                    found = known.get(stamp) or _replaced(self._read(file)[0], done=False).before
                    self._found[stamp] = found
        return list(self._found.values())

    def _path(self, seq: int) -> str:
        return f"{self.directory}/{seq}"

    def _require_no_gap(self, absent: int) -> None:
        # Looking again, since two publications may have come meanwhile.
        path = self._path(absent)
        if absent > 0 and os.path.exists(self._path(absent + 1)) and not os.path.exists(path):
            raise damaged(path, "it is missing")

    def _read(self, path: str) -> tuple[Publication, dict[str, Any]]:
        with open(path, "rb") as file:
            lines = file.readlines()
        try:
            header, rows, notes = map(json.loads, lines)
            expected = crc32(lines[0] + lines[1])
            if notes.pop("checksum", expected) != expected:  # format 1 has none
                raise ValueError("it fails its checksum")
            kept = kept_directory(self._project, header["seq"], header["transaction"])
            steps = tuple(
                Step(as_bytes(name), _unpack(old, b"%s/%d" % (kept, n)), _unpack(new), internal)
                for n, (name, old, new, internal) in enumerate(rows)
            )
            moves = tuple(RefMove(*row) for row in header.pop("moves", ()))
            return Publication(steps=steps, moves=moves, **header), notes
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise damaged(path, str(error)) from None


def write_in_place(path: str | bytes, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as file:
        file.write(data)


def as_text(path: bytes) -> str:
    """A path for a JSON state file, the same in every locale."""
    return path.decode("utf-8", "surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _replaced(entry: Publication, *, done: bool) -> Replaced:
    before = {step.path: step.before for step in entry.steps if not _adds_git_object(step)}
    return Replaced(entry.seq, done, before)


def _adds_git_object(step: Step) -> bool:
    """Whether a step adds a git object. No snapshot hides one, as a later ref may need it."""
    return step.internal and step.before is None and _GIT_OBJECT.search(step.path) is not None


def _encode(entry: Publication, notes: dict[str, Any]) -> bytes:
    header = entry._asdict()
    del header["steps"]
    if not entry.moves:
        del header["moves"]
    steps = [[as_text(s.path), _pack(s.before), _pack(s.after), s.internal] for s in entry.steps]
    start = _line(header) + _line(steps)
    return start + _line({**notes, "checksum": crc32(start)})


def _line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def _pack(v: Version | None) -> list[Any] | None:
    if v is None:
        return None
    target = None if v.target is None else as_text(v.target)
    xattrs = [] if v.xattrs is None else [[[as_text(n), value.hex()] for n, value in v.xattrs]]
    return [v.kind, v.mode, v.size, v.mtime_ns, v.digest, target, v.stamp, *xattrs]


def _unpack(row: list[Any] | None, source: bytes | None = None) -> Version | None:
    if row is None:
        return None
    kind, mode, size, mtime_ns, digest, target, stamp, *known = row
    xattrs = tuple((as_bytes(n), bytes.fromhex(value)) for n, value in known[0]) if known else None
    return Version(
        Kind(kind),
        mode,
        size,
        mtime_ns,
        digest,
        None if target is None else as_bytes(target),
        source if kind == Kind.FILE else None,
        stamp=stamp and Stamp(*stamp),
        xattrs=xattrs,
    )
