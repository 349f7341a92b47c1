"""The ledger: a session's unresolved paths and sync times in `merge/ledger.json`, and sidecars.

A view alone already keeps a contested path in conflict, since its base stays the old one. The
ledger only adds ways out. So losing it, or finding it behind the view after a crash, can cause a
needless conflict but never a lost update.
"""

import json
import os
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from deltabox.results import Reason
from deltabox.state import files
from deltabox.state.layout import SessionPaths
from deltabox.state.record import load_record
from deltabox.store.log import as_bytes, as_text
from deltabox_fs.content import copy_out
from deltabox_fs.paths import NAME_MAX, basename
from deltabox_fs.version import Kind, Version
from deltabox_fs.view import Edit, Revert, View

CURRENT = "ledger.json"
SIDECAR_SUFFIX = b".deltabox-theirs"  # of the copy of the project's side, beside the session's
_USUAL_BYTES = 128  # a ledger with nothing unresolved is padded to this
_OPTIONAL = ("stale", "unmerged", "base", "files_at")


class Unresolved(NamedTuple):
    """A path that a sync could not merge."""

    reason: Reason
    detail: str
    base: bytes  # the identity of its base; the record is void under any other
    ours: bytes  # the identity of the session's version when `theirs` was shown
    theirs: Version | None  # the project's version then
    sidecar: bool


class Unmerged(NamedTuple):
    """A file as it was before a sync merged it, while the session's commits await their replay."""

    committed: str | None = None  # the last one's blob there; None if it was decided some other way
    file: Version | None = None
    is_remade: bool = False  # a script writes it, so it counts even where git can merge it


class Base(NamedTuple):
    """Marks a session that stands on a git commit, and not on the project's checkout."""

    asked: str | None = None  # what `--base` named
    upstream: str | None = None  # the ref that a sync follows
    is_published: bool = False  # whether `--branch` has put its work there


class Ledger(NamedTuple):
    unresolved: dict[bytes, Unresolved]
    baseline: int = 0  # as of the last save; a checkpoint's copy pins kept versions with it
    # If a pending change is older than the baseline: the baseline that it started from.
    since: int | None = None
    # When the oldest base that may need git to stand in for it was still in the project.
    synced_ns: int | None = None
    stale: tuple[bytes, ...] = ()  # paths for which a rule's script has yet to run
    unmerged: Mapping[bytes, Unmerged] = {}
    base: Base | None = None
    files_at: str | None = None  # the commit whose files a sync with a branch has got as far as


def directory(session: SessionPaths) -> str:
    return session.file("merge")


def load(session: SessionPaths, name: str = CURRENT) -> Ledger:
    path = session.file("merge", name)
    try:
        if not os.path.getsize(path):  # as power loss can leave it
            return Ledger({})
        data = files.load_json(path)
    except FileNotFoundError:
        return Ledger({})
    try:
        unresolved = {
            as_bytes(where): Unresolved(
                Reason(reason),
                detail,
                as_bytes(base),
                as_bytes(ours),
                _version(session, theirs),
                sidecar,
            )
            for where, reason, detail, base, ours, theirs, sidecar in data["unresolved"]
        }
        since, synced_ns = (data[key] and int(data[key]) for key in ("since", "synced_ns"))
        stale = tuple(map(as_bytes, data.get("stale", ())))
        unmerged = {
            as_bytes(where): Unmerged(committed, _version(session, file), is_remade)
            for where, committed, file, is_remade in data.get("unmerged", ())
        }
        more = unmerged, Base(*data["base"]) if "base" in data else None, data.get("files_at")
        return Ledger(unresolved, int(data["baseline"]), since, synced_ns, stale, *more)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise files.damaged(path, repr(error)) from None


def save(session: SessionPaths, ledger: Ledger, name: str = CURRENT) -> None:
    rows = [
        [as_text(path), reason, detail, as_text(base), as_text(ours), _row(theirs), sidecar]
        for path, (reason, detail, base, ours, theirs, sidecar) in ledger.unresolved.items()
    ]
    fields = {**ledger._asdict(), "unresolved": rows, "stale": list(map(as_text, ledger.stale))}
    unmerged = [
        [as_text(path), blob, _row(file), is_remade]
        for path, (blob, file, is_remade) in ledger.unmerged.items()
    ]
    fields["unmerged"] = unmerged
    fields = {key: value for key, value in fields.items() if value or key not in _OPTIONAL}
    data = json.dumps(fields).encode().ljust(_USUAL_BYTES)
    path = session.file("merge", name)
    # Every commit comes here. One small write is as atomic as a rename, and on ext4 far cheaper.
    with suppress(FileNotFoundError), open(path, "r+b", buffering=0) as file:
        if os.fstat(file.fileno()).st_size == len(data) == _USUAL_BYTES:
            file.write(data)
            return
    os.makedirs(directory(session), 0o700, exist_ok=True)
    files.save(path, data)


