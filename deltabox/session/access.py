"""Access to a session under its locks, so that it cannot end while it is in use."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple, cast

from deltabox.changes import aliases
from deltabox.changes.baseline import finish_interrupted, was_interrupted
from deltabox.changes.workspace import Workspace
from deltabox.errors import DeltaboxError, StateError
from deltabox.policy.model import session_policy
from deltabox.session import names
from deltabox.session.project_root import require_directory
from deltabox.state.layout import SessionPaths
from deltabox.state.locks import operation_lock, session_lock
from deltabox.state.record import SessionRecord, load_record
from deltabox.store.transaction import recover
from deltabox_fs.view import View


class Held(NamedTuple):
    """A session whose lock this thread holds."""

    paths: SessionPaths
    record: SessionRecord


@contextmanager
def holding(
    session: SessionPaths, *, id: str | None = None, exclusive: bool = False, wait: bool = True
) -> Iterator[Held]:
    """Hold the session's lock. Raises NoSessionError if it is gone, or is not the one `id`."""
    if not names.is_valid(session.name):
        raise names.unknown(session.project, session.name)
    # While we wait for the lock, the session may end and another may take its name. The lock is
    # the right one only if the same session is there before and after.
    before = record_if_any(session)
    while True:
        with ExitStack() as stack:
            try:
                stack.enter_context(session_lock(session, shared=not exclusive, wait=wait))
            except FileNotFoundError:
                break
            after = record_if_any(session)
            if after is None or id not in (None, after.id):
                break
            if before is not None and before.id == after.id:
                yield Held(session, after)
                return
            before = after
    raise names.unknown(session.project, session.name)


def record_if_any(session: SessionPaths) -> SessionRecord | None:
    try:
        return load_record(session)
    except FileNotFoundError:
        return None


def id_if_readable(session: SessionPaths) -> str | None:
    """The session's id. None for a damaged one, which can still be listed and stopped."""
    try:
        return load_record(session).id
    except (FileNotFoundError, StateError):
        return None


@contextmanager
def working(held: Held, *, changing: bool) -> Iterator[Workspace]:
    """Open the session's pending work, after finishing any interrupted commit."""
    require_directory(held.paths.project.root)
    recover(held.paths.project)
    while True:
        shared = not changing and not was_interrupted(held.paths)
        with operation_lock(held.paths, shared=shared):
            if shared and was_interrupted(held.paths):
                continue  # the commit that we waited for died
            workspace = open_workspace(held)
            with closing(workspace.view):
                if not shared:
                    finish_interrupted(workspace)
                try:
                    yield workspace
                finally:
                    if not shared and workspace.aliases:
                        _relocate_for_commands(workspace)
                return


def _relocate_for_commands(workspace: Workspace) -> None:
    """Relocate what an update brought while commands run. Otherwise the helper does, later."""
    from deltabox.changes.relocation import RelocatedView

    view = workspace.view
    with suppress(OSError, DeltaboxError):  # the update itself has succeeded
        is_due = os.path.exists(aliases.due_marker(workspace.paths))
        if is_due and isinstance(view, RelocatedView) and workspace.running():
            view.relocate(view.mentions(), live=workspace.backend.served)


def make_ready(held: Held) -> None:
    """Finish any interrupted commit before a command starts, without opening the view if none."""
    require_directory(held.paths.project.root)
    recover(held.paths.project)
    if was_interrupted(held.paths):
        with working(held, changing=True):
            pass


def open_workspace(held: Held) -> Workspace:
    """Takes no lock, so it is for `working`, or for a session that nobody else knows of yet."""
    from deltabox.client.control import pausing, running
    from deltabox.client.run_directory import load_sandbox_record
    from deltabox.policy.home import home_directory
    from deltabox.policy.rules import PathRules
    from deltabox.session.view_config import view_config

    paths, record = held
    policy = session_policy(paths)
    backend, config = record.backend, view_config(paths, record, policy)
    present = load_sandbox_record(paths).aliases(paths.project.root) if backend.private else {}
    relocated = aliases.load_record(paths)
    former = {seen: own for seen, own in relocated.aliases.items() if seen not in present}
    view = backend.open(config)
    if relocated.aliases:
        from deltabox.changes.relocation import RelocatedView

        view = cast(View, RelocatedView(view, paths, aliases.as_bytes(present)))
    return Workspace(
        paths,
        record.id,
        backend,
        view,
        PathRules(policy, paths.project, paths),
        source=config.source,
        outside_roots=config.outside_roots,
        aliases=tuple(aliases.as_bytes({**former, **present}).items()),
        running=lambda: [" ".join(command.argv) for command in running(paths)],
        pausing=(lambda: pausing(paths)) if backend.walked else None,
        home=home_directory(paths.project, policy),
        run_confined=partial(_run_confined, paths),
    )


def _run_confined(
    session: SessionPaths,
    argv: Sequence[str],
    cwd: str,
    streams: tuple[int, int, int],
    timeout: float,
) -> int:
    from deltabox.client.command import CommandSpec, start_command
    from deltabox.client.wire import LOCK_HOLDER

    spec = CommandSpec(argv, cwd, None, None, timeout, *streams, actor=LOCK_HOLDER)
    return start_command(session, spec).wait().status
