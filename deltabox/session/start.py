"""The start of a session, new or as a fork of another, and the choice of its view."""

import fcntl
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple

from deltabox.changes import ledger as ledgers
from deltabox.errors import DeltaboxError, UnavailableError, UsageError
from deltabox.faults import point
from deltabox.policy.model import Policy, PolicyOptions, from_stored, save_policy, session_policy
from deltabox.progress import counting
from deltabox.session import containers, names, registry, spares, stop
from deltabox.session.access import Held, holding, open_workspace, working
from deltabox.session.admission import admitted
from deltabox.session.project_root import require_suitable
from deltabox.state.files import load_json, save_json
from deltabox.state.layout import ProjectPaths, SessionPaths
from deltabox.state.record import SessionRecord, new_id, save_record
from deltabox.text import printable
from deltabox_fs.git.directories import outside_roots
from deltabox_fs.kinds import PACKAGES, Backend, ViewKind, backend, private_views

THROWAWAY = "throwaway"
_DENIED_DEFAULT = "denied-default.json"


class Settings(NamedTuple):
    view: ViewKind | None = None  # None: the best that this host has
    policy: PolicyOptions = PolicyOptions()
    ttl: float | None = None
    ephemeral: bool = False
    command: Sequence[str] = ()  # its name may choose an agent's profile
    allow_commit: bool = False
    gate: str | None = None
    base: str | None = None  # the git commit to show, in place of the checkout
    loaded: Policy | None = None  # in place of the one that `policy` would give


class Started(NamedTuple):
    record: SessionRecord
    notices: tuple[str, ...]  # to be said once


def start(session: SessionPaths, settings: Settings) -> Started:
    from deltabox.policy.git_needs import with_git_needs
    from deltabox.policy.home import seed_home
    from deltabox.policy.loader import load_policy
    from deltabox.session.view_config import view_config
    from deltabox.store.kept import pin
    from deltabox.store.transaction import reading

    project = session.project
    require_suitable(project.root, project.state)
    policy = settings.loaded or load_policy(project, settings.policy, command=settings.command)
    image = containers.find_image(project, policy, settings.view) if policy.image else None
    unmountable = partial(containers.fuse_obstacle, image, policy) if image else None
    view, why = choose_view(settings.view, project.state, unmountable)
    if settings.gate is not None:
        require_forkable(view.kind, "a gate")
    at = None
    if settings.base is not None:
        from deltabox.changes import base

        at = base.find_start(os.fsencode(project.root), settings.base, is_private=view.private)
    record = SessionRecord(
        id=new_id(),
        view=view.kind,
        created=time.time(),
        outside_roots=tuple(map(os.fsdecode, outside_roots(os.fsencode(project.root)))),
        ephemeral=settings.ephemeral or session.name == names.DEFAULT,
        ttl=settings.ttl,
        allow_commit=settings.allow_commit,
        gate=settings.gate,
    )
    with admitted(session, view):
        point("start.admitted")
        policy = with_git_needs(project, policy, seed_home(project, policy))
        save_policy(session, policy)
        with reading(project) as project_now, counting("entries copied:") as advance:
            baseline = project_now.log.head
            pin(session, baseline)
            point("start.baseline")
            with spares.offered(session, view):
                view.create(view_config(session, record, policy), baseline, advance)
            if at:
                workspace = open_workspace(Held(session, record))
                with closing(workspace.view):
                    base.start_at(workspace, project_now.tree, at)
        if image:
            containers.record(session, record.id, image)
        point("start.record")
        save_record(session, record)
    if image or policy.browser:
        why += (*(image.notices if image else ()), *_bring_up(session, record.id))
    if session.name == names.DEFAULT:
        with suppress(FileNotFoundError):
            os.unlink(project.file(_DENIED_DEFAULT))
    return Started(record, (*why, *policy.notices, *policy.unenforced(view)))


def remember_default(session: SessionPaths, view: ViewKind, policy: Policy) -> None:
    """After a denial, keep the settings of `default`, which may end before `policy allow` comes."""
    if session.name == names.DEFAULT:
        stored = {"view": view, "policy": policy._replace(notices=())._asdict()}
        with suppress(OSError):
            save_json(session.project.file(_DENIED_DEFAULT), stored)


def remembered_default(project: ProjectPaths) -> Settings:
    """The settings of the last `default` if it had a denial, or else the usual ones."""
    try:
        stored = load_json(project.file(_DENIED_DEFAULT))
        return Settings(stored["view"], loaded=from_stored(stored["policy"]))
    except (FileNotFoundError, DeltaboxError, KeyError, TypeError):
        return Settings()


def _bring_up(session: SessionPaths, id: str) -> list[str]:
    """Start a new session's container and browser. If that fails, nothing of it is left."""
    from deltabox.client.command import ask_helper

    try:
        with holding(session, id=id):
            return list(map(os.fsdecode, ask_helper(session, "ready").fields))
    except BaseException:
        with suppress(DeltaboxError):
            stop.stop(session, id, force=False)
        raise


