"""Repair of a project's damaged state. What is sound stays, and the rest goes to `rescued/`."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from deltabox.changes import ledger as ledgers
from deltabox.changes.checkpoints import changes_at
from deltabox.client.control import stop_helper
from deltabox.errors import BusyError, StateError
from deltabox.policy.model import PolicyOptions, save_policy, session_policy
from deltabox.session import checkpoints, containers, names, registry
from deltabox.session.access import Held, working
from deltabox.session.admission import EXCLUSIVE_MARK
from deltabox.session.project_root import require_directory
from deltabox.session.view_config import view_config
from deltabox.state.files import names_in
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.state.locks import Lock, Rank, session_lock
from deltabox.state.record import SessionRecord, load_record, new_id, save_record
from deltabox.store.kept import Kept, pin, pinned
from deltabox.store.log import Log
from deltabox.store.transaction import reading
from deltabox.text import printable
from deltabox_fs.damage import is_damage, set_aside
from deltabox_fs.git.directories import outside_roots
from deltabox_fs.kinds import PACKAGES, backend


class RepairResult(NamedTuple):
    """What `repair` found, and did about it."""

    repaired: tuple[str, ...] = ()  # a sentence for each thing that was damaged
    rescued: str | None = None  # the directory that holds what could not be trusted
    skipped: tuple[str, ...] = ()  # sessions that were not looked at, as commands run in them

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "repaired": list(self.repaired), "skipped": list(self.skipped)}


def repair(project: ProjectPaths, *, only: str | None = None, force: bool = False) -> RepairResult:
    """Repair the project's own files, and every session or `only` one. `force` ends commands."""
    require_directory(project.root)
    repaired = ["the format's number was damaged"] if registry.mend_format(project.state) else []
    if not registry.has_state(project):
        return RepairResult(tuple(repaired))
    rescued = project.file("rescued", f"{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}")
    skipped = []
    with Lock(Rank.PUBLISH, project.file("publish.lock"), shared=False):
        repaired += _repair_log(project, rescued)
    for session in registry.live_sessions(project):
        if only not in (None, session.name):
            continue
        try:
            with session_lock(session, shared=False):
                for found in _repair_session(session, f"{rescued}/{session.name}", force):
                    repaired.append(f"session '{session.name}': {found}")
        except BusyError:
            skipped.append(session.name)
        except FileNotFoundError:
            if registry.exists(session):  # else it has just ended
                raise
    return RepairResult(tuple(repaired), rescued if names_in(rescued) else None, tuple(skipped))


def repair_aloud(session: SessionPaths) -> bool:
    """Repair one session, and print what was damaged. Returns whether anything was."""
    result = repair(session.project, only=session.name)
    rescued = [f"what could not be trusted is in {result.rescued}"] if result.rescued else []
    for line in *result.repaired, *rescued:
        print(f"deltabox: {printable(line)}", file=sys.stderr)
    return bool(result.repaired)


def _repair_log(project: ProjectPaths, rescued: str) -> Iterator[str]:
    log, kept = Log(project), Kept(project)

    def check(seq: int) -> None:
        if kept.has(entry := log.require(seq)):
            kept.require_sound(entry.changes)

    def set_aside_kept(seq: int) -> None:
        for name in names_in(project.file("kept")):
            if name.startswith(f"{seq}-"):
                _set_aside(project.file("kept", name), f"{rescued}/kept/{name}")

    if _is_damaged(log.intent):
        # What it displaced is in these, and the next command would clear them away.
        for name in "log/intent", "stage":
            _set_aside(project.file(name), f"{rescued}/{name}")
        set_aside_kept(log.highest() + 1)
        log.announce()
        yield "the record of an interrupted commit was damaged, so the project may hold part of it"
    for seq in range(1, log.highest() + 1):
        if _is_damaged(partial(check, seq)):
            _set_aside(project.file("log", str(seq)), f"{rescued}/log/{seq}")
            set_aside_kept(seq)
            log.mark_lost(seq)
            yield f"what was kept of publication {seq} was damaged, so it cannot be undone"


def _repair_session(session: SessionPaths, rescued: str, force: bool) -> Iterator[str]:
    from deltabox.policy.git_needs import with_git_needs
    from deltabox.policy.home import home_directory
    from deltabox.policy.loader import load_policy

    def mends(name: str, load: Callable[[], object]) -> bool:
        if found := _is_damaged(load):
            _set_aside(session.file(name), f"{rescued}/{name}")
        return found

    if not stop_helper(session, only_if_idle=not force):
        raise BusyError(f"session '{session.name}' is running commands")
    if mends("session.json", partial(load_record, session)):
        save_record(session, _new_record(session))
        yield "its record was damaged, and was made anew"
    if mends("policy.json", partial(session_policy, session)):
        policy = load_policy(session.project, PolicyOptions())
        home = home_directory(session.project, policy)
        save_policy(session, with_git_needs(session.project, policy, home))
        yield "its policy was damaged, so it has the project's, without the flags it started with"
    if mends("checkpoints.json", partial(checkpoints.listed, session)):
        yield "its list of checkpoints was damaged, so they are lost"
    for name in ledgers.saved_names(session):
        if mends(f"merge/{name}", partial(ledgers.load, session, name)):
            yield "a record of its conflicts was damaged; the next sync finds them again"
    record = load_record(session)
    if containers.mend(session, record.id, session_policy(session)):
        yield "the record of its container was damaged, and was made anew"
    yield from _salvage_view(session, record, os.fsencode(rescued))
    with working(Held(session, record), changing=True) as workspace:
        saved = checkpoints.listed(session)
        if lost := [each for each in saved if _is_damaged(partial(changes_at, workspace, each.id))]:
            checkpoints.drop(workspace, [each.id for each in lost])  # at once: they may share files
            for each in lost:
                yield f"its checkpoint {each.label or each.id} was damaged, and was dropped"


def _salvage_view(session: SessionPaths, record: SessionRecord, rescued: bytes) -> Iterator[str]:
    def create() -> None:
        with reading(session.project) as held:
            pin(session, held.log.head)
            record.backend.create(config, held.log.head)

    config = view_config(session, record)
    return record.backend.salvage(config, pinned(session.directory), create, rescued)


def _new_record(session: SessionPaths) -> SessionRecord:
    private = not os.path.exists(session.file(EXCLUSIVE_MARK))
    possible = [each for each in map(backend, PACKAGES) if each.private == private]
    directory = os.fsencode(session.file("view"))
    return SessionRecord(
        id=new_id(),
        view=next((each for each in possible if each.recognises(directory)), possible[0]).kind,
        created=0.0,  # so nothing passes for older than the session
        outside_roots=tuple(map(os.fsdecode, outside_roots(os.fsencode(session.project.root)))),
        ephemeral=session.name == names.DEFAULT,
    )


def _is_damaged(load: Callable[[], object]) -> bool:
    try:
        load()
    except (StateError, OSError) as error:
        if isinstance(error, OSError) and not is_damage(error):
            raise
        return True
    return False


def _set_aside(path: str, target: str) -> None:
    set_aside(os.fsencode(path), os.fsencode(target))
