"""Ways of getting, reading and ending a session that only deltabox's own front ends need."""

import os
from contextlib import suppress

from deltabox.client.control import running, stop_helper
from deltabox.errors import BusyError, NotFoundError
from deltabox.policy.model import PolicyOptions, save_policy
from deltabox.sdk.diff import Diff
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import Handle, Paths
from deltabox.sdk.project import Project
from deltabox.sdk.review_scope import ReviewScope, take_checkpoint
from deltabox.sdk.session import Session
from deltabox.session import checkpoints, names, registry
from deltabox.session.access import holding, working
from deltabox.session.checkpoints import Checkpoint
from deltabox.session.start import Settings, require_settings
from deltabox.session.stop import OnLoss, remains
from deltabox.state.record import ViewKind

# How long a fresh session that was kept stays, if it has nothing pending.
FRESH_TTL_SECONDS = 3600.0


def start_fresh(project: Project, settings: Settings) -> Session:
    """A session under a new name, which ends with the commit or abort that empties it."""
    settings = settings._replace(ephemeral=True, ttl=FRESH_TTL_SECONDS)
    handle = Handle(project._paths.session(names.fresh("run")), None, project._actor, settings)
    handle.start()
    return Session(project, handle)


def start_or_join(project: Project, name: str, settings: Settings, on_loss: OnLoss) -> Session:
    """The session of this name, started if need be. One that lacks `settings` is refused."""
    names.require_valid(name)
    registry.has_state(project._paths)  # refuses a damaged or foreign record
    handle = Handle(project._paths.session(name), None, project._actor, settings)
    handle.on_loss = on_loss
    if settings.view or settings.policy != PolicyOptions():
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


def has_pending(session: Session) -> bool:
    with suppress(names.NoSessionError), session._handle.held() as held:
        return remains(held).pending
    return False


def view_of(session: Session) -> ViewKind | None:
    """For a `default` that is not live, the view that it was asked to start with."""
    with suppress(names.NoSessionError), session._handle.held() as held:
        return held.record.view
    return session._handle.settings.view


def diff_unfolded(session: Session, paths: Paths | None) -> Diff:
    """Quicker than `session.diff`, for output in which no `ignored_directory` shows."""
    from deltabox.sdk.status import pending_diff

    return pending_diff(session._handle, session._handle.inners(paths), finds_ignored=False)


def end_if_empty(session: Session) -> None:
    session._handle.tidy(decided=True)


def throw_away(session: Session) -> bool:
    """End a session with no way back, unless its changes lie in the project itself."""
    direct = view_of(session) == "direct"
    if not direct:
        session.stop(force=True)
    return not direct


def innermost_scope(session: Session) -> ReviewScope:
    handle = session._handle
    opened = [each for each in checkpoints.listed(handle.paths) if each.reason == "review"]
    if not opened:
        raise NotFoundError(
            f"session '{session.name}' has no open review scope",
            "Open one with 'deltabox review begin'.",
        )
    return ReviewScope(handle, opened[-1])


def checkpoint_before_command(session: Session, label: str) -> Checkpoint:
    handle = session._handle
    # Not `handle.changing`, after which an empty `default` would end.
    with handle.held(start_default=True) as held, working(held, changing=True) as workspace:
        return take_checkpoint(handle, workspace, "command", label[: checkpoints.MAX_LABEL_LENGTH])


def _join(handle: Handle) -> None:
    from deltabox.policy.reconcile import reconcile

    settings = handle.settings
    with handle.held() as held:
        require_settings(held, settings._replace(policy=PolicyOptions()))
        idle = not running(handle.paths)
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