def synced_ns(session: SessionPaths, ledger: Ledger) -> int:
    """The ledger's time or, if it has none, the time at which the session began."""
    return ledger.synced_ns or int(load_record(session).created * 1e9)


def forget(session: SessionPaths, ledger: Ledger, paths: Container[bytes]) -> None:
    """Save the ledger without its records of these paths."""
    unresolved = {path: record for path, record in ledger.unresolved.items() if path not in paths}
    save(session, ledger._replace(unresolved=unresolved))
    prune(session)


def with_decided(ledger: Ledger, paths: Iterable[bytes], *, remade: bool = False) -> Ledger:
    """The ledger with a note that a replay is to take these files as they will be by then."""
    new = dict.fromkeys(paths, Unmerged(is_remade=remade))
    return ledger._replace(
        unmerged={**ledger.unmerged, **new} if remade else new | {**ledger.unmerged}
    )


def forget_unmerged(session: SessionPaths) -> None:
    if (ledger := load(session)).unmerged:
        forget(session, ledger._replace(unmerged={}), ())


def kept_versions(ledger: Ledger) -> Iterator[Version]:
    yield from (record.theirs for record in ledger.unresolved.values() if record.theirs)
    yield from (record.file for record in ledger.unmerged.values() if record.file)


def saved_names(session: SessionPaths) -> list[str]:
    """The current ledger and each checkpoint's."""
    return [name for name in files.names_in(directory(session)) if name.endswith(".json")]


def keep(session: SessionPaths, version: Version | None) -> Version | None:
    """Copy a version's bytes beside the ledger, and return that copy. Stale if they have moved."""
    if version is None or version.kind is not Kind.FILE or version.digest is None:
        return version
    kept = _kept_path(session, version.digest)
    if not os.path.exists(kept):
        os.makedirs(directory(session), 0o700, exist_ok=True)
        partial = kept + b"." + os.urandom(4).hex().encode()
        copy_out(version, partial)
        os.rename(partial, kept)
    return _version(session, _row(version))


def prune(session: SessionPaths) -> None:
    """Remove the kept files that no ledger refers to."""
    names = saved_names(session)
    kept = set(os.listdir(directory(session))) - set(names)
    ledgers = (load(session, name) for name in names if kept)
    for name in kept - {each.digest for ledger in ledgers for each in kept_versions(ledger)}:
        os.unlink(session.file("merge", name))


def _kept_path(session: SessionPaths, digest: str) -> bytes:
    return os.fsencode(session.file("merge", digest))


def _row(version: Version | None) -> dict[str, Any] | None:
    if version is None:
        return None
    row = {name: getattr(version, name) for name in ("kind", "mode", "size", "mtime_ns", "digest")}
    return {**row, "target": version.target and as_text(version.target)}


def _version(session: SessionPaths, row: dict[str, Any] | None) -> Version | None:
    if row is None:
        return None
    version = Version(**row)
    return version._replace(
        kind=Kind(version.kind),
        target=row["target"] and as_bytes(row["target"]),
        source=_kept_path(session, version.digest) if version.digest else None,
    )


def is_sidecar(path: bytes) -> bool:
    return path.endswith(SIDECAR_SUFFIX)


def sidecar_fits(path: bytes) -> bool:
    """Whether the name of the path's sidecar is short enough for a disk."""
    return len(basename(path)) + len(SIDECAR_SUFFIX) <= NAME_MAX


def remove_sidecars(view: View, paths: Collection[bytes]) -> list[Edit]:
    """Edits that remove the sidecars of these paths."""
    sidecars = (path + SIDECAR_SUFFIX for path in sorted(paths) if sidecar_fits(path))
    return [Revert(path) for path in sidecars if view.look(path)]
