"""Ways to open and end a session beyond `create`, `connect` and `stop`, for the front ends."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from deltabox.changes import strategy
from deltabox.client.control import running, stop_helper
from deltabox.errors import BusyError, UsageError
from deltabox.policy.model import PolicyOptions, save_policy
from deltabox.sdk.api import Project, Session
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import FRESH_TTL_SECONDS, Handle
from deltabox.session import names, registry
from deltabox.session.access import Held, holding, id_if_readable
from deltabox.session.start import Settings, require_forkable, require_settings
from deltabox.session.stop import OnLoss, pending_work
from deltabox.state.record import save_record
from deltabox_fs.git.directories import top_level
from deltabox_fs.kinds import ViewKind, backend
from deltabox_fs.walker import discard


class ProjectFromInside(Project):
    """A project as a session's own commands have it: it lists no sessions, and nobody reviews."""

    def connect(self, name: str = names.DEFAULT) -> Session:
        session = super().connect(name)
        session._handle.is_unattended = True
        return session

    def sessions(self) -> list[Session]:
        return []

    def sessions_left_behind(self) -> None:
        return None


def start_fresh(
    project: Project,
    view: ViewKind | None,
    policy: PolicyOptions,
    command: Sequence[str],
    **more: Any,
) -> Session:
    """Start a session under a new name, which ends with the commit or abort that empties it."""
    settings = Settings(view, policy, FRESH_TTL_SECONDS, ephemeral=True, command=command, **more)
    handle = Handle(project._paths.session(names.fresh("run")), None, project._actor, settings)
    handle.start()
    return Session(project, handle)


def start_or_join(
    project: Project,
    name: str,
    view: ViewKind | None,
    policy: PolicyOptions,
    command: Sequence[str] = (),
    on_loss: OnLoss | None = None,
    **more: Any,
) -> Session:
    """The session of this name, started if need be. One with other settings is refused.

    `more` has further fields of `Settings`.
    """
    names.require_valid(name)
    registry.has_state(project._paths)  # refuses a damaged or foreign record
    settings = Settings(view, policy, command=command, **more)
    handle = Handle(project._paths.session(name), None, project._actor, settings)
    handle.on_loss = on_loss
    if view or settings.base is not None or policy != PolicyOptions():
        handle.tidy()  # an empty `default` that a killed run left must not stand in the way
    while not handle.start_if_absent():
        with suppress(names.NoSessionError):
            _join(handle)
            break
    return Session(project, handle)


def by_name(project: Project, name: str, *, unchecked: bool = False) -> Session:
    """As `connect`, but also a session that has ended by itself and left checkpoints."""
    session = Session(project, Handle(project._paths.session(name), None, project._actor))
    known = names.is_valid(name) and (unchecked or session.checkpoints())
    return session if known else project.connect(name)


def identity(session: Session) -> str | None:
    """What tells a session from others that have had its name. None if it is not live."""
    return session._handle.id or id_if_readable(session._handle.paths)


def is_private(session: Session) -> bool:
    """Whether its changes lie apart from the project until they are committed."""
    return session._handle.is_private()


def require_top_level(project: Project) -> None:
    """Refuse a new project that is only a part of a git repository."""
    top = top_level(project.root)
    if top not in (None, project.root) and not registry.has_state(project._paths):
        raise UsageError(f"{project.root} is inside the repository {top}", "Name that instead.")


def forget(project: Project) -> None:
    """Drop all state of a project whose directory is gone, its sessions included."""
    paths = project._paths
    if os.path.lexists(paths.root):
        raise BusyError(f"{paths.root} is there again", "Nothing was removed.")
    with explaining():
        for session in registry.live_sessions(paths):
            Handle(session, None, project._actor).stop(force=True)
        discard(os.fsencode(paths.directory))


def has_pending(session: Session) -> bool:
    with suppress(names.NoSessionError), session._handle.held() as held:
        return pending_work(held).pending
    return False


def check_git_terms(squash: bool, message: str | None, branch: str | None) -> None:
    """Refuse, before a command runs, what the commit after it would."""
    strategy.check_terms(squash, message, branch)


def require_forks(of: Session | ViewKind | None, needed_by: str) -> None:
    """Refuse a session, or a kind of view, that cannot be forked."""
    require_forkable(_view_of(of) if isinstance(of, Session) else of, needed_by)


def end_if_spent(session: Session, *, decided: bool = False) -> None:
    """End `default` if nothing is pending or running. With `decided`, a fresh session too."""
    session._handle.tidy(decided=decided)


def throw_away(session: Session) -> bool:
    """End a session with no way back, unless its changes lie in the project itself."""
    if private := (kind := _view_of(session)) is None or backend(kind).private:
        session.stop(force=True)
    return private


def _view_of(session: Session) -> ViewKind | None:
    """The kind of its view. For a `default` that is not live, the one that was asked for."""
    with suppress(names.NoSessionError), session._handle.held() as held:
        return held.record.view
    return session._handle.settings.view


def _with_own_commits(held: Held, settings: Settings, idle: bool) -> Held:
    """`default` may commit itself as its latest run says, so that no run inherits that right."""
    record = held.record._replace(allow_commit=settings.allow_commit, gate=settings.gate)
    if record != held.record:
        if not idle:
            raise BusyError(
                "a command with another --allow-commit or --gate is running in session 'default'",
                "Wait until it has ended, or use another session with -s NAME.",
            )
        save_record(held.paths, record)
    return Held(held.paths, record)


def _join(handle: Handle) -> None:
    from deltabox.policy.reconcile import reconcile

    settings = handle.settings
    with handle.held() as held:
        idle = not running(handle.paths)
        if handle.is_default:
            held = _with_own_commits(held, settings, idle)
        require_settings(held, settings._replace(policy=PolicyOptions()))
        found = reconcile(handle.paths, settings.policy, command=settings.command, adopt=idle)
    if found.policy is not None:
        from deltabox.policy.home import seed_home

        with explaining(), holding(handle.paths, id=held.record.id, exclusive=True):
            if not stop_helper(handle.paths, only_if_idle=True):
                raise BusyError(
                    f"session '{handle.paths.name}' became busy while taking on a profile",
                    "Try again, or use another session with -s NAME.",
                )
            save_policy(handle.paths, found.policy)
            seed_home(handle.paths.project, found.policy, os.environ)
    handle.notices, handle.agreed_with = tuple(found.notices), held.record.id
