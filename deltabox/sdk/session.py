"""A session: a named set of pending changes over a project."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any, Literal

from deltabox.client import control
from deltabox.errors import BusyError, NotFoundError, StateError, UsageError
from deltabox.results import AbortResult, CommitResult
from deltabox.sdk import process
from deltabox.sdk.failures import explaining
from deltabox.sdk.handle import AnyPath, Handle, Paths
from deltabox.sdk.process import MAX_OUTPUT, Input, OnOutput, Piped, Process, Request, Stream
from deltabox.sdk.results import CommandResult, DetachedCommand, Status, SwarmResult
from deltabox.sdk.review_scope import ReviewScope, take_checkpoint
from deltabox.session import checkpoints, names, registry, restore, start, stop
from deltabox.session.checkpoints import Checkpoint
from deltabox.state.reserve import with_room

if TYPE_CHECKING:
    from deltabox.changes.workspace import Workspace
    from deltabox.history.event import Event
    from deltabox.sdk.diff import Diff
    from deltabox.sdk.files import Files
    from deltabox.sdk.project import Project


class Session:
    """From `Project.create` or `Project.connect`. It is safe to use from several threads.

    Paths are relative to the project, and None means all of it. As a context manager, it ends the
    session's commands, and stops the session unless that would drop pending work.
    """

    def __init__(self, project: Project, handle: Handle) -> None:
        self._project = project
        self._handle = handle

    @property
    def name(self) -> str:
        return self._handle.paths.name

    @property
    def project(self) -> Project:
        return self._project

    @property
    def notices(self) -> tuple[str, ...]:
        """What a person should be told of how this object started the session."""
        return self._handle.notices

    @property
    def files(self) -> Files:
        from deltabox.sdk.files import Files

        return Files(self._handle)

    def status(self) -> Status:
        from deltabox.sdk.status import status

        return status(self._handle)

    def exec(
        self,
        command: str | Sequence[str],
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stdin: Input = None,
        on_output: OnOutput | None = None,
        max_output: int = MAX_OUTPUT,
    ) -> CommandResult:
        """Run a command, and wait for it. A string is a script for `/bin/sh`.

        `on_output(stream, data)` gets all output as it comes. The result keeps the last
        `max_output` bytes of each stream.
        """
        request = Request(command, cwd, env, timeout)
        return Piped(self._handle, request, stdin, on_output, max_output).pump()

    def spawn(
        self,
        command: str | Sequence[str],
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stdin: Input = None,
        on_output: OnOutput | None = None,
        max_output: int = MAX_OUTPUT,
    ) -> Process:
        """As `exec`, without waiting. `on_output` is called from another thread."""
        request = Request(command, cwd, env, timeout)
        return Process(Piped(self._handle, request, stdin, on_output, max_output))

    def attach(
        self,
        command: str | Sequence[str],
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """Run a command on this program's own streams and terminal. Main thread only."""
        spec = Request(command, cwd, env, timeout).spec(self._handle)._replace(foreground=True)
        return process.finish(self._handle, process.launch(self._handle, spec))

    def detach(
        self,
        command: str | Sequence[str],
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> DetachedCommand:
        """Start a command, such as a server, that outlives this program until `stop`."""
        spec = Request(command, cwd, env, timeout).spec(self._handle)._replace(detach=True)
        started = process.launch(self._handle, spec)
        assert started.log is not None
        return DetachedCommand(started.id, started.log)

    def diff(
        self, paths: Paths | None = None, *, since: str | None = None, until: str | None = None
    ) -> Diff:
        """What is pending. `since` and `until` name checkpoints to compare instead."""
        from deltabox.sdk.status import diff_between, pending_diff

        if since is None and until is None:
            return pending_diff(self._handle, self._handle.inners(paths))
        return diff_between(self._handle, self._handle.inners(paths), since, until)

    def commit(
        self,
        paths: Paths | None = None,
        *,
        message: str | None = None,
        sync: bool = False,
        ours: bool = False,
        merge: bool = True,
        expect: str | None = None,
        durable: bool = False,
        allow_git_hooks: bool = False,
    ) -> CommitResult:
        """Publish all pending changes, or those at and below `paths`, or raise ConflictError."""
        return self._commit(
            paths,
            message=message,
            sync=sync or ours,
            ours=ours,
            merge=merge,
            expect=expect,
            durable=durable,
            allow_git_hooks=allow_git_hooks,
        )

    def land(
        self,
        *,
        gate: str | Sequence[str] | None = None,
        on_conflict: str | Sequence[str] | None = None,
        rounds: int = 3,
        message: str | None = None,
        ours: bool = False,
        merge: bool = True,
        durable: bool = False,
        allow_git_hooks: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
    ) -> CommitResult:
        """Sync and commit, with two commands to help. Each may run `rounds` times.

        `on_conflict` runs in the session, with the paths in DELTABOX_CONFLICTS. `gate` runs on the
        synced result in a throw-away fork, and again if the project moves meanwhile. `env`,
        `timeout` and `on_output` apply to both. Raises GateError, or another ConflictError.
        """
        from deltabox.sdk.workflows.landing_loop import Landing, Terms

        terms = Terms(gate, on_conflict, rounds, message, ours, merge, durable, allow_git_hooks)
        return Landing(self, terms._replace(env=env, timeout=timeout, on_output=on_output)).run()

    def swarm(
        self,
        command: str | Sequence[str],
        n: int,
        *,
        gate: str | Sequence[str] | None = None,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        on_output: Callable[[int, Stream, bytes], object] | None = None,
    ) -> SwarmResult:
        """Run a command in `n` forks at once, and keep the winner as a session of its own.

        That is a fork whose change set more than half produced, or with `gate` the first to pass.
        `on_output` also gets the fork's number, and is called from other threads, one at a time.
        """
        from deltabox.sdk.workflows.swarm import Swarm

        return Swarm(self, n, Request(command, cwd, env, timeout), gate, on_output).run()

    def sync(self, *, merge: bool = True) -> CommitResult:
        """Take in others' work. If a path stays unresolved, it then raises ConflictError."""
        return self._sync(merge=merge)

    def resolve(self, paths: Paths, side: Literal["ours", "theirs"]) -> CommitResult:
        """Settle unresolved paths with this session's version, or with the project's."""
        from deltabox.changes.resolve import resolve

        chosen = self._handle.inners(paths)
        if not chosen or side not in ("ours", "theirs"):
            raise UsageError("resolve needs paths and a side", "The side is 'ours' or 'theirs'.")
        with (
            self._handle.changing(start_default=True) as workspace,
            self._handle.recorded("resolve", side) as entry,
        ):
            way_back = _way_back(workspace)
            return entry.took_in(
                resolve(workspace, chosen, ours=side == "ours", checkpoint=way_back)
            )

    def abort(self, paths: Paths | None = None) -> AbortResult:
        """Discard pending changes. Until `gc`, the result's checkpoint brings them back.

        On a full disk there is no checkpoint. A damaged session is repaired first.
        """
        chosen, where = self._handle.inners(paths), self._handle.paths
        try:
            return with_room(where.project.state, lambda: self._abort(chosen))
        except StateError:
            from deltabox.session.repair import repair_aloud

            with explaining():
                if not repair_aloud(where):
                    raise
        with suppress(NotFoundError):  # the repair may have dropped these very paths
            return self._abort(chosen)
        return AbortResult()

    def checkpoint(self, label: str | None = None) -> Checkpoint:
        """Remember all that is pending, with ignored files and git's state."""
        with self._handle.changing(start_default=True) as workspace:
            return take_checkpoint(self._handle, workspace, "manual", label)

    def checkpoints(self) -> list[Checkpoint]:
        """What `restore` can return to, oldest first."""
        with explaining():
            return list(restore.restorable(self._handle.paths))

    def drop_checkpoint(self, checkpoint: str) -> None:
        """Forget a checkpoint, by id or label, so that what only it needs can be freed."""
        with self._handle.changing(start_default=True) as workspace:
            checkpoints.drop(workspace, [checkpoints.named(workspace.paths, checkpoint)])

    def restore(self, checkpoint: str) -> Checkpoint:
        """Return to a checkpoint, by id or label. Restoring the result takes that back."""
        with self._handle.recorded("restore", checkpoint) as entry, explaining():
            way_back = restore.restore(self._handle.paths, self._handle.id, checkpoint)
            entry.details["way_back"] = way_back.id
        self._handle.tidy()
        return way_back

    def begin(self, label: str | None = None) -> ReviewScope:
        """Begin a review scope, to keep or discard one task's changes by themselves."""
        with self._handle.changing(start_default=True) as workspace:
            return ReviewScope(
                self._handle, take_checkpoint(self._handle, workspace, "review", label)
            )

    def fork(self, name: str | None = None) -> Session:
        """An independent sibling with the same changes and policy, and no checkpoints."""
        handle = self._handle
        target = handle.paths.project.session(names.fresh(self.name) if name is None else name)
        try:
            with handle.held(start_default=True):
                pass
            with handle.recorded("fork", target.name), explaining():
                record = start.fork(handle.paths, handle.id, target)
        finally:
            handle.tidy()
        return Session(self._project, Handle(target, record.id, handle.actor))

    def cancel(self, command_id: str) -> bool:
        """End a command, whoever started it. Returns whether it was running."""
        with self._or_empty(), self._handle.held():
            return control.cancel(self._handle.paths, command_id)
        return False

    def pause(self) -> None:
        """Freeze the session's commands, and refuse new ones, until `resume`."""
        with self._handle.held():
            control.pause(self._handle.paths)

    def resume(self) -> None:
        with self._handle.held():
            control.resume(self._handle.paths)

    def stop(self, *, force: bool = False) -> None:
        """End the session and its commands. Raises BusyError if work is pending, unless forced."""
        with self._or_empty(), explaining():
            where = self._handle.paths
            registry.check_format(where.project.state)
            with_room(where.project.state, lambda: stop.stop(where, self._handle.id, force=force))
            with self._handle.recorded("stop") as entry:
                entry.details["force"] = force

    def history(
        self, *, after: int | None = None, before: int | None = None, limit: int = 100
    ) -> list[Event]:
        """As `Project.history`, for the sessions that have had this name."""
        return self._project.history(self.name, after=after, before=before, limit=limit)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(names.NoSessionError), explaining():
            stop.end_commands(self._handle.paths, self._handle.id)
            with suppress(BusyError):
                self.stop()

    def __repr__(self) -> str:
        return f"<Session {self.name!r} of {self._project.root!r}>"

    def _abort(self, paths: list[bytes]) -> AbortResult:
        from deltabox.session.abort import abort_with_way_back

        changing = self._handle.changing(start_default=bool(paths), decides=True)
        with self._or_empty(), changing as workspace, self._handle.recorded("abort") as entry:
            result = abort_with_way_back(workspace, paths)
            entry.paths, entry.details["checkpoint"] = result.discarded, result.checkpoint
            return result
        return AbortResult()

    def _sync(self, **options: bool) -> CommitResult:
        from deltabox.changes.sync import sync

        handle = self._handle
        with self._or_empty(), handle.changing() as workspace, handle.recorded("sync") as entry:
            return entry.took_in(sync(workspace, **options))
        return CommitResult()

    def _commit(self, paths: Paths | None, **options: Any) -> CommitResult:
        from deltabox.changes.commit import commit

        handle = self._handle
        chosen = handle.inners(paths)
        must_look = bool(chosen) or options.get("expect") is not None
        with (
            self._or_empty(),
            handle.flushed_afterwards() if options.get("durable") else nullcontext(),
            handle.changing(start_default=must_look, decides=True) as workspace,
            handle.recorded("commit", options.get("message")) as entry,
        ):
            return entry.published(commit(workspace, chosen, **options))
        return CommitResult()

    @contextmanager
    def _or_empty(self) -> Iterator[None]:
        """Skip the rest of the block if this is `default` and it is not live."""
        try:
            yield
        except names.NoSessionError:
            if not self._handle.is_default:
                raise


def _way_back(workspace: Workspace) -> Callable[[], str]:
    return lambda: checkpoints.take(workspace, "abort").id