def require_settings(held: Held, settings: Settings) -> None:
    """Refuse a session that was started with other settings than those asked for."""
    if settings.view not in (None, held.record.view):
        raise UsageError(
            f"session '{held.paths.name}' has the {held.record.view} view, not {settings.view}",
            "A view is fixed when a session starts. Start another with -s NAME.",
        )
    if settings.base is not None:
        base = ledgers.load(held.paths).base
        if settings.base != (base and base.asked):
            raise UsageError(
                f"session '{held.paths.name}' is live, and not on {printable(settings.base)}",
                "--base applies when a session starts. Start another with -s NAME.",
            )
    record = held.record
    if settings.allow_commit and not (record.allow_commit and settings.gate in (None, record.gate)):
        raise UsageError(
            f"session '{held.paths.name}' started without this --allow-commit or --gate",
            "They are fixed when a session starts. Start another with -s NAME.",
        )
    if settings.policy != PolicyOptions():
        from deltabox.policy.reconcile import reconcile

        reconcile(held.paths, settings.policy)


def require_forkable(view: ViewKind | None, needed_by: str | None = None) -> None:
    if view in PACKAGES and not backend(view).private:
        need = f"{needed_by} needs a fork, and " if needed_by else ""
        raise UsageError(
            f"{need}a {view} session cannot be forked: it works in the project itself",
            "Start the session with another view.",
        )


def fork(source: SessionPaths, source_id: str | None, target: SessionPaths) -> SessionRecord:
    from deltabox.changes import aliases, checkpoints

    with holding(source, id=source_id) as held:
        require_forkable(held.record.view)
    with admitted(target, held.record.backend), holding(source, id=held.record.id) as held:
        record = held.record._replace(
            id=new_id(),
            created=time.time(),
            ephemeral=target.name == names.DEFAULT,
            ttl=None,
            forked_from=source.name,
            allow_commit=False,  # or a gate could publish what it writes
            gate=None,
        )
        # A port of the host can lead to one session only.
        policy = session_policy(source)
        save_policy(target, policy._replace(publish=(), browser=bool(policy.browser)))
        if policy.image:
            containers.fork(source, held.record.id, target, record.id)
        with working(held, changing=True) as workspace:
            with spares.offered(target, record.backend):
                workspace.view.fork(os.fsencode(target.file("view")))
            checkpoints.fork(workspace, target)
            seen = {os.fsdecode(alias): os.fsdecode(real) for alias, real in workspace.aliases}
            aliases.remember(target, seen, source)
        point("fork.record")
        save_record(target, record)
    return record


@contextmanager
def throwaway_fork(source: SessionPaths, source_id: str | None) -> Iterator[SessionPaths]:
    """A fork that holds nobody's work, and so may be removed once its maker has died."""
    copy = source.project.session(names.fresh("gate"))
    id = fork(source, source_id, copy).id
    with open(copy.file(f"{THROWAWAY}.new"), "wb") as mark:
        try:
            fcntl.flock(mark, fcntl.LOCK_EX)
            os.rename(mark.name, copy.file(THROWAWAY))
            yield copy
        finally:
            with suppress(names.NoSessionError):
                stop.stop(copy, id, force=True)


def remove_abandoned(project: ProjectPaths) -> list[str]:
    """Remove the throwaway forks whose maker has died. Returns their names."""
    removed = []
    for session in registry.live_sessions(project):
        with suppress(OSError, DeltaboxError), open(session.file(THROWAWAY), "rb") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stop.stop(session, None, force=True)
            removed.append(session.name)
    return removed


def choose_view(
    wanted: str | None, state: str, unmountable: Callable[[str], str | None] | None = None
) -> tuple[Backend, tuple[str, ...]]:
    """The view to use, and a line saying why if that is not this platform's usual one."""
    if wanted is not None and wanted not in PACKAGES:
        raise UsageError(f"there is no '{wanted}' view", f"Choose from {', '.join(PACKAGES)}.")
    from deltabox_isolation.probe import fuse_obstacle

    cache = os.path.join(state, "servers")
    view = backend(wanted) if wanted else next(private_views(can_mount=sys.platform == "linux"))
    obstacle = view.served and ((unmountable and unmountable(state)) or fuse_obstacle(state))
    if not (obstacle := obstacle or view.obstacle(cache)):
        return view, ()
    other = next(each for each in private_views(can_mount=False) if not each.obstacle(cache))
    if wanted:
        to_get_fuse = ", or see 'deltabox doctor' for how to get FUSE" if view.served else ""
        raise UnavailableError(
            f"the {wanted} view cannot be used here: {obstacle}",
            f"Use --view {other.kind}{to_get_fuse}.",
        )
    cost = ", which copies the project," if other.copies else ""
    return other, (f"using the {other.kind} view{cost} because {obstacle}",)
