"""The call that lists every session, with the size of its change and where it meets others'."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from deltabox import Project, Session, Status, projects
from deltabox.console.calls import ACTOR, Context, Json
from deltabox.console.processes import owner_of
from deltabox.errors import BusyError, ConflictError, DeltaboxError, NotFoundError
from deltabox.sdk import lifecycle
from deltabox.sdk.failures import error_json
from deltabox.sdk.status import changed_paths

MAX_OVERLAPS = 50
MAX_COUNTED_FILES = 300
MAX_COUNTED_BYTES = 8 << 20
RECOUNT_SECONDS = 3.0


class Extent(NamedTuple):
    """What a session changes."""

    paths: frozenset[str] = frozenset()  # less the directories that only hold others
    cleared: frozenset[str] = frozenset()  # those where it has no directory, so nothing below
    ignored: frozenset[str] = frozenset()  # the git-ignored directories that stand for the rest
    moves: Mapping[str, str] = {}  # each renamed file's old path, by its new one
    changed: int = 0
    unit: str = "file"  # "path" if it was too much to diff, so that a move counts at both ends
    lines: tuple[int, int] | None = None


def overview(context: Context) -> list[Json]:
    """Every project and session. One that cannot be read carries its error, and hides no other."""
    return [_project(context, project) for project in projects(actor=ACTOR)]


def forget(project: Project, sessions: list[str]) -> None:
    """Remove a project whose directory is gone, if `sessions` are still all that it has."""
    if [each.name for each in project.sessions()] != sessions:
        raise ConflictError("the project's sessions have changed", "Nothing was removed.")
    lifecycle.forget(project)


def _project(context: Context, project: Project) -> Json:
    described: Json = {"root": project.root, "sessions": [], "overlaps": [], "overlap_count": 0}
    described["gone"] = not os.path.lexists(project.root)
    try:
        sessions = project.sessions()
    except DeltaboxError as error:
        return described | {"error": error_json(error)}
    extents = {}
    for session in sessions:
        try:
            status = session.status()
            extents[session.name] = extent = _cached_extent(context, session, status)
            described["sessions"].append(_session(session, status, extent))
        except NotFoundError:
            continue  # it ended just now
        except DeltaboxError as error:
            described["sessions"].append({"name": session.name, "error": error_json(error)})
    shared = _overlaps(extents)
    for each in described["sessions"]:
        each["overlap_count"] = sum(each["name"] in names for names in shared.values())
    folds = _sharers({name: extent.ignored for name, extent in extents.items()})
    listed: list[Json] = [
        {"path": path, "sessions": shared[path]} for path in sorted(shared)[:MAX_OVERLAPS]
    ]
    listed += [
        {"path": path, "sessions": folds[path], "ignored": True}
        for path in sorted(folds)[: MAX_OVERLAPS if shared else 0]
    ]
    return described | {"overlaps": listed, "overlap_count": len(shared)}


def _session(session: Session, status: Status, extent: Extent) -> Json:
    return status._replace(changed=(), unresolved=()).to_json() | {
        "identity": lifecycle.identity(session),
        "unresolved": status.unresolved,
        "denials": [denial._asdict() for denial in session.denials()],
        "changed": extent.changed,
        "unit": extent.unit,
        "lines": extent.lines,
    }


def _sharers(paths: Mapping[str, frozenset[str]]) -> dict[str, list[str]]:
    changers = defaultdict(list)
    for name, own in paths.items():
        for path in own:
            changers[path].append(name)
    return {path: names for path, names in changers.items() if len(names) > 1}


def _overlaps(extents: Mapping[str, Extent]) -> dict[str, list[str]]:
    """The paths that several sessions change, and those that one clears and another works in."""
    reached = {name: extent.paths for name, extent in extents.items()}
    for name, extent in extents.items():
        directories = {up for path in extent.paths for up in _above(path)} - extent.cleared
        for other in extents.keys() - {name}:
            for each in (name, other):
                reached[each] |= directories & extents[other].cleared
    shared = _sharers(reached)
    return {
        path: names
        for path, names in shared.items()
        if not all(shared.get(extents[name].moves.get(path, "")) == names for name in names)
    }


def _above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _cached_extent(context: Context, session: Session, status: Status) -> Extent:
    if not status.changed:
        return Extent()
    key, paths = owner_of(session), hash(status.changed)
    when, counted_paths, extent = context.sizes.get(key) or (0.0, 0, Extent())
    is_due = (
        0 < len(extent.paths) <= MAX_COUNTED_FILES and time.monotonic() - when > RECOUNT_SECONDS
    )
    if paths != counted_paths or is_due:
        extent = _extent(session)
        context.sizes.put(key, (time.monotonic(), paths, extent))
    return extent


def _extent(session: Session) -> Extent:
    found = changed_paths(session)
    holders = {each.path.rpartition("/")[0] for each in found}
    plain = [each for each in found if each.ignored_directory is None]
    paths = frozenset(each.path for each in plain) - holders
    extent = Extent(
        paths,
        frozenset(each.path for each in plain if not each.is_directory),
        frozenset(each.ignored_directory for each in found if each.ignored_directory),
        changed=sum(each.path not in holders for each in found),
        unit="path" if paths else "file",
    )
    if 0 < len(paths) <= MAX_COUNTED_FILES:
        with suppress(BusyError):  # a file is being written
            changes = session.diff(paths).changes
            moves = {each.path: each.old_path for each in changes if each.old_path}
            extent = extent._replace(moves=moves, changed=extent.changed - len(moves), unit="file")
            sides = (side for each in changes for side in (each.old, each.new) if side)
            if sum(side.size for side in sides) <= MAX_COUNTED_BYTES:
                counts = [each.line_counts() or (0, 0) for each in changes]
                lines = sum(added for added, _ in counts), sum(removed for _, removed in counts)
                extent = extent._replace(lines=lines)
    return extent


CALLS = (overview, forget)
