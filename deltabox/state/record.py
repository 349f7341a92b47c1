"""session.json: what is fixed about a session when it starts. Its presence makes the session."""

import os
from typing import NamedTuple

from deltabox.state.files import damaged, load_json, save_json
from deltabox.state.layout import SessionPaths
from deltabox_fs import kinds


class SessionRecord(NamedTuple):
    id: str  # never reused, though a name can be
    view: kinds.ViewKind
    created: float  # seconds since the epoch
    outside_roots: tuple[str, ...] = ()  # git directories that lie outside the project
    ephemeral: bool = False  # it ends once it has nothing pending and nothing running
    ttl: float | None = None  # idle seconds after which it may end, if nothing is pending
    forked_from: str | None = None
    allow_commit: bool = False  # its commands may commit it...
    gate: str | None = None  # ...through this

    @property
    def backend(self) -> kinds.Backend:
        return kinds.backend(self.view)


_FIELD_TYPES: dict[str, type | tuple[type, ...]] = {
    "id": str,
    "view": str,
    "created": (int, float),
    "outside_roots": list,
    "ephemeral": bool,
    "ttl": (int, float, type(None)),
    "forked_from": (str, type(None)),
    "allow_commit": bool,
    "gate": (str, type(None)),
}


def new_id() -> str:
    return os.urandom(8).hex()


def save_record(session: SessionPaths, record: SessionRecord) -> None:
    save_json(session.file("session.json"), record._asdict())


def was_used(session: SessionPaths) -> bool:
    """Whether a session was ever used, which tells a lost record from a start that was killed."""
    return any(os.path.exists(session.file(name)) for name in ("run", "operation.lock"))


def load_record(session: SessionPaths) -> SessionRecord:
    """Read the record. Raises FileNotFoundError for no such session, StateError for damage."""
    path = session.file("session.json")
    try:
        data = load_json(path)
    except FileNotFoundError:
        if was_used(session) and not os.path.exists(path):  # or it has started just now
            raise damaged(path, "it is missing") from None
        raise
    data.setdefault("allow_commit", False)  # format 1 has none
    for name, types in _FIELD_TYPES.items():
        if not isinstance(data.get(name), types):
            raise damaged(path, f"`{name}` is missing or has the wrong type")
    if data["view"] not in kinds.PACKAGES:
        raise damaged(path, f"it names an unknown view, {data['view']!r}")
    if not all(isinstance(root, str) for root in data["outside_roots"]):
        raise damaged(path, "`outside_roots` is not a list of paths")
    data["outside_roots"] = tuple(data["outside_roots"])
    return SessionRecord._make(data.get(name) for name in SessionRecord._fields)
